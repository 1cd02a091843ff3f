//! Finds the device images in a file or buffer, and picks the one that a device can run.
//!
//! ```
//! use offload::binary::{Binary, PackedImage, Target, pack};
//!
//! let file = pack(&[PackedImage::describe(b".version 8.0\n.target sm_80\n")?])?;
//! let binary = Binary::parse(&file)?;
//! let best = binary.select(&Target::new("", "sm_90"))?;
//! assert_eq!(binary.images()[best].arch(), "sm_80");
//! # Ok::<(), offload::Error>(())
//! ```

#![forbid(unsafe_code)]

mod bytes;
mod compression;
mod container;
mod elf;
mod entries;
mod image;
pub mod limits;
mod load;
mod pack;
mod target;
mod unit;

pub use container::archive::thin_archive_members;
pub use container::unread::Unread;
pub use entries::{Entry, EntryLayout, NamedEntry, entries_in_file};
#[cfg(feature = "hip")]
pub(crate) use image::amd::metadata_of as amd_metadata;
pub use image::{Container, Image, ImageKind, ImageReader, Producer, Symbol, SymbolKind};
pub(crate) use load::{Loaded, load_units};
pub use pack::{PackedImage, pack};
pub use target::{Fit, Target};
pub use unit::Unit;

use std::fmt;
use std::panic::RefUnwindSafe;

use crate::Result;
use crate::error::error;

/// A file, for a caller who can do more for the parser than hand over bytes.
pub trait Source: Sync + RefUnwindSafe {
    /// The file's bytes.
    fn bytes(&self) -> &[u8];

    /// The contents of one of the [`thin_archive_members`].
    fn member(&self, _name: &[u8]) -> Option<&[u8]> {
        None
    }

    /// Is called for each image that parsing or selection looks at. One who has mapped the file
    /// can drop the pages that were read.
    fn image_visited(&self) {}
}

impl fmt::Debug for dyn Source + '_ {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a source of {} bytes", self.bytes().len())
    }
}

/// The images of one file or buffer, in file order.
#[derive(Debug)]
pub struct Binary<'a> {
    images: Vec<Image<'a>>,
    unread: Vec<Unread>,
    source: Option<&'a dyn Source>,
}

impl<'a> Binary<'a> {
    /// Lists the images in `bytes`, which need no alignment. No payload is copied, except from
    /// LLVM bitcode, where it does not lie in whole bytes.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        container::list_images(bytes, None)
    }

    /// As [`Self::parse`], and it reads a thin archive too if `source` has the members.
    pub fn parse_source(source: &'a dyn Source) -> Result<Self> {
        container::list_images(source.bytes(), Some(source))
    }

    /// Every image found.
    pub fn images(&self) -> &[Image<'a>] {
        &self.images
    }

    /// Every image found. Dropping each after use frees what was inflated for it.
    pub fn into_images(self) -> Vec<Image<'a>> {
        self.images
    }

    /// Device code that the file has or refers to, and that is not among its images.
    pub fn unread(&self) -> &[Unread] {
        &self.unread
    }

    /// How many units there are.
    pub fn unit_count(&self) -> usize {
        self.images.last().map_or(0, |last| last.unit() + 1)
    }

    /// The unit with this number.
    pub fn unit(&self, number: usize) -> Option<Unit<'_, 'a>> {
        let first = self.images.partition_point(|image| image.unit() < number);
        let end = self.images.partition_point(|image| image.unit() <= number);
        let images = &self.images[first..end];
        (first != end).then_some(Unit { first, images })
    }

    /// Every unit, in order.
    pub fn units(&self) -> impl Iterator<Item = Unit<'_, 'a>> {
        let units = self.images.chunk_by(|one, next| one.unit() == next.unit());
        units.scan(0, |end, images| {
            let first = std::mem::replace(end, *end + images.len());
            Some(Unit { first, images })
        })
    }

    /// The index of the best image for `target`, of all units; of equals, the first.
    ///
    /// When none fits, the error says what the file has and why each image was passed over.
    pub fn select(&self, target: &Target) -> Result<usize> {
        let visit = |_: &&Image| self.source.map_or((), Source::image_visited);
        let images = || self.images.iter().inspect(visit);
        target.best_of(images()).ok_or_else(|| {
            let refusal = target.nothing_fits(images(), "the binary");
            let notes = self.unread.iter().map(|unread| format!("; {unread}"));
            error!(NotFound, "{refusal}{}", notes.collect::<String>())
        })
    }
}
