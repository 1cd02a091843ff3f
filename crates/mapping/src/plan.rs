//! The mappings that one construct touches, from its planning until it has settled them.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::sync::{Arc, Weak};

use anyhow::{Result, anyhow};
use offload_support::process::this_thread;
use offload_support::span::{Rows, Span};
use offload_support::sync::Backoff;

use crate::item::{Item, MapKind};
use crate::mapping::{Mapping, Phase, Pointers, Storage, Summary};
use crate::memory::{Memory, Transfer};
use crate::shards::{Key, Locked, ShardSet, Shards};

/// The place of a visit in its plan, if there is a mapping.
pub type Slot = Option<u32>;

/// A construct's own copy of what it needs of a mapping. Planning changes only this copy.
pub struct Visit<M: Memory> {
    pub key: Key,
    pub summary: Summary<M::Label>,
    /// For a new mapping: the base of the item that makes it.
    pub base: usize,
    /// What this construct is doing to the mapping. Unless that is `Settled`, it has it in hand.
    pub phase: Phase,
    /// The thread of another construct that is copying, or 0.
    copier: usize,
    /// A construct counts a mapping once, however many of its items lie there.
    is_counted: [bool; 2],
    pub uses: u32,
    pub allocation: usize,
    pub block: Option<M::Block>,
    pointers: Option<Arc<Pointers>>,
}

impl<M: Memory> Visit<M> {
    /// The count that `kind` changes, unless this construct has changed that count already.
    #[inline]
    pub fn count_once(&mut self, kind: MapKind) -> Option<&mut u32> {
        let is_hold = kind.contains(MapKind::HOLD);
        let is_first = !std::mem::replace(&mut self.is_counted[usize::from(is_hold)], true);
        is_first.then(|| self.count(kind))
    }

    #[inline]
    pub fn count(&mut self, kind: MapKind) -> &mut u32 {
        match kind.contains(MapKind::HOLD) {
            true => &mut self.summary.holds,
            false => &mut self.summary.references,
        }
    }

    /// Takes the mapping in hand, to copy or to attach.
    #[inline]
    pub fn take_in_hand(&mut self) -> Result<(), Obstacle> {
        match (self.copier, self.phase) {
            (0, Phase::Settled) => self.phase = Phase::Copying,
            (0, _) => {}
            (thread, _) => return Err(Obstacle::Busy(thread)),
        }
        Ok(())
    }

    /// A transfer of the mapping's part of `data`.
    #[inline(always)]
    pub fn transfer(&self, mut data: Rows, label: M::Label) -> Transfer<M::Label> {
        data.first = data.first.intersection(self.summary.host);
        Transfer {
            host: data,
            device: self.summary.translate(data.first.start),
            allocation: self.allocation,
            is_fresh: self.phase == Phase::Arriving,
            label,
        }
    }

    /// Copies the mapping's part of `data`. Attached pointers keep their device values.
    ///
    /// # Safety
    ///
    /// The data is valid, and the mapping is in hand.
    #[inline(always)]
    pub unsafe fn copy_to_device(&self, memory: &mut M, data: Rows, label: M::Label) -> Result<()> {
        let transfer = self.transfer(data, label);
        // SAFETY: passed on to the caller.
        unsafe { memory.copy_to_device(transfer) }?;
        if self.pointers.is_some() {
            for (address, value) in self.pointers_in(transfer.host) {
                let place = self.transfer(Span::of_pointer(address).into(), label);
                // SAFETY: an attached pointer lies within its mapping.
                unsafe { memory.write_pointer(place, value) }?;
            }
        }
        Ok(())
    }

    /// Copies the mapping's part of `data`. Attached pointers keep their host values.
    ///
    /// # Safety
    ///
    /// The data is valid, and the mapping is in hand.
    #[inline(always)]
    pub unsafe fn copy_to_host(
        &self,
        memory: &mut M,
        data: Rows,
        label: M::Label,
        is_prefetched: bool,
    ) -> Result<()> {
        let transfer = self.transfer(data, label);
        let kept = (self.pointers.is_some())
            .then(|| Vec::from_iter(self.pointers_in(transfer.host).map(|(address, _)| address)));
        // SAFETY: passed on to the caller; an attached pointer lies within its mapping.
        unsafe { memory.copy_to_host(transfer, kept.as_deref().unwrap_or_default(), is_prefetched) }
    }

