//! Opens the libraries that the user names: backends and profilers.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::error::{cause, error};
use crate::process::call_loader;
use crate::{Error, Result};

/// The function `name` of the library at `path`, which stays loaded for good.
///
/// # Safety
///
/// The library's constructors run, and the function has the type `F`.
pub unsafe fn plugin_entry<F: Copy>(path: &Path, name: &CStr) -> Result<F> {
    // SAFETY: passed on to the caller.
    call_loader(|| unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL);
        let library = ManuallyDrop::new(library.map_err(|why| not_loaded(path, &cause(&why)))?);
        let entry = library.get::<F>(name).map(|entry| *entry);
        let (path, name) = (path.display(), name.to_string_lossy());
        entry.map_err(|_| error!(NotFound, "{path} does not define {name}"))
    })
}

/// The loader's `reason` starts with the file at fault, which may be one that `path` needs.
fn not_loaded(path: &Path, reason: &str) -> Error {
    let name = path.to_string_lossy();
    match reason.strip_prefix(&format!("{name}: ")) {
        Some(reason) if !name.contains('/') && path.exists() => {
            error!(
                NotFound,
                "{name}: {reason}; for the one in this folder, write ./{name}"
            )
        }
        own => error!(NotFound, "{name}: {}", own.unwrap_or(reason)),
    }
}
