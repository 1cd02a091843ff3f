//! What clang hands to the runtime. All that differs between its releases is in `versions`.

mod clauses;
mod source;
mod strided;
mod versions;

use std::slice;

pub use clauses::{Clauses, Component, Components, MapType, Mapper};
pub use source::{Ident, Name, Site};
pub use strided::Section;
pub use versions::{Convention, releases_in};

use crate::span::Span;

/// The device code of one executable or shared library.
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: *const Image,
    entries: Bounds,
}

// SAFETY: a descriptor and its images are never written.
unsafe impl Sync for Descriptor {}

#[repr(C)]
struct Image {
    code: Bounds,
    entries: Bounds,
}

#[repr(C)]
struct Bounds {
    start: usize,
    end: usize,
}

impl Bounds {
    fn bytes(&self) -> &[u8] {
        let span = Span::between(self.start, self.end);
        // SAFETY: only the compiler makes bounds, and they lie in the same file as their bytes.
        unsafe { array(span.start as *const u8, span.size) }
    }
}

impl Descriptor {
    pub fn images(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: only the compiler makes descriptors.
        let images = unsafe { array(self.images, self.image_count.max(0) as usize) };
        (images.iter().map(|image| image.code.bytes())).filter(|code| !code.is_empty())
    }

    /// The table that names the kernels and variables.
    pub fn entries(&self) -> &[u8] {
        self.entries.bytes()
    }
}

/// The arguments of a `target` construct.
#[repr(C)]
pub struct KernelArguments {
    version: u32,
    count: u32,
    bases: *mut usize,
    starts: *const usize,
    sizes: *const usize,
    types: *const MapType,
    names: *const Name,
    mappers: *const Option<Mapper>,
}

impl KernelArguments {
    /// Its clauses, and how its kernel takes them. The layout is trusted only for a known version.
    #[inline]
    pub fn read(&self) -> anyhow::Result<(Clauses<'_>, Convention)> {
        let convention = Convention::of_version(self.version)?;
        // SAFETY: only the compiler makes these arguments.
        let clauses = unsafe {
            Clauses::new(
                self.count as usize,
                self.bases,
                self.starts,
                self.sizes,
                self.types,
                self.names,
                self.mappers,
            )
        };
        Ok((clauses, convention))
    }
}

/// A C array. A null one is empty.
///
/// # Safety
///
/// `first` is null, or points to `count` values that last for `'a`.
#[inline]
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    match first.is_null() {
        true => &[],
        // SAFETY: passed on to the caller.
        false => unsafe { slice::from_raw_parts(first, count) },
    }
}
