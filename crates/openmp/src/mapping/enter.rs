//! The start of a region or of a data environment.

use anyhow::{Result, bail};

use super::claim::{Busy, Claim, Gathering, Held};
use super::list::{Attachment, Condition, Item, List, Role};
use super::{Counter, Mapping, Storage, check_absence};
use crate::compiler::{Component, MapType, Name, Site};
use crate::info::info;
use crate::library;
use crate::offload::Block;
use crate::queue::Queue;
use crate::span::Span;

/// Maps the items, and gives each its value on the device. A failure leaves the table as it was.
#[inline(always)]
pub fn enter(queue: &mut Queue, list: &mut List) -> Result<()> {
    if list.is_empty() {
        return Ok(());
    }
    let List {
        items,
        attachments,
        private,
        room_for_claim,
        ..
    } = list;
    let mut claim = Claim::new(&queue.device.table.index, room_for_claim, |mappings| {
        gather(mappings, items, attachments, queue.site)
    });
    (claim.all().iter()).try_for_each(|mapping| queue.follow(&mapping.filled))?;

    for item in items.iter_mut() {
        match (item.role, claim.get(item.slot)) {
            (Role::Literal, _) => {}
            (Role::Private, _) => private.push((make_private(queue, item)?, item.name)),
            (_, Some(mapping)) => place(queue, item, mapping)?,
            (_, None) => leave_on_host(queue, item)?,
        }
    }
    for attachment in attachments.iter() {
        if attachment.pointer_slot.is_some() || attachment.private.is_some() {
            attach(queue, attachment, items, &mut claim)?;
        }
    }
    if queue.is_busy() {
        announce_filling(queue, &mut claim)?;
    }

    for item in items.iter().filter(|item| item.role == Role::Map) {
        if let Some(mapping) = claim.get(item.slot)
            && let Some(count) = mapping.count_once(Counter::of(item.map_type))
        {
            *count += 1;
            mapping.entries = mapping.entries.wrapping_add(1);
            info!(Counts, queue.device.number, "{}", mapping.row());
        }
    }
    Ok(())
}

/// Pointers come last, since they may point into what another item maps.
#[inline]
fn gather(
    mappings: &mut Gathering,
    items: &mut [Item],
    attachments: &mut [Attachment],
    site: Site,
) -> Result<(), Busy> {
    let mut has_pointers = false;
    for item in items.iter_mut() {
        item.slot = match item.role {
            Role::Private | Role::Literal => None,
            _ if item.data.is_empty() => {
                has_pointers = true;
                None
            }
            Role::Map if needs_storage(item) => {
                let make = || Mapping::new(item.data, item.base, item.name, site);
                mappings.find_or_insert(item.data, item.base, make)?
            }
            Role::Map | Role::Lookup => mappings.find(item.data)?,
        };
    }
    for item in items.iter_mut().take_while(|_| has_pointers) {
        if matches!(item.role, Role::Map | Role::Lookup) && item.data.is_empty() {
            item.slot = mappings.find(item.data)?;
        }
    }
    for attachment in attachments {
        if attachment.private.is_none() {
            attachment.pointer_slot = mappings.find(attachment.pointer)?;
        }
        if attachment.pointer_slot.is_some() || attachment.private.is_some() {
            attachment.pointee_slot = mappings.find(attachment.pointee)?;
        }
    }
    Ok(())
}

/// Whether the item gets a mapping if it has none. Unified memory is used where it is.
#[inline]
fn needs_storage(item: &Item) -> bool {
    !item.map_type.contains(MapType::PRESENT)
        && (item.map_type.contains(MapType::CLOSE) || !library::requires_unified_memory())
}

#[inline]
fn place(queue: &mut Queue, item: &mut Item, mapping: &mut Held) -> Result<()> {
    if item.role == Role::Map && !mapping.serves(item) {
        check_absence(item, Some(mapping))?;
        bail!(
            "{} overlaps a mapping, and does not lie within it: {}",
            **item,
            **mapping
        );
    }
    if mapping.is_new {
        check_absence(item, None)?;
    }
    if let Storage::Absent = mapping.storage {
        let (block, device) = allocate(queue, mapping.host, mapping.base, mapping.origin.name)?;
        (mapping.storage, mapping.device) = (Storage::Allocated(block), device);
        info!(Mappings, queue.device.number, "new: {}", **mapping);
    }
    item.value = mapping.translate(item.base);
    mapping.is_exposed |= item.map_type.contains(MapType::RETURN);
    if item.role != Role::Map {
        return Ok(());
    }
    queue.note_map(item, mapping.translate(item.data.start), false);
    let is_stale = mapping.is_new || item.map_type.contains(MapType::ALWAYS);
    match item.map_type.contains(MapType::TO) && is_stale {
        true => mapping.copy_to_device(queue, item.data.into(), item.name),
        false => Ok(()),
    }
}

