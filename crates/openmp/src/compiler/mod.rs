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
    trip_count: u64,
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_memory: u32,
}

/// What the arguments of a `target` construct say.
pub struct Region<'a> {
    pub clauses: Clauses<'a>,
    pub convention: Convention,
    pub request: Request,
    pub is_nowait: bool,
}

/// The parallelism that a region asks for. A number that is 0 is left to the runtime.
#[derive(Default)]
pub struct Request {
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    /// Iterations of the loop that the teams share out.
    pub trip_count: u64,
    pub shared_memory: u32,
}

impl KernelArguments {
    /// The layout is trusted only for a known version.
    #[inline]
    pub fn read(&self, has_teams: bool) -> anyhow::Result<Region<'_>> {
        const NOWAIT: u64 = 1;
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
        let request = Request {
            teams: if has_teams { self.teams } else { [1, 0, 0] },
            threads: self.threads,
            trip_count: self.trip_count,
            shared_memory: self.shared_memory,
        };
        Ok(Region {
            clauses,
            convention,
            request,
            is_nowait: self.flags & NOWAIT != 0,
        })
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