    /// The attached pointers that a copy of `data` may overwrite.
    fn pointers_in(&self, data: Rows) -> impl Iterator<Item = (usize, usize)> {
        let extent = data.extent();
        let range = extent.start.saturating_sub(size_of::<usize>() - 1)..extent.end();
        let pointers = self.pointers.iter().filter(move |_| !extent.is_empty());
        (pointers.flat_map(move |pointers| pointers.range(range.clone())))
            .map(|(&address, &value)| (address, value))
    }
}

/// Why planning has stopped. Nothing is changed then.
pub enum Obstacle {
    Unlocked(ShardSet),
    /// A construct of the thread with this number has a mapping in hand.
    Busy(usize),
    /// The item at this index overlaps a mapping, and does not lie within it.
    Overlap(u32, u32),
    /// The item at this index must be present. A mapping may hold a part of it.
    Absent(u32, Slot),
}

impl From<ShardSet> for Obstacle {
    #[inline]
    fn from(missing: ShardSet) -> Self {
        Self::Unlocked(missing)
    }
}

/// The error of a construct that would have to wait for its own thread.
#[derive(Debug)]
pub struct Reentered;

impl std::error::Error for Reentered {}

impl fmt::Display for Reentered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("its data is being copied by a construct that this thread has interrupted, from a callback or a signal handler")
    }
}

pub struct Plan<M: Memory> {
    pub visits: Vec<Visit<M>>,
    /// The ends of other constructs' queued copies to those mappings.
    writers: Vec<Weak<M::Event>>,
    /// The pointers that the construct has attached: by visit and host address, their values.
    attached: BTreeMap<(u32, usize), usize>,
    /// The shards to lock. Planning adds those that turn out to be missing.
    pub shards: ShardSet,
    /// Whether some mapping is in hand, and must be settled.
    pub is_unsettled: bool,
}

impl<M: Memory> Default for Plan<M> {
    fn default() -> Self {
        Self {
            visits: Vec::new(),
            writers: Vec::new(),
            attached: BTreeMap::new(),
            shards: ShardSet::default(),
            is_unsettled: false,
        }
    }
}

impl<M: Memory> Plan<M> {
    /// Calls `decide` until it meets no other construct, and then commits what it has decided. A
    /// construct takes all of its mappings at once or none, so two never wait for each other.
    #[inline(always)]
    pub fn make(
        &mut self,
        shards: &Shards<M>,
        mut decide: impl FnMut(&mut Planner<M>) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let (mut backoff, thread) = (Backoff::default(), this_thread());
        loop {
            self.visits.clear();
            self.writers.clear();
            let locked = shards
                .try_lock(self.shards, thread)
                .ok_or(Obstacle::Busy(thread))?;
            let mut planner = Planner {
                locked,
                visits: &mut self.visits,
                writers: &mut self.writers,
            };
            let Err(obstacle) = decide(&mut planner) else {
                self.is_unsettled = planner.commit(thread);
                return Ok(());
            };
            planner.roll_back();
            match obstacle {
                Obstacle::Unlocked(missing) => self.shards |= missing,
                Obstacle::Busy(other) if other != thread => backoff.pause(),
                _ => return Err(obstacle),
            }
        }
    }

