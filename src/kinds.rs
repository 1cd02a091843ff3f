//! Words that backends and profilers share. The numbers are those of the C API.

/// Where a block of memory lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// On the device.
    #[default]
    Device = 0,
    /// On the host, locked so that copies are asynchronous.
    Pinned = 1,
    /// At one address for both; the driver moves it on demand.
    Managed = 2,
}

/// Which way a copy goes, seen from the stream's device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From host memory to the device.
    ToDevice = 1,
    /// From the device to host memory.
    ToHost = 2,
    /// From the device to itself.
    OnDevice = 3,
}
