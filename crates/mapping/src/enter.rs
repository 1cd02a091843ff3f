//! The start of a region or of a data environment.

use anyhow::Result;
use offload_support::span::Span;

use crate::event::{Direction, Event, Listener, tell_counted};
use crate::item::{Attachment, Condition, Item, MapKind, Role};
use crate::list::{Attaching, Entry, List};
use crate::mapping::Phase;
use crate::memory::{Memory, Request, Transfer};
use crate::plan::{Obstacle, Planner, Visit};
use crate::table::Table;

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
        let List {
            entries,
            attachments,
            plan,
            is_unified,
            ..
        } = list;
        let planned = plan.make(&self.shards, |planner| {
            plan_items(planner, entries, *is_unified)?;
            (attachments.iter_mut()).try_for_each(|attaching| plan_attachment(planner, attaching))
        });
        planned.map_err(|obstacle| list.refusal(obstacle))?;
        let written = fill(list, memory).and_then(|()| match list.plan.is_unsettled {
            true => memory.record(),
            false => Ok(None),
        });
        match written {
            Ok(written) => list.plan.settle(&self.shards, written),
            Err(error) => return Err(self.undo(list, memory, error)),
        }
        if listener.is_listening() {
            tell(list, listener);
        }
        Ok(())
    }

    /// Only the first error is worth reporting.
    #[cold]
    fn undo(&self, list: &mut List<M>, memory: &mut M, error: anyhow::Error) -> anyhow::Error {
        let _ = memory.wait();
        for entry in &mut list.entries {
            if (list.plan.get(entry.slot)).is_none_or(|visit| visit.phase == Phase::Arriving) {
                entry.item.role = Role::Lookup;
            }
        }
        for visit in &mut list.plan.visits {
            if visit.phase == Phase::Arriving {
                visit.phase = Phase::Leaving;
            }
        }
        list.plan.settle(&self.shards, None);
        let _ = list.free_storage(memory);
        list.discard_results();
        let _ = self.exit(list, memory, &Nobody);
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
        data, kind, role, ..
    } = entry.item;
    entry.slot = planner.find(data)?;
    if entry.slot.is_none()
        && role == Role::Map
        && !data.is_empty()
        && !kind.contains(MapKind::PRESENT)
        && (!is_unified || kind.contains(MapKind::CLOSE))
    {
        entry.slot = planner.insert(&entry.item)?;
    }
    let Some((slot, visit)) = entry.slot.zip(planner.get(entry.slot)) else {
        return entry.allow_absence(index, None, is_unified);
    };
    if role == Role::Map && !visit.summary.serves(&entry.item) {
        entry.allow_absence(index, entry.slot, is_unified)?;
        return Err(Obstacle::Overlap(index as u32, slot));
    }
    let is_new = visit.phase == Phase::Arriving;
    if is_new {
        entry.allow_absence(index, None, is_unified)?;
    }
    visit.summary.is_exposed |= kind.contains(MapKind::EXPOSE);
    if role == Role::Map {
        if let Some(count) = visit.count_once(kind) {
            *count = count.saturating_add(1);
        }
        entry.is_copied = kind.contains(MapKind::TO)
            && !data.is_empty()
            && (is_new || kind.contains(MapKind::ALWAYS));
        if entry.is_copied {
            visit.take_in_hand()?;
        }
    }
    Ok(())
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
        attaching.pointer_slot = planner.find(pointer)?;
        match planner.get(attaching.pointer_slot) {
            Some(holder) if holder.summary.host.contains(pointer) => {
                is_either_new = holder.phase == Phase::Arriving
            }
            _ => return Ok(()),
        }
    }
    attaching.pointee_slot = planner.find(pointee)?;
    let target = planner.get(attaching.pointee_slot);
    is_either_new |= (target.as_ref()).is_some_and(|target| target.phase == Phase::Arriving);
    let target = target.map(|target| target.summary.translate(value));
    attaching.is_due = match condition {
        Condition::Always => true,
        Condition::IfMapped => target.is_some(),
        Condition::IfNew => target.is_some() && is_either_new,
    };
    if let Some(slot) = attaching.pointer_slot.filter(|_| attaching.is_due) {
        // A descriptor's bounds may have changed, though its pointer has not.
        let is_plain = pointer.size == size_of::<usize>();
        let is_current = target.is_some() && planner.attached_value(slot, pointer.start) == target;
        attaching.is_due = is_either_new || !is_plain || !is_current;
    }
    match planner.get(attaching.pointer_slot) {
        Some(holder) if attaching.is_due => holder.take_in_hand(),
        _ => Ok(()),
    }
}

