//! The end of a data environment, and what the end of a region shares with it.

use anyhow::Result;

use crate::event::{Direction, Event, Listener, tell_counted};
use crate::item::{MapKind, Role};
use crate::list::{Entry, List};
use crate::mapping::Phase;
use crate::memory::{Memory, Spent};
use crate::plan::Obstacle;
use crate::planner::Planner;
use crate::table::Table;

impl<M: Memory> Table<M> {
    /// Releases the items, and copies back and frees what has no reference left.
    pub fn exit(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        let (is_heard, is_unified) = (listener.is_listening(), list.is_unified);
        list.entered = 0;
        let planned = list.plan.make(&self.shards, is_heard, |planner| {
            plan_items(planner, &mut list.entries, is_unified)?;
            plan_copies(planner, &mut list.entries)
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        self.finish_exit(list, memory, is_heard.then_some(listener), true)
    }

    /// Does what has been planned. `has_all` if the plan has looked for every item.
    #[inline(always)]
    pub(crate) fn finish_exit(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: Option<&impl Listener<M::Label>>,
        has_all: bool,
    ) -> Result<()> {
        let (mut outcome, has_any_in_hand) = (Ok(()), list.plan.progress.is_unsettled);
        if has_any_in_hand {
            outcome = copy_back(list, memory);
            outcome = outcome.and(memory.wait());
            list.plan.settle(&self.shards, None);
        } else {
            list.plan.progress.writers.clear();
        }
        if let Some(listener) = listener
            && outcome.is_ok()
        {
            tell(list, listener, has_all);
        }
        if has_any_in_hand {
            outcome = outcome.and(free_removed(list, memory));
        }
        match list.has_private {
            true => outcome.and(free_private(list, memory)),
            false => outcome,
        }
    }
}

/// The youngest block goes first. Only the first error is worth reporting.
#[inline(always)]
pub(crate) fn free_removed<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    let mut freed = Ok(());
    for visit in list.plan.visits.iter_mut().rev() {
        if let Some(block) = visit.block.take() {
            let summary = &visit.summary;
            let spent = Spent {
                host: summary.host,
                device: summary.device,
                is_exposed: summary.is_exposed,
                label: &summary.label,
            };
            if let Err(error) = memory.free(block, spent) {
                freed = freed.and(Err(error));
            }
        }
    }
    freed
}

#[inline(never)]
fn free_private<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    let mut freed = Ok(());
    while let Some((block, index)) = list.private.pop() {
        let entry = &list.entries[index];
        let spent = Spent {
            host: entry.item.data,
            device: entry.translate(entry.item.data.start),
            is_exposed: false,
            label: &entry.item.label,
        };
        freed = freed.and(memory.free(block, spent));
    }
    freed
}

#[inline(always)]
fn plan_items<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
    is_unified: bool,
) -> Result<(), Obstacle> {
    planner.start_anew();
    for (index, entry) in entries.iter_mut().enumerate() {
        let kind = entry.item.kind;
        if entry.item.role == Role::Map
            && let Some(mut reached) = planner.find_serving(index, entry, is_unified)?
        {
            if kind.contains(MapKind::DELETE) {
                *reached.mapping.summary.count(kind) = 0;
            } else if let Some(count) = reached.count_once(kind) {
                *count = count.saturating_sub(1);
            }
            reached.take_if_unreferenced()?;
        }
    }
    Ok(())
}

/// Comes after all counts, since a member is copied by the count that its whole struct ends with.
#[inline(always)]
pub(crate) fn plan_copies<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
) -> Result<(), Obstacle> {
    for entry in entries {
        let item = &entry.item;
        entry.is_copied = false;
        if item.kind.contains(MapKind::FROM)
            && item.role == Role::Map
            && let Some(mut reached) = planner.get(entry.slot)
            && (item.kind.contains(MapKind::ALWAYS) || reached.visit.phase == Phase::Leaving)
            && !item.data.is_empty()
        {
            entry.is_copied = true;
            reached.take_in_hand()?;
        }
    }
    Ok(())
}

#[inline(always)]
fn copy_back<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    list.plan.follow_writers(memory)?;
    for entry in list.entries.iter().rev().filter(|entry| entry.is_copied) {
        if let Some(visit) = list.plan.get(entry.slot) {
            let (data, label) = (entry.item.data.into(), &entry.item.label);
            let is_prefetched = entry.is_prefetched && visit.is_undisturbed;
            // SAFETY: `List::push` vouches for the data, and the plan has the mapping in hand.
            unsafe { visit.copy_to_host(memory, data, label, is_prefetched) }?;
        }
    }
    Ok(())
}

#[inline(never)]
fn tell<M: Memory>(list: &List<M>, listener: &impl Listener<M::Label>, has_all: bool) {
    for entry in (list.entries.iter()).filter(|entry| entry.item.role == Role::Map) {
        let (item, direction) = (&entry.item, Direction::ToHost);
        match list.plan.get(entry.slot) {
            Some(visit) => tell_counted(listener, item, &visit.summary, entry.is_copied, direction),
            None if has_all => listener.hear(Event::NotFound(item)),
            None => {}
        }
    }
    for mapping in list.plan.summaries_in(Phase::Leaving).rev() {
        listener.hear(Event::Unmapped(mapping));
    }
}
