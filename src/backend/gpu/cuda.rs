//! NVIDIA's driver API. cudarc gives the constants; its loader is not used, since it prefers a
//! toolkit's stub to the real driver and panics on a missing symbol.

use std::ffi::{CStr, c_char, c_int, c_uint};

use cudarc::driver::sys::{
    self, CUdevice_attribute::*, CUfunction_attribute::*, CUjit_option::*, CUresult::*,
};

use super::Gpu;
use super::api::{Code, Common, DriverLibrary, Function, Raw, functions};
use super::devices::{self, FirstUser};
use super::vendor::{INVALID_VALUE, Numbers, SUCCESS, Vendor, call, get, needed};
use crate::Result;
use crate::backend::{
    Address, CopySpan, Devices, Direction, KernelDescription, Launch, Properties, RawModule, Rows,
    StridedCopy,
};
use crate::error::bail;

/// The first is the driver's own name; the second may be a stub for linking.
const FILES: [&str; 2] = ["libcuda.so.1", "libcuda.so"];
const OLDEST_VERSION: c_int = 12000;
/// A kernel must opt in to more shared memory than this.
const PLAIN_SHARED_MEMORY: usize = 48 << 10;

functions! { Own {
    init(c_uint) = c"cuInit";
    version(*mut c_int) = c"cuDriverGetVersion";
    retain_context(*mut Raw, c_int) = c"cuDevicePrimaryCtxRetain";
    release_context(c_int) = c"cuDevicePrimaryCtxRelease_v2";
    current_context(*mut Raw) = c"cuCtxGetCurrent";
    push_context(Raw) = c"cuCtxPushCurrent_v2";
    pop_context(*mut Raw) = c"cuCtxPopCurrent_v2";
    enable_peer(Raw, c_uint) = c"cuCtxEnablePeerAccess";
    copy_peer(Raw, Raw, Raw, Raw, usize, Raw) = c"cuMemcpyPeerAsync";
    set_kernel_attribute(Raw, c_uint, c_int) = c"cuFuncSetAttribute";
} optional {
    error_name(Code, *mut *const c_char) = c"cuGetErrorName";
    parameter(Raw, usize, *mut usize, *mut usize) = c"cuFuncGetParamInfo";
    set_context(Raw) = c"cuCtxSetCurrent";
    stream_context(Raw, *mut Raw) = c"cuStreamGetCtx";
    copy_3d(*const sys::CUDA_MEMCPY3D, Raw) = c"cuMemcpy3DAsync_v2";
    best_block(*mut c_int, *mut c_int, Raw, Raw, usize, c_int) = c"cuOccupancyMaxPotentialBlockSize";
}}

struct Cuda {
    common: Common,
    own: Own,
}

pub fn devices() -> Result<Devices> {
    static FIRST_USER: FirstUser = FirstUser::new();
    let driver = DriverLibrary::open(&FILES)?;
    FIRST_USER.claim()?;
    let (common, own) = (Common::resolve(&driver, 0)?, Own::resolve(&driver, 0)?);
    let cuda = Cuda { common, own };
    cuda.start(driver.file)?;
    devices::list(cuda)
}

impl Cuda {
    fn start(&self, file: &str) -> Result<()> {
        const STUB: Code = CUDA_ERROR_STUB_LIBRARY as Code;
        const NO_DEVICE: Code = CUDA_ERROR_NO_DEVICE as Code;
        /// The kernel module is older than the library.
        const TOO_OLD: [Code; 3] = [
            35,
            CUDA_ERROR_SYSTEM_DRIVER_MISMATCH as Code,
            CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE as Code,
        ];
        match unsafe { (self.own.init.call)(0) } {
            SUCCESS => {}
            STUB => bail!(
                NotFound,
                "stub library: {file} is a toolkit's stub, not the driver"
            ),
            NO_DEVICE => bail!(NotFound, "no device"),
            code if TOO_OLD.contains(&code) => {
                return Err(self
                    .failure(code, self.own.init.name)
                    .context("driver too old"));
            }
            code => return Err(self.failure(code, self.own.init.name)),
        }
        let version = unsafe { get!(self, self.own.version, ()) }?;
        if version < OLDEST_VERSION {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            bail!(
                Unsupported,
                "driver too old: it is CUDA {major}.{minor}, and 12.0 is needed"
            );
        }
        Ok(())
    }
}

