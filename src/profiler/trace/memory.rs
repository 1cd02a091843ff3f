//! How much memory is in use, from the allocations and frees in order of time.

use rustc_hash::FxHashMap;

use crate::profiler::{MemoryKind, Record};

/// A device and an address on it.
type Place = (i32, usize);

#[derive(Clone, Copy)]
pub struct Allocation {
    pub size: u64,
    pub kind: MemoryKind,
}

#[derive(Default)]
pub struct LiveBlocks {
    live: FxHashMap<Place, Allocation>,
    /// Blocks whose address was given out again before their free was reported.
    displaced: FxHashMap<Place, Allocation>,
    totals: FxHashMap<(i32, MemoryKind), u64>,
}

impl LiveBlocks {
    pub fn allocate(&mut self, record: &Record) -> Allocation {
        let (size, kind) = (record.size, record.memory_kind);
        let (place, block) = ((record.device, record.address), Allocation { size, kind });
        if let Some(earlier) = self.live.insert(place, block) {
            self.deduct(record.device, earlier);
            self.displaced.insert(place, earlier);
        }
        let total = self.total(record.device, kind);
        *total = total.saturating_add(size);
        block
    }

    /// The block as it was allocated, since a free often comes with no size.
    pub fn free(&mut self, record: &Record) -> Option<Allocation> {
        let place = (record.device, record.address);
        self.displaced.remove(&place).or_else(|| {
            let block = self.live.remove(&place)?;
            self.deduct(record.device, block);
            Some(block)
        })
    }

    pub fn in_use(&self, device: i32, kind: MemoryKind) -> u64 {
        self.totals.get(&(device, kind)).copied().unwrap_or(0)
    }

    fn deduct(&mut self, device: i32, block: Allocation) {
        let total = self.total(device, block.kind);
        *total = total.saturating_sub(block.size);
    }

    fn total(&mut self, device: i32, kind: MemoryKind) -> &mut u64 {
        self.totals.entry((device, kind)).or_default()
    }
}
