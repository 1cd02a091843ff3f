//! The images found so far, the units that they form, and what the search has cost.

use std::borrow::Cow;

use super::unread::Unread;
use crate::Result;
use crate::binary::image::{Image, ImageReader};
use crate::binary::limits::{MAX_IMAGES, MAX_LIST_SIZE, WORK_ALLOWANCE, WORK_PER_BYTE};
use crate::binary::{Binary, Source};
use crate::error::{bail, error};

/// How far back a repeated target is looked for. No compiler builds one file for so many.
const MAX_TARGETS_PER_UNIT: usize = 128;
const MAX_UNREAD_REASONS: usize = 64;
/// What the allocator takes for a small block, and for the state of a compressed stream.
const ALLOCATION_SIZE: usize = 24;
const STREAM_SIZE: usize = 96;

pub struct Listing<'a> {
    images: Vec<Image<'a>>,
    unread: Vec<Unread>,
    pub source: Option<&'a dyn Source>,
    /// The archive member being read.
    pub member: Option<&'a [u8]>,
    /// The section being read holds the inputs of a device link that has been done.
    pub is_link_input: bool,
    unit: u32,
    work_left: usize,
    memory_left: usize,
}

impl<'a> Listing<'a> {
    #[inline]
    pub fn new(file_size: usize, source: Option<&'a dyn Source>) -> Self {
        let mut listing = Self {
            images: Vec::with_capacity(1),
            unread: Vec::new(),
            source,
            member: None,
            is_link_input: false,
            unit: 0,
            work_left: WORK_ALLOWANCE,
            memory_left: MAX_LIST_SIZE,
        };
        listing.allow_work_for(file_size);
        listing
    }

    #[inline]
    pub fn finish(self) -> Binary<'a> {
        let Self {
            images,
            unread,
            source,
            ..
        } = self;
        Binary {
            images,
            unread,
            source,
        }
    }

    pub fn image_count(&self) -> usize {
        self.images.len()
    }

    #[inline(always)]
    pub fn add(&mut self, mut image: Image<'a>) -> Result<()> {
        if self.images.len() == MAX_IMAGES {
            bail!(InvalidBinary, "over the limit of {MAX_IMAGES} images");
        }
        if self.images.try_reserve(1).is_err() {
            bail!(OutOfMemory, "no memory to list more images");
        }
        match image.compression() {
            None => self.charge(image.size())?,
            Some(_) => self.hold(STREAM_SIZE)?,
        }
        self.hold(size_of::<Image>() + names_size(&image))?;
        image.member = self.member;
        image.unit = self.unit;
        image.is_link_input = self.is_link_input;
        self.images.push(image);
        if let Some(source) = self.source {
            source.image_visited();
        }
        Ok(())
    }

    /// The image that has just been added.
    #[inline(always)]
    pub fn newest(&mut self) -> &mut Image<'a> {
        let last = self.images.len() - 1;
        &mut self.images[last]
    }

    /// The images that follow are no alternatives for those so far.
    #[inline]
    pub fn begin_unit(&mut self) {
        self.unit = self.images.last().map_or(0, |last| last.unit + 1);
    }

    /// For containers that mark no units: the newest image begins one if its target is a repeat.
    #[inline]
    pub fn begin_unit_at_repeat(&mut self) {
        let Some((newest, earlier)) = self.images.split_last_mut() else {
            return;
        };
        let mut unit = (earlier.iter().rev().take(MAX_TARGETS_PER_UNIT))
            .take_while(|other| other.unit == newest.unit);
        if unit.any(|other| other.has_target_of(newest)) {
            self.unit += 1;
            newest.unit = self.unit;
        }
    }

    /// Lists bytes that are not in the file as such, by `list`. Their images keep copies.
    pub fn add_copies<'copy>(
        &mut self,
        list: impl FnOnce(&mut Listing<'copy>) -> Result<()>,
    ) -> Result<()> {
        // Copies stay in memory, so they are charged more than a read.
        const COST_PER_BYTE: usize = 4;
        let mut inner = Listing::new(0, None);
        (inner.work_left, inner.memory_left) = (self.work_left, self.memory_left);
        list(&mut inner)?;
        (self.work_left, self.memory_left) = (inner.work_left, inner.memory_left);
        for unread in &inner.unread {
            self.note_unread(unread.reason());
        }
        let mut reader = ImageReader::default();
        for unit in inner.images.chunk_by(|one, next| one.unit == next.unit) {
            self.begin_unit();
            for image in unit {
                self.charge(image.stream_size().saturating_mul(COST_PER_BYTE))?;
                self.add(image.to_owned_image(reader.read(image)?)?)?;
            }
        }
        Ok(())
    }

    /// Records that there is device code which the list will lack.
    #[cold]
    pub fn note_unread(&mut self, reason: &str) {
        let count = self.unread.len();
        match (self.unread.iter_mut()).find(|known| known.reason() == reason) {
            Some(known) => known.add_member(self.member),
            None if count < MAX_UNREAD_REASONS => {
                self.unread.push(Unread::new(reason, self.member))
            }
            None => {}
        }
    }

    #[inline]
    pub fn allow_work_for(&mut self, file_size: usize) {
        self.work_left = (self.work_left).saturating_add(file_size.saturating_mul(WORK_PER_BYTE));
    }

    /// Accounts for `bytes` of reading or inflating.
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.work_left = self.work_left.checked_sub(bytes).ok_or_else(|| {
            error!(
                InvalidBinary,
                "over the limit on tables: they overlap or inflate beyond all reason"
            )
        })?;
        Ok(())
    }

    /// Accounts for `bytes` of memory that the list keeps.
    #[inline]
    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        self.memory_left = self.memory_left.checked_sub(bytes).ok_or_else(|| {
            let limit = MAX_LIST_SIZE >> 20;
            error!(
                InvalidBinary,
                "over the limit of {limit} MiB for the list of images"
            )
        })?;
        Ok(())
    }
}

/// The memory of an image's triple and arch, where they do not point into the file.
#[inline(always)]
pub fn names_size(image: &Image) -> usize {
    let size = |name: &Cow<str>| match name {
        Cow::Borrowed(_) => 0,
        Cow::Owned(name) => ALLOCATION_SIZE + name.len(),
    };
    size(&image.triple) + size(&image.arch)
}