/// The item has no mapping, so it keeps its host address, unless it asks for null.
#[inline]
fn leave_on_host(queue: &Queue, item: &mut Item) -> Result<()> {
    check_absence(item, None)?;
    if !library::requires_unified_memory() {
        info!(Unmapped, queue.device.number, "not mapped: {}", **item);
        if item.map_type.contains(MapType::NULLIFY) {
            item.value = 0;
        }
    }
    Ok(())
}

fn make_private(queue: &mut Queue, item: &mut Item) -> Result<Block> {
    let Component {
        base, data, name, ..
    } = **item;
    let (block, device) = allocate(queue, data, base, name)?;
    item.value = device.wrapping_add(base.wrapping_sub(data.start));
    if item.map_type.contains(MapType::TO) {
        queue.copy_to_device(device, data.into(), name)?;
    }
    Ok(block)
}

/// Gives a block for `data`, and the address of the data in it.
///
/// The compiler passes no alignment, yet its code relies on the one that the base has on the host.
/// So a section or a member keeps its distance from the last aligned address before it.
#[inline]
fn allocate(queue: &mut Queue, data: Span, base: usize, name: Name) -> Result<(Block, usize)> {
    const WIDEST_VECTOR: usize = 64;
    const PAGE: usize = 4096;
    let alignment_of = |bits: usize| 1_usize << bits.trailing_zeros();
    let padding = data.start.wrapping_sub(base) & (alignment_of(base | WIDEST_VECTOR) - 1);
    // The host address shows the most that the data can need. Beyond a page, that is chance.
    let alignment = alignment_of(data.start | PAGE).max(WIDEST_VECTOR);
    let padded = Span::new(data.start, data.size.saturating_add(padding));
    let block = queue.alloc(padded, alignment, name)?;
    let address = block.address() + padding;
    Ok((block, address))
}

#[inline(never)]
fn attach(
    queue: &mut Queue,
    attachment: &Attachment,
    items: &[Item],
    claim: &mut Claim,
) -> Result<()> {
    let Attachment {
        pointer,
        value,
        name,
        ..
    } = *attachment;
    let mut is_new = |slot| claim.get(slot).is_some_and(|mapping| mapping.is_new);
    let is_either_new = is_new(attachment.pointer_slot) || is_new(attachment.pointee_slot);
    let value = match (claim.get(attachment.pointee_slot), attachment.condition) {
        (Some(_), Condition::IfNew) if !is_either_new => return Ok(()),
        (Some(pointee), _) => pointee.translate(value),
        (None, Condition::Always) if library::requires_unified_memory() => value,
        (None, Condition::Always) => 0,
        (None, _) => return Ok(()),
    };
    if let Some(private) = attachment.private {
        return queue.write_pointer(
            items[private as usize].translate(pointer.start),
            value,
            name,
        );
    }
    let holder = claim.get(attachment.pointer_slot);
    let Some(holder) = holder.filter(|holder| holder.host.contains(pointer)) else {
        return Ok(());
    };
    let bounds = Span::between(Span::of_pointer(pointer.start).end(), pointer.end());
    let attached = holder.attached.get_or_insert_default();
    if attached.insert(pointer.start, value) == Some(value) && bounds.is_empty() {
        return Ok(());
    }
    holder.is_attached = true;
    queue.copy_to_device(holder.translate(bounds.start), bounds.into(), name)?;
    queue.write_pointer(holder.translate(pointer.start), value, name)
}

/// Other constructs may find a mapping before the copies that fill it are over.
#[inline(never)]
fn announce_filling(queue: &mut Queue, claim: &mut Claim) -> Result<()> {
    for mapping in claim.all() {
        if mapping.is_new || mapping.is_attached {
            mapping.filled = Some(queue.fence()?);
        }
    }
    Ok(())
}
