//! A backend that is written in C: a table of functions behind the one trait.

mod table;

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};

pub use table::from_library;
#[cfg(feature = "capi")]
pub use table::from_table;

use super::*;
use crate::abi::{self, *};
use table::{call, failure};

struct Foreign {
    table: offload_backend_t,
    properties: Properties,
    device: AtomicPtr<c_void>,
    is_open: AtomicBool,
}

// SAFETY: the header says that the functions run on any thread, several at once.
unsafe impl Send for Foreign {}
// SAFETY: as above.
unsafe impl Sync for Foreign {}

/// Calls a function on this device. With `-> Type`, its last parameter points to a result.
macro_rules! on_device {
    ($self:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the table keeps the contract in the header, and our caller the trait's.
        unsafe { call!($self.table, $function($self.device.load(Relaxed) $(, $argument as _)*)) }
    };
    ($self:ident.$function:ident($($argument:expr),*) -> $type:ty) => {{
        let mut result = <$type>::default();
        on_device!($self.$function($($argument,)* &raw mut result)).map(|()| result)
    }};
}

impl Foreign {
    unsafe fn kernel_info(&self, kernel: RawKernel) -> Result<offload_kernel_info_t> {
        let mut info = abi::WithRoom::<offload_kernel_info_t>::new();
        match on_device!(self.kernel_info(kernel.0, info.pointer())) {
            Err(error) if error.status() != crate::Status::Unsupported => Err(error),
            _ => Ok(info.0),
        }
    }
}

// SAFETY: the properties are read once, and the header promises the rest of `memory_alloc`.
unsafe impl Backend for Foreign {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn open(&self) -> Result<()> {
        let (table, mut device) = (&self.table, ptr::null_mut());
        // SAFETY: the table keeps the contract in the header.
        unsafe {
            call!(
                table,
                device_open(table.user, self.properties.ordinal, &mut device)
            )
        }?;
        self.device.store(device, Relaxed);
        self.is_open.store(true, Release);
        Ok(())
    }

    unsafe fn close(&self) -> Result<()> {
        self.is_open.store(false, Release);
        on_device!(self.device_close())
    }

    unsafe fn property(&self, key: Property) -> Result<u64> {
        on_device!(self.device_property(key) -> u64)
    }

    unsafe fn set_property(&self, key: Property, value: u64) -> Result<()> {
        on_device!(self.device_set_property(key, value))
    }

    unsafe fn stream_create(&self) -> Result<RawStream> {
        on_device!(self.stream_create() -> usize).map(RawStream)
    }

    unsafe fn stream_check(&self, stream: RawStream) -> Result<()> {
        match stream.0 {
            0 => bail!(InvalidArgument, "the backend has no default stream"),
            _ => Ok(()),
        }
    }

    unsafe fn stream_destroy(&self, stream: RawStream) -> Result<()> {
        on_device!(self.stream_destroy(stream.0))
    }

    unsafe fn stream_synchronize(&self, stream: RawStream) -> Result<()> {
        on_device!(self.stream_synchronize(stream.0))
    }

    unsafe fn stream_query(&self, stream: RawStream) -> Result<bool> {
        on_device!(self.stream_query(stream.0) -> bool)
    }

