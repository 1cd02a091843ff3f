//! The images that the worker has loaded.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use libc::{RTLD_GLOBAL, RTLD_LAZY, RTLD_NOLOAD};
use offload_sanitizer::protocol::{Statement, path_of};
use offload_support::loaded::Loaded;
use offload_support::span::Span;
use offload_support::sync::Mutex;

use crate::program;

#[derive(Clone, Copy)]
struct Image {
    descriptor: RawFd,
    handle: usize,
    base: usize,
    extent: Span,
}

static IMAGES: Mutex<Vec<Image>> = Mutex::new(Vec::new());
/// The images' indirect functions, by their addresses in the program.
static VERSIONS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// Functions are bound lazily, since an image may name some that only the program itself has.
pub fn load(descriptor: RawFd, libraries: &[PathBuf]) -> Result<()> {
    for library in libraries {
        open(library, RTLD_LAZY | RTLD_GLOBAL)?;
    }
    let path = path_of(program::setup().program, descriptor);
    let handle = open(&path, RTLD_LAZY)?;
    let loaded =
        Loaded::find(&|loaded| loaded.path == path).context("the loader has lost the image")?;
    IMAGES.lock().push(Image {
        descriptor,
        handle,
        base: loaded.base,
        extent: loaded.extent(),
    });
    Ok(())
}

/// False if the loader keeps the image, as it does one with unique symbols.
pub fn unload(descriptor: RawFd) -> bool {
    if let Some(image) = image(descriptor) {
        // SAFETY: the image's kernels are over.
        unsafe { libc::dlclose(image.handle as *mut c_void) };
    }
    VERSIONS.lock().clear();
    IMAGES.lock().retain(|image| image.descriptor != descriptor);
    open(
        &path_of(program::setup().program, descriptor),
        RTLD_LAZY | RTLD_NOLOAD,
    )
    .is_err()
}

pub fn find(descriptor: RawFd, symbol: &CStr) -> Result<usize> {
    let image = image(descriptor).context("the image is not loaded")?;
    // SAFETY: the image is open, and only the address is taken.
    Ok(unsafe { libc::dlsym(image.handle as *mut c_void, symbol.as_ptr()) }.addr())
}

/// The device's version of one of the program's functions. `find` is asked only once.
pub fn version_of(function: usize, find: impl FnOnce() -> usize) -> usize {
    let known = VERSIONS.lock().get(&function).copied();
    let version = known.unwrap_or_else(find);
    VERSIONS.lock().insert(function, version);
    version
}

/// None if the instruction lies in no image.
pub fn statement_at(address: usize) -> Option<Statement> {
    let images = IMAGES.lock();
    let image = images
        .iter()
        .find(|image| image.extent.contains(Span::new(address, 1)))?;
    Some(Statement {
        image: image.descriptor,
        offset: address - image.base,
    })
}

fn image(descriptor: RawFd) -> Option<Image> {
    IMAGES
        .lock()
        .iter()
        .find(|image| image.descriptor == descriptor)
        .copied()
}

fn open(path: &Path, flags: i32) -> Result<usize> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the file is a part of the program, and the loader's message is read at once.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), flags);
        if handle.is_null() {
            let why = libc::dlerror()
                .as_ref()
                .map_or(c"", |why| CStr::from_ptr(why));
            bail!("the worker's loader says: {}", why.to_string_lossy());
        }
        Ok(handle.expose_provenance())
    }
}