    /// Words what `make` has failed with. `item` gives the item at an index.
    #[cold]
    pub fn refusal(
        &self,
        obstacle: Obstacle,
        item: impl Fn(usize) -> Item<M::Label>,
    ) -> anyhow::Error {
        let (item, mapping) = (
            |index| item(index as usize),
            |slot| self.visits[slot as usize].summary,
        );
        match obstacle {
            Obstacle::Overlap(index, slot) => anyhow!(
                "{} overlaps a mapping, and does not lie within it: {}",
                item(index),
                mapping(slot)
            ),
            Obstacle::Absent(index, Some(slot)) => anyhow!(
                "{} must be present, but only a part of it is: {}",
                item(index),
                mapping(slot)
            ),
            Obstacle::Absent(index, None) => {
                anyhow!("{} must be present, but is not mapped", item(index))
            }
            Obstacle::Busy(_) | Obstacle::Unlocked(_) => Reentered.into(),
        }
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<&Visit<M>> {
        Some(&self.visits[slot? as usize])
    }

    /// Notes a pointer in a mapping that is in hand, and gives the pointer's earlier value.
    pub fn attach(&mut self, slot: u32, address: usize, value: usize) -> Option<usize> {
        let settled = || {
            self.visits[slot as usize]
                .pointers
                .as_ref()?
                .get(&address)
                .copied()
        };
        self.attached
            .insert((slot, address), value)
            .or_else(settled)
    }

    #[inline(never)]
    fn keep_attached(&mut self, locked: &mut Locked<M>) {
        for ((slot, address), value) in take(&mut self.attached) {
            let visit = &self.visits[slot as usize];
            if visit.phase != Phase::Leaving {
                let pointers = &mut locked.get(visit.key).expect(STILL_LOCKED).pointers;
                Arc::make_mut(pointers.get_or_insert_default()).insert(address, value);
            }
        }
    }

    /// Holds the construct's work back until other constructs' copies to its mappings are over.
    #[inline(always)]
    pub fn follow_writers(&mut self, memory: &mut M) -> Result<()> {
        while let Some(event) = self.writers.pop() {
            event
                .upgrade()
                .map_or(Ok(()), |event| memory.follow(&event))?;
        }
        Ok(())
    }

    /// Gives back the mappings that are in hand, and removes those that are leaving. `written` is
    /// the end of the construct's queued copies.
    #[inline(always)]
    pub fn settle(&mut self, shards: &Shards<M>, written: Option<Weak<M::Event>>) {
        if !take(&mut self.is_unsettled) {
            return;
        }
        let mut locked = shards.lock(self.shards);
        for visit in &mut self.visits {
            match visit.phase {
                Phase::Settled | Phase::Vacant => {}
                Phase::Leaving => remove(&mut locked, visit),
                Phase::Arriving | Phase::Copying => {
                    let mapping = locked.get(visit.key).expect(STILL_LOCKED);
                    if visit.phase == Phase::Arriving {
                        (mapping.summary.device, mapping.block) =
                            (visit.summary.device, visit.block.take());
                    }
                    (visit.pointers, mapping.phase) = (None, Phase::Settled);
                    if written.is_some() {
                        mapping.written.clone_from(&written);
                    }
                }
            }
        }
        if !self.attached.is_empty() {
            self.keep_attached(&mut locked);
        }
    }
}

const STILL_LOCKED: &str = "a plan keeps the shards that it has needed";

#[inline(always)]
fn remove<M: Memory>(locked: &mut Locked<M>, visit: &mut Visit<M>) {
    visit.summary.is_exposed = locked
        .get(visit.key)
        .expect(STILL_LOCKED)
        .summary
        .is_exposed;
    if let Some(block) = locked.remove(visit.key).expect(STILL_LOCKED) {
        visit.block = Some(block);
    }
}

/// A plan that is being made, under its locks.
pub struct Planner<'a, M: Memory> {
    locked: Locked<'a, M>,
    visits: &'a mut Vec<Visit<M>>,
    writers: &'a mut Vec<Weak<M::Event>>,
}