    unsafe fn stream_wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        on_device!(self.stream_wait(stream.0, event.0))
    }

    unsafe fn stream_call(&self, stream: RawStream, function: HostFunction) -> Result<()> {
        let queue = |argument| on_device!(self.stream_call(stream.0, run_host_function, argument));
        queue_host_function(function, queue)
    }

    unsafe fn event_create(&self, timed: bool) -> Result<RawEvent> {
        on_device!(self.event_create(timed) -> usize).map(RawEvent)
    }

    unsafe fn event_destroy(&self, event: RawEvent) -> Result<()> {
        on_device!(self.event_destroy(event.0))
    }

    unsafe fn event_record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        on_device!(self.event_record(event.0, stream.0))
    }

    unsafe fn event_synchronize(&self, event: RawEvent) -> Result<()> {
        on_device!(self.event_synchronize(event.0))
    }

    unsafe fn event_query(&self, event: RawEvent) -> Result<bool> {
        on_device!(self.event_query(event.0) -> bool)
    }

    unsafe fn event_elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        on_device!(self.event_elapsed(start.0, end.0) -> f64)
    }

    unsafe fn event_timestamps(&self, event: RawEvent) -> Result<(u64, u64)> {
        let mut start = 0_u64;
        on_device!(self.event_timestamps(event.0, &raw mut start) -> u64).map(|end| (start, end))
    }

    unsafe fn alloc(&self, kind: MemoryKind, size: usize) -> Result<Address> {
        on_device!(self.memory_alloc(kind, size) -> Address)
    }

    unsafe fn free(&self, kind: MemoryKind, block: Address) -> Result<()> {
        on_device!(self.memory_free(kind, block))
    }

    unsafe fn copy(&self, stream: RawStream, span: CopySpan, direction: Direction) -> Result<()> {
        on_device!(self.memory_copy(stream.0, span.to, span.from, span.size, direction))
    }

    unsafe fn copy_strided(&self, stream: RawStream, copy: &StridedCopy) -> Result<()> {
        let copy = offload_strided_copy_t {
            to: copy.to.address as _,
            from: copy.from.address as _,
            width: copy.width,
            height: copy.height,
            depth: copy.depth,
            to_row_pitch: copy.to.row_pitch,
            to_slice_pitch: copy.to.slice_pitch,
            from_row_pitch: copy.from.row_pitch,
            from_slice_pitch: copy.from.slice_pitch,
            direction: copy.direction as u32,
            ..abi::blank()
        };
        on_device!(self.memory_copy_strided(stream.0, &raw const copy))
    }

    unsafe fn pin(&self, start: Address, size: usize) -> Result<()> {
        on_device!(self.memory_pin(start, size))
    }

    unsafe fn unpin(&self, start: Address) -> Result<()> {
        on_device!(self.memory_unpin(start))
    }

    fn find_block(&self, address: Address) -> Option<BlockInfo> {
        let mut info = abi::WithRoom::<offload_memory_info_t>::new();
        self.is_open.load(Acquire).then_some(())?;
        on_device!(self.memory_find(address, info.pointer())).ok()?;
        let kind = abi::memory_kind(info.0.kind).ok()?;
        let mut block = BlockInfo::new(info.0.block as Address, info.0.size, kind);
        if !info.0.device_address.is_null() {
            block.device_address = info.0.device_address as Address;
        }
        Some(block)
    }

    unsafe fn copy_peer(
        &self,
        stream: RawStream,
        span: CopySpan,
        from: &dyn Backend,
    ) -> Result<()> {
        let peer = same_backend::<Self>(from)?.device.load(Relaxed);
        on_device!(self.memory_copy_peer(stream.0, span.to, peer, span.from, span.size))
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        to: Address,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        on_device!(self.memory_fill(stream.0, to, pattern.bits(), pattern.size(), count))
    }

    unsafe fn module_load(&self, image: &[u8], kind: ImageKind) -> Result<RawModule> {
        let (start, size) = (image.as_ptr(), image.len());
        match self.table.module_load_kind {
            Some(_) => on_device!(self.module_load_kind(start, size, kind) -> usize),
            None => on_device!(self.module_load(start, size) -> usize),
        }
        .map(RawModule)
    }

    unsafe fn module_unload(&self, module: RawModule) -> Result<()> {
        on_device!(self.module_unload(module.0))
    }

    unsafe fn module_kernel(&self, module: RawModule, name: &CStr) -> Result<KernelDescription> {
        let raw = RawKernel(on_device!(self.module_kernel(module.0, name.as_ptr()) -> usize)?);
        // SAFETY: the kernel has just been found.
        let info = unsafe { self.kernel_info(raw) }?;
        Ok(KernelDescription {
            raw,
            max_threads_per_block: match info.max_threads_per_block {
                0 => self.properties.max_threads_per_block,
                own => own,
            },
            static_shared_memory: info.static_shared_memory,
            parameter_sizes: None,
        })
    }

    unsafe fn kernel_best_block(&self, kernel: &KernelDescription) -> Result<u32> {
        // SAFETY: passed on to the caller.
        unsafe { self.kernel_info(kernel.raw) }.map(|info| info.best_threads_per_block)
    }

    unsafe fn module_global(&self, module: RawModule, name: &CStr) -> Result<(Address, usize)> {
        let mut address: Address = 0;
        let size =
            on_device!(self.module_global(module.0, name.as_ptr(), &raw mut address) -> usize)?;
        Ok((address, size))
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()> {
        let launch = offload_launch_t {
            grid: launch.grid,
            block: launch.block,
            shared_memory: launch.shared_memory,
            arguments: launch.arguments.as_ptr().cast(),
            argument_sizes: launch.argument_sizes.map_or(ptr::null(), <[usize]>::as_ptr),
            argument_count: launch.arguments.len() as u32,
            flags: OFFLOAD_FLAG_BLOCKING * u32::from(launch.blocking),
            ..abi::blank()
        };
        on_device!(self.kernel_launch(stream.0, kernel.raw.0, &raw const launch))
    }
}
