//! The running sums for one device of one process.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::busy::Busy;
use super::summary::{AddUp, Blocks, Device, Memory};

const MAX_LISTED_SIZES: usize = 10;

#[derive(Default)]
pub struct DeviceTally {
    pub name: String,
    pub busy: Busy,
    memory: BTreeMap<String, MemoryTally>,
}

impl DeviceTally {
    pub fn memory(&mut self, kind: &str) -> &mut MemoryTally {
        self.memory.entry(kind.into()).or_default()
    }

    pub fn finish(mut self, device: i32, elapsed_ns: u64) -> Device {
        let busy_ns = self.busy.settle();
        let memory = self.memory.into_iter();
        Device {
            device,
            name: self.name,
            busy_ns,
            busy_share: busy_ns as f64 / elapsed_ns.max(1) as f64,
            busy_is_estimate: self.busy.is_estimate,
            memory: memory.map(|(kind, tally)| tally.finish(kind)).collect(),
        }
    }
}

#[derive(Default)]
pub struct MemoryTally {
    allocations: u64,
    peak_bytes: u64,
    /// Allocations less frees, by size: far fewer entries than by address.
    balances: BTreeMap<u64, i64>,
}

impl MemoryTally {
    pub fn allocate(&mut self, bytes: u64) {
        self.allocations += 1;
        self.change_balance(bytes, 1);
    }

    pub fn free(&mut self, bytes: u64) {
        self.change_balance(bytes, -1);
    }

    pub fn note_use(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    fn change_balance(&mut self, bytes: u64, change: i64) {
        let balance = self.balances.entry(bytes).or_default();
        *balance += change;
        if *balance == 0 {
            self.balances.remove(&bytes);
        }
    }

    fn finish(self, kind: String) -> Memory {
        let left = |(bytes_each, balance): (u64, i64)| {
            let count = balance.try_into().ok()?;
            Some(Blocks { count, bytes_each })
        };
        let bytes_of = |blocks: &Blocks| blocks.count.saturating_mul(blocks.bytes_each);
        let mut never_freed: Vec<_> = self.balances.into_iter().filter_map(left).collect();
        let (mut never_freed_blocks, mut never_freed_bytes) = (0, 0);
        for blocks in &never_freed {
            never_freed_blocks += blocks.count;
            never_freed_bytes.add_up(bytes_of(blocks));
        }
        never_freed.sort_by_key(|blocks| Reverse(bytes_of(blocks)));
        never_freed.truncate(MAX_LISTED_SIZES);
        never_freed.shrink_to_fit();
        Memory {
            kind,
            allocations: self.allocations,
            peak_bytes: self.peak_bytes,
            never_freed_blocks,
            never_freed_bytes,
            never_freed,
        }
    }
}
