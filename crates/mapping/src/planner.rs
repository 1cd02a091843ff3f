//! Planning: under the locks, a construct finds or adds its mappings, changes their counts, and takes
//! some of them in hand. If it meets an obstacle, all of that is undone. A mapping then only stays
//! marked as used or exposed, which at worst costs a copy or a wait.

use std::mem::replace;

use offload_support::process::this_thread;
use offload_support::span::Span;
use offload_support::sync::Backoff;

use crate::in_place::push_in_place;
use crate::item::{Item, MapKind};
use crate::list::Entry;
use crate::listings::Position;
use crate::mapping::{Mapping, Phase, Storage, Summary};
use crate::memory::Memory;
use crate::plan::{Obstacle, Plan, Progress, STILL_LOCKED};
use crate::shards::{Key, Locked, Shards};
use crate::visit::{Slot, Visit};

pub struct Planner<'a, M: Memory> {
    pub locked: Locked<'a, M>,
    pub plan: &'a mut Plan<M>,
}

/// A mapping that the plan has reached.
pub struct Reached<'a, M: Memory> {
    pub slot: u32,
    pub visit: &'a mut Visit<M>,
    pub mapping: &'a mut Mapping<M>,
    progress: &'a mut Progress<M>,
}

impl<M: Memory> Planner<'_, M> {
    /// Forgets the visits of earlier planning.
    #[inline(always)]
    pub fn start_anew(&mut self) {
        self.plan.visits.clear();
    }

    #[inline(always)]
    pub fn find(&mut self, data: Span) -> Result<Option<Reached<'_, M>>, Obstacle> {
        (self.locked.find(data)?.map(|key| self.visit(key))).transpose()
    }

    /// Finds the mapping that holds the item at `index`, and notes its slot in the item's entry.
    #[inline(always)]
    pub fn find_serving(
        &mut self,
        index: usize,
        entry: &mut Entry<M::Label>,
        is_unified: bool,
    ) -> Result<Option<Reached<'_, M>>, Obstacle> {
        entry.slot = None;
        match self.find(entry.item.data)? {
            Some(reached) if reached.mapping.summary.serves(&entry.item) => {
                entry.slot = Some(reached.slot);
                Ok(Some(reached))
            }
            other => {
                let overlap = other.map(|reached| reached.slot);
                (entry.allow_absence(index, overlap, is_unified)).map(|()| None)
            }
        }
    }

    /// Adds a mapping for an item that has none.
    #[inline(always)]
    pub fn insert(
        &mut self,
        item: &Item<M::Label>,
        position: Position,
    ) -> Result<Reached<'_, M>, Obstacle> {
        let key = self.locked.insert(item.data, item.base, position)?;
        let mapping = self.locked.get(key)?;
        (mapping.phase, mapping.thread) = (Phase::Arriving, self.plan.progress.thread);
        self.plan.progress.is_unsettled = true;
        let summary = Summary::new(item.data, 0, Storage::Allocated, item.label);
        mapping.summary = summary;
        Ok(self.plan.add(key, mapping, summary, Phase::Arriving))
    }

    #[inline(always)]
    pub fn visit(&mut self, key: Key<M>) -> Result<Reached<'_, M>, Obstacle> {
        let (mapping, plan) = (self.locked.get(key)?, &mut *self.plan);
        if (plan.visits.get(mapping.visit as usize)).is_some_and(|visit| visit.key == key) {
            return Ok(plan.reach(mapping.visit, mapping));
        }
        plan.progress.meet(mapping)?;
        let summary = mapping.summary;
        Ok(plan.add(key, mapping, summary, Phase::Settled))
    }

    /// At a region's end: the next mapping of the region's start, if it is still there and `is_due`.
    #[inline(always)]
    pub fn revisit(
        &mut self,
        slot: usize,
        is_due: impl FnOnce(&Visit<M>, &Mapping<M>) -> bool,
    ) -> Result<Option<Reached<'_, M>>, Obstacle> {
        let (progress, visit) = (&mut self.plan.progress, &mut self.plan.visits[slot]);
        (progress.reached, visit.phase) = (slot + 1, Phase::Vacant);
        let mapping = self.locked.get(visit.key)?;
        if mapping.generation != visit.generation || !is_due(visit, mapping) {
            return Ok(None);
        }
        visit.is_undisturbed = mapping.uses == visit.uses;
        copy_counts(&mapping.summary, &mut visit.summary);
        progress.meet(mapping)?;
        visit.phase = Phase::Settled;
        Ok(Some(Reached {
            slot: slot as u32,
            visit,
            mapping,
            progress,
        }))
    }

    /// The mapping in a slot, unless the plan leaves it out.
    #[inline(always)]
    pub fn get(&mut self, slot: Slot) -> Option<Reached<'_, M>> {
        let visit = self.plan.get(slot)?;
        let mapping = self.locked.get(visit.key).expect(STILL_LOCKED);
        Some(self.plan.reach(slot?, mapping))
    }

    /// For a listener: notes in each visit what planning has made of its mapping.
    #[inline(never)]
    fn finish_with_summaries(mut self) {
        for visit in &mut self.plan.visits {
            visit.summary = self.locked.get(visit.key).expect(STILL_LOCKED).summary;
        }
    }

    #[cold]
    fn roll_back(mut self) {
        let Plan {
            visits, progress, ..
        } = &mut *self.plan;
        for visit in visits.iter_mut().take(progress.reached) {
            let mapping = self.locked.get(visit.key).expect(STILL_LOCKED);
            match visit.phase {
                Phase::Vacant => continue,
                Phase::Settled => {}
                Phase::Copying | Phase::Leaving => mapping.phase = Phase::Settled,
                Phase::Arriving => {
                    self.locked.remove(visit.key).expect(STILL_LOCKED);
                    continue;
                }
            }
            copy_counts(&visit.summary, &mut mapping.summary);
            visit.pointers = None;
        }
        progress.writers.clear();
        progress.is_unsettled = false;
    }
}

