//! The start of a region or of a data environment.

use anyhow::{Result, bail};

use super::claim::{Claim, Held};
use super::list::{Attachment, Condition, Item, List, Role};
use super::{Counter, Mapping, Storage, check_absence};
use crate::compiler::{Component, MapType, Name};
use crate::info::info;
use crate::library;
use crate::offload::Block;
use crate::queue::Queue;
use crate::span::Span;

/// Maps the items, and gives each its value on the device. A failure leaves the table as it was.
#[inline]
pub fn enter(queue: &Queue, list: &mut List) -> Result<()> {
    let index = &queue.device.table.index;
    let mut claim = Claim::new(index);
    claim.take(&mut list.items, |item| match item.role {
        Role::Map if needs_storage(item) => {
            let make = || Mapping::new(item.data, item.base, item.name, queue.site);
            Some(index.find_or_insert(item.data, item.base, make))
        }
        Role::Map | Role::Lookup => index.find(item.data),
        Role::Private | Role::Literal => None,
    });

    for item in &mut list.items {
        match (item.role, claim.of(item)) {
            (Role::Literal, _) => {}
            (Role::Private, _) => list.private.push((make_private(queue, item)?, **item)),
            (_, Some(mapping)) => place(queue, item, mapping)?,
            (_, None) => leave_on_host(queue, item)?,
        }
    }
    for attachment in &list.attachments {
        attach(queue, attachment, &list.items, &mut claim)?;
    }

    for item in list.items.iter().filter(|item| item.role == Role::Map) {
        if let Some(mapping) = claim.of(item)
            && let Some(count) = mapping.count_once(Counter::of(item.map_type))
        {
            *count += 1;
            info!(Counts, queue.device.number, "{}", mapping.row());
        }
    }
    Ok(())
}

/// Whether the item gets a mapping if it has none. Unified memory is used where it is.
#[inline]
fn needs_storage(item: &Item) -> bool {
    !item.data.is_empty()
        && !item.map_type.contains(MapType::PRESENT)
        && (item.map_type.contains(MapType::CLOSE) || !library::requires_unified_memory())
}

#[inline]
fn place(queue: &Queue, item: &mut Item, mapping: &mut Held) -> Result<()> {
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
    let is_stale = mapping.is_new || item.map_type.contains(MapType::ALWAYS);
    match item.role == Role::Map && item.map_type.contains(MapType::TO) && is_stale {
        true => mapping.copy_to_device(queue, item.data, item.name),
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

fn make_private(queue: &Queue, item: &mut Item) -> Result<Block> {
    let Component {
        base, data, name, ..
    } = **item;
    let (block, device) = allocate(queue, data, base, name)?;
    item.value = device.wrapping_add(base.wrapping_sub(data.start));
    if item.map_type.contains(MapType::TO) {
        queue.copy_to_device(device, data, name)?;
    }
    Ok(block)
}

/// Gives a block for `data`, and the address of the data in it.
///
/// The compiler passes no alignment, yet its code relies on the one that the base has on the host.
/// So a section or a member keeps its distance from the last aligned address before it.
#[inline]
fn allocate(queue: &Queue, data: Span, base: usize, name: Name) -> Result<(Block, usize)> {
    const WIDEST_VECTOR: usize = 64;
    const PAGE: usize = 4096;
    let alignment_of = |bits: usize| 1 << bits.trailing_zeros();
    let padding = data.start.wrapping_sub(base) % alignment_of(base | WIDEST_VECTOR);
    // The host address shows the most that the data can need. Beyond a page, that is chance.
    let alignment = alignment_of(data.start | PAGE).max(WIDEST_VECTOR);
    let block = queue.alloc(Span::new(data.start, data.size + padding), alignment, name)?;
    let address = block.address() + padding;
    Ok((block, address))
}

fn attach(queue: &Queue, attachment: &Attachment, items: &[Item], claim: &mut Claim) -> Result<()> {
    let Attachment {
        pointer, condition, ..
    } = *attachment;
    let (holder, pointee) = (&items[attachment.holder], &items[attachment.pointee]);
    let mut is_new = |item| claim.of(item).is_some_and(|mapping| mapping.is_new);
    let value = match (pointee.slot, condition) {
        (Some(_), Condition::IfNew) if !is_new(holder) && !is_new(pointee) => return Ok(()),
        (Some(_), _) => pointee.value,
        (None, Condition::Always) if library::requires_unified_memory() => pointee.value,
        (None, Condition::Always) => 0,
        (None, _) => return Ok(()),
    };
    let bounds = Span::between(Span::of_pointer(pointer.start).end(), pointer.end());
    if holder.role != Role::Private {
        let Some(mapping) = claim.of(holder).filter(|held| held.host.contains(pointer)) else {
            return Ok(());
        };
        if mapping.attached.insert(pointer.start, value) == Some(value) && bounds.is_empty() {
            return Ok(());
        }
        queue.copy_to_device(holder.translate(bounds.start), bounds, holder.name)?;
    }
    queue.write_pointer(holder.translate(pointer.start), value, pointee.name)
}