impl Vendor for Cuda {
    const NAME: &str = "cuda";
    const TRIPLE: &str = "nvptx64-nvidia-cuda";
    const NUMBERS: Numbers = Numbers {
        stream_non_blocking: sys::CUstream_flags::CU_STREAM_NON_BLOCKING as _,
        event_disable_timing: sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as _,
        pinned: sys::CU_MEMHOSTALLOC_PORTABLE,
        managed_global: sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as _,
        compute_units: CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as _,
        warp_size: CU_DEVICE_ATTRIBUTE_WARP_SIZE as _,
        max_threads_per_block: CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK as _,
        max_threads_per_unit: CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR as _,
        clock_khz: CU_DEVICE_ATTRIBUTE_CLOCK_RATE as _,
        timer_khz: None,
        pci: [
            CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID as _,
            CU_DEVICE_ATTRIBUTE_PCI_BUS_ID as _,
            CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID as _,
        ],
        max_block: [
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X as _,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y as _,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z as _,
        ],
        max_grid: [
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X as _,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y as _,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z as _,
        ],
        max_shared_memory: CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN as _,
        kernel_max_threads: CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK as _,
        kernel_shared_memory: CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES as _,
        jit_log: Some([
            CU_JIT_ERROR_LOG_BUFFER as _,
            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as _,
        ]),
    };

    #[inline]
    fn common(&self) -> &Common {
        &self.common
    }

    fn code_name(&self, code: Code) -> Option<&CStr> {
        let mut name = std::ptr::null();
        let is_known = unsafe { (self.own.error_name.as_ref()?.call)(code, &mut name) } == SUCCESS;
        (is_known && !name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
    }

    fn is_fatal(&self, code: Code, function: &CStr) -> bool {
        // By number, since some are newer than the oldest bindings.
        const EXTERNAL_DEVICE: Code = 911;
        let is_wait = |suffix: &str| function.to_bytes().ends_with(suffix.as_bytes());
        matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721 | 810)
            || code == EXTERNAL_DEVICE && (is_wait("Synchronize") || is_wait("Query"))
    }

