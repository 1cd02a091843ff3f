//! The devices as a backend of the library. Each operation is over when its call returns, so streams
//! and events hold nothing.
//!
//! The library calls every function here as `offload_backend_t` in the header says. That is the one
//! safety rule of all of them.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use offload_support::span::array;
use offload_sys::ffi::*;

use crate::device::{Device, Module};
use crate::heap::ALIGNMENT;
use crate::image::Kernel;
use crate::protocol::{Addresses, PAGE};

pub const NAME: &CStr = c"sanitizer";

type Handle = *mut c_void;
type Status = offload_status_t;

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

pub fn table(devices: &'static [Device]) -> offload_backend_t {
    offload_backend_t {
        name: NAME.as_ptr(),
        user: devices.as_ptr().cast_mut().cast(),
        device_count: devices.len(),
        last_error: Some(last_error),
        device_info: Some(device_info),
        device_open: Some(device_open),
        device_close: Some(device_close),
        stream_create: Some(stream_create),
        stream_destroy: Some(succeed),
        stream_synchronize: Some(succeed),
        stream_query: Some(query),
        stream_wait: Some(succeed_with_two),
        stream_call: Some(stream_call),
        event_create: Some(event_create),
        event_destroy: Some(succeed),
        event_record: Some(succeed_with_two),
        event_synchronize: Some(succeed),
        event_query: Some(query),
        memory_alloc: Some(memory_alloc),
        memory_free: Some(memory_free),
        memory_copy: Some(memory_copy),
        memory_fill: Some(memory_fill),
        memory_pin: Some(memory_pin),
        memory_unpin: Some(succeed),
        module_load: Some(module_load),
        module_unload: Some(module_unload),
        module_kernel: Some(module_kernel),
        module_global: Some(module_global),
        kernel_launch: Some(kernel_launch),
        ..Default::default()
    }
}

