//! A backend that is written in C: a table of functions behind the one trait.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::*;
use crate::abi::{self, *};
use crate::error::{cause, error};
use crate::process::{call_loader, call_out, keep_mapped};
use crate::{Error, Status};

const DEFAULT_ALIGNMENT: usize = 16;
const MAX_DEVICES: usize = 4096;

struct Foreign {
    table: offload_backend_t,
    properties: Properties,
    device: AtomicPtr<c_void>,
}

// SAFETY: the header says that the functions run on any thread, several at once.
unsafe impl Send for Foreign {}
// SAFETY: as above.
unsafe impl Sync for Foreign {}

/// The name and devices of the backend that a library's `offload_backend_table` returns.
///
/// # Safety
///
/// The library's code runs, and keeps the contract in the header.
pub unsafe fn from_library(path: &Path) -> Result<(String, Devices)> {
    type Entry = unsafe extern "C" fn() -> *const offload_backend_t;
    let not_found = |why: libloading::Error| error!(NotFound, "{}", cause(&why));
    // SAFETY: passed on to the caller. The library is never closed.
    unsafe {
        let entry = call_loader(|| {
            let library = ManuallyDrop::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?);
            library
                .get::<Entry>(c"offload_backend_table")
                .map(|entry| *entry)
        });
        let entry = entry.map_err(not_found)?;
        from_table(call_out(|| entry()))
    }
}

/// # Safety
///
/// `table` is null, or keeps the contract in the header.
pub unsafe fn from_table(table: *const offload_backend_t) -> Result<(String, Devices)> {
    // SAFETY: passed on to the caller.
    let table = unsafe { abi::read(table, "backend") }?;
    macro_rules! require {
        ($($function:ident)+) => { $(
            let missing = || error!(InvalidArgument, "the backend has no {}", stringify!($function));
            keep_mapped(table.$function.ok_or_else(missing)? as usize);
        )+ };
    }
    require!(device_info device_open device_close);
    require!(stream_create stream_destroy stream_synchronize stream_query stream_wait stream_call);
    require!(event_create event_destroy event_record event_synchronize event_query);
    require!(memory_alloc memory_free memory_copy memory_fill);
    require!(module_load module_unload module_kernel module_global kernel_launch);
    if table.device_count > MAX_DEVICES {
        bail!(
            InvalidArgument,
            "a backend has at most {MAX_DEVICES} devices"
        );
    }
    // SAFETY: passed on to the caller.
    let name = unsafe { text(table.name) };
    let devices = (0..table.device_count as u32).map(|ordinal| {
        // SAFETY: passed on to the caller.
        let properties = call_out(|| unsafe { describe(&table, &name, ordinal) })?;
        let device = AtomicPtr::default();
        Ok(Box::new(Foreign {
            table,
            properties,
            device,
        }) as _)
    });
    let devices = devices.collect::<Result<_>>()?;
    Ok((name, devices))
}

/// Calls one of the table's functions, and turns its status into an error.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),*)) => {
        match $table.$function.map(|function| function($($argument),*)) {
            Some(OFFLOAD_OK) => Ok(()),
            status => Err(failure(&$table, stringify!($function), status)),
        }
    };
}

#[cold]
unsafe fn failure(table: &offload_backend_t, function: &str, code: Option<i32>) -> Error {
    let code = code.unwrap_or(OFFLOAD_ERROR_UNSUPPORTED);
    let status = Status::from_code(code);
    // SAFETY: the table keeps the contract in the header.
    let why = match table.last_error.map(|why| unsafe { text(why(table.user)) }) {
        Some(why) if !why.is_empty() => why,
        _ => status
            .map_or(c"unknown status", Status::name)
            .to_string_lossy()
            .into(),
    };
    let message = format_args!("the backend's {function} failed: {why} ({code})");
    Error::new(status.unwrap_or(Status::Driver), message)
}

unsafe fn text(string: *const c_char) -> String {
    match string.is_null() {
        true => String::new(),
        // SAFETY: the table's strings are C strings.
        false => unsafe { CStr::from_ptr(string) }.to_string_lossy().into(),
    }
}

unsafe fn describe(table: &offload_backend_t, backend: &str, ordinal: u32) -> Result<Properties> {
    // A backend built against a later header fills in fields that we do not have yet.
    #[repr(C)]
    struct WithRoom(offload_device_info_t, [usize; 64]);
    let mut room = WithRoom(abi::blank(), [0; 64]);
    // SAFETY: the table keeps the contract in the header.
    let (name, triple, arch) = unsafe {
        call!(
            table,
            device_info(table.user, ordinal, (&raw mut room).cast())
        )?;
        (text(room.0.name), text(room.0.triple), text(room.0.arch))
    };
    if name.is_empty() || triple.is_empty() {
        bail!(
            InvalidArgument,
            "device {ordinal} of the backend has no name or no triple"
        );
    }
    let info = room.0;
    let limit = |value: u32| if value == 0 { u32::MAX } else { value };
    Ok(Properties {
        backend: backend.into(),
        ordinal,
        name,
        triple,
        arch,
        total_memory: info.total_memory,
        compute_units: info.compute_units.max(1),
        warp_size: info.warp_size.max(1),
        max_threads_per_block: limit(info.max_threads_per_block),
        max_threads_per_unit: info.max_threads_per_unit,
        max_block: info.max_block.map(limit),
        max_grid: info.max_grid.map(limit),
        max_shared_memory: match info.max_shared_memory {
            0 => u32::MAX as usize,
            bytes => bytes,
        },
        alignment: match info.alignment {
            0 => DEFAULT_ALIGNMENT,
            bytes => bytes,
        },
        quirks: Quirks {
            no_record_while_pending: true,
            streams_hold_errors: true,
            no_peer_copies: table.memory_copy_peer.is_none(),
            callable_at_exit: false,
            runs_work_in_place: false,
            event_times: table
                .event_elapsed
                .map_or(EventTimes::None, |_| EventTimes::Device),
        },
    })
}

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

impl Backend for Foreign {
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
        Ok(())
    }

    unsafe fn close(&self) -> Result<()> {
        on_device!(self.device_close())
    }

    unsafe fn stream_create(&self) -> Result<RawStream> {
        on_device!(self.stream_create() -> usize).map(RawStream)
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

    unsafe fn alloc(&self, kind: MemoryKind, size: usize) -> Result<Address> {
        on_device!(self.memory_alloc(kind, size) -> Address)
    }

    unsafe fn free(&self, kind: MemoryKind, block: Address) -> Result<()> {
        on_device!(self.memory_free(kind, block))
    }

    unsafe fn copy(&self, stream: RawStream, span: CopySpan, direction: Direction) -> Result<()> {
        on_device!(self.memory_copy(stream.0, span.to, span.from, span.size, direction))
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

    unsafe fn module_load(&self, image: &[u8]) -> Result<RawModule> {
        on_device!(self.module_load(image.as_ptr(), image.len()) -> usize).map(RawModule)
    }

    unsafe fn module_unload(&self, module: RawModule) -> Result<()> {
        on_device!(self.module_unload(module.0))
    }

    unsafe fn module_kernel(&self, module: RawModule, name: &CStr) -> Result<KernelDescription> {
        Ok(KernelDescription {
            raw: RawKernel(on_device!(self.module_kernel(module.0, name.as_ptr()) -> usize)?),
            max_threads_per_block: self.properties.max_threads_per_block,
            static_shared_memory: 0,
            parameter_sizes: None,
        })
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
