//! Live blocks, and host data that is given one again and again.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::ledger::{Ledger, Repeats, Waste, recall};
use super::{Fault, HostData};
use crate::report::analysis::Shared;
use crate::report::limits::LeftOut;
use crate::report::operation::Operation;

struct Block {
    serial: u64,
    /// Its `address` is 0 if the block stands for none.
    data: HostData,
}

#[derive(Default)]
struct Mapping {
    /// How long its last free took, if it has no block now.
    freed_in_ns: Option<u64>,
    repeats: Repeats,
}

/// An address on a device, during the life of one block.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Place {
    address: u64,
    /// 0 outside all known blocks, as for a global.
    serial: u64,
}

#[derive(Default)]
pub struct Blocks {
    live: BTreeMap<(i32, u64), Block>,
    allocated: u64,
    mappings: FxHashMap<HostData, Mapping>,
}

impl Blocks {
    pub fn allocate(&mut self, alloc: &Operation, ledger: &mut Ledger, shared: &mut Shared) {
        if self.live.len() >= 2 * shared.room.entries {
            return shared.omissions.note(LeftOut::Blocks);
        }
        self.allocated += 1;
        let (serial, data) = (self.allocated, HostData::of(alloc));
        self.live
            .insert((alloc.device, alloc.address), Block { serial, data });
        if alloc.source == 0 {
            return;
        }
        let mapping = recall(&mut self.mappings, data, shared);
        if let Some(free_ns) = mapping.freed_in_ns.take() {
            let waste = Waste::of_both(
                alloc,
                Waste {
                    ns: free_ns,
                    ..Waste::default()
                },
            );
            (mapping.repeats).add(Fault::RepeatedAllocation, alloc.origin, waste, ledger);
        }
    }

    pub fn free(&mut self, free: &Operation) {
        let block = self.live.remove(&(free.device, free.address));
        if let Some(mapping) = block.and_then(|block| self.mappings.get_mut(&block.data)) {
            mapping.freed_in_ns = Some(free.ns());
        }
    }

    pub fn place(&self, device: i32, address: u64) -> Place {
        let nearest = self.live.range((device, 0)..=(device, address)).next_back();
        let block = nearest.filter(|((_, start), block)| address - start < block.data.bytes);
        let serial = block.map_or(0, |(_, block)| block.serial);
        Place { address, serial }
    }

    pub fn is_freed(&self, device: i32, place: Place) -> bool {
        place.serial != 0 && self.place(device, place.address) != place
    }
}
