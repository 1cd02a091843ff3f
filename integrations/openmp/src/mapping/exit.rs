//! The end of a region or of a data environment.

use anyhow::Result;

use super::claim::Claim;
use super::list::{Item, List, Role};
use super::{Counter, Storage, check_absence};
use crate::compiler::MapType;
use crate::info::info;
use crate::queue::Queue;

/// Releases the items, and copies back and frees what has no reference left.
#[inline]
pub fn exit(queue: &Queue, list: &mut List) -> Result<()> {
    let index = &queue.device.table.index;
    let mut claim = Claim::new(index);
    claim.take(&mut list.items, |item| match item.role {
        Role::Map => index.find(item.data),
        _ => None,
    });

    // Whether a member is copied depends on the count that its whole struct ends with.
    for item in list.items.iter_mut().filter(|item| item.role == Role::Map) {
        release(queue, item, &mut claim)?;
    }
    for item in list.items.iter().rev() {
        if let Some(mapping) = claim.of(item)
            && item.map_type.contains(MapType::FROM)
            && (item.map_type.contains(MapType::ALWAYS) || !mapping.is_referenced())
        {
            mapping.copy_to_host(queue, item.data, item.name)?;
        }
    }
    for item in list.items.iter().rev() {
        if let Some(mapping) = claim.of(item).filter(|mapping| !mapping.is_referenced())
            && let Storage::Allocated(block) =
                std::mem::replace(&mut mapping.storage, Storage::Absent)
        {
            info!(Mappings, queue.device.number, "removed: {}", **mapping);
            queue.free(block, mapping.origin.get().0)?;
        }
    }
    while let Some((block, component)) = list.private.pop() {
        queue.free(block, component.name)?;
    }
    Ok(())
}

#[inline]
fn release(queue: &Queue, item: &mut Item, claim: &mut Claim) -> Result<()> {
    let mapping = match claim.of(item) {
        Some(mapping) if mapping.serves(item) => mapping,
        overlap => {
            item.slot = None;
            return check_absence(item, overlap.map(|mapping| &**mapping));
        }
    };
    let counter = Counter::of(item.map_type);
    if item.map_type.contains(MapType::DELETE) {
        mapping.counts[counter as usize] = 0;
    } else if let Some(count) = mapping.count_once(counter) {
        *count = count.saturating_sub(1);
    }
    info!(Counts, queue.device.number, "{}", mapping.row());
    Ok(())
}