impl<M: Memory> Planner<'_, M> {
    #[inline(always)]
    pub fn find(&mut self, data: Span) -> Result<Slot, Obstacle> {
        match self.locked.find(data)? {
            Some(key) => self.visit(key).map(Some),
            None => Ok(None),
        }
    }

    /// As `find`, for data that was in the mapping at `key` when its region began.
    #[inline(always)]
    pub fn find_again(&mut self, data: Span, key: Key) -> Result<Slot, Obstacle> {
        let mapping = self.locked.get(key)?;
        match mapping.phase != Phase::Vacant && mapping.summary.host.contains(data) {
            true => self.visit(key).map(Some),
            false => self.find_anew(data),
        }
    }

    #[inline(never)]
    pub fn find_anew(&mut self, data: Span) -> Result<Slot, Obstacle> {
        self.find(data)
    }

    /// Adds a mapping for an item that has none.
    #[inline(always)]
    pub fn insert(&mut self, item: &Item<M::Label>) -> Result<Slot, Obstacle> {
        let (key, mapping) = self.locked.insert(item.data, item.base)?;
        mapping.summary = Summary::new(item.data, 0, Storage::Allocated, item.label);
        (mapping.phase, mapping.visit) = (Phase::Arriving, self.visits.len() as u32);
        push_in_place(self.visits, || Visit {
            base: item.base,
            ..Visit::new(key, mapping, Phase::Arriving)
        });
        Ok(Some(mapping.visit))
    }

    #[inline(always)]
    fn visit(&mut self, key: Key) -> Result<u32, Obstacle> {
        let mapping = self.locked.get(key)?;
        if (self.visits.get(mapping.visit as usize)).is_some_and(|visit| visit.key == key) {
            return Ok(mapping.visit);
        }
        let copier = match mapping.phase {
            Phase::Settled => 0,
            Phase::Copying => mapping.thread,
            _ => return Err(Obstacle::Busy(mapping.thread)),
        };
        if let Some(event) = &mapping.written {
            match event.strong_count() {
                0 => mapping.written = None,
                _ => self.writers.push(event.clone()),
            }
        }
        mapping.visit = self.visits.len() as u32;
        let allocation = (mapping.block.as_ref()).map_or(mapping.summary.device, M::allocation);
        push_in_place(self.visits, || Visit {
            copier,
            allocation,
            ..Visit::new(key, mapping, Phase::Settled)
        });
        Ok(mapping.visit)
    }

    #[inline(always)]
    pub fn get(&mut self, slot: Slot) -> Option<&mut Visit<M>> {
        Some(&mut self.visits[slot? as usize])
    }

    /// The device value of a pointer in a visited mapping, if the pointer is attached.
    pub fn attached_value(&mut self, slot: u32, address: usize) -> Option<usize> {
        let mapping = self.locked.get(self.visits[slot as usize].key).ok()?;
        mapping.pointers.as_ref()?.get(&address).copied()
    }

    /// Takes the mappings that are left with no reference in hand, to remove them.
    #[inline(always)]
    pub fn take_unreferenced(&mut self) -> Result<(), Obstacle> {
        for visit in self.visits.iter_mut() {
            if !visit.summary.is_referenced() {
                visit.take_in_hand()?;
                self.locked.require_all_of(visit.key)?;
                visit.phase = Phase::Leaving;
            }
        }
        Ok(())
    }

    /// Returns whether some mapping is in hand.
    #[inline(always)]
    fn commit(&mut self, thread: usize) -> bool {
        let mut has_any = false;
        for visit in self.visits.iter_mut() {
            let mapping = self.locked.get(visit.key).expect(STILL_LOCKED);
            let Summary {
                references,
                holds,
                is_exposed,
                ..
            } = visit.summary;
            (mapping.summary.references, mapping.summary.holds) = (references, holds);
            mapping.summary.is_exposed = is_exposed;
            mapping.uses = visit.uses.wrapping_add(1);
            if visit.phase != Phase::Settled {
                (mapping.phase, visit.pointers) = (visit.phase, mapping.pointers.clone());
                (mapping.thread, has_any) = (thread, true);
            }
        }
        has_any
    }

    #[cold]
    fn roll_back(mut self) {
        for visit in self.visits.iter_mut() {
            if visit.phase == Phase::Arriving {
                remove(&mut self.locked, visit);
            }
        }
    }
}

impl<M: Memory> Visit<M> {
    #[inline(always)]
    fn new(key: Key, mapping: &Mapping<M>, phase: Phase) -> Self {
        Self {
            key,
            summary: mapping.summary,
            base: 0,
            phase,
            copier: 0,
            is_counted: [false; 2],
            uses: mapping.uses,
            allocation: 0,
            block: None,
            pointers: None,
        }
    }
}

/// `Vec::push` makes a large value on the stack first, in case the vector must grow.
#[inline(always)]
pub fn push_in_place<T>(vector: &mut Vec<T>, make: impl FnOnce() -> T) {
    vector.extend(std::iter::once_with(make));
}
