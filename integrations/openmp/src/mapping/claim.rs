//! The mappings that one construct holds while it works on them.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::index::{self, Attempt, Index, Locked, Shared};
use super::list::Item;
use super::{Counter, Mapping, Storage};

/// Dropping it removes the mappings that are left with no reference: those that the construct
/// released, and those that it was making when it failed.
pub(super) struct Claim<'a> {
    index: &'a Index,
    held: SmallVec<[Held; 8]>,
    /// The slots of `held` by their mappings. It is filled in only when a mapping is met again.
    slots: FxHashMap<usize, usize>,
}

pub(super) struct Held {
    mapping: Locked,
    /// This construct made it.
    pub is_new: bool,
    is_counted: [bool; 2],
}

impl<'a> Claim<'a> {
    #[inline]
    pub fn new(index: &'a Index) -> Self {
        Self {
            index,
            held: SmallVec::new(),
            slots: FxHashMap::default(),
        }
    }

    /// Takes the mapping that `find` gives for each item. It takes all at once or none, so two
    /// constructs never wait for each other.
    #[inline]
    pub fn take(&mut self, items: &mut [Item], find: impl Fn(&Item) -> Option<Attempt>) {
        while let Err(busy) = self.try_take(items, &find) {
            *self = Self::new(self.index);
            index::wait_for(&busy);
        }
    }

    #[inline]
    fn try_take(
        &mut self,
        items: &mut [Item],
        find: impl Fn(&Item) -> Option<Attempt>,
    ) -> Result<(), Shared> {
        // Pointers come last, since they may point into what another item maps.
        for is_pointer in [false, true] {
            for item in items
                .iter_mut()
                .filter(|item| item.data.is_empty() == is_pointer)
            {
                item.slot = match find(item) {
                    None => None,
                    Some(Ok(mapping)) => Some(self.hold(mapping)),
                    Some(Err(busy)) => Some(self.slot_of(&busy).ok_or(busy)?),
                };
            }
        }
        Ok(())
    }

    #[inline]
    fn hold(&mut self, mapping: Locked) -> usize {
        self.held.push(Held {
            is_new: matches!(mapping.storage, Storage::Absent),
            is_counted: [false; 2],
            mapping,
        });
        self.held.len() - 1
    }

    fn slot_of(&mut self, mapping: &Shared) -> Option<usize> {
        let key = |mapping: &Shared| Arc::as_ptr(mapping).addr();
        for slot in self.slots.len()..self.held.len() {
            (self.slots).insert(key(Locked::mutex(&self.held[slot].mapping)), slot);
        }
        self.slots.get(&key(mapping)).copied()
    }

    #[inline]
    pub fn of(&mut self, item: &Item) -> Option<&mut Held> {
        Some(&mut self.held[item.slot?])
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        for held in self.held.iter().filter(|held| !held.is_referenced()) {
            self.index.remove(&held.mapping);
        }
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

    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Mapping {
        &mut self.mapping
    }
}
