//! Units: images that are the same code, built for different devices.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Image, Target};
use crate::Result;

/// Images of which a device needs one. A library usually has a unit for each source file.
#[derive(Clone, Copy, Debug)]
pub struct Unit<'binary, 'a> {
    pub(super) first: usize,
    /// At least one.
    pub(super) images: &'binary [Image<'a>],
}

impl<'binary, 'a> Unit<'binary, 'a> {
    /// Its number, which is [`Image::unit`] of each of its images.
    pub fn number(&self) -> usize {
        self.images[0].unit()
    }

    /// Its images.
    pub fn images(&self) -> &'binary [Image<'a>] {
        self.images
    }

    /// Where its images are among those of the binary.
    pub fn indices(&self) -> Range<usize> {
        self.first..self.first + self.images.len()
    }

    /// The index in the binary of its best image for `target`. When none fits, the error says why.
    pub fn select(&self, target: &Target) -> Result<usize> {
        let best = self.candidates(target).first().copied();
        best.ok_or_else(|| {
            target.nothing_fits(self.images.iter(), format_args!("unit {}", self.number()))
        })
    }

    /// The indices in the binary of all its images that run on `target`, the best first.
    pub fn candidates(&self, target: &Target) -> Vec<usize> {
        let fits = self.indices().zip(self.images);
        let fits =
            fits.filter_map(|(index, image)| Some((Reverse(target.fit(image).ok()?), index)));
        let mut fits: Vec<_> = fits.collect();
        fits.sort_unstable();
        fits.into_iter().map(|(_, index)| index).collect()
    }
}
