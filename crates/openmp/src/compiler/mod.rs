//! What clang and flang hand to the runtime, and its translation into the runtime's own terms. What
//! differs between their releases is in `dialect`.

mod clauses;
mod items;
mod strided;

use anyhow::Result;
use offload_support::span::{Span, array};

pub use clauses::{Arrays, Clauses, Component, Components, MapType, Mapper};

use crate::construct;
use crate::dialect::Version;
use crate::gpu::Request;

/// The device code of one executable or shared library.
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: *const Image,
    entries: Bounds,
}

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
        unsafe { span.bytes() }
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
    arrays: Arrays,
    trip_count: u64,
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_memory: u32,
}

impl KernelArguments {
    /// `kernel` is the host address that stands for the kernel. The layout is trusted only for a
    /// known version.
    #[inline(always)]
    pub fn read(&self, kernel: usize, has_teams: bool) -> Result<(Region<'_>, Clauses<'_>)> {
        let region = Region {
            arguments: self,
            version: Version::new(self.version)?,
            kernel,
            has_teams,
        };
        // SAFETY: only the compiler makes these arguments.
        Ok((region, unsafe { Clauses::new(self.count, &self.arrays) }))
    }

    /// After `read` has accepted the version.
    #[inline]
    pub fn is_nowait(&self) -> bool {
        const NOWAIT: u64 = 1;
        self.flags & NOWAIT != 0
    }
}

/// The arguments of a `target` construct, whose version is known.
pub struct Region<'a> {
    arguments: &'a KernelArguments,
    version: Version,
    kernel: usize,
    has_teams: bool,
}

impl construct::Region for Region<'_> {
    #[inline(always)]
    fn kernel(&self) -> usize {
        self.kernel
    }

    #[inline(always)]
    fn version(&self) -> Version {
        self.version
    }

    #[inline(always)]
    fn request(&self) -> Request {
        let own = self.arguments;
        Request {
            teams: if self.has_teams { own.teams } else { [1, 0, 0] },
            threads: own.threads,
            trip_count: own.trip_count,
            shared_memory: own.shared_memory,
        }
    }
}
