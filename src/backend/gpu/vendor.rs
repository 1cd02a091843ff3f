//! Where CUDA and HIP differ.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_uint};

use super::Gpu;
use super::api::{Code, Common, Function, Raw};
use crate::backend::{
    Address, BlockInfo, CopySpan, KernelDescription, Launch, Properties, RawModule, StridedCopy,
};
use crate::error::error;
use crate::{Error, Result, Status};

// HIP took its codes from CUDA, so these are the same in both.
pub const SUCCESS: Code = 0;
pub const INVALID_VALUE: Code = 1;
const OUT_OF_MEMORY: Code = 2;
const DEINITIALIZED: Code = 4;
const BAD_IMAGE: [Code; 7] = [200, 209, 218, 221, 222, 300, 303];
const NOT_FOUND: Code = 500;
pub const NOT_READY: Code = 600;
const CONTEXT_IS_DESTROYED: Code = 709;
const ALREADY_PINNED: Code = 712;
const UNSUPPORTED_LIMIT: Code = 215;
const NOT_SUPPORTED: Code = 801;

/// The numbers that each vendor's header gives to the same things.
pub struct Numbers {
    pub stream_non_blocking: c_uint,
    pub event_disable_timing: c_uint,
    /// For all devices, and coherent with the host.
    pub pinned: c_uint,
    pub managed_global: c_uint,
    pub compute_units: c_uint,
    pub warp_size: c_uint,
    pub max_threads_per_block: c_uint,
    pub max_threads_per_unit: c_uint,
    pub clock_khz: c_uint,
    /// `None` for a timer that counts nanoseconds.
    pub timer_khz: Option<c_uint>,
    /// Domain, bus and device.
    pub pci: [c_uint; 3],
    pub max_block: [c_uint; 3],
    pub max_grid: [c_uint; 3],
    pub max_shared_memory: c_uint,
    pub kernel_max_threads: c_uint,
    pub kernel_shared_memory: c_uint,
    /// The options for the buffer of the compiler's error log and for its size, if there is one.
    pub jit_log: Option<[c_uint; 2]>,
}

/// The size of each parameter, by the name of its kernel.
pub type Parameters = BTreeMap<Vec<u8>, Vec<usize>>;

/// A function that older drivers lack.
pub fn needed<'a, F>(function: &'a Option<Function<F>>, to: &str) -> Result<&'a Function<F>> {
    let too_old = || error!(Unsupported, "the driver has no function to {to}");
    function.as_ref().ok_or_else(too_old)
}

