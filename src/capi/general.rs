use std::ffi::c_char;

use super::boundary;
use crate::Status;
use crate::abi::*;

/// Says what this thread's last failed call was doing, and why it failed; empty if none has. The
/// text is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn offload_last_error() -> *const c_char {
    boundary::last_error()
}

/// A status in a word or two. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn offload_status_name(status: offload_status_t) -> *const c_char {
    match status {
        OFFLOAD_OK => c"ok".as_ptr(),
        _ => Status::from_code(status)
            .map_or(c"unknown status", Status::name)
            .as_ptr(),
    }
}

/// The release of the library that is running, in the form of `OFFLOAD_VERSION`.
#[unsafe(no_mangle)]
pub extern "C" fn offload_version() -> u32 {
    OFFLOAD_VERSION
}
