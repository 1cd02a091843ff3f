//! Where CUDA and HIP differ.

use std::ffi::{CStr, c_int, c_uint};

use super::Gpu;
use super::api::{Code, Common, Raw};
use crate::backend::{CopySpan, KernelDescription, Launch, Properties};
use crate::{Error, Result, Status};

// HIP took its codes from CUDA, so these are the same in both.
pub const SUCCESS: Code = 0;
const OUT_OF_MEMORY: Code = 2;
const DEINITIALIZED: Code = 4;
const BAD_IMAGE: [Code; 7] = [200, 209, 218, 221, 222, 300, 303];
const NOT_FOUND: Code = 500;
pub const NOT_READY: Code = 600;
const CONTEXT_IS_DESTROYED: Code = 709;
const NOT_SUPPORTED: Code = 801;

/// The numbers that each vendor's header gives to the same things.
pub struct Numbers {
    pub stream_non_blocking: c_uint,
    pub event_disable_timing: c_uint,
    pub pinned_portable: c_uint,
    pub managed_global: c_uint,
    pub compute_units: c_uint,
    pub warp_size: c_uint,
    pub max_threads_per_block: c_uint,
    pub max_block: [c_uint; 3],
    pub max_grid: [c_uint; 3],
    pub max_shared_memory: c_uint,
    pub kernel_max_threads: c_uint,
    pub kernel_shared_memory: c_uint,
    /// The options for the buffer of the compiler's error log and for its size, if there is one.
    pub jit_log: Option<[c_uint; 2]>,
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

    /// Lets the current device reach the memory of `peer`.
    fn enable_peer(&self, peer: Raw) -> Result<()>;
    /// # Safety
    ///
    /// The handles are live, and both ends of the copy valid.
    unsafe fn copy_peer(&self, stream: Raw, span: CopySpan, to: Raw, from: Raw) -> Result<()>;

    /// # Safety
    ///
    /// The kernel is live.
    unsafe fn parameter_sizes(&self, _kernel: Raw) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }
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
            NOT_SUPPORTED => Status::Unsupported,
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
