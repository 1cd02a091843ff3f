//! A library's images, added up by processor.

use std::collections::BTreeMap;

use super::Report;
use crate::table::Table;
use crate::terminal::byte_size;

const MAX_ROWS: usize = 256;

#[derive(Default)]
struct Total {
    images: usize,
    units: usize,
    latest_unit: Option<usize>,
    bytes: u64,
    chosen: usize,
}

impl Report<'_, '_> {
    pub(super) fn processor_table(&self) -> Table<6> {
        let mut totals: BTreeMap<_, Total> = BTreeMap::new();
        for (index, image) in self.binary.images().iter().enumerate() {
            self.library.note_read(0);
            let (kind, size) = self.kind_and_size(index);
            let name = Some(image.arch()).filter(|arch| !arch.is_empty());
            let name = name.unwrap_or(image.triple());
            let mut key = (age(name), name, kind.name());
            if totals.len() >= MAX_ROWS && !totals.contains_key(&key) {
                key = ((u8::MAX, 0), "(all others)", "");
            }
            let total = totals.entry(key).or_default();
            total.images += 1;
            total.units +=
                usize::from(total.latest_unit.replace(image.unit()) != Some(image.unit()));
            total.bytes += size as u64;
            total.chosen += usize::from(self.is_chosen(index));
        }
        let mut table = Table::new(["processor", "kind", ">images", ">units", ">size", ">chosen"]);
        for ((_, name, kind), total) in totals {
            let chosen = (total.chosen != 0).then(|| total.chosen.to_string());
            table.row([
                name.into(),
                kind.into(),
                total.images.to_string(),
                format!("{} of {}", total.units, self.binary.unit_count()),
                byte_size(total.bytes),
                chosen.unwrap_or_default(),
            ]);
        }
        table
    }
}

/// Sorts by vendor, and then sm_90a before sm_100 and gfx90a before gfx1030.
fn age(name: &str) -> (u8, usize) {
    let processor = name.split(':').next().unwrap_or(name);
    match processor.starts_with("sm_") {
        true => (0, processor.trim_end_matches(['a', 'f']).len()),
        false => (1, processor.len()),
    }
}
