//! The library's C API, with Rust's types and errors.

pub mod binary;
mod device;
mod ffi;
mod module;

use std::ffi::{CStr, c_char};
use std::fmt;

use anyhow::Result;

pub use device::{Block, Device, DeviceInfo, Direction, MemoryKind, Stream, host_devices};
pub use module::{Kernel, Module};

/// A call that the library refused.
#[derive(Debug)]
struct Error {
    status: ffi::offload_status_t,
    message: String,
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// Whether the cause is that this process is a fork of the one that opened the device.
pub fn is_from_fork(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<Error>();
    error.is_some_and(|error| error.status == ffi::OFFLOAD_ERROR_FORKED)
}

#[inline]
fn check(status: ffi::offload_status_t) -> Result<()> {
    match status {
        ffi::OFFLOAD_OK => Ok(()),
        _ => Err(last_error(status)),
    }
}

#[cold]
fn last_error(status: ffi::offload_status_t) -> anyhow::Error {
    // SAFETY: the text is valid until this thread's next failure.
    let message = unsafe { text(ffi::offload_last_error()) };
    Error { status, message }.into()
}

/// Makes a call that gives its result through a pointer.
#[inline]
fn fetch<T: Default>(call: impl FnOnce(&mut T) -> ffi::offload_status_t) -> Result<T> {
    let mut result = T::default();
    check(call(&mut result))?;
    Ok(result)
}

/// # Safety
///
/// `string` is a C string.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}