    fn describe(&self, device: c_int, properties: &mut Properties) -> Result<()> {
        let part = |which: sys::CUdevice_attribute| devices::attribute(self, device, which as u32);
        let major = part(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        properties.arch = format!(
            "sm_{major}{}",
            part(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
        );
        properties.max_shared_memory = properties.max_shared_memory.max(PLAIN_SHARED_MEMORY);
        properties.reaches_pageable_memory = part(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0;
        Ok(())
    }

    /// The primary context is shared with the program, so its flags are left alone.
    fn open(&self, device: c_int) -> Result<Raw> {
        unsafe { get!(self, self.own.retain_context, (device)) }
    }

    fn close(&self, device: c_int) -> Result<()> {
        unsafe { call!(self, self.own.release_context, (device)) }
    }

    #[inline]
    fn enter(&self, context: Raw) -> Result<Option<Raw>> {
        let current = self.current()?;
        if current == context {
            return Ok(None);
        }
        unsafe { call!(self, self.own.push_context, (context)) }.map(|()| Some(current))
    }

    #[inline]
    fn leave(&self, _previous: Raw) -> Result<()> {
        unsafe { get!(self, self.own.pop_context, ()) }.map(drop)
    }

    #[inline]
    fn current(&self) -> Result<Raw> {
        unsafe { get!(self, self.own.current_context, ()) }
    }

    fn set_current(&self, context: Raw) -> Result<()> {
        let set = needed(&self.own.set_context, "set the context")?;
        unsafe { call!(self, set, (context)) }
    }

    fn host_memory_type(&self) -> usize {
        sys::CUmemorytype::CU_MEMORYTYPE_HOST as usize
    }

    unsafe fn owner_of(&self, stream: Raw) -> Result<Option<Raw>> {
        let mut context = 0;
        let ask = |ask: &Function<unsafe extern "C" fn(Raw, *mut Raw) -> Code>| unsafe {
            call!(self, ask, (stream, &mut context))
        };
        let asked = self.own.stream_context.as_ref().map(ask).transpose()?;
        Ok(asked.map(|()| context))
    }

    unsafe fn copy_strided(&self, stream: Raw, copy: &StridedCopy) -> Result<()> {
        use sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE as DEVICE, CU_MEMORYTYPE_HOST as HOST};
        let copy_3d = needed(&self.own.copy_3d, "copy rows")?;
        let (to, from) = (copy.to, copy.from);
        // The driver counts a slice's pitch in rows.
        let is_whole = |end: Rows| end.slice_pitch.is_multiple_of(end.row_pitch);
        let depth = if is_whole(to) && is_whole(from) {
            copy.depth
        } else {
            1
        };
        for slice in (0..copy.depth).step_by(depth) {
            let whole = sys::CUDA_MEMCPY3D {
                srcXInBytes: 0,
                srcY: 0,
                srcZ: 0,
                srcLOD: 0,
                srcMemoryType: if copy.direction == Direction::ToDevice {
                    HOST
                } else {
                    DEVICE
                },
                srcHost: from.at(0, slice) as _,
                srcDevice: from.at(0, slice) as _,
                srcArray: std::ptr::null_mut(),
                reserved0: std::ptr::null_mut(),
                srcPitch: from.row_pitch,
                srcHeight: copy.height.max(from.slice_pitch / from.row_pitch),
                dstXInBytes: 0,
                dstY: 0,
                dstZ: 0,
                dstLOD: 0,
                dstMemoryType: if copy.direction == Direction::ToHost {
                    HOST
                } else {
                    DEVICE
                },
                dstHost: to.at(0, slice) as _,
                dstDevice: to.at(0, slice) as _,
                dstArray: std::ptr::null_mut(),
                reserved1: std::ptr::null_mut(),
                dstPitch: to.row_pitch,
                dstHeight: copy.height.max(to.slice_pitch / to.row_pitch),
                WidthInBytes: copy.width,
                Height: copy.height,
                Depth: depth,
            };
            match unsafe { (copy_3d.call)(&whole, stream) } {
                SUCCESS => {}
                // Its manual lets it refuse a large pitch, or any that it did not choose itself.
                INVALID_VALUE => bail!(Unsupported, "the driver refuses these pitches"),
                code => return Err(self.failure(code, copy_3d.name)),
            }
        }
        Ok(())
    }

    unsafe fn best_block(&self, kernel: Raw, most: c_int) -> Result<c_int> {
        let (ask, mut best) = (needed(&self.own.best_block, "size a block")?, 0);
        unsafe { get!(self, ask, (&mut best, kernel, 0, 0, most)) }.map(|_grid| best)
    }

    fn enable_peer(&self, peer: Raw) -> Result<()> {
        unsafe { call!(self, self.own.enable_peer, (peer, 0)) }
    }

    unsafe fn copy_peer(&self, stream: Raw, span: CopySpan, to: Raw, from: Raw) -> Result<()> {
        unsafe {
            call!(
                self,
                self.own.copy_peer,
                (span.to, to, span.from, from, span.size, stream)
            )
        }
    }

    unsafe fn link(gpu: &Gpu<Self>, module: RawModule, image: &[u8]) -> Result<Option<Address>> {
        unsafe { super::nvptx_arrays::link(gpu, module, image) }
    }

    unsafe fn parameter_sizes(&self, kernel: Raw) -> Result<Option<Vec<usize>>> {
        const PAST_THE_LAST: Code = CUDA_ERROR_INVALID_VALUE as Code;
        const NOT_SUPPORTED: Code = CUDA_ERROR_NOT_SUPPORTED as Code;
        const MAX_PARAMETERS: usize = 32764;
        let Some(parameter) = &self.own.parameter else {
            return Ok(None);
        };
        let (mut sizes, mut offset, mut size) = (Vec::new(), 0, 0);
        while sizes.len() <= MAX_PARAMETERS {
            match unsafe { (parameter.call)(kernel, sizes.len(), &mut offset, &mut size) } {
                SUCCESS => sizes.push(size),
                PAST_THE_LAST => return Ok(Some(sizes)),
                NOT_SUPPORTED => break,
                code => return Err(self.failure(code, parameter.name)),
            }
        }
        Ok(None)
    }

    #[inline]
    unsafe fn prepare_launch(
        gpu: &Gpu<Self>,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()> {
        if launch.shared_memory + kernel.static_shared_memory <= PLAIN_SHARED_MEMORY {
            return Ok(());
        }
        // Always the most, so that racing launches cannot lower it for each other.
        let most = (gpu.properties.max_shared_memory - kernel.static_shared_memory) as c_int;
        let (cuda, which) = (
            &*gpu.vendor,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as _,
        );
        unsafe {
            call!(
                cuda,
                cuda.own.set_kernel_attribute,
                (kernel.raw.0, which, most)
            )
        }
    }
}
