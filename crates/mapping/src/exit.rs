//! The end of a region or of a data environment.
//!
//! A region keeps its references until its kernel is over. So whoever releases the last reference
//! knows that no other region touches the storage.

use anyhow::Result;

use crate::event::{Direction, Event, Listener, tell_counted};
use crate::item::{MapKind, Role};
use crate::list::{Entry, List};
use crate::mapping::{Phase, Summary};
use crate::memory::Memory;
use crate::plan::{Obstacle, Planner};
use crate::table::Table;

impl<M: Memory> Table<M> {
    /// Releases the items, and copies back and frees what has no reference left.
    #[inline(always)]
    pub fn exit(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        match list.is_empty() {
            true => Ok(()),
            false => self.exit_items(list, memory, listener),
        }
    }

    /// While a region's kernel runs: releases the items that `memory` has not prefetched, where the
    /// region has their only reference. Their copies follow the kernel, and one wait covers all. Until
    /// then the mappings are leaving, so no other construct takes a reference that the copies would
    /// ignore. `exit` releases the other items.
    pub fn exit_early(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        if !list.entries.iter().any(|entry| entry.may_leave_early) {
            return Ok(());
        }
        let List { entries, plan, .. } = list;
        let planned = plan.make(&self.shards, |planner| {
            plan_last_references(planner, entries)?;
            plan_copies(planner, entries)
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        let finished = match list.plan.is_unsettled {
            true => self.finish(list, memory, listener, false),
            false => Ok(()),
        };
        for entry in list.entries.iter_mut().filter(|entry| entry.slot.is_some()) {
            entry.item.role = Role::Lookup;
        }
        finished
    }

    fn exit_items(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        let List {
            entries,
            plan,
            is_unified,
            ..
        } = list;
        let planned = plan.make(&self.shards, |planner| {
            plan_items(planner, entries, *is_unified)?;
            plan_copies(planner, entries)
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        self.finish(list, memory, listener, true)
    }

    /// Does what has been planned. `has_all` if the plan has looked for every item.
    #[inline(always)]
    fn finish(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
        has_all: bool,
    ) -> Result<()> {
        let (mut copied, has_any_in_hand) = (Ok(()), list.plan.is_unsettled);
        if has_any_in_hand {
            copied = copy_back(list, memory);
            copied = copied.and(memory.wait());
            list.plan.settle(&self.shards, None);
        }
        if listener.is_listening() && copied.is_ok() {
            tell(list, listener, has_all);
        }
        match has_any_in_hand || list.has_private {
            true => copied.and(list.free_storage(memory)),
            false => copied,
        }
    }
}

fn plan_last_references<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
) -> Result<(), Obstacle> {
    for entry in entries.iter_mut() {
        let slot = entry
            .may_leave_early
            .then(|| planner.find(entry.item.data))
            .transpose()?
            .flatten();
        let is_last = |Summary {
                           references, holds, ..
                       }| references + holds == 1;
        entry.slot = slot.filter(|_| {
            planner
                .get(slot)
                .is_some_and(|visit| is_last(visit.summary))
        });
    }
    for entry in entries {
        if let Some(count) = planner
            .get(entry.slot)
            .and_then(|visit| visit.count_once(entry.item.kind))
        {
            *count = count.saturating_sub(1);
        }
    }
    Ok(())
}

#[inline(always)]
fn plan_items<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
    is_unified: bool,
) -> Result<(), Obstacle> {
    for (index, entry) in entries.iter_mut().enumerate() {
        entry.slot = match (entry.item.role, entry.key) {
            (Role::Map, Some(key)) => planner.find_again(entry.item.data, key)?,
            (Role::Map, None) => planner.find_anew(entry.item.data)?,
            (Role::Lookup | Role::Private, _) => None,
        };
        let kind = entry.item.kind;
        match planner.get(entry.slot) {
            Some(visit) if visit.summary.serves(&entry.item) => {
                if kind.contains(MapKind::DELETE) {
                    *visit.count(kind) = 0;
                } else if let Some(count) = visit.count_once(kind) {
                    *count = count.saturating_sub(1);
                }
            }
            _ if entry.item.role == Role::Map => {
                let overlap = entry.slot.take();
                entry.allow_absence(index, overlap, is_unified)?;
            }
            _ => {}
        }
    }
    Ok(())
}

#[inline(always)]
fn plan_copies<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
) -> Result<(), Obstacle> {
    planner.take_unreferenced()?;
    // Whether a member is copied depends on the count that its whole struct ends with.
    for Entry {
        item,
        slot,
        is_copied,
        ..
    } in entries
    {
        *is_copied = false;
        if item.kind.contains(MapKind::FROM)
            && let Some(visit) = planner.get(*slot)
            && (item.kind.contains(MapKind::ALWAYS) || visit.phase == Phase::Leaving)
            && !item.data.is_empty()
        {
            *is_copied = true;
            visit.take_in_hand()?;
        }
    }
    Ok(())
}

#[inline(always)]
fn copy_back<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    list.plan.follow_writers(memory)?;
    for entry in list.entries.iter().rev().filter(|entry| entry.is_copied) {
        if let Some(visit) = list.plan.get(entry.slot) {
            let is_prefetched = entry.prefetched_at == Some(visit.uses) && !entry.may_leave_early;
            // SAFETY: `List::push` vouches for the data, and the plan has the mapping in hand.
            unsafe {
                visit.copy_to_host(
                    memory,
                    entry.item.data.into(),
                    entry.item.label,
                    is_prefetched,
                )
            }?;
        }
    }
    Ok(())
}

#[inline(never)]
fn tell<M: Memory>(list: &List<M>, listener: &impl Listener<M::Label>, has_all: bool) {
    for Entry {
        item,
        slot,
        is_copied,
        ..
    } in (list.entries.iter()).filter(|entry| entry.item.role == Role::Map)
    {
        let Some(visit) = list.plan.get(*slot) else {
            if has_all {
                listener.hear(Event::NotFound(item));
            }
            continue;
        };
        tell_counted(
            listener,
            item,
            &visit.summary,
            *is_copied,
            Direction::ToHost,
        );
    }
    for visit in (list.plan.visits.iter().rev()).filter(|visit| visit.phase == Phase::Leaving) {
        listener.hear(Event::Unmapped(&visit.summary));
    }
}
