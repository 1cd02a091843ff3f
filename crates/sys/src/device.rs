//! Devices, and their memory.

use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ptr;

use anyhow::Result;

use crate::status::{check, checked, fetch, find, text};
use crate::{Stream, ffi};
use offload_support::span::Span;

/// `OFFLOAD_ANY_STREAM`, a cast that bindgen leaves out.
const ANY_STREAM: usize = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Device(pub(crate) usize);

pub struct DeviceInfo {
    pub backend: String,
    pub name: String,
    pub triple: String,
    pub arch: String,
    /// Its number in records.
    pub number: i32,
    pub ordinal: u32,
    pub total_memory: u64,
    pub compute_units: u32,
    pub warp_size: u32,
    pub max_blocks: u32,
    pub max_threads_per_block: u32,
    /// Zeros if the driver does not say.
    pub uuid: [u8; 16],
    pub reaches_pageable_memory: bool,
}

impl DeviceInfo {
    /// Whether the device is one of the library's own on the host, whose kernels run in this process.
    pub fn is_host(&self) -> bool {
        self.backend == "host"
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Property {
    TimerRate = ffi::OFFLOAD_PROPERTY_TIMER_RATE,
    ThreadsPerUnit = ffi::OFFLOAD_PROPERTY_THREADS_PER_UNIT,
    StackLimit = ffi::OFFLOAD_PROPERTY_STACK_LIMIT,
    HeapLimit = ffi::OFFLOAD_PROPERTY_HEAP_LIMIT,
    IsCurrent = ffi::OFFLOAD_PROPERTY_IS_CURRENT,
}

/// Whose queued work may still touch a block that is freed.
#[derive(Clone, Copy)]
pub enum Users<'a> {
    Stream(&'a Stream),
    OurStreams,
    /// Those that the program has made with the driver too.
    AnyStream,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum MemoryKind {
    Device = ffi::OFFLOAD_MEMORY_DEVICE,
    Pinned = ffi::OFFLOAD_MEMORY_PINNED,
    Managed = ffi::OFFLOAD_MEMORY_MANAGED,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Direction {
    ToDevice = ffi::OFFLOAD_COPY_TO_DEVICE,
    ToHost = ffi::OFFLOAD_COPY_TO_HOST,
    OnDevice = ffi::OFFLOAD_COPY_ON_DEVICE,
}

/// Unless the user or an earlier start chooses otherwise.
pub fn set_host_devices(count: usize) -> Result<()> {
    check(checked!(offload_runtime_set_host_devices(count)))
}

/// Starts the backends in a list such as `cuda` or `-cuda,-hip`, for good. An empty list is all of
/// them. A backend that this build of the library lacks simply has no device.
pub fn start_backends(list: &str) -> Result<()> {
    if list.is_empty() {
        return check(checked!(offload_runtime_start()));
    }
    let list = CString::new(list)?;
    find(|(): &mut ()| checked!(offload_runtime_start_backends(list.as_ptr()))).map(drop)
}

/// Adds a backend, unless the library has one of that name.
///
/// # Safety
///
/// The table keeps the contract in the header.
pub unsafe fn register_backend(table: &ffi::offload_backend_t) -> Result<()> {
    // SAFETY: passed on to the caller.
    match unsafe { ffi::offload_backend_register(table) } {
        ffi::OFFLOAD_ERROR_DUPLICATE => Ok(()),
        status => check(status),
    }
}

/// The processors of a backend's devices, or why it has none.
pub fn describe_backend(name: &str) -> String {
    let own = devices().unwrap_or_default().into_iter();
    let own = own.filter(|(_, info)| info.backend == name);
    let mut processors = Vec::from_iter(own.map(|(_, info)| info.arch));
    processors.dedup();
    if !processors.is_empty() {
        return format!("{name} has {}", processors.join(" and "));
    }
    let backends =
        (0..).map_while(|index| fetch(|out| checked!(offload_backend_info(index, out))).ok());
    // SAFETY: the strings last until the last stop, which never comes.
    let mut reasons = backends.map(|info| unsafe { [text(info.name), text(info.reason)] });
    let reason = reasons
        .find(|[other, _]| other == name)
        .map(|[_, reason]| reason);
    format!(
        "{name}: {}",
        reason
            .as_deref()
            .unwrap_or("not in this build of the library")
    )
}

/// Pinned or managed memory.
pub struct HostBlock {
    /// The device that it was allocated or pinned for.
    pub device: Device,
    pub start: usize,
    /// Its start as kernels know it.
    pub device_address: usize,
}

/// The pinned or managed memory that holds an address.
pub fn host_block_at(address: usize) -> Option<HostBlock> {
    let info = fetch(|out| checked!(offload_memory_find(address as _, out))).ok()?;
    (info.kind != MemoryKind::Device as u32).then_some(HostBlock {
        device: Device(info.device as usize),
        start: info.block as usize,
        device_address: info.device_address as usize,
    })
}

/// Those of the backends that have been started, the best first.
pub fn devices() -> Result<Vec<(Device, DeviceInfo)>> {
    // SAFETY: with no capacity, no device is written.
    let count = fetch(|out| unsafe { ffi::offload_device_list(ptr::null_mut(), 0, out) })?;
    let mut handles = vec![ptr::null_mut(); count];
    // SAFETY: the vector has that many places.
    fetch(|out| unsafe { ffi::offload_device_list(handles.as_mut_ptr(), count, out) })?;
    let described = handles.into_iter().map(|handle| Device(handle as usize));
    (described.map(|device| Ok((device, device.info()?)))).collect()
}

impl Device {
    #[inline]
    pub fn from_handle(handle: usize) -> Self {
        Self(handle)
    }

    /// The `offload_device_t`.
    pub fn handle(self) -> usize {
        self.0
    }

    fn info(self) -> Result<DeviceInfo> {
        let info = fetch(|out| checked!(offload_device_info(self.0 as _, out)))?;
        // SAFETY: the strings last as long as the device.
        let [backend, name, triple, arch] =
            [info.backend, info.name, info.triple, info.arch].map(|string| unsafe { text(string) });
        Ok(DeviceInfo {
            backend,
            name,
            triple,
            arch,
            number: info.number,
            warp_size: info.warp_size,
            max_blocks: info.max_grid[0],
            max_threads_per_block: info.max_threads_per_block,
            ordinal: info.ordinal,
            total_memory: info.total_memory,
            compute_units: info.compute_units,
            uuid: info.uuid,
            reaches_pageable_memory: info.reaches_pageable_memory != 0,
        })
    }

    /// A block of `host.size` bytes that stands for `host`. An alignment of 0 is the device's own.
    #[inline]
    pub fn alloc(self, kind: MemoryKind, host: Span, alignment: usize) -> Result<Block> {
        self.alloc_with(kind, host, alignment, 0)
    }

    /// A block that a runtime needs for itself, of which profilers hear only if they ask.
    pub fn alloc_implicit(self, kind: MemoryKind, size: usize, alignment: usize) -> Result<Block> {
        self.alloc_with(
            kind,
            Span::new(0, size),
            alignment,
            ffi::OFFLOAD_FLAG_IMPLICIT,
        )
    }

    #[inline]
    fn alloc_with(
        self,
        kind: MemoryKind,
        host: Span,
        alignment: usize,
        flags: u32,
    ) -> Result<Block> {
        let options = ffi::offload_alloc_options_t {
            kind: kind as u32,
            flags,
            alignment,
            host_pointer: host.start as _,
            ..Default::default()
        };
        let address =
            fetch(|out| checked!(offload_memory_alloc(self.0 as _, host.size, &options, out)))?;
        Ok(Block {
            device: self,
            address: address as usize,
        })
    }

    /// # Safety
    ///
    /// The block is not used again.
    #[inline]
    pub unsafe fn free(self, block: usize, users: Users) -> Result<()> {
        let stream = match users {
            Users::Stream(stream) => stream.handle(),
            Users::OurStreams => 0,
            Users::AnyStream => ANY_STREAM,
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_free(self.0 as _, block as _, stream as _) })
    }

    /// Copies, and waits for that.
    ///
    /// # Safety
    ///
    /// Both ends are valid, and where `direction` says.
    #[inline]
    pub unsafe fn copy(self, to: usize, from: Span, direction: Direction) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.copy_with(to, from, direction, 0) }
    }

    /// A copy that a runtime makes for itself.
    ///
    /// # Safety
    ///
    /// As for `copy`.
    pub unsafe fn copy_implicit(self, to: usize, from: Span, direction: Direction) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.copy_with(to, from, direction, ffi::OFFLOAD_FLAG_IMPLICIT) }
    }

    #[inline]
    unsafe fn copy_with(
        self,
        to: usize,
        from: Span,
        direction: Direction,
        flags: u32,
    ) -> Result<()> {
        let (device, source) = (self.0 as _, from.start as _);
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy_now(
                device,
                to as _,
                source,
                from.size,
                direction as u32,
                flags,
            )
        })
    }

    /// The most bytes that the cache keeps. It keeps none under a memory checker on the host.
    pub fn cache_budget(self) -> Result<usize> {
        Ok(fetch(|out| checked!(offload_memory_stats(self.0 as _, out)))?.budget)
    }

    /// Gives all cached memory back to the driver.
    pub fn trim_memory(self) -> Result<()> {
        check(checked!(offload_memory_trim(self.0 as _, 0)))
    }

    /// # Safety
    ///
    /// The memory stays until it is unpinned.
    pub unsafe fn pin(self, host: Span) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_pin(self.0 as _, host.start as _, host.size) })
    }

    pub fn unpin(self, start: usize) -> Result<()> {
        check(checked!(offload_memory_unpin(self.0 as _, start as _)))
    }

    /// The driver's own handle.
    pub fn native(self) -> Result<usize> {
        fetch(|out| checked!(offload_device_native(self.0 as _, out))).map(|native| native as usize)
    }

    pub fn property(self, property: Property) -> Result<u64> {
        fetch(|out| checked!(offload_device_property(self.0 as _, property as u32, out)))
    }

    /// A backend of a third party need not have properties.
    pub fn set_property_if_supported(self, property: Property, value: u64) -> Result<()> {
        match checked!(offload_device_set_property(
            self.0 as _,
            property as u32,
            value
        )) {
            ffi::OFFLOAD_ERROR_UNSUPPORTED => Ok(()),
            status => check(status),
        }
    }

    pub fn set_property(self, property: Property, value: u64) -> Result<()> {
        check(checked!(offload_device_set_property(
            self.0 as _,
            property as u32,
            value
        )))
    }
}

/// Device memory. Dropping it frees it too, for the paths that already have an error to report.
pub struct Block {
    device: Device,
    address: usize,
}

impl Block {
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }

    /// Hands the block over to the program.
    #[inline]
    pub fn into_address(self) -> usize {
        ManuallyDrop::new(self).address
    }

    #[inline]
    pub fn free(self, users: Users) -> Result<()> {
        // SAFETY: the block is given up.
        unsafe { self.device.free(self.into_address(), users) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block is given up.
        let _ = unsafe { self.device.free(self.address, Users::OurStreams) };
    }
}
