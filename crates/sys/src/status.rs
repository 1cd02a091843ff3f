//! The conventions of every call: a status, results through pointers, and structs with their size.

use std::ffi::{CStr, c_char};
use std::fmt;

use anyhow::Result;

use crate::ffi;

/// Gives each struct a default with its size set and all else zero, as the header asks.
macro_rules! blank_by_default {
    ($($type:ident),+) => { $(
        impl Default for ffi::$type {
            #[inline]
            fn default() -> Self {
                // SAFETY: its fields are numbers, raw pointers and optional function pointers.
                Self { struct_size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
            }
        }
    )+ };
}

blank_by_default!(
    offload_alloc_options_t,
    offload_backend_info_t,
    offload_backend_t,
    offload_device_info_t,
    offload_entry_t,
    offload_image_info_t,
    offload_kernel_info_t,
    offload_launch_t,
    offload_location_t,
    offload_memory_info_t,
    offload_memory_stats_t,
    offload_profiler_config_t,
    offload_record_t,
    offload_strided_copy_t
);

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

/// Whether the cause is that the device never gave out the block.
pub fn is_foreign_block(error: &anyhow::Error) -> bool {
    has_status(error, ffi::OFFLOAD_ERROR_NOT_HELD)
}

fn has_status(error: &anyhow::Error, status: ffi::offload_status_t) -> bool {
    (error.downcast_ref::<Error>()).is_some_and(|error| error.status == status)
}

/// As `fetch`, where it is no error that there is no such thing.
pub(crate) fn find<T: Default>(
    call: impl FnOnce(&mut T) -> ffi::offload_status_t,
) -> Result<Option<T>> {
    let mut result = T::default();
    match call(&mut result) {
        ffi::OFFLOAD_ERROR_NOT_FOUND => Ok(None),
        status => check(status).map(|()| Some(result)),
    }
}

#[inline]
pub(crate) fn check(status: ffi::offload_status_t) -> Result<()> {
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
pub(crate) fn fetch<T: Default>(call: impl FnOnce(&mut T) -> ffi::offload_status_t) -> Result<T> {
    let mut result = T::default();
    check(call(&mut result))?;
    Ok(result)
}

/// # Safety
///
/// `string` is a C string.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}

/// Makes a call whose arguments are handles, numbers, and pointers made of references or C strings.
macro_rules! checked {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the library checks handles and numbers, and each pointer is valid for the call.
        unsafe { $crate::ffi::$function($($argument),*) }
    };
}
pub(crate) use checked;
