use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::boundary::{OutStruct, guard, string};
use crate::abi::{self, *};
use crate::backend::foreign;
use crate::error::error;
use crate::runtime;

/// Describes the backend at `index`, counting from 0.
///
/// Errors: NOT_STARTED; NOT_FOUND after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_backend_info(
    index: usize,
    info: *mut offload_backend_info_t,
) -> offload_status_t {
    guard(|| {
        let (out, backends) = (
            unsafe { OutStruct::new(info, "info") }?,
            runtime::backends()?,
        );
        let missing = || {
            error!(
                NotFound,
                "there is no backend {index}, of {}",
                backends.len()
            )
        };
        let backend = backends.get(index).ok_or_else(missing)?;
        out.set(offload_backend_info_t {
            name: backend.name.as_ptr(),
            device_count: backend.devices.len(),
            reason: backend.reason.as_deref().unwrap_or_default().as_ptr(),
            ..abi::blank()
        })
    })
}

/// Adds a backend's devices, until the runtime's last stop. The table is copied, and the libraries
/// that hold its functions stay loaded.
///
/// Errors: NOT_STARTED; DUPLICATE if its name is taken; any that its `device_info` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_backend_register(
    backend: *const offload_backend_t,
) -> offload_status_t {
    guard(|| runtime::register(unsafe { foreign::from_table(backend) }?))
}

/// Registers the backend that the shared library at `path` gives through `offload_backend_table`.
/// The setting OFFLOAD_BACKEND_LIBRARIES does the same for a program that does not call this.
///
/// Errors: those of `offload_backend_register`; NOT_FOUND, with the loader's message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_backend_load(path: *const c_char) -> offload_status_t {
    guard(|| unsafe {
        let path = OsStr::from_bytes(string(path, "path")?.to_bytes());
        runtime::backends()?;
        runtime::register(foreign::from_library(path.as_ref())?)
    })
}