/// Runs `work` on a device. Nothing found is `OFFLOAD_ERROR_NOT_FOUND`.
unsafe fn search(device: Handle, work: impl FnOnce(&Device) -> Result<Option<()>>) -> Status {
    // SAFETY: the handle is from `device_open`.
    let (status, message) = match work(unsafe { &*device.cast() }) {
        Ok(Some(())) => return OFFLOAD_OK,
        Ok(None) => (OFFLOAD_ERROR_NOT_FOUND, String::new()),
        Err(error) => (OFFLOAD_ERROR_DRIVER, format!("{error:#}")),
    };
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

unsafe fn attempt(device: Handle, work: impl FnOnce(&Device) -> Result<()>) -> Status {
    // SAFETY: passed on to the caller.
    unsafe { search(device, |device| work(device).map(Some)) }
}

fn bytes_at(start: *const c_void, size: usize) -> Addresses {
    start.addr()..start.addr().saturating_add(size)
}

fn total_memory() -> usize {
    // SAFETY: any name may be asked for.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize * PAGE }
}

extern "C" fn last_error(_: Handle) -> *const c_char {
    LAST_ERROR
        .try_with(|last| last.borrow().as_ptr())
        .unwrap_or_default()
}

unsafe extern "C" fn device_info(_: Handle, _: u32, info: *mut offload_device_info_t) -> Status {
    // SAFETY: the library gives a whole struct.
    let info = unsafe { &mut *info };
    info.name = c"the host, in a process of its own".as_ptr();
    info.triple = c"x86_64-unknown-linux-gnu".as_ptr();
    info.total_memory = total_memory() as u64;
    info.compute_units = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
    info.alignment = ALIGNMENT;
    OFFLOAD_OK
}

unsafe extern "C" fn device_open(devices: Handle, ordinal: u32, device: *mut Handle) -> Status {
    // SAFETY: the table's `user` is the first of as many devices as it counts.
    unsafe {
        *device = devices.cast::<Device>().add(ordinal as usize).cast();
        attempt(*device, Device::open)
    }
}

unsafe extern "C" fn device_close(device: Handle) -> Status {
    // SAFETY: see the module.
    unsafe {
        attempt(device, |device| {
            device.stop();
            Ok(())
        })
    }
}

/// Pools tell their streams and events apart by value.
unsafe extern "C" fn stream_create(_: Handle, stream: *mut Handle) -> Status {
    static NEXT: AtomicUsize = AtomicUsize::new(PAGE);
    // SAFETY: see the module.
    unsafe { *stream = NEXT.fetch_add(1, Relaxed) as Handle };
    OFFLOAD_OK
}

unsafe extern "C" fn event_create(device: Handle, _is_timed: bool, event: *mut Handle) -> Status {
    // SAFETY: see the module.
    unsafe { stream_create(device, event) }
}

extern "C" fn succeed(_: Handle, _: Handle) -> Status {
    OFFLOAD_OK
}

extern "C" fn succeed_with_two(_: Handle, _: Handle, _: Handle) -> Status {
    OFFLOAD_OK
}

extern "C" fn memory_pin(_: Handle, _: Handle, _: usize) -> Status {
    OFFLOAD_OK
}

unsafe extern "C" fn query(_: Handle, _: Handle, is_done: *mut bool) -> Status {
    // SAFETY: see the module.
    unsafe { *is_done = true };
    OFFLOAD_OK
}

unsafe extern "C" fn stream_call(
    _: Handle,
    _: Handle,
    function: Option<unsafe extern "C" fn(Handle)>,
    argument: Handle,
) -> Status {
    // SAFETY: see the module.
    function.inspect(|function| unsafe { function(argument) });
    OFFLOAD_OK
}

unsafe extern "C" fn memory_alloc(
    device: Handle,
    kind: u32,
    size: usize,
    block: *mut Handle,
) -> Status {
    // SAFETY: see the module.
    let (device, block) = unsafe { (&*device.cast::<Device>(), &mut *block) };
    let alloc = || device.alloc(size, kind != OFFLOAD_MEMORY_DEVICE);
    let Some(address) = (size <= total_memory()).then(alloc).flatten() else {
        let _ = LAST_ERROR.try_with(RefCell::take);
        return OFFLOAD_ERROR_OUT_OF_MEMORY;
    };
    *block = address as Handle;
    OFFLOAD_OK
}

unsafe extern "C" fn memory_free(device: Handle, _kind: u32, block: Handle) -> Status {
    // SAFETY: see the module.
    unsafe { &*device.cast::<Device>() }.free(block.addr());
    OFFLOAD_OK
}

unsafe extern "C" fn memory_copy(
    device: Handle,
    _: Handle,
    to: Handle,
    from: *const c_void,
    size: usize,
    direction: u32,
) -> Status {
    // SAFETY: see the module.
    unsafe {
        attempt(device, |device| match direction {
            OFFLOAD_COPY_TO_DEVICE => device.write(bytes_at(to, size), from.cast()),
            OFFLOAD_COPY_TO_HOST => device.read(to.cast(), bytes_at(from, size)),
            _ => {
                let mut bytes = vec![0; size];
                device.read(bytes.as_mut_ptr(), bytes_at(from, size))?;
                device.write(bytes_at(to, size), bytes.as_ptr())
            }
        })
    }
}

unsafe extern "C" fn memory_fill(
    device: Handle,
    _: Handle,
    to: Handle,
    pattern: u32,
    pattern_size: usize,
    count: usize,
) -> Status {
    let bytes = pattern.to_le_bytes()[..pattern_size].repeat(count);
    // SAFETY: see the module.
    unsafe {
        attempt(device, |device| {
            device.write(bytes_at(to, bytes.len()), bytes.as_ptr())
        })
    }
}

unsafe extern "C" fn module_load(
    device: Handle,
    image: *const c_void,
    size: usize,
    module: *mut Handle,
) -> Status {
    // SAFETY: see the module.
    unsafe {
        attempt(device, |device| {
            *module = Box::into_raw(device.load(array(image.cast(), size))?).cast();
            Ok(())
        })
    }
}

unsafe extern "C" fn module_unload(device: Handle, module: Handle) -> Status {
    // SAFETY: the module is from `module_load`, and is not used again.
    unsafe {
        attempt(device, |device| {
            device.unload(*Box::from_raw(module.cast::<Module>()))
        })
    }
}

unsafe extern "C" fn module_kernel(
    device: Handle,
    module: Handle,
    name: *const c_char,
    kernel: *mut Handle,
) -> Status {
    // SAFETY: see the module.
    unsafe {
        search(device, |device| {
            let found = device.kernel(&*module.cast(), CStr::from_ptr(name))?;
            Ok(found.map(|found| *kernel = found.cast_mut().cast()))
        })
    }
}

unsafe extern "C" fn module_global(
    device: Handle,
    module: Handle,
    name: *const c_char,
    address: *mut Handle,
    size: *mut usize,
) -> Status {
    // SAFETY: see the module.
    unsafe {
        search(device, |device| {
            let found = device.symbol(&*module.cast(), CStr::from_ptr(name))?;
            Ok(found.map(|found| (*address, *size) = (found.start as Handle, found.len())))
        })
    }
}

/// Each of a region's arguments is as large as a pointer.
unsafe extern "C" fn kernel_launch(
    device: Handle,
    _: Handle,
    kernel: Handle,
    launch: *const offload_launch_t,
) -> Status {
    // SAFETY: see the module.
    unsafe {
        let values = array(
            (*launch).arguments.cast::<&usize>(),
            (*launch).argument_count as usize,
        );
        let arguments = values.iter().map(|&&value| value).collect();
        attempt(device, |device| {
            device.launch(&*kernel.cast::<Kernel>(), arguments)
        })
    }
}
