//! Opening a driver library, and the functions that CUDA and HIP have in common.
//!
//! Results are plain integers. The bindings' own are Rust enums, for which a code from a newer
//! driver would be undefined behaviour.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::Result;
use crate::error::{bail, cause, error};

pub type Code = u32;
/// A context, stream, event, module, function, or device address.
pub type Raw = usize;

pub struct Function<F> {
    pub name: &'static CStr,
    pub call: F,
}

/// A driver library. It is never closed, since drivers leave threads and exit handlers behind.
pub struct DriverLibrary {
    library: std::mem::ManuallyDrop<Library>,
    pub file: &'static str,
}

impl DriverLibrary {
    /// Opens one of `files`: that which the process has already, since two versions of a driver do
    /// not work side by side, or else the first that loads.
    pub fn open(files: &[&'static str]) -> Result<Self> {
        let mut broken = None;
        for flags in [libc::RTLD_NOLOAD, 0] {
            for &file in files {
                // SAFETY: running a vendor's library is what the backend is for.
                match unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL | flags) } {
                    Ok(library) => {
                        let library = std::mem::ManuallyDrop::new(library);
                        return Ok(Self { library, file });
                    }
                    // The loader's words are translated, but it always starts with the file at
                    // fault, and that has a path if it was found.
                    Err(why) if flags != 0 || cause(&why).starts_with(&format!("{file}: ")) => {}
                    Err(why) => _ = broken.get_or_insert((file, cause(&why))),
                }
            }
        }
        match broken {
            Some((file, why)) => bail!(NotFound, "no library: {file} does not load: {why}"),
            None => bail!(NotFound, "no library: found none of {}", files.join(", ")),
        }
    }

    /// # Safety
    ///
    /// `F` is the function's type.
    pub unsafe fn optional<F: Copy>(&self, name: &'static CStr) -> Option<Function<F>> {
        // SAFETY: passed on to the caller.
        let call = *unsafe { self.library.get::<F>(name) }.ok()?;
        Some(Function { name, call })
    }

    /// # Safety
    ///
    /// `F` is the function's type.
    pub unsafe fn required<F: Copy>(&self, name: &'static CStr) -> Result<Function<F>> {
        let (file, missing) = (self.file, name.to_string_lossy());
        // SAFETY: passed on to the caller.
        let found = unsafe { self.optional(name) };
        found.ok_or_else(|| error!(Unsupported, "driver too old: {file} has no {missing}"))
    }
}

/// Declares a table of functions. Each has one name for each vendor that shares the table.
macro_rules! functions {
    ($table:ident {
        $($field:ident($($parameter:ty),*) = $($name:literal)/+;)+
    } optional {
        $($maybe:ident($($maybe_parameter:ty),*) = $($maybe_name:literal)/+;)*
    }) => {
        pub struct $table {
            $(pub $field: Function<unsafe extern "C" fn($($parameter),*) -> Code>,)+
            $(pub $maybe: Option<Function<unsafe extern "C" fn($($maybe_parameter),*) -> Code>>,)*
        }

        impl $table {
            pub fn resolve(driver: &DriverLibrary, vendor: usize) -> Result<Self> {
                // SAFETY: these are the types in the vendors' headers, which the simulated
                // driver of the tests is compiled against.
                unsafe {
                    Ok(Self {
                        $($field: driver.required([$($name),+][vendor])?,)+
                        $($maybe: driver.optional([$($maybe_name),+][vendor]),)*
                    })
                }
            }
        }
    };
}

pub(super) use functions;

pub type StreamCallback = unsafe extern "C" fn(Raw, Code, *mut c_void);
pub type HostCallback = unsafe extern "C" fn(*mut c_void);

