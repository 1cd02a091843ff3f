//! The end of a region or of a data environment.
//!
//! A construct keeps its references until its queued work is over. So whoever releases the last
//! one knows that no other construct's work touches the storage.

use anyhow::Result;

use super::claim::{Claim, Held};
use super::index::Index;
use super::list::{Item, List, Role};
use super::{Counter, Storage, check_absence};
use crate::compiler::MapType;
use crate::info::info;
use crate::queue::Queue;

/// Queues behind a kernel the copies that `exit` is going to need, so that one wait covers all.
pub fn copy_back_early(queue: &mut Queue, list: &mut List) -> Result<()> {
    let index = &queue.device.table.index;
    let mut claim = claim(index, &mut list.items, &mut list.room_for_claim);
    for item in list.items.iter_mut().rev() {
        if let Some(mapping) = claim.get(item.slot)
            && item.map_type.contains(MapType::FROM)
            && (item.map_type.contains(MapType::ALWAYS) || mapping.has_one_reference())
        {
            mapping.copy_to_host(queue, item.data.into(), item.name)?;
            item.copied_at = Some(mapping.entries);
        }
    }
    Ok(())
}

/// Releases the items, and copies back and frees what has no reference left.
#[inline(always)]
pub fn exit(queue: &mut Queue, list: &mut List) -> Result<()> {
    if list.is_empty() {
        return Ok(());
    }
    let List {
        items,
        private,
        room_for_claim,
        ..
    } = list;
    let mut claim = claim(&queue.device.table.index, items, room_for_claim);

    // Whether a member is copied depends on the count that its whole struct ends with.
    for item in items.iter_mut().filter(|item| item.role == Role::Map) {
        release(queue, item, &mut claim)?;
    }
    for item in items.iter().rev() {
        if item.map_type.contains(MapType::FROM)
            && let Some(mapping) = claim.get(item.slot)
            && (item.map_type.contains(MapType::ALWAYS) || !mapping.is_referenced())
            && item.copied_at != Some(mapping.entries)
        {
            queue.follow(&mapping.filled)?;
            mapping.copy_to_host(queue, item.data.into(), item.name)?;
        }
    }
    queue.wait()?;
    for mapping in claim
        .all()
        .iter_mut()
        .rev()
        .filter(|mapping| !mapping.is_referenced())
    {
        info!(Mappings, queue.device.number, "removed: {}", **mapping);
        queue.follow(&mapping.filled)?;
        if let Storage::Allocated(block) = std::mem::replace(&mut mapping.storage, Storage::Absent)
        {
            queue.free(block, mapping.is_exposed, mapping.origin.get().0)?;
        }
    }
    while let Some((block, name)) = private.pop() {
        queue.free(block, false, name)?;
    }
    Ok(())
}

#[inline]
fn claim<'a>(index: &'a Index, items: &mut [Item], room: &'a mut Vec<Held>) -> Claim<'a> {
    Claim::new(index, room, |mappings| {
        for item in items.iter_mut() {
            item.slot = match item.role {
                Role::Map => mappings.find(item.data)?,
                _ => None,
            };
        }
        Ok(())
    })
}

#[inline]
fn release(queue: &mut Queue, item: &mut Item, claim: &mut Claim) -> Result<()> {
    let mapping = match claim.get(item.slot) {
        Some(mapping) if mapping.serves(item) => mapping,
        overlap => {
            item.slot = None;
            return check_absence(item, overlap.map(|mapping| &**mapping));
        }
    };
    queue.note_map(item, mapping.translate(item.data.start), true);
    let counter = Counter::of(item.map_type);
    if item.map_type.contains(MapType::DELETE) {
        mapping.counts[counter as usize] = 0;
    } else if let Some(count) = mapping.count_once(counter) {
        *count = count.saturating_sub(1);
    }
    info!(Counts, queue.device.number, "{}", mapping.row());
    Ok(())
}
