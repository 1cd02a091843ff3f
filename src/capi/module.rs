use std::ffi::{c_char, c_void};

use super::boundary::{self, Out, OutStruct, array, guard, string};
use crate::Result;
use crate::abi::{self, *};
use crate::runtime::{Device, Kernel, LaunchOptions, Module};

/// Loads a bare image, or the best one of each unit in anything that `binary_parse` reads. If the
/// driver refuses an image, the next best is tried. A unit that cannot be loaded is left out, and
/// is named when a kernel or global is not found. The bytes are not kept. The module lasts until
/// `offload_module_unload`. The host and HIP run an image's constructors here, and its destructors
/// there.
///
/// Errors: those of a device; NOT_FOUND if no image runs there, with the reason; INVALID_BINARY,
/// with the compiler's log for PTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_module_load(
    device: offload_device_t,
    bytes: *const c_void,
    size: usize,
    module: *mut offload_module_t,
) -> offload_status_t {
    guard(|| unsafe {
        let (bytes, out) = (
            array(bytes.cast(), size, "bytes")?,
            Out::new(module, "module")?,
        );
        out.set(Device::from(device).load(bytes)?.into())
    })
}

/// In a forked child, gives a module on `device` for one that the parent had loaded. Its kernels and
/// variables are the parent's, as the fork has left them, and no constructor runs. Its image stays
/// loaded for good. A module that is already the device's own is given back as it is.
///
/// Errors: UNSUPPORTED unless both devices are the host backend's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_module_inherit(
    device: offload_device_t,
    parents: offload_module_t,
    module: *mut offload_module_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { Out::new(module, "module") }?;
        out.set(Device::from(device).inherit(parents.into())?.into())
    })
}

/// Waits for the device's queued work, and unloads the module with its kernels and globals.
#[unsafe(no_mangle)]
pub extern "C" fn offload_module_unload(module: offload_module_t) -> offload_status_t {
    guard(|| Module::from(module).unload())
}

/// Finds a kernel by its name in the image. The same name gives the same handle.
///
/// Errors: those of a device; NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_module_kernel(
    module: offload_module_t,
    name: *const c_char,
    kernel: *mut offload_kernel_t,
) -> offload_status_t {
    guard(|| {
        let (name, out) = unsafe { (string(name, "name")?, Out::new(kernel, "kernel")?) };
        out.set(Module::from(module).kernel(name)?.into())
    })
}

/// Finds a variable's device address and size by its name in the image. `size` may be null.
///
/// Errors: those of a device; NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_module_global(
    module: offload_module_t,
    name: *const c_char,
    address: *mut *mut c_void,
    size: *mut usize,
) -> offload_status_t {
    guard(|| unsafe {
        let (name, out) = (string(name, "name")?, Out::new(address, "address")?);
        let global = Module::from(module).global(name)?;
        Out::optional(size)(global.1);
        out.set(global.0 as _)
    })
}

/// Gives a kernel's own limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_kernel_info(
    kernel: offload_kernel_t,
    info: *mut offload_kernel_info_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(info, "info") }?;
        let info = Kernel::from(kernel).info()?;
        out.set(offload_kernel_info_t {
            static_shared_memory: info.static_shared_memory,
            max_threads_per_block: info.max_threads_per_block,
            best_threads_per_block: info.best_threads_per_block,
            ..abi::blank()
        })
    })
}

/// Queues a kernel on a stream of its device.
///
/// Errors: those of a device; INVALID_ARGUMENT beyond the device's or the kernel's limits, or for
/// arguments that the driver knows to be wrong; UNSUPPORTED on the host for an argument above 8
/// bytes, or for more than 65536 (1024 off x86-64).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_kernel_launch(
    stream: offload_stream_t,
    kernel: offload_kernel_t,
    launch: *const offload_launch_t,
) -> offload_status_t {
    guard(|| unsafe { Kernel::from(kernel).launch(stream.into(), &read_launch(launch)?) })
}

/// Runs a kernel and waits for it, with no stream: it does not wait for queued work, unless the
/// driver makes it (see `offload_stream_t`). On the host it is a call on this thread. Elsewhere it
/// runs on an idle stream of the library's own.
///
/// Errors: those of `offload_kernel_launch` and of `offload_stream_synchronize`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_kernel_run(
    kernel: offload_kernel_t,
    launch: *const offload_launch_t,
) -> offload_status_t {
    guard(|| unsafe { Kernel::from(kernel).run(&read_launch(launch)?) })
}

#[inline(always)]
unsafe fn read_launch<'a>(launch: *const offload_launch_t) -> Result<LaunchOptions<'a>> {
    unsafe {
        let launch = abi::read(launch, "launch")?;
        let count = launch.argument_count as usize;
        Ok(LaunchOptions {
            grid: launch.grid,
            block: launch.block,
            shared_memory: launch.shared_memory,
            arguments: array(launch.arguments.cast(), count, "launch->arguments")?,
            argument_sizes: match launch.argument_sizes.is_null() {
                true => None,
                false => Some(array(
                    launch.argument_sizes,
                    count,
                    "launch->argument_sizes",
                )?),
            },
            flags: boundary::flags(launch.flags)?,
        })
    }
}
