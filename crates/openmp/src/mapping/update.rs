//! `target update`.

use anyhow::Result;

use super::check_absence;
use crate::compiler::{Clauses, Component, MapType, Section};
use crate::library;
use crate::queue::Queue;
use crate::span::Rows;

/// Copies the items that are mapped, and passes over the others.
pub fn update(queue: &mut Queue, clauses: &Clauses) -> Result<()> {
    for (index, component) in clauses.components().enumerate() {
        match clauses.apply_mapper(index, &component) {
            Some(parts) => parts.iter().try_for_each(|part| update_item(queue, part))?,
            None => update_item(queue, &component)?,
        }
    }
    Ok(())
}

fn update_item(queue: &mut Queue, item: &Component) -> Result<()> {
    item.map_type.check()?;
    if !item.map_type.contains(MapType::STRIDED) {
        return copy(queue, item, [item.data.into()].into_iter());
    }
    let section = Section::read(item, library::compiler_release)?;
    let data = section.extent();
    copy(queue, &Component { data, ..*item }, section.planes())
}

/// Copies `planes`, which lie within the item's data.
fn copy(queue: &mut Queue, item: &Component, mut planes: impl Iterator<Item = Rows>) -> Result<()> {
    let mapping = match queue.device.table.index.find_and_wait(item.data) {
        Some(mapping) if mapping.serves(item) => mapping,
        overlap => return check_absence(item, overlap.as_deref()),
    };
    queue.follow(&mapping.filled)?;
    if item.map_type.contains(MapType::TO) {
        planes.try_for_each(|rows| mapping.copy_to_device(queue, rows, item.name))
    } else if item.map_type.contains(MapType::FROM) {
        planes.try_for_each(|rows| mapping.copy_to_host(queue, rows, item.name))
    } else {
        Ok(())
    }
}
