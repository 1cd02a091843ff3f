//! The mappings that one construct holds while it works on them.

use std::ops::{Deref, DerefMut};

use super::index::{Backoff, Found, Index, Search, Taken};
use super::{Counter, Mapping, Storage};
use crate::span::Span;

/// A mapping's place in a claim.
pub(super) type Slot = Option<u32>;

/// Dropping it removes the mappings that are left with no reference: those that the construct
/// released, and those that it was making when it failed.
pub(super) struct Claim<'a> {
    index: &'a Index,
    held: &'a mut Vec<Held>,
}

pub(super) struct Held {
    mapping: Taken,
    /// This construct made it.
    pub is_new: bool,
    /// This construct has set a pointer in it.
    pub is_attached: bool,
    is_counted: [bool; 2],
}

/// Another construct holds a mapping.
pub(super) struct Busy;

impl<'a> Claim<'a> {
    /// Takes the mappings that `gather` asks for, all at once or none. So two constructs never wait
    /// for each other. `room` is empty, and is only there to be used again.
    #[inline(always)]
    pub fn new(
        index: &'a Index,
        room: &'a mut Vec<Held>,
        mut gather: impl FnMut(&mut Gathering) -> Result<(), Busy>,
    ) -> Self {
        let (mut claim, mut backoff) = (Self { index, held: room }, Backoff::default());
        loop {
            let search = index.search(std::ptr::from_ref(claim.held).addr());
            let held = &mut *claim.held;
            if gather(&mut Gathering { search, held }).is_ok() {
                return claim;
            }
            claim.let_go();
            backoff.pause();
        }
    }

    #[inline]
    pub fn get(&mut self, slot: Slot) -> Option<&mut Held> {
        Some(&mut self.held[slot? as usize])
    }

    #[inline]
    pub fn all(&mut self) -> &mut [Held] {
        self.held
    }

    #[inline]
    fn let_go(&mut self) {
        let mut search = self.index.search(super::index::ANYBODY);
        for held in self.held.iter_mut().filter(|held| !held.is_referenced()) {
            search.remove(&mut held.mapping);
        }
        // Freeing a mapping may call the library and its profilers.
        drop(search);
        self.held.clear();
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        self.let_go();
    }
}

pub(super) struct Gathering<'a> {
    search: Search<'a>,
    held: &'a mut Vec<Held>,
}

impl Gathering<'_> {
    #[inline]
    pub fn find(&mut self, data: Span) -> Result<Slot, Busy> {
        let found = self.search.find(data, self.held.len() as u32);
        found.map_or(Ok(None), |found| self.keep(found))
    }

    #[inline]
    pub fn find_or_insert(
        &mut self,
        data: Span,
        base: usize,
        make: impl FnOnce() -> Mapping,
    ) -> Result<Slot, Busy> {
        let found = (self.search).find_or_insert(data, base, self.held.len() as u32, make);
        self.keep(found)
    }

    #[inline]
    fn keep(&mut self, found: Found) -> Result<Slot, Busy> {
        let mapping = match found {
            Found::Taken(mapping) => mapping,
            Found::Own(slot) => return Ok(Some(slot)),
            Found::Busy => return Err(Busy),
        };
        self.held.push(Held {
            is_new: matches!(mapping.storage, Storage::Absent),
            is_attached: false,
            is_counted: [false; 2],
            mapping,
        });
        Ok(Some(self.held.len() as u32 - 1))
    }
}

impl Held {
    /// A construct counts a mapping once, however many of its items lie there. So this gives each
    /// count only at the first call.
    #[inline]
    pub fn count_once(&mut self, counter: Counter) -> Option<&mut usize> {
        let is_first = !std::mem::replace(&mut self.is_counted[counter as usize], true);
        is_first.then(|| &mut self.mapping.counts[counter as usize])
    }
}

impl Deref for Held {
    type Target = Mapping;

    #[inline]
    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl DerefMut for Held {
    #[inline]
    fn deref_mut(&mut self) -> &mut Mapping {
        &mut self.mapping
    }
}