functions! { Common {
    device_count(*mut c_int) = c"cuDeviceGetCount" / c"hipGetDeviceCount";
    device_get(*mut c_int, c_int) = c"cuDeviceGet" / c"hipDeviceGet";
    device_name(*mut c_char, c_int, c_int) = c"cuDeviceGetName" / c"hipDeviceGetName";
    device_memory(*mut usize, c_int) = c"cuDeviceTotalMem_v2" / c"hipDeviceTotalMem";
    device_attribute(*mut c_int, c_uint, c_int) = c"cuDeviceGetAttribute" / c"hipDeviceGetAttribute";
    can_access_peer(*mut c_int, c_int, c_int) = c"cuDeviceCanAccessPeer" / c"hipDeviceCanAccessPeer";

    stream_create(*mut Raw, c_uint) = c"cuStreamCreate" / c"hipStreamCreateWithFlags";
    stream_destroy(Raw) = c"cuStreamDestroy_v2" / c"hipStreamDestroy";
    stream_synchronize(Raw) = c"cuStreamSynchronize" / c"hipStreamSynchronize";
    stream_query(Raw) = c"cuStreamQuery" / c"hipStreamQuery";
    stream_wait(Raw, Raw, c_uint) = c"cuStreamWaitEvent" / c"hipStreamWaitEvent";

    event_create(*mut Raw, c_uint) = c"cuEventCreate" / c"hipEventCreateWithFlags";
    event_destroy(Raw) = c"cuEventDestroy_v2" / c"hipEventDestroy";
    event_record(Raw, Raw) = c"cuEventRecord" / c"hipEventRecord";
    event_synchronize(Raw) = c"cuEventSynchronize" / c"hipEventSynchronize";
    event_query(Raw) = c"cuEventQuery" / c"hipEventQuery";

    alloc(*mut Raw, usize) = c"cuMemAlloc_v2" / c"hipMalloc";
    alloc_pinned(*mut Raw, usize, c_uint) = c"cuMemHostAlloc" / c"hipHostMalloc";
    alloc_managed(*mut Raw, usize, c_uint) = c"cuMemAllocManaged" / c"hipMallocManaged";
    free(Raw) = c"cuMemFree_v2" / c"hipFree";
    free_pinned(Raw) = c"cuMemFreeHost" / c"hipHostFree";
    copy_to_device(Raw, Raw, usize, Raw) = c"cuMemcpyHtoDAsync_v2" / c"hipMemcpyHtoDAsync";
    copy_to_host(Raw, Raw, usize, Raw) = c"cuMemcpyDtoHAsync_v2" / c"hipMemcpyDtoHAsync";
    copy_on_device(Raw, Raw, usize, Raw) = c"cuMemcpyDtoDAsync_v2" / c"hipMemcpyDtoDAsync";
    fill_8(Raw, u8, usize, Raw) = c"cuMemsetD8Async" / c"hipMemsetD8Async";
    fill_16(Raw, u16, usize, Raw) = c"cuMemsetD16Async" / c"hipMemsetD16Async";
    fill_32(Raw, u32, usize, Raw) = c"cuMemsetD32Async" / c"hipMemsetD32Async";

    module_load(*mut Raw, *const c_void, c_uint, *mut c_uint, *mut usize)
        = c"cuModuleLoadDataEx" / c"hipModuleLoadDataEx";
    module_unload(Raw) = c"cuModuleUnload" / c"hipModuleUnload";
    module_kernel(*mut Raw, Raw, *const c_char) = c"cuModuleGetFunction" / c"hipModuleGetFunction";
    module_global(*mut Raw, *mut usize, Raw, *const c_char)
        = c"cuModuleGetGlobal_v2" / c"hipModuleGetGlobal";
    kernel_attribute(*mut c_int, c_uint, Raw) = c"cuFuncGetAttribute" / c"hipFuncGetAttribute";
    launch(Raw, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Raw, *const *const c_void, Raw)
        = c"cuLaunchKernel" / c"hipModuleLaunchKernel";
} optional {
    device_uuid(*mut [u8; 16], c_int) = c"cuDeviceGetUuid_v2" / c"hipDeviceGetUuid";
    event_elapsed(*mut f32, Raw, Raw) = c"cuEventElapsedTime" / c"hipEventElapsedTime";
    event_elapsed_v2(*mut f32, Raw, Raw) = c"cuEventElapsedTime_v2" / c"hipEventElapsedTime";
    // The first runs after a fault too, but is marked for removal; HIP 5.2 lacks the second.
    add_callback(Raw, StreamCallback, *mut c_void, c_uint)
        = c"cuStreamAddCallback" / c"hipStreamAddCallback";
    launch_host_function(Raw, HostCallback, *mut c_void) = c"cuLaunchHostFunc" / c"hipLaunchHostFunc";

    synchronize() = c"cuCtxSynchronize" / c"hipDeviceSynchronize";
    free_memory(*mut usize, *mut usize) = c"cuMemGetInfo_v2" / c"hipMemGetInfo";
    limit(*mut usize, c_uint) = c"cuCtxGetLimit" / c"hipDeviceGetLimit";
    set_limit(c_uint, usize) = c"cuCtxSetLimit" / c"hipDeviceSetLimit";
    pin(Raw, usize, c_uint) = c"cuMemHostRegister_v2" / c"hipHostRegister";
    unpin(Raw) = c"cuMemHostUnregister" / c"hipHostUnregister";
    pointer_attribute(*mut usize, c_uint, Raw) = c"cuPointerGetAttribute" / c"hipPointerGetAttribute";
    swap_capture_mode(*mut c_uint)
        = c"cuThreadExchangeStreamCaptureMode" / c"hipThreadExchangeStreamCaptureMode";
}}