pub trait Vendor: Sized + Send + Sync + 'static {
    const NAME: &str;
    const TRIPLE: &str;
    const NUMBERS: Numbers;

    fn common(&self) -> &Common;
    fn code_name(&self, code: Code) -> Option<&CStr>;
    /// Whether the device is dead after `function` has returned `code`.
    fn is_fatal(&self, code: Code, function: &CStr) -> bool;
    /// A call has failed, and we have taken note.
    fn forget_failure(&self) {}

    /// Adds the arch, and whatever else is the vendor's own.
    fn describe(&self, device: c_int, properties: &mut Properties) -> Result<()>;
    /// Returns what `enter` makes current.
    fn open(&self, device: c_int) -> Result<Raw>;
    fn close(&self, device: c_int) -> Result<()>;
    /// Makes `context` current. If it was not, returns what `leave` needs.
    fn enter(&self, context: Raw) -> Result<Option<Raw>>;
    fn leave(&self, previous: Raw) -> Result<()>;
    fn current(&self) -> Result<Raw>;
    /// Makes `context` current for good.
    fn set_current(&self, context: Raw) -> Result<()>;
    /// False once the driver has torn itself down, if a call would then crash.
    fn is_callable(&self) -> bool {
        true
    }
    /// The type that the driver's pointer attribute gives to host memory.
    fn host_memory_type(&self) -> usize;
    /// Mends what the pointer attributes have said of a block.
    fn correct(&self, _block: &mut BlockInfo) {}
    /// # Safety
    ///
    /// The stream is live. The result is what `enter` takes, if the driver tells.
    unsafe fn owner_of(&self, stream: Raw) -> Result<Option<Raw>>;

    /// Lets the current device reach the memory of `peer`.
    fn enable_peer(&self, peer: Raw) -> Result<()>;
    /// # Safety
    ///
    /// The handles are live, and both ends of the copy valid.
    unsafe fn copy_peer(&self, stream: Raw, span: CopySpan, to: Raw, from: Raw) -> Result<()>;

    /// # Safety
    ///
    /// The stream is live, and each row valid.
    unsafe fn copy_strided(&self, stream: Raw, copy: &StridedCopy) -> Result<()>;

    /// What to do about an image that the driver has refused, if it does not say so itself.
    fn explain_refusal(&self, _image: &[u8]) -> Option<String> {
        None
    }
    /// Does what the vendor's linker left undone in a module. It returns any device memory that the
    /// module must own from now on.
    ///
    /// # Safety
    ///
    /// The module has just been loaded from `image`.
    unsafe fn link(_gpu: &Gpu<Self>, _module: RawModule, _image: &[u8]) -> Result<Option<Address>> {
        Ok(None)
    }
    /// What the image says of its kernels' parameters, for a driver that does not tell.
    fn read_parameters(_image: &[u8]) -> Parameters {
        Parameters::new()
    }
    /// # Safety
    ///
    /// The kernel is live.
    unsafe fn parameter_sizes(&self, _kernel: Raw) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }
    /// # Safety
    ///
    /// The kernel is live.
    unsafe fn best_block(&self, kernel: Raw, most: c_int) -> Result<c_int>;
    /// # Safety
    ///
    /// The kernel is live.
    unsafe fn prepare_launch(
        gpu: &Gpu<Self>,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()>;

    #[cold]
    fn failure(&self, code: Code, function: &CStr) -> Error {
        let status = match code {
            // The process is exiting, or the program has reset the device.
            DEINITIALIZED | CONTEXT_IS_DESTROYED => Status::DeviceLost,
            _ if self.is_fatal(code, function) => Status::DeviceLost,
            OUT_OF_MEMORY => Status::OutOfMemory,
            NOT_FOUND => Status::NotFound,
            ALREADY_PINNED => Status::Duplicate,
            NOT_SUPPORTED | UNSUPPORTED_LIMIT => Status::Unsupported,
            _ if BAD_IMAGE.contains(&code) => Status::InvalidBinary,
            _ => Status::Driver,
        };
        self.forget_failure();
        let name = self.code_name(code).unwrap_or(c"an unknown code");
        let (function, name) = (function.to_string_lossy(), name.to_string_lossy());
        Error::new(
            status,
            format_args!("{function} failed with {name} ({code})"),
        )
    }
}

/// Calls a driver function. With `?`, its answer is whether the work is over.
macro_rules! call {
    ($vendor:expr, $function:expr, ($($argument:expr),*)) => {
        match ($function.call)($($argument),*) {
            $crate::backend::gpu::vendor::SUCCESS => Ok(()),
            code => Err($vendor.failure(code, $function.name)),
        }
    };
    ($vendor:expr, $function:expr, ($($argument:expr),*)?) => {
        match ($function.call)($($argument),*) {
            $crate::backend::gpu::vendor::SUCCESS => Ok(true),
            $crate::backend::gpu::vendor::NOT_READY => Ok(false),
            code => Err($vendor.failure(code, $function.name)),
        }
    };
}

/// Calls a driver function whose first parameter points to its result.
macro_rules! get {
    ($vendor:expr, $function:expr, ($($argument:expr),*)) => {{
        let mut result = Default::default();
        call!($vendor, $function, (&mut result $(, $argument)*)).map(|()| result)
    }};
}

pub(super) use {call, get};
