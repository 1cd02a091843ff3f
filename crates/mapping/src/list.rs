//! A construct's items and attachments, and what has become of them.

use std::ops::Range;

use offload_support::span::Rows;

use crate::in_place::push_in_place;
use crate::item::{Attachment, Item, MapKind, Role};
use crate::memory::Memory;
use crate::plan::{Obstacle, Plan};
use crate::stripes::ShardSet;
use crate::visit::Slot;

/// A list can be cleared and filled again and again, and then allocates nothing.
pub struct List<M: Memory> {
    pub(crate) entries: Vec<Entry<M::Label>>,
    pub(crate) attachments: Vec<Attaching<M::Label>>,
    /// The rows of strided items.
    pub(crate) planes: Vec<Rows>,
    /// The storage of private items, each with the item's index.
    pub(crate) private: Vec<(M::Block, usize)>,
    pub(crate) has_private: bool,
    pub(crate) plan: Plan<M>,
    /// The address of the table that the list has entered and not released, or 0.
    pub(crate) entered: usize,
    /// The device reaches the host's memory, so only a `close` item gets storage there.
    pub(crate) is_unified: bool,
}

pub(crate) struct Entry<L> {
    pub item: Item<L>,
    pub slot: Slot,
    /// The base, which becomes a device address if the data is on the device.
    pub value: usize,
    /// That of a private item, for its transfers.
    pub allocation: usize,
    pub is_copied: bool,
    /// The item has made its mapping.
    pub is_maker: bool,
    pub is_prefetched: bool,
    /// The planes of a strided item.
    pub planes: Option<Range<u32>>,
}

pub(crate) struct Attaching<L> {
    pub attachment: Attachment<L>,
    pub pointer_slot: Slot,
    pub pointee_slot: Slot,
    pub is_due: bool,
    /// Once the pointer is written: its device address, and its value there.
    pub written: Option<(usize, usize)>,
}

impl<M: Memory> Default for List<M> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            attachments: Vec::new(),
            planes: Vec::new(),
            private: Vec::new(),
            entered: 0,
            has_private: false,
            plan: Plan::default(),
            is_unified: false,
        }
    }
}

impl<M: Memory> List<M> {
    /// Starts the list of a new construct. `is_unified` is `requires unified_shared_memory`.
    #[inline]
    pub fn clear(&mut self, is_unified: bool) {
        self.entries.clear();
        self.attachments.clear();
        self.planes.clear();
        (self.has_private, self.entered) = (false, 0);
        (self.plan.progress.shards, self.is_unified) = (ShardSet::default(), is_unified);
    }

    /// Adds an item, and gives its index.
    ///
    /// # Safety
    ///
    /// What the item's kind may copy is valid host memory until the construct's work is over. No
    /// other thread deletes its mapping meanwhile.
    #[inline(always)]
    pub unsafe fn push(&mut self, item: Item<M::Label>) -> usize {
        self.plan.progress.shards |= ShardSet::of_address(item.data.start);
        self.has_private |= item.role == Role::Private;
        push_in_place(&mut self.entries, || Entry {
            item,
            slot: None,
            value: item.base,
            allocation: 0,
            is_copied: false,
            is_maker: false,
            is_prefetched: false,
            planes: None,
        });
        self.entries.len() - 1
    }

    /// Adds an item of an update that moves only `planes`.
    ///
    /// # Safety
    ///
    /// As for [`List::push`], and the planes lie within the item's data.
    pub unsafe fn push_strided(
        &mut self,
        item: Item<M::Label>,
        planes: impl Iterator<Item = Rows>,
    ) {
        // SAFETY: passed on to the caller.
        let (index, first) = (unsafe { self.push(item) }, self.planes.len() as u32);
        self.planes.extend(planes);
        self.entries[index].planes = Some(first..self.planes.len() as u32);
    }

    /// # Safety
    ///
    /// The pointer is valid host memory until the construct's work is over. It lies within its private
    /// item, if it names one.
    #[inline(always)]
    pub unsafe fn attach(&mut self, attachment: Attachment<M::Label>) {
        self.plan.progress.shards |= ShardSet::of_address(attachment.pointer.start);
        self.attachments.push(Attaching {
            attachment,
            pointer_slot: None,
            pointee_slot: None,
            is_due: false,
            written: None,
        });
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn item(&self, index: usize) -> &Item<M::Label> {
        &self.entries[index].item
    }

    /// After entering: the device address of an item's base, or what stands for it if the item has
    /// no storage.
    #[inline]
    pub fn value(&self, index: usize) -> &usize {
        &self.entries[index].value
    }

    /// After a failure: releasing is to copy nothing over the host's data.
    #[cold]
    pub fn discard_results(&mut self) {
        for entry in &mut self.entries {
            entry.item.kind.remove(MapKind::FROM);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.attachments.is_empty()
    }

    #[cold]
    pub(crate) fn refusal(&self, obstacle: Obstacle) -> anyhow::Error {
        self.plan.refusal(obstacle, |index| *self.item(index))
    }
}

impl<L> Entry<L> {
    /// The device address of a host address in a private item.
    pub fn translate(&self, address: usize) -> usize {
        (self.value).wrapping_add(address.wrapping_sub(self.item.base))
    }

    /// The item at `index` has no mapping, though `overlap` may hold a part of it. That is an error
    /// if the item must be present, which under unified memory all data is.
    #[inline]
    pub fn allow_absence(
        &self,
        index: usize,
        overlap: Slot,
        is_unified: bool,
    ) -> Result<(), Obstacle> {
        match self.item.kind.contains(MapKind::PRESENT) && !is_unified {
            true => Err(Obstacle::Absent(index as u32, overlap)),
            false => Ok(()),
        }
    }
}
