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
mod pack;
mod target;

pub use entries::{Entry, EntryLayout, NamedEntry, entries_in_file};
pub use image::{Container, Image, ImageKind, Producer, Symbol, SymbolKind};
pub use pack::{PackedImage, pack};
pub use target::{Fit, Target};

use crate::Result;

/// The images of one file or buffer, in file order.
#[derive(Debug)]
pub struct Binary<'a> {
    images: Vec<Image<'a>>,
}

impl<'a> Binary<'a> {
    /// Lists the images in `bytes`, which need no alignment. No payload is copied.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        container::list_images(bytes).map(|images| Self { images })
    }

    /// Every image found.
    pub fn images(&self) -> &[Image<'a>] {
        &self.images
    }

    /// Every image found. Dropping each after use frees what was inflated for it.
    pub fn into_images(self) -> Vec<Image<'a>> {
        self.images
    }

    /// The index of the best image for `target`; of equals, the first.
    ///
    /// When none fits, the error says what the file has and why each image was passed over.
    pub fn select(&self, target: &Target) -> Result<usize> {
        target.best_of(&self.images).map(|(index, _)| index)
    }
}

/// Gives `load` the bare image that `target` should run, from any container or bare image.
///
/// Drivers take an image with no length, so its headers are checked against its size first.
pub(crate) fn with_loadable_image<T>(
    bytes: &[u8],
    target: &Target,
    load: impl FnOnce(&[u8], ImageKind) -> Result<T>,
) -> Result<T> {
    let binary = Binary::parse(bytes)?;
    let image = &binary.images[binary.select(target)?];
    let data = image.data()?;
    match image.kind() {
        ImageKind::Fatbin => return with_loadable_image(data, target, load),
        ImageKind::Elf | ImageKind::Cubin => drop(elf::Elf::parse(data)?.extent()?),
        ImageKind::Ptx => return load(image::ptx::without_byte_order_mark(data), ImageKind::Ptx),
        _ => {}
    }
    load(data, image.kind())
}
