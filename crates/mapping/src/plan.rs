//! The mappings that one construct touches, from its planning until it has settled them.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::sync::{Arc, Weak};

use anyhow::{Result, anyhow};

use crate::in_place::fill_empty;
use crate::item::Item;
use crate::mapping::{Phase, Summary};
use crate::memory::Memory;
use crate::shards::{Locked, Shards};
use crate::stripes::ShardSet;
use crate::visit::{Slot, Visit};

pub const STILL_LOCKED: &str = "a plan keeps the shards that it has needed";

/// Why planning has stopped.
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
    pub progress: Progress<M>,
    /// The pointers that the construct has attached: by visit and host address, their values.
    attached: BTreeMap<(u32, usize), usize>,
}

/// The state of a plan as a whole.
pub struct Progress<M: Memory> {
    /// The shards to lock. Planning adds those that turn out to be missing.
    pub shards: ShardSet,
    /// The thread that is planning.
    pub thread: usize,
    /// How many of the visits planning has come to.
    pub reached: usize,
    /// The ends of other constructs' queued copies to the visited mappings.
    pub writers: Vec<Weak<M::Event>>,
    /// Whether some mapping is in hand, and must be settled.
    pub is_unsettled: bool,
}

impl<M: Memory> Default for Plan<M> {
    fn default() -> Self {
        Self {
            visits: Vec::new(),
            progress: Progress {
                shards: ShardSet::default(),
                thread: 0,
                reached: 0,
                writers: Vec::new(),
                is_unsettled: false,
            },
            attached: BTreeMap::new(),
        }
    }
}

impl<M: Memory> Plan<M> {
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

    /// The visit in a slot, unless the plan leaves it out.
    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Option<&Visit<M>> {
        Some(&self.visits[slot? as usize]).filter(|visit| visit.phase != Phase::Vacant)
    }

    /// The mappings that the construct has taken into a phase, for a listener.
    pub fn summaries_in(
        &self,
        phase: Phase,
    ) -> impl DoubleEndedIterator<Item = &Summary<M::Label>> {
        (self.visits.iter().filter(move |visit| visit.phase == phase)).map(|visit| &visit.summary)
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
    fn keep_attached(&mut self, mut locked: Locked<M>) {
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
        while let Some(event) = self.progress.writers.pop() {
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
        if !take(&mut self.progress.is_unsettled) {
            return;
        }
        let mut locked = shards.lock(self.progress.shards, self.progress.thread);
        for visit in &mut self.visits {
            if matches!(visit.phase, Phase::Settled | Phase::Vacant) {
                continue;
            }
            let mapping = locked.get(visit.key).expect(STILL_LOCKED);
            visit.pointers = None;
            if visit.phase == Phase::Leaving {
                visit.summary.is_exposed = mapping.summary.is_exposed;
                if let Some(block) = locked.remove(visit.key).expect(STILL_LOCKED).take() {
                    fill_empty(&mut visit.block, block);
                }
                continue;
            }
            if let Some(block) = visit.block.take() {
                (mapping.summary.device, mapping.allocation) =
                    (visit.summary.device, visit.allocation);
                fill_empty(&mut mapping.block, block);
            }
            mapping.phase = Phase::Settled;
            if written.is_some() {
                mapping.written.clone_from(&written);
            }
        }
        if !self.attached.is_empty() {
            self.keep_attached(locked);
        }
    }
}
