//! The start of a region or of a data environment.

use anyhow::Result;
use offload_support::span::Span;

use crate::event::{Direction, Event, Listener, tell_counted};
use crate::exit::free_removed;
use crate::in_place::fill_empty;
use crate::item::{Attachment, Condition, Item, MapKind, Role};
use crate::list::{Attaching, Entry, List};
use crate::mapping::Phase;
use crate::memory::{Memory, Request, Transfer};
use crate::plan::Obstacle;
use crate::planner::{Planner, Reached};
use crate::table::Table;
use crate::visit::Visit;

impl<M: Memory> Table<M> {
    /// Maps the items, and gives each its value on the device. A failure leaves no reference behind.
    #[inline(always)]
    pub fn enter(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        match list.is_empty() {
            true => Ok(()),
            false => self.enter_items(list, memory, listener),
        }
    }

    fn enter_items(
        &self,
        list: &mut List<M>,
        memory: &mut M,
        listener: &impl Listener<M::Label>,
    ) -> Result<()> {
        let (is_heard, is_unified) = (listener.is_listening(), list.is_unified);
        list.entered = 0;
        let planned = list.plan.make(&self.shards, is_heard, |planner| {
            plan_items(planner, &mut list.entries, is_unified)?;
            (list.attachments.iter_mut())
                .try_for_each(|attaching| plan_attachment(planner, attaching))
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        list.entered = self.shards.address();
        let written = fill(list, memory).and_then(|()| match list.plan.progress.is_unsettled {
            true => memory.record(),
            false => Ok(None),
        });
        match written {
            Ok(written) => list.plan.settle(&self.shards, written),
            Err(error) => return Err(self.undo(list, memory, error)),
        }
        if is_heard {
            tell(list, listener);
        }
        Ok(())
    }

    /// Only the first error is worth reporting.
    #[cold]
    fn undo(&self, list: &mut List<M>, memory: &mut M, error: anyhow::Error) -> anyhow::Error {
        let _ = memory.wait();
        for visit in &mut list.plan.visits {
            if visit.phase == Phase::Arriving {
                visit.phase = Phase::Leaving;
            }
        }
        list.plan.settle(&self.shards, None);
        let _ = free_removed(list, memory);
        list.discard_results();
        let _ = self.release(list, memory, &Nobody);
        error
    }
}

struct Nobody;

impl<L> Listener<L> for Nobody {
    fn is_listening(&self) -> bool {
        false
    }

    fn hear(&self, _: Event<L>) {}
}

/// Pointers come last, since they may point into what another item maps.
#[inline(always)]
fn plan_items<M: Memory>(
    planner: &mut Planner<M>,
    entries: &mut [Entry<M::Label>],
    is_unified: bool,
) -> Result<(), Obstacle> {
    planner.start_anew();
    let mut has_pointers = false;
    for (index, entry) in entries.iter_mut().enumerate() {
        match entry.item.role {
            Role::Private => {}
            _ if entry.item.data.is_empty() => has_pointers = true,
            _ => plan_item(planner, index, entry, is_unified)?,
        }
    }
    for (index, entry) in entries.iter_mut().enumerate().take_while(|_| has_pointers) {
        if entry.item.role != Role::Private && entry.item.data.is_empty() {
            plan_item(planner, index, entry, is_unified)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn plan_item<M: Memory>(
    planner: &mut Planner<M>,
    index: usize,
    entry: &mut Entry<M::Label>,
    is_unified: bool,
) -> Result<(), Obstacle> {
    let Item {
        data,
        base,
        kind,
        role,
        ..
    } = entry.item;
    let (is_map, asks_copy) = (
        role == Role::Map,
        kind.contains(MapKind::TO) && !data.is_empty(),
    );
    (entry.is_maker, entry.is_copied) = (false, false);
    match planner.locked.search(data)? {
        Ok(key) => {
            let mut reached = planner.visit(key)?;
            let (slot, is_new) = (reached.slot, reached.is_new());
            if is_map && !reached.mapping.summary.serves(&entry.item) {
                entry.allow_absence(index, Some(slot), is_unified)?;
                return Err(Obstacle::Overlap(index as u32, slot));
            } else if is_new {
                entry.allow_absence(index, None, is_unified)?;
            }
            (entry.slot, entry.value) = (Some(slot), reached.mapping.summary.translate(base));
            refer(&mut reached, kind, is_map);
            if (is_new || kind.contains(MapKind::ALWAYS)) && is_map && asks_copy {
                entry.is_copied = true;
                reached.take_in_hand()?;
            }
        }
        Err(position)
            if is_map
                && !data.is_empty()
                && !kind.contains(MapKind::PRESENT)
                && (!is_unified || kind.contains(MapKind::CLOSE)) =>
        {
            let mut reached = planner.insert(&entry.item, position)?;
            refer(&mut reached, kind, true);
            (entry.slot, entry.is_maker, entry.is_copied) = (Some(reached.slot), true, asks_copy);
        }
        Err(_) => {
            let is_null = kind.contains(MapKind::NULLIFY) && !is_unified;
            (entry.slot, entry.value) = (None, if is_null { 0 } else { base });
            entry.allow_absence(index, None, is_unified)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn refer<M: Memory>(reached: &mut Reached<M>, kind: MapKind, is_counted: bool) {
    if kind.contains(MapKind::EXPOSE) {
        reached.mapping.summary.is_exposed = true;
    }
    if is_counted && let Some(count) = reached.count_once(kind) {
        *count = count.saturating_add(1);
    }
}

#[inline(always)]
fn plan_attachment<M: Memory>(
    planner: &mut Planner<M>,
    attaching: &mut Attaching<M::Label>,
) -> Result<(), Obstacle> {
    let Attachment {
        pointer,
        pointee,
        value,
        condition,
        private,
        ..
    } = attaching.attachment;
    attaching.is_due = false;
    let mut is_either_new = false;
    if private.is_none() {
        let holder = planner.find(pointer)?;
        let Some(holder) = holder.filter(|holder| holder.visit.summary.host.contains(pointer))
        else {
            return Ok(());
        };
        (attaching.pointer_slot, is_either_new) = (Some(holder.slot), holder.is_new());
    }
    let target = planner.find(pointee)?;
    attaching.pointee_slot = target.as_ref().map(|target| target.slot);
    is_either_new |= target.as_ref().is_some_and(Reached::is_new);
    let target = target.map(|target| target.visit.summary.translate(value));
    attaching.is_due = match condition {
        Condition::Always => true,
        Condition::IfMapped => target.is_some(),
        Condition::IfNew => target.is_some() && is_either_new,
    };
    if attaching.is_due
        && let Some(mut holder) = planner.get(attaching.pointer_slot)
    {
        // A descriptor's bounds may have changed, though its pointer has not.
        let is_plain = pointer.size == size_of::<usize>();
        let current = || {
            holder
                .mapping
                .pointers
                .as_ref()?
                .get(&pointer.start)
                .copied()
        };
        attaching.is_due = is_either_new || !is_plain || target.is_none() || current() != target;
        if attaching.is_due {
            holder.take_in_hand()?;
        }
    }
    Ok(())
}

/// Allocates, copies and attaches as planned. Tools expect each item's copy right after its allocation.
#[inline(always)]
fn fill<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    let List { entries, plan, .. } = list;
    plan.follow_writers(memory)?;
    if !plan.progress.is_unsettled && !list.has_private {
        return Ok(());
    }
    let mut has_pointers = false;
    for (index, entry) in entries.iter_mut().enumerate() {
        let Some(visit) = entry.slot.map(|slot| &mut plan.visits[slot as usize]) else {
            if entry.item.role == Role::Private {
                fill_private(entry, index, &mut list.private, memory)?;
            }
            continue;
        };
        let item = &entry.item;
        if entry.is_maker {
            let (block, device) = memory.alloc(Request::new(item.data, item.base, &item.label))?;
            (visit.summary.device, visit.allocation) = (device, M::allocation(&block));
            fill_empty(&mut visit.block, block);
        }
        has_pointers |= item.data.is_empty();
        entry.value = visit.summary.translate(item.base);
        if entry.is_copied {
            // SAFETY: `List::push` vouches for the data, and the plan has the mapping in hand.
            unsafe { visit.copy_to_device(memory, item.data.into(), &item.label) }?;
        }
    }
    // A pointer may lead into what a later item has mapped.
    if has_pointers {
        for entry in entries {
            let visit = plan.get(entry.slot);
            entry.value = visit.map_or(entry.value, |own| own.summary.translate(entry.item.base));
        }
    }
    for index in 0..list.attachments.len() {
        if list.attachments[index].is_due {
            list.attachments[index].written = attach(list, index, memory)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn fill_private<M: Memory>(
    entry: &mut Entry<M::Label>,
    index: usize,
    blocks: &mut Vec<(M::Block, usize)>,
    memory: &mut M,
) -> Result<()> {
    let Item { data, base, .. } = entry.item;
    let (block, device) = memory.alloc(Request::new(data, base, &entry.item.label))?;
    entry.value = device.wrapping_add(base.wrapping_sub(data.start));
    entry.allocation = M::allocation(&block);
    blocks.push((block, index));
    match entry.item.kind.contains(MapKind::TO) {
        // SAFETY: `List::push` vouches for the data, and the block lasts until the region's end.
        true => unsafe { memory.copy_to_device(private_transfer(entry, data)) },
        false => Ok(()),
    }
}

fn private_transfer<L>(entry: &Entry<L>, data: Span) -> Transfer<&L> {
    Transfer {
        host: data.into(),
        device: entry.translate(data.start),
        allocation: entry.allocation,
        is_fresh: true,
        label: &entry.item.label,
    }
}

/// Gives the pointer's device address and its value there, unless it had that value already.
#[inline(never)]
fn attach<M: Memory>(
    list: &mut List<M>,
    index: usize,
    memory: &mut M,
) -> Result<Option<(usize, usize)>> {
    let Attaching {
        attachment,
        pointer_slot,
        pointee_slot,
        ..
    } = list.attachments[index];
    let (pointer, label) = (attachment.pointer, &attachment.label);
    let value = match list.plan.get(pointee_slot) {
        Some(pointee) => pointee.summary.translate(attachment.value),
        None if list.is_unified => attachment.value,
        None => 0,
    };
    let word = Span::of_pointer(pointer.start);
    let place = match (attachment.private, pointer_slot) {
        (Some(private), _) => Transfer {
            label,
            ..private_transfer(&list.entries[private], word)
        },
        (None, Some(slot)) => {
            let earlier = list.plan.attach(slot, pointer.start, value);
            let holder = &list.plan.visits[slot as usize];
            let bounds = Span::between(word.end(), pointer.end());
            if !bounds.is_empty() {
                // SAFETY: `List::attach` vouches for the descriptor, whose mapping is in hand.
                unsafe { memory.copy_to_device(holder.transfer(bounds.into(), label)) }?;
            } else if earlier == Some(value) {
                return Ok(None);
            }
            holder.transfer(word.into(), label)
        }
        (None, None) => return Ok(None),
    };
    // SAFETY: the pointer lies in a private block, or in a mapping that is in hand.
    unsafe { memory.write_pointer(place, value) }?;
    Ok(Some((place.device, value)))
}

#[inline(never)]
fn tell<M: Memory>(list: &List<M>, listener: &impl Listener<M::Label>) {
    for mapping in list.plan.summaries_in(Phase::Arriving) {
        listener.hear(Event::Mapped(mapping));
    }
    for entry @ Entry {
        item,
        slot,
        is_copied,
        ..
    } in &list.entries
    {
        match (item.role, list.plan.get(*slot)) {
            (Role::Private, _) => listener.hear(Event::Private {
                item,
                device: entry.translate(item.data.start),
            }),
            (_, None) => listener.hear(Event::NotFound(item)),
            (Role::Lookup, Some(_)) => {}
            (Role::Map, Some(Visit { summary, .. })) => {
                tell_counted(listener, item, summary, *is_copied, Direction::ToDevice)
            }
        }
    }
    for Attaching {
        attachment,
        written,
        ..
    } in &list.attachments
    {
        if let Some((device, value)) = *written {
            let (pointer, label) = (attachment.pointer, &attachment.label);
            listener.hear(Event::Attached {
                pointer,
                device,
                value,
                label,
            });
        }
    }
}
