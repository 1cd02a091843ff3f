//! What the two small C libraries hand us, as in preload.h and cuda_shim.h. A test compares the layouts.

use std::ffi::{c_char, c_int};

/// `construct_t`: what the compiler passed for one construct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub code: usize,
    pub place: *const c_char,
    pub kernel: usize,
    pub count: u32,
    pub starts: *const usize,
    pub sizes: *const usize,
    pub names: *const *const c_char,
    pub is_nowait: u32,
}

/// `cuda_work_t`: a launch or a copy that is about to be queued.
#[repr(C)]
pub struct CudaWork {
    pub stream: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub size: usize,
    pub queue: unsafe extern "C" fn(*mut CudaWork),
    pub arguments: [usize; 3],
    pub result: c_int,
    pub is_queued: bool,
}

/// `cuda_hooks_t`.
#[repr(C)]
pub struct CudaHooks {
    pub on_work: unsafe extern "C" fn(&mut CudaWork),
    pub on_idle: extern "C" fn(stream: usize),
    pub on_destroy: extern "C" fn(stream: usize),
}