/// Allocates, copies and attaches as planned.
#[inline(always)]
fn fill<M: Memory>(list: &mut List<M>, memory: &mut M) -> Result<()> {
    let List {
        entries,
        plan,
        private,
        has_private,
        is_unified,
        ..
    } = list;
    plan.follow_writers(memory)?;
    // With nothing in hand and nothing private, the items only need their values.
    if !plan.is_unsettled && !*has_private {
        for entry in entries {
            take_value(entry, plan.get(entry.slot), *is_unified);
        }
        return Ok(());
    }
    let arriving = (plan.visits.iter()).filter(|visit| visit.phase == Phase::Arriving);
    let items = entries.iter().map(|entry| &entry.item);
    memory.expect(
        (arriving.map(|visit| Request::new(visit.summary.host, visit.base, visit.summary.label)))
            .chain(
                (items.filter(|item| item.role == Role::Private))
                    .map(|item| Request::new(item.data, item.base, item.label)),
            ),
    )?;
    // Tools expect each item's copy right after its allocation, so storage is made as it is needed,
    // yet in the order that was announced.
    let mut allocated = 0;
    for entry in entries {
        let needed = match entry.slot {
            Some(slot) => slot as usize + 1,
            None if entry.item.role == Role::Private => plan.visits.len(),
            None => 0,
        };
        while allocated < needed {
            allocate_if_arriving(&mut plan.visits[allocated], memory)?;
            allocated += 1;
        }
        let Item {
            data,
            base,
            kind,
            role,
            label,
        } = entry.item;
        let visit = plan.get(entry.slot);
        take_value(entry, visit, *is_unified);
        if let Some(visit) = visit {
            if entry.is_copied {
                // SAFETY: `List::push` vouches for the data, and the plan has the mapping in hand.
                unsafe { visit.copy_to_device(memory, data.into(), label) }?;
            }
        } else if role == Role::Private {
            let (block, device) = memory.alloc(Request::new(data, base, label))?;
            (entry.value, entry.allocation) = (
                device.wrapping_add(base.wrapping_sub(data.start)),
                M::allocation(&block),
            );
            private.push((block, label));
            if kind.contains(MapKind::TO) {
                // SAFETY: `List::push` vouches for the data, and the block lasts until the exit.
                unsafe { memory.copy_to_device(private_transfer(entry, data)) }?;
            }
        }
    }
    for index in 0..list.attachments.len() {
        if list.attachments[index].is_due {
            list.attachments[index].written = attach(list, index, memory)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn take_value<M: Memory>(entry: &mut Entry<M::Label>, visit: Option<&Visit<M>>, is_unified: bool) {
    if let Some(visit) = visit {
        (entry.value, entry.key) = (visit.summary.translate(entry.item.base), Some(visit.key));
    } else if entry.item.kind.contains(MapKind::NULLIFY) && !is_unified {
        entry.value = 0;
    }
}

#[inline(always)]
fn allocate_if_arriving<M: Memory>(visit: &mut Visit<M>, memory: &mut M) -> Result<()> {
    if visit.phase == Phase::Arriving {
        let request = Request::new(visit.summary.host, visit.base, visit.summary.label);
        let (block, device) = memory.alloc(request)?;
        (visit.summary.device, visit.allocation) = (device, M::allocation(&block));
        visit.block = Some(block);
    }
    Ok(())
}

fn private_transfer<L: Copy>(entry: &Entry<L>, data: Span) -> Transfer<L> {
    Transfer {
        host: data.into(),
        device: (entry.value).wrapping_add(data.start.wrapping_sub(entry.item.base)),
        allocation: entry.allocation,
        is_fresh: true,
        label: entry.item.label,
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
    let Attachment { pointer, label, .. } = attachment;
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
    for visit in (list.plan.visits.iter()).filter(|visit| visit.phase == Phase::Arriving) {
        listener.hear(Event::Mapped(&visit.summary));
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
                device: private_transfer(entry, item.data).device,
            }),
            (_, None) => listener.hear(Event::NotFound(item)),
            (Role::Lookup, Some(visit)) => listener.hear(Event::Found {
                item,
                mapping: &visit.summary,
            }),
            (Role::Map, Some(visit)) => tell_counted(
                listener,
                item,
                &visit.summary,
                *is_copied,
                Direction::ToDevice,
            ),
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
