//! Host data, and the storage on a device that corresponds to it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use offload_support::span::Span;

use crate::item::{Item, Label, MapKind};
use crate::memory::Memory;
use crate::stripes::ShardSet;

/// Whose storage a mapping has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// The table's own, which ends with the last reference.
    Allocated,
    /// A variable of `declare target`, in an image.
    Declared,
    /// The program's, from `omp_target_associate_ptr`.
    Associated,
}

/// What is known of a mapping at one moment.
#[derive(Clone, Copy)]
pub struct Summary<L> {
    pub host: Span,
    /// The device address of `host.start`.
    pub device: usize,
    pub references: u32,
    /// The references of `ompx_hold`.
    pub holds: u32,
    pub storage: Storage,
    /// The program has been told the device address, so its own streams may use the storage.
    pub is_exposed: bool,
    /// The item that made the mapping.
    pub label: L,
}

impl<L> Summary<L> {
    #[inline]
    pub(crate) fn new(host: Span, device: usize, storage: Storage, label: L) -> Self {
        Self {
            host,
            device,
            references: 0,
            holds: 0,
            storage,
            is_exposed: false,
            label,
        }
    }

    /// The device address for a host address, which may lie outside the mapping.
    #[inline]
    pub fn translate(&self, address: usize) -> usize {
        (self.device).wrapping_add(address.wrapping_sub(self.host.start))
    }

    /// The count that items of this kind change.
    #[inline]
    pub(crate) fn count(&mut self, kind: MapKind) -> &mut u32 {
        match kind.contains(MapKind::HOLD) {
            true => &mut self.holds,
            false => &mut self.references,
        }
    }

    #[inline]
    pub(crate) fn is_referenced(&self) -> bool {
        self.references != 0 || self.holds != 0 || self.storage != Storage::Allocated
    }

    /// Whether it counts as the mapping of `item`, which it overlaps or matches.
    #[inline]
    pub(crate) fn serves(&self, item: &Item<L>) -> bool {
        self.host.contains(item.data)
            || item.data.is_empty()
            || item.kind.contains(MapKind::IMPLICIT)
    }
}

impl<L: Label> fmt::Display for Summary<L> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.label, self.host)?;
        match (self.storage, self.label.place()) {
            (Storage::Declared, _) => out.write_str(", of `declare target`"),
            (Storage::Associated, _) => out.write_str(", from omp_target_associate_ptr"),
            (Storage::Allocated, Some(place)) => write!(out, ", mapped at {place}"),
            (Storage::Allocated, None) => Ok(()),
        }
    }
}

/// What a construct is doing to a mapping while no lock is held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Settled,
    /// There is no mapping in this place.
    Vacant,
    /// The mapping has no storage yet, and lookups do not find it.
    Arriving,
    /// Other constructs may take references, but may not copy, attach or remove.
    Copying,
    /// The mapping is being copied back for the last time.
    Leaving,
}

/// Attached pointers: the host address of each, and its value on the device.
pub type Pointers = BTreeMap<usize, usize>;

pub struct Mapping<M: Memory> {
    pub summary: Summary<M::Label>,
    pub block: Option<M::Block>,
    /// For [`Transfer::allocation`](crate::Transfer::allocation).
    pub allocation: usize,
    /// The construct that has the mapping in hand shares these, to read them with no lock.
    pub pointers: Option<Arc<Pointers>>,
    /// The end of the last queued copies to the storage. The event is dropped once it is reached.
    pub written: Option<Weak<M::Event>>,
    pub phase: Phase,
    /// Unless the mapping is settled: the thread of the construct that has it in hand.
    pub thread: usize,
    /// Changes whenever a construct or the program gets at the mapping, or at an earlier one in its place.
    pub uses: u32,
    /// How many mappings have left this place.
    pub generation: u32,
    /// The mapping's slot in the last plan that visited it.
    pub visit: u32,
    /// The shards that list the mapping, beside its home.
    pub other_shards: ShardSet,
}

impl<M: Memory> Default for Mapping<M> {
    #[cold]
    fn default() -> Self {
        let summary = Summary::new(Span::default(), 0, Storage::Allocated, M::Label::default());
        Self {
            summary,
            block: None,
            allocation: 0,
            generation: 0,
            pointers: None,
            written: None,
            phase: Phase::Vacant,
            thread: 0,
            uses: 0,
            visit: 0,
            other_shards: ShardSet::default(),
        }
    }
}

impl<M: Memory> Mapping<M> {
    /// Empties the place for a later mapping, and gives the block to be taken.
    #[inline(always)]
    pub fn vacate(&mut self) -> &mut Option<M::Block> {
        self.phase = Phase::Vacant;
        // Most mappings have neither, and the test is cheaper than the two drops.
        if self.pointers.is_some() || self.written.is_some() {
            (self.pointers, self.written) = (None, None);
        }
        self.generation = self.generation.wrapping_add(1);
        &mut self.block
    }

    /// Whether a lookup finds the mapping.
    pub fn is_present(&self) -> bool {
        !matches!(self.phase, Phase::Vacant | Phase::Arriving)
    }
}
