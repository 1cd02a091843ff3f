//! Devices, with their memory and streams.

use std::mem::ManuallyDrop;
use std::ptr;

use anyhow::Result;

use super::{check, fetch, ffi, text};
use crate::span::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device(pub(super) ffi::handle_t);

pub struct DeviceInfo {
    pub backend: String,
    pub name: String,
    pub triple: String,
    pub ordinal: u32,
    pub total_memory: u64,
    pub compute_units: u32,
}

/// `OFFLOAD_MEMORY_*`.
#[derive(Clone, Copy)]
pub enum MemoryKind {
    Device = 0,
    Pinned = 1,
    Managed = 2,
}

/// `OFFLOAD_COPY_*`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToDevice = 1,
    ToHost = 2,
    OnDevice = 3,
}

/// Starts the library for good, and lists the host backend's devices. There are `count` of them,
/// unless the user or an earlier start chose otherwise.
pub fn host_devices(count: usize) -> Result<Vec<(Device, DeviceInfo)>> {
    check(ffi::offload_runtime_set_host_devices(count))?;
    check(ffi::offload_runtime_start())?;
    // SAFETY: with no capacity, no device is written.
    let count = fetch(|out| unsafe { ffi::offload_device_list(ptr::null_mut(), 0, out) })?;
    let mut handles = vec![0; count];
    // SAFETY: the vector has that many places.
    fetch(|out| unsafe { ffi::offload_device_list(handles.as_mut_ptr(), count, out) })?;
    let described = (handles.into_iter().map(Device)).map(|device| Ok((device, device.info()?)));
    let mut devices = described.collect::<Result<Vec<_>>>()?;
    devices.retain(|(_, info)| info.backend == "host");
    Ok(devices)
}

impl Device {
    /// The `offload_device_t`.
    pub fn handle(self) -> usize {
        self.0
    }

    fn info(self) -> Result<DeviceInfo> {
        let info = fetch(|out| ffi::offload_device_info(self.0, out))?;
        // SAFETY: the strings last as long as the device.
        let [backend, name, triple] =
            [info.backend, info.name, info.triple].map(|string| unsafe { text(string) });
        Ok(DeviceInfo {
            backend,
            name,
            triple,
            ordinal: info.ordinal,
            total_memory: info.total_memory,
            compute_units: info.compute_units,
        })
    }

    /// A block of `host.size` bytes that stands for `host`. An alignment of 0 is the device's own.
    #[inline]
    pub fn alloc(self, kind: MemoryKind, host: Span, alignment: usize) -> Result<Block> {
        let options = ffi::offload_alloc_options_t {
            kind: kind as u32,
            alignment,
            host_pointer: host.start,
            ..Default::default()
        };
        let address = fetch(|out| ffi::offload_memory_alloc(self.0, host.size, &options, out))?;
        Ok(Block {
            device: self,
            address,
        })
    }

    /// # Safety
    ///
    /// The block is not used again.
    #[inline]
    pub unsafe fn free(self, block: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_free(self.0, block, 0) })
    }

    /// Copies, and waits for that.
    ///
    /// # Safety
    ///
    /// Both ends are valid, and where `direction` says.
    #[inline]
    pub unsafe fn copy(self, to: usize, from: Span, direction: Direction) -> Result<()> {
        let direction = direction as u32;
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy_now(self.0, to, from.start, from.size, direction, 0)
        })
    }

    /// Gives all cached memory back to the driver.
    pub fn trim_memory(self) -> Result<()> {
        check(ffi::offload_memory_trim(self.0, 0))
    }

    pub fn stream(self) -> Result<Stream> {
        let pool = fetch(|out| ffi::offload_device_pools(self.0, Some(out), None))?;
        let handle = fetch(|out| ffi::pool_acquire(pool, out))?;
        Ok(Stream { pool, handle })
    }
}

/// Device memory. Dropping it frees it too, for the paths that already have an error to report.
pub struct Block {
    device: Device,
    address: usize,
}

impl Block {
    pub fn address(&self) -> usize {
        self.address
    }

    /// Hands the block over to the program.
    pub fn into_address(self) -> usize {
        ManuallyDrop::new(self).address
    }

    #[inline]
    pub fn free(self) -> Result<()> {
        // SAFETY: the block is given up.
        unsafe { self.device.free(self.into_address()) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block is given up.
        let _ = unsafe { self.device.free(self.address) };
    }
}

/// A stream from a device's pool, to which it goes back.
pub struct Stream {
    pool: ffi::handle_t,
    handle: ffi::handle_t,
}

impl Stream {
    /// The `offload_stream_t`.
    pub fn handle(&self) -> usize {
        self.handle
    }

    /// # Safety
    ///
    /// `to` is on this stream's device and `from` on `source`, until the copy is over.
    pub unsafe fn copy_peer(&self, to: usize, source: Device, from: Span) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy_peer(self.handle, to, source.0, from.start, from.size)
        })
    }

    /// # Safety
    ///
    /// `to` is on this stream's device, until the fill is over.
    pub unsafe fn fill(&self, to: Span, byte: u8) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_fill(self.handle, to.start, to.size, &byte, 1) })
    }

    pub fn synchronize(&self) -> Result<()> {
        check(ffi::offload_stream_synchronize(self.handle))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        ffi::pool_release(self.pool, self.handle);
    }
}
