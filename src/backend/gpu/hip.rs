//! AMD's HIP runtime, of ROCm 5 to 7. hip-sys gives the constants; its functions are not used,
//! since they would tie the program to one version of the library.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hip_sys::hiprt::{
    self as sys, hipDeviceAttribute_t::*, hipError_t::*, hipFunction_attribute::*,
};

use super::api::{Code, Common, DriverLibrary, Function, Raw, functions};
use super::devices::{self, FirstUser};
use super::vendor::{Numbers, Parameters, SUCCESS, Vendor, call, get, needed};
use super::{Gpu, amd_metadata};
use crate::Result;
use crate::backend::{
    BlockInfo, CopySpan, Devices, Direction, KernelDescription, Launch, MemoryKind, Properties,
    StridedCopy,
};
use crate::error::bail;
use crate::process::at_exit;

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
/// HIP before each of these releases loads code objects up to the version beside it.
const NEWEST_CODE_OBJECTS: [((c_int, c_int), u32); 3] = [((5, 3), 4), ((6, 3), 5), ((8, 0), 6)];
/// An attribute that is newer than the bindings.
const WALL_CLOCK_RATE: c_uint = 10017;

/// HIP tears itself down in an exit handler, and crashes in any call after that.
static IS_TORN_DOWN: AtomicBool = AtomicBool::new(false);

