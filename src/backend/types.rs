//! The plain values that pass between the runtime and a backend.

use std::ffi::c_void;

pub use crate::kinds::{Direction, MemoryKind};

/// A stream, as its driver names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawStream(pub usize);

/// An event, as its driver names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawEvent(pub usize);

/// A loaded image, as its driver names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawModule(pub usize);

/// A kernel, as its backend names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawKernel(pub usize);

/// A host or device address. Only a backend knows whether the host may read it.
pub type Address = usize;

/// Host code that runs in stream order. It must not call the driver, nor may its `Drop`.
pub type HostFunction = Box<dyn FnOnce() + Send>;

/// What a device is and what it can take.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    /// The backend's name: `host`, `cuda`, `hip`, or that of a registered one.
    pub backend: String,
    /// The device's number within its backend.
    pub ordinal: u32,
    /// The product name.
    pub name: String,
    /// The triple of the images that it runs, such as `nvptx64-nvidia-cuda`.
    pub triple: String,
    /// Its processor and features, such as `sm_90` or `gfx90a:sramecc+:xnack-`.
    pub arch: String,
    /// Bytes of device memory.
    pub total_memory: u64,
    /// Multiprocessors, compute units or cores.
    pub compute_units: u32,
    /// Threads that run in step.
    pub warp_size: u32,
    /// Most threads in a block.
    pub max_threads_per_block: u32,
    /// Most threads that a compute unit holds at once, or 0 if that is not known.
    pub max_threads_per_unit: u32,
    /// Most threads along each side of a block.
    pub max_block: [u32; 3],
    /// Most blocks along each side of a grid.
    pub max_grid: [u32; 3],
    /// Most shared memory, static and dynamic together, that a block can have.
    pub max_shared_memory: usize,
    /// The alignment of every block that the driver allocates.
    pub alignment: usize,
    /// What tells the GPU, or its MIG slice, from all others; zeros if the driver does not say.
    pub uuid: [u8; 16],
    /// Whether its kernels can use all of the host's memory, even what is not pinned.
    pub reaches_pageable_memory: bool,
    /// How the driver departs from the usual contract.
    pub quirks: Quirks,
}

/// Departures from the usual contract, which the runtime makes up for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// An event must not be recorded again while it is pending.
    pub no_record_while_pending: bool,
    /// A stream can hold an error of its own, short of a lost device, until it is synchronised.
    pub streams_hold_errors: bool,
    /// `copy_peer` does not work, so such copies go through the host.
    pub no_peer_copies: bool,
    /// The driver may be called while the process exits.
    pub callable_at_exit: bool,
    /// Work that is waited for runs within the caller's own call.
    pub runs_work_in_place: bool,
    /// Loading and unloading a module takes the lock of the system's loader. The last stop then
    /// does not wait for another thread's load, since a destructor may hold that lock.
    pub uses_system_loader: bool,
    /// If the device's memory is the process's own heap, how many devices share that; otherwise 0.
    /// They then share the cache's default budget too, and blocks come from `alloc_aligned`.
    pub devices_on_heap: usize,
    /// A tool checks accesses to the device's memory, and the cache would hide mistakes from it.
    pub is_memory_checked: bool,
    /// `event_timestamps` works. That needs [`EventTimes::Device`].
    pub has_timestamps: bool,
    /// What its events tell of time.
    pub event_times: EventTimes,
}

/// What a device's events tell of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventTimes {
    /// `event_elapsed` works, on the device's own clock.
    #[default]
    Device,
    /// `event_host_time` works.
    Host,
    /// Nothing, so operations are timed from the host.
    None,
}

/// The two ends of a copy.
#[derive(Clone, Copy, Debug)]
pub struct CopySpan {
    /// Where the bytes go.
    pub to: Address,
    /// Where they come from.
    pub from: Address,
    /// How many there are.
    pub size: usize,
}

/// One end of a strided copy.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Rows {
    /// The start of the first row.
    pub address: Address,
    /// Bytes from the start of a row to that of the next.
    pub row_pitch: usize,
    /// The same for slices.
    pub slice_pitch: usize,
}

impl Rows {
    /// A pitch of 0 means that there is no gap. A backend is never given one.
    pub fn new(address: Address, row_pitch: usize, slice_pitch: usize) -> Self {
        Self {
            address,
            row_pitch,
            slice_pitch,
        }
    }

    /// The start of a row.
    pub fn at(self, row: usize, slice: usize) -> Address {
        self.address + row * self.row_pitch + slice * self.slice_pitch
    }
}