#[inline(always)]
fn copy_counts<L>(from: &Summary<L>, to: &mut Summary<L>) {
    (to.references, to.holds) = (from.references, from.holds);
}

impl<M: Memory> Progress<M> {
    /// Notes that the construct gets at a mapping, and whose queued copies it must follow.
    #[inline(always)]
    fn meet(&mut self, mapping: &mut Mapping<M>) -> Result<(), Obstacle> {
        if !matches!(mapping.phase, Phase::Settled | Phase::Copying) {
            return Err(Obstacle::Busy(mapping.thread));
        }
        if let Some(event) = &mapping.written {
            match event.strong_count() {
                0 => mapping.written = None,
                _ => self.writers.push(event.clone()),
            }
        }
        mapping.uses = mapping.uses.wrapping_add(1);
        Ok(())
    }
}

impl<M: Memory> Plan<M> {
    /// Calls `decide` until it meets no other construct. A construct takes all of its mappings at
    /// once or none, so two never wait for each other.
    #[inline(always)]
    pub fn make(
        &mut self,
        shards: &Shards<M>,
        keeps_summaries: bool,
        mut decide: impl FnMut(&mut Planner<M>) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let (mut backoff, thread) = (Backoff::default(), this_thread());
        self.progress.thread = thread;
        loop {
            let locked =
                (shards.try_lock(self.progress.shards, thread)).ok_or(Obstacle::Busy(thread))?;
            let mut planner = Planner { locked, plan: self };
            let Err(obstacle) = decide(&mut planner) else {
                if keeps_summaries {
                    planner.finish_with_summaries();
                }
                return Ok(());
            };
            planner.roll_back();
            match obstacle {
                Obstacle::Unlocked(missing) => self.progress.shards |= missing,
                Obstacle::Busy(other) if other != thread => backoff.pause(),
                _ => return Err(obstacle),
            }
        }
    }

    #[inline(always)]
    fn add<'a>(
        &'a mut self,
        key: Key<M>,
        mapping: &'a mut Mapping<M>,
        summary: Summary<M::Label>,
        phase: Phase,
    ) -> Reached<'a, M> {
        let slot = self.visits.len() as u32;
        let visit = push_in_place(&mut self.visits, || {
            Visit::new(key, mapping, summary, phase)
        });
        (mapping.visit, self.progress.reached) = (slot, slot as usize + 1);
        Reached {
            slot,
            visit,
            mapping,
            progress: &mut self.progress,
        }
    }

    #[inline(always)]
    fn reach<'a>(&'a mut self, slot: u32, mapping: &'a mut Mapping<M>) -> Reached<'a, M> {
        Reached {
            slot,
            visit: &mut self.visits[slot as usize],
            mapping,
            progress: &mut self.progress,
        }
    }
}

impl<M: Memory> Reached<'_, M> {
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        self.visit.phase == Phase::Arriving
    }

    /// The count that `kind` changes, unless this construct has changed that count already.
    #[inline(always)]
    pub fn count_once(&mut self, kind: MapKind) -> Option<&mut u32> {
        let (summary, [reference, hold]) = (&mut self.mapping.summary, &mut self.visit.is_counted);
        match kind.contains(MapKind::HOLD) {
            false => (!replace(reference, true)).then_some(&mut summary.references),
            true => (!replace(hold, true)).then_some(&mut summary.holds),
        }
    }

    /// Takes the mapping in hand, to copy or to attach.
    #[inline(always)]
    pub fn take_in_hand(&mut self) -> Result<(), Obstacle> {
        let Self { visit, mapping, .. } = self;
        if visit.phase != Phase::Settled {
            return Ok(());
        } else if mapping.phase != Phase::Settled {
            return Err(Obstacle::Busy(mapping.thread));
        }
        (visit.phase, mapping.phase) = (Phase::Copying, Phase::Copying);
        (mapping.thread, self.progress.is_unsettled) = (self.progress.thread, true);
        if mapping.pointers.is_some() {
            visit.pointers.clone_from(&mapping.pointers);
        }
        Ok(())
    }

    /// Takes the mapping in hand to remove it, if it is left with no reference.
    #[inline(always)]
    pub fn take_if_unreferenced(mut self) -> Result<(), Obstacle> {
        if !self.mapping.summary.is_referenced() {
            let missing = self.mapping.other_shards.without(self.progress.shards);
            if !missing.is_empty() {
                return Err(Obstacle::Unlocked(missing));
            }
            self.take_in_hand()?;
            (self.visit.phase, self.mapping.phase) = (Phase::Leaving, Phase::Leaving);
        }
        Ok(())
    }
}
