//! AMD's HIP runtime, of ROCm 5 to 7. hip-sys gives the constants; its functions are not used,
//! since they would tie the program to one version of the library.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use hip_sys::hiprt::{
    self as sys, hipDeviceAttribute_t::*, hipError_t::*, hipFunction_attribute::*,
};

use super::Gpu;
use super::api::{Code, Common, DriverLibrary, Function, Raw, functions};
use super::devices::{self, FirstUser};
use super::vendor::{Numbers, SUCCESS, Vendor, call, get};
use crate::Result;
use crate::backend::{CopySpan, Devices, KernelDescription, Launch, Properties};
use crate::error::bail;

const FILES: [&str; 4] = [
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
    "libamdhip64.so",
];
/// Where the arch stands in the device properties of ROCm 5, and in those of ROCm 6 and later.
const ARCH_OFFSET: usize = std::mem::offset_of!(sys::hipDeviceProp_t, gcnArchName);
const ARCH_OFFSET_R0600: usize = 1160;
const ARCH_SIZE: usize = 256;

functions! { Own {
    init(c_uint) = c"hipInit";
    current_device(*mut c_int) = c"hipGetDevice";
    set_device(c_int) = c"hipSetDevice";
    take_last_error() = c"hipGetLastError";
    enable_peer(c_int, c_uint) = c"hipDeviceEnablePeerAccess";
    copy_peer(Raw, c_int, Raw, c_int, usize, Raw) = c"hipMemcpyPeerAsync";
} optional {
    properties(*mut c_void, c_int) = c"hipGetDeviceProperties";
    properties_r0600(*mut c_void, c_int) = c"hipGetDevicePropertiesR0600";
}}

struct Hip {
    common: Common,
    own: Own,
    error_name: Option<Function<unsafe extern "C" fn(Code) -> *const c_char>>,
}

pub fn devices() -> Result<Devices> {
    const NO_DEVICE: [Code; 2] = [hipErrorNoDevice as Code, hipErrorInvalidDevice as Code];
    const TOO_OLD: Code = hipErrorInsufficientDriver as Code;
    static FIRST_USER: FirstUser = FirstUser::new();
    let driver = DriverLibrary::open(&FILES)?;
    FIRST_USER.claim()?;
    let hip = Hip {
        common: Common::resolve(&driver, 1)?,
        own: Own::resolve(&driver, 0)?,
        error_name: unsafe { driver.optional(c"hipGetErrorName") },
    };
    match unsafe { (hip.own.init.call)(0) } {
        SUCCESS => devices::list(hip),
        code if NO_DEVICE.contains(&code) => bail!(NotFound, "no device"),
        TOO_OLD => Err(hip
            .failure(TOO_OLD, hip.own.init.name)
            .context("driver too old")),
        code => Err(hip.failure(code, hip.own.init.name)),
    }
}

impl Vendor for Hip {
    const NAME: &str = "hip";
    const TRIPLE: &str = "amdgcn-amd-amdhsa";
    const NUMBERS: Numbers = Numbers {
        stream_non_blocking: sys::hipStreamNonBlocking,
        event_disable_timing: sys::hipEventDisableTiming,
        pinned_portable: sys::hipHostMallocPortable,
        managed_global: sys::hipMemAttachGlobal,
        compute_units: hipDeviceAttributeMultiprocessorCount as _,
        warp_size: hipDeviceAttributeWarpSize as _,
        max_threads_per_block: hipDeviceAttributeMaxThreadsPerBlock as _,
        max_block: [
            hipDeviceAttributeMaxBlockDimX as _,
            hipDeviceAttributeMaxBlockDimY as _,
            hipDeviceAttributeMaxBlockDimZ as _,
        ],
        max_grid: [
            hipDeviceAttributeMaxGridDimX as _,
            hipDeviceAttributeMaxGridDimY as _,
            hipDeviceAttributeMaxGridDimZ as _,
        ],
        max_shared_memory: hipDeviceAttributeMaxSharedMemoryPerBlock as _,
        kernel_max_threads: HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK as _,
        kernel_shared_memory: HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES as _,
        jit_log: None,
    };

    #[inline]
    fn common(&self) -> &Common {
        &self.common
    }

    fn code_name(&self, code: Code) -> Option<&CStr> {
        let name = unsafe { (self.error_name.as_ref()?.call)(code) };
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
    }

    fn is_fatal(&self, code: Code, function: &CStr) -> bool {
        const FAULTS: [Code; 3] = [
            hipErrorIllegalAddress as Code,
            hipErrorLaunchTimeOut as Code,
            hipErrorAssert as Code,
        ];
        // From the launch itself, it means only that the block is beyond the kernel's bounds.
        let is_refused_launch = function == self.common.launch.name;
        FAULTS.contains(&code) || code == hipErrorLaunchFailure as Code && !is_refused_launch
    }

    /// From ROCm 7 our failure would linger, and the program would take it for its own.
    fn forget_failure(&self) {
        unsafe { (self.own.take_last_error.call)() };
    }

    fn describe(&self, device: c_int, properties: &mut Properties) -> Result<()> {
        #[repr(align(8))]
        struct Buffer([u8; 4096]);
        let (read, offset) = match (&self.own.properties_r0600, &self.own.properties) {
            (Some(read), _) => (read, ARCH_OFFSET_R0600),
            (None, Some(read)) => (read, ARCH_OFFSET),
            (None, None) => bail!(Unsupported, "the library has no hipGetDeviceProperties"),
        };
        let mut buffer = Buffer([0; 4096]);
        unsafe { call!(self, read, (buffer.0.as_mut_ptr().cast(), device)) }?;
        let arch = buffer.0[offset..][..ARCH_SIZE]
            .split(|&byte| byte == 0)
            .next();
        properties.arch = String::from_utf8_lossy(arch.unwrap_or_default()).into();
        properties.quirks.no_record_while_pending = true;
        Ok(())
    }

    /// A current device takes the place of a context.
    fn open(&self, device: c_int) -> Result<Raw> {
        Ok(device as Raw)
    }

    fn close(&self, _device: c_int) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn enter(&self, device: Raw) -> Result<Option<Raw>> {
        let current = unsafe { get!(self, self.own.current_device, ()) }? as Raw;
        if current == device {
            return Ok(None);
        }
        self.leave(device).map(|()| Some(current))
    }

    #[inline]
    fn leave(&self, previous: Raw) -> Result<()> {
        unsafe { call!(self, self.own.set_device, (previous as c_int)) }
    }

    fn enable_peer(&self, peer: Raw) -> Result<()> {
        unsafe { call!(self, self.own.enable_peer, (peer as c_int, 0)) }
    }

    unsafe fn copy_peer(&self, stream: Raw, span: CopySpan, to: Raw, from: Raw) -> Result<()> {
        let (to, from) = (to as c_int, from as c_int);
        unsafe {
            call!(
                self,
                self.own.copy_peer,
                (span.to, to, span.from, from, span.size, stream)
            )
        }
    }

    #[inline]
    unsafe fn prepare_launch(_: &Gpu<Self>, _: &KernelDescription, launch: &Launch) -> Result<()> {
        if (0..3).any(|side| launch.grid[side].checked_mul(launch.block[side]).is_none()) {
            bail!(
                InvalidArgument,
                "on HIP, grid times block must stay below 2^32 on each side"
            );
        }
        Ok(())
    }
}