/// A copy of rows that lie apart.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StridedCopy {
    /// Where the rows go.
    pub to: Rows,
    /// Where they come from.
    pub from: Rows,
    /// Bytes in a row.
    pub width: usize,
    /// Rows in a slice.
    pub height: usize,
    /// Slices.
    pub depth: usize,
    /// Which way they go.
    pub direction: Direction,
}

impl StridedCopy {
    /// A height or depth of 0 means 1.
    pub fn new(
        to: Rows,
        from: Rows,
        [width, height, depth]: [usize; 3],
        direction: Direction,
    ) -> Self {
        Self {
            to,
            from,
            width,
            height: height.max(1),
            depth: depth.max(1),
            direction,
        }
    }

    /// Each row, as a copy of its own.
    pub fn rows(self) -> impl Iterator<Item = CopySpan> {
        let places = (0..self.depth).flat_map(move |z| (0..self.height).map(move |y| (y, z)));
        places.map(move |(row, slice)| CopySpan {
            to: self.to.at(row, slice),
            from: self.from.at(row, slice),
            size: self.width,
        })
    }
}

/// A block of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockInfo {
    /// Its start.
    pub address: Address,
    /// Its size.
    pub size: usize,
    /// Where it lives.
    pub kind: MemoryKind,
    /// Its start as kernels know it. Some GPUs see memory that the program has pinned elsewhere.
    pub device_address: Address,
}

impl BlockInfo {
    /// Describes a block.
    pub fn new(address: Address, size: usize, kind: MemoryKind) -> Self {
        Self {
            address,
            size,
            kind,
            device_address: address,
        }
    }

    /// Whether `address` is within it.
    pub fn holds(&self, address: Address) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

/// What can be asked of an open device. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Property {
    /// Bytes of device memory that the driver can still give out.
    FreeMemory = 1,
    /// Its place on the PCI bus, as `domain << 16 | bus << 8 | device << 3`.
    PciId = 2,
    /// The highest clock rate of its compute units, in Hz.
    ClockRate = 3,
    /// The rate of the constant timer that kernels can read, in Hz.
    TimerRate = 4,
    /// The most threads that a compute unit holds at once.
    ThreadsPerUnit = 5,
    /// Bytes of stack for each thread of a kernel. It can be set.
    StackLimit = 6,
    /// Bytes for kernels' own `malloc`. It can be set.
    HeapLimit = 7,
    /// Whether the device is the calling thread's current one in its driver. It can be set to 1.
    IsCurrent = 8,
}

impl Property {
    /// Every property of this release.
    pub const ALL: &[Self] = &[
        Self::FreeMemory,
        Self::PciId,
        Self::ClockRate,
        Self::TimerRate,
        Self::ThreadsPerUnit,
        Self::StackLimit,
        Self::HeapLimit,
        Self::IsCurrent,
    ];
}

/// The value that a fill repeats.
#[derive(Clone, Copy, Debug)]
pub enum Pattern {
    /// One byte.
    U8(u8),
    /// Two bytes.
    U16(u16),
    /// Four bytes.
    U32(u32),
}

impl Pattern {
    /// The value, widened.
    pub fn bits(self) -> u32 {
        match self {
            Self::U8(value) => value.into(),
            Self::U16(value) => value.into(),
            Self::U32(value) => value,
        }
    }

    /// Bytes in one repeat.
    pub fn size(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }
}

/// A kernel and its limits.
#[derive(Clone, Debug)]
pub struct KernelDescription {
    /// The driver's handle.
    pub raw: RawKernel,
    /// Most threads in one of its blocks.
    pub max_threads_per_block: u32,
    /// Bytes of shared memory that it declares.
    pub static_shared_memory: usize,
    /// The size of each parameter, where the driver tells.
    pub parameter_sizes: Option<Vec<usize>>,
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Blocks along each side; none is 0.
    pub grid: [u32; 3],
    /// Threads along each side of a block; none is 0.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub shared_memory: usize,
    /// A pointer to each argument's value.
    pub arguments: &'a [*const c_void],
    /// The size of each value. `None` means that all are the size of a pointer.
    pub argument_sizes: Option<&'a [usize]>,
    /// The caller will wait at once, so the host backend runs the kernel on this thread.
    pub blocking: bool,
}

impl Launch<'_> {
    /// The size of the argument at `index`.
    pub fn argument_size(&self, index: usize) -> usize {
        self.argument_sizes
            .map_or(size_of::<usize>(), |sizes| sizes[index])
    }
}