functions! { Own {
    init(c_uint) = c"hipInit";
    current_device(*mut c_int) = c"hipGetDevice";
    set_device(c_int) = c"hipSetDevice";
    take_last_error() = c"hipGetLastError";
    enable_peer(c_int, c_uint) = c"hipDeviceEnablePeerAccess";
    copy_peer(Raw, c_int, Raw, c_int, usize, Raw) = c"hipMemcpyPeerAsync";
} optional {
    version(*mut c_int) = c"hipRuntimeGetVersion";
    properties(*mut c_void, c_int) = c"hipGetDeviceProperties";
    properties_r0600(*mut c_void, c_int) = c"hipGetDevicePropertiesR0600";
    address_range(*mut Raw, *mut usize, Raw) = c"hipMemGetAddressRange";
    device_pointer(*mut Raw, Raw, c_uint) = c"hipHostGetDevicePointer";
    stream_device(Raw, *mut c_int) = c"hipStreamGetDevice";
    copy_2d(Raw, usize, Raw, usize, usize, usize, c_uint, Raw) = c"hipMemcpy2DAsync";
    best_block(*mut c_int, *mut c_int, Raw, usize, c_int) = c"hipModuleOccupancyMaxPotentialBlockSize";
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
    static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop_calling() {
        IS_TORN_DOWN.store(true, Relaxed);
    }
    if IS_TORN_DOWN.load(Relaxed) {
        bail!(NotFound, "the process is exiting");
    }
    let driver = DriverLibrary::open(&FILES)?;
    FIRST_USER.claim()?;
    let hip = Hip {
        common: Common::resolve(&driver, 1)?,
        own: Own::resolve(&driver, 0)?,
        error_name: unsafe { driver.optional(c"hipGetErrorName") },
    };
    let started = unsafe { (hip.own.init.call)(0) };
    // Registered after HIP's own handlers, so that it runs just before them.
    if !HAS_EXIT_HANDLER.swap(true, Relaxed) {
        at_exit(stop_calling);
    }
    match started {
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
        pinned: sys::hipHostMallocPortable | sys::hipHostMallocMapped,
        managed_global: sys::hipMemAttachGlobal,
        compute_units: hipDeviceAttributeMultiprocessorCount as _,
        warp_size: hipDeviceAttributeWarpSize as _,
        max_threads_per_block: hipDeviceAttributeMaxThreadsPerBlock as _,
        max_threads_per_unit: hipDeviceAttributeMaxThreadsPerMultiProcessor as _,
        clock_khz: hipDeviceAttributeClockRate as _,
        timer_khz: Some(WALL_CLOCK_RATE),
        pci: [
            hipDeviceAttributePciDomainID as _,
            hipDeviceAttributePciBusId as _,
            hipDeviceAttributePciDeviceId as _,
        ],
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
        // A kernel survives a page fault only with XNACK.
        properties.reaches_pageable_memory = properties.arch.contains(":xnack+");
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
        let current = self.current()?;
        if current == device {
            return Ok(None);
        }
        self.leave(device).map(|()| Some(current))
    }

    #[inline]
    fn leave(&self, previous: Raw) -> Result<()> {
        unsafe { call!(self, self.own.set_device, (previous as c_int)) }
    }

    #[inline]
    fn current(&self) -> Result<Raw> {
        if !self.is_callable() {
            bail!(DeviceLost, "the process is exiting, and HIP has shut down");
        }
        unsafe { get!(self, self.own.current_device, ()) }.map(|device| device as Raw)
    }

    fn set_current(&self, device: Raw) -> Result<()> {
        self.leave(device)
    }

    #[inline]
    fn is_callable(&self) -> bool {
        !IS_TORN_DOWN.load(Relaxed)
    }

    /// ROCm 6 renumbered the types.
    fn host_memory_type(&self) -> usize {
        self.own.properties_r0600.is_some().into()
    }

    /// Some releases of HIP cut the attribute for a size to 32 bits. And only an APU is sure to see
    /// registered memory at the host's address.
    fn correct(&self, block: &mut BlockInfo) {
        let (start, mut size) = (block.address, 0);
        if let Some(ask) = &self.own.address_range
            && block.kind != MemoryKind::Pinned
            && unsafe { get!(self, ask, (&mut size, start)) }.is_ok()
        {
            block.size = size;
        }
        if let Some(ask) = &self.own.device_pointer
            && block.kind == MemoryKind::Pinned
        {
            block.device_address = unsafe { get!(self, ask, (start, 0)) }.unwrap_or(start);
        }
    }

    unsafe fn owner_of(&self, stream: Raw) -> Result<Option<Raw>> {
        let Some(ask) = &self.own.stream_device else {
            return Ok(None);
        };
        let mut device = 0;
        unsafe { call!(self, ask, (stream, &mut device)) }.map(|()| Some(device as Raw))
    }

    /// Slice by slice, since the structs of its 3-D copies changed in ROCm 6.
    unsafe fn copy_strided(&self, stream: Raw, copy: &StridedCopy) -> Result<()> {
        let copy_2d = needed(&self.own.copy_2d, "copy rows")?;
        let StridedCopy {
            to,
            from,
            width,
            height,
            ..
        } = *copy;
        let kind = match copy.direction {
            Direction::ToDevice => sys::hipMemcpyKind::hipMemcpyHostToDevice,
            Direction::ToHost => sys::hipMemcpyKind::hipMemcpyDeviceToHost,
            Direction::OnDevice => sys::hipMemcpyKind::hipMemcpyDeviceToDevice,
        } as c_uint;
        if to.row_pitch.max(from.row_pitch) > c_int::MAX as usize {
            bail!(Unsupported, "the driver takes no such pitch");
        }
        (0..copy.depth).try_for_each(|slice| unsafe {
            let (to, to_pitch) = (to.at(0, slice), to.row_pitch);
            let (from, from_pitch) = (from.at(0, slice), from.row_pitch);
            call!(
                self,
                copy_2d,
                (to, to_pitch, from, from_pitch, width, height, kind, stream)
            )
        })
    }

    fn explain_refusal(&self, image: &[u8]) -> Option<String> {
        // ELF's ABI version, which is 1 for code object 3.
        let needed = u32::from(*image.get(8)?) + 2;
        let ask = self.own.version.as_ref()?;
        let version: c_int = unsafe { get!(self, ask, ()) }.ok()?;
        let (major, minor) = (version / 10_000_000, version / 100_000 % 100);
        let (_, newest) = NEWEST_CODE_OBJECTS
            .into_iter()
            .find(|&(until, _)| (major, minor) < until)?;
        (needed > newest).then(|| {
            format!(
                "the AMD code object has version {needed}, and HIP {major}.{minor} takes up to \
                 version {newest}; compile it with -mcode-object-version={newest}"
            )
        })
    }

    fn read_parameters(image: &[u8]) -> Parameters {
        amd_metadata::parameters(image)
    }

    unsafe fn best_block(&self, kernel: Raw, most: c_int) -> Result<c_int> {
        let (ask, mut best) = (needed(&self.own.best_block, "size a block")?, 0);
        unsafe { get!(self, ask, (&mut best, kernel, 0, most)) }.map(|_grid| best)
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
