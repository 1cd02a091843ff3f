//! The library's C API, with Rust's types and errors.

pub mod binary;
mod device;
mod ffi;
mod module;
pub mod profiler;
mod stream;

use std::ffi::{CStr, c_char};
use std::fmt;

use anyhow::Result;

pub use device::*;
pub use module::{Geometry, Kernel, Module};
pub use stream::{Event, Stream};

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
    has_status(error, ffi::OFFLOAD_ERROR_FORKED)
}

pub fn is_fault(error: &anyhow::Error) -> bool {
    has_status(error, ffi::OFFLOAD_ERROR_DEVICE_LOST)
}

fn has_status(error: &anyhow::Error, status: ffi::offload_status_t) -> bool {
    (error.downcast_ref::<Error>()).is_some_and(|error| error.status == status)
}

/// As `fetch`, where it is no error that there is no such thing.
fn find<T: Default>(call: impl FnOnce(&mut T) -> ffi::offload_status_t) -> Result<Option<T>> {
    let mut result = T::default();
    match call(&mut result) {
        ffi::OFFLOAD_ERROR_NOT_FOUND => Ok(None),
        status => check(status).map(|()| Some(result)),
    }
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
