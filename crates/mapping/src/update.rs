//! `target update`.

use anyhow::Result;
use offload_support::span::Rows;

use crate::event::{Direction, Event, Listener};
use crate::item::MapKind;
use crate::list::{Entry, List};
use crate::memory::Memory;
use crate::plan::Obstacle;
use crate::planner::Planner;
use crate::table::Table;

impl<M: Memory> Table<M> {
    /// Copies the items that are mapped, and passes over the others.
    pub fn update(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        let (is_heard, is_unified) = (listener.is_listening(), list.is_unified);
        list.entered = 0;
        let planned = list.plan.make(&self.shards, is_heard, |planner| {
            plan_items(planner, &mut list.entries, is_unified)
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        let (written, copied) = match copy(list, memory).and_then(|()| memory.record()) {
            Ok(written) => (written, Ok(())),
            Err(error) => {
                // Only the first error is worth reporting.
                let _ = memory.wait();
                (None, Err(error))
            }
        };
        list.plan.settle(&self.shards, written);
        if is_heard && copied.is_ok() {
            tell(list, listener);
        }
        copied
    }
}

fn plan_items<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
    is_unified: bool,
) -> Result<(), Obstacle> {
    planner.start_anew();
    for (index, entry) in entries.iter_mut().enumerate() {
        let found = planner.find_serving(index, entry, is_unified)?;
        entry.is_copied =
            found.is_some() && entry.item.kind.intersects(MapKind::TO | MapKind::FROM);
        if let Some(mut reached) = found.filter(|_| entry.is_copied) {
            reached.take_in_hand()?;
        }
    }
    Ok(())
}

fn copy<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    list.plan.follow_writers(memory)?;
    for entry in list.entries.iter().filter(|entry| entry.is_copied) {
        let Some(visit) = list.plan.get(entry.slot) else {
            continue;
        };
        for rows in planes_of(entry, list) {
            // SAFETY: `List::push` vouches for the data, and the plan has the mapping in hand.
            unsafe {
                match direction_of(entry) {
                    Direction::ToDevice => visit.copy_to_device(memory, rows, &entry.item.label),
                    Direction::ToHost => visit.copy_to_host(memory, rows, &entry.item.label, false),
                }
            }?;
        }
    }
    Ok(())
}

fn tell<M: Memory>(list: &List<M>, listener: &impl Listener<M::Label>) {
    for entry @ Entry { item, .. } in &list.entries {
        match list.plan.get(entry.slot) {
            None => listener.hear(Event::NotFound(item)),
            Some(visit) => {
                for rows in planes_of(entry, list).filter(|_| entry.is_copied) {
                    let (mapping, direction) = (&visit.summary, direction_of(entry));
                    let host = visit.transfer(rows, &item.label).host;
                    listener.hear(Event::Copied {
                        item,
                        mapping,
                        host,
                        direction,
                    });
                }
            }
        }
    }
}

fn direction_of<L>(entry: &Entry<L>) -> Direction {
    match entry.item.kind.contains(MapKind::TO) {
        true => Direction::ToDevice,
        false => Direction::ToHost,
    }
}

fn planes_of<M: Memory>(entry: &Entry<M::Label>, list: &List<M>) -> impl Iterator<Item = Rows> {
    let (whole, planes) = match &entry.planes {
        None => (Some(entry.item.data.into()), 0..0),
        Some(planes) => (None, planes.start as usize..planes.end as usize),
    };
    whole.into_iter().chain(list.planes[planes].iter().copied())
}
