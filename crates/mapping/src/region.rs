//! The end of a region. It gives back the very references that its start has taken, so it searches
//! for nothing.
//!
//! A region keeps its references until its kernel is over. So whoever releases the last reference
//! knows that no other region touches the storage.

use anyhow::Result;

use crate::event::Listener;
use crate::exit::plan_copies;
use crate::item::{MapKind, Role};
use crate::list::List;
use crate::mapping::{Mapping, Phase};
use crate::memory::Memory;
use crate::plan::Obstacle;
use crate::planner::Planner;
use crate::table::Table;
use crate::visit::Visit;

impl<M: Memory> List<M> {
    /// Whether there is anything to release.
    #[inline(always)]
    pub fn has_entered(&self) -> bool {
        self.entered != 0
    }

    /// After a region's kernel is queued: offers `memory` the items that the region's end is likely
    /// to copy back, so that one wait can cover the kernel and the copies.
    pub fn prefetch(&mut self, memory: &mut M) -> Result<()> {
        for entry in &mut self.entries {
            let item = &entry.item;
            let Some(visit) = entry.slot.map(|slot| &mut self.plan.visits[slot as usize]) else {
                continue;
            };
            let is_new = visit.phase == Phase::Arriving;
            if item.kind.contains(MapKind::FROM)
                && !item.data.is_empty()
                && (is_new || item.kind.contains(MapKind::ALWAYS))
            {
                let transfer = visit.transfer(item.data.into(), &item.label);
                // SAFETY: the region has a reference to the mapping.
                entry.is_prefetched = unsafe { memory.prefetch(transfer) }?;
                visit.may_leave_early |= is_new && !entry.is_prefetched;
            }
        }
        Ok(())
    }
}

impl<M: Memory> Table<M> {
    /// After [`Table::enter`]: releases the list's references, and copies back and frees what has
    /// none left.
    #[inline(never)]
    pub fn release(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        if !list.has_entered() {
            return Ok(());
        }
        let is_heard = listener.is_listening();
        self.plan_release(list, is_heard, |visit, _| visit.is_counted != [false; 2])?;
        list.entered = 0;
        self.finish_exit(list, memory, is_heard.then_some(listener), true)
    }

    /// While a region's kernel runs: releases the items that `memory` has not prefetched, where the
    /// region has their only reference. Their copies follow the kernel, and one wait covers all. Until
    /// then the mappings are leaving, so no other construct takes a reference that the copies would
    /// ignore. [`Table::release`] releases the other items.
    pub fn release_early(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        if !list.has_entered() || !list.plan.visits.iter().any(|visit| visit.may_leave_early) {
            return Ok(());
        }
        let is_heard = listener.is_listening();
        self.plan_release(list, is_heard, |visit, Mapping { summary, .. }| {
            visit.may_leave_early && summary.references + summary.holds == 1
        })?;
        if !list.plan.progress.is_unsettled {
            return Ok(());
        }
        // What was prefetched of these mappings has not arrived yet.
        (list.plan.visits.iter_mut()).for_each(|visit| visit.is_undisturbed = false);
        let finished = self.finish_exit(list, memory, is_heard.then_some(listener), false);
        for entry in &mut list.entries {
            if list.plan.get(entry.slot).is_some() {
                entry.item.role = Role::Lookup;
            }
        }
        finished
    }

    #[inline(always)]
    fn plan_release(
        &self,
        list: &mut List<M>,
        is_heard: bool,
        is_due: impl Fn(&Visit<M>, &Mapping<M>) -> bool,
    ) -> Result<()> {
        assert!(
            list.entered == self.shards.address(),
            "the list is another table's"
        );
        let planned = list.plan.make(&self.shards, is_heard, |planner| {
            plan_counts(planner, &is_due)?;
            plan_copies(planner, &mut list.entries)
        });
        planned.map_err(|obstacle| list.refusal(obstacle))
    }
}

#[inline(always)]
fn plan_counts<M: Memory>(
    planner: &mut Planner<M>,
    is_due: impl Fn(&Visit<M>, &Mapping<M>) -> bool,
) -> Result<(), Obstacle> {
    for slot in 0..planner.plan.visits.len() {
        if let Some(reached) = planner.revisit(slot, &is_due)? {
            let (summary, [reference, hold]) =
                (&mut reached.mapping.summary, reached.visit.is_counted);
            // `delete` may have taken the reference away.
            summary.references = summary.references.saturating_sub(reference.into());
            summary.holds = summary.holds.saturating_sub(hold.into());
            reached.take_if_unreferenced()?;
        }
    }
    Ok(())
}
