//! The running sums for one device of one process.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::busy::Busy;
use super::limits::{LeftOut, MAX_BLOCK_SIZES, Omissions};
use super::operation::{Kind, Operation};
use super::summary::{Blocks, Device, Memory, Stream};

const MAX_LISTED_SIZES: usize = 10;

#[derive(Default)]
pub struct DeviceTally {
    pub name: String,
    pub is_used: bool,
    pub busy: Busy,
    pub has_untimed: bool,
    pub overlap_ns: u64,
    pub streams: BTreeMap<u64, Stream>,
    pub stream_names: BTreeMap<u64, String>,
    memory: BTreeMap<Cow<'static, str>, MemoryTally>,
}

impl DeviceTally {
    pub fn memory(&mut self, kind: &str) -> &mut MemoryTally {
        // Nearly every block is of this kind, whose name then needs no copy.
        let kind = match kind {
            "device" => Cow::Borrowed("device"),
            other => Cow::Owned(other.into()),
        };
        self.memory.entry(kind).or_default()
    }

    pub fn finish(mut self, device: i32, elapsed_ns: u64) -> Device {
        let busy_ns = self.busy.settle();
        let memory = self.memory.into_iter();
        let stream = |(stream, sums)| Stream {
            device,
            stream,
            name: self.stream_names.remove(&stream),
            ..sums
        };
        Device {
            device,
            name: self.name,
            busy_ns,
            busy_share: busy_ns as f64 / elapsed_ns.max(1) as f64,
            busy_is_estimate: self.busy.is_estimate,
            busy_is_bound: self.has_untimed,
            overlap_ns: self.overlap_ns,
            is_used: self.is_used,
            streams: self.streams.into_iter().map(stream).collect(),
            memory: memory
                .map(|(kind, tally)| tally.finish(kind.into()))
                .collect(),
        }
    }
}

#[derive(Default)]
pub struct MemoryTally {
    allocations: u64,
    peak_bytes: u64,
    /// Allocations less frees, by size: far fewer entries than by address.
    balances: BTreeMap<u64, i64>,
    /// The same for blocks and for bytes, of the sizes that had no room there.
    unlisted: (i128, i128),
}

impl MemoryTally {
    /// Takes an allocation or a free. `sizes` counts the entries of all balances.
    pub fn add(&mut self, operation: &Operation, sizes: &mut usize, omissions: &mut Omissions) {
        let (bytes, is_alloc) = (operation.bytes, operation.kind == Kind::Alloc);
        let change = if is_alloc { 1 } else { -1 };
        self.allocations += u64::from(is_alloc);
        match self.balances.entry(bytes) {
            Entry::Occupied(balance) if *balance.get() == -change => {
                balance.remove();
                *sizes -= 1;
            }
            Entry::Occupied(mut balance) => *balance.get_mut() += change,
            Entry::Vacant(balance)
                if *sizes < MAX_BLOCK_SIZES && (is_alloc || self.unlisted.0 == 0) =>
            {
                balance.insert(change);
                *sizes += 1;
            }
            Entry::Vacant(_) => {
                omissions.note(LeftOut::BlockSizes);
                self.unlisted.0 += i128::from(change);
                self.unlisted.1 += i128::from(change) * i128::from(bytes);
            }
        }
    }

    pub fn note_use(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    fn finish(self, kind: String) -> Memory {
        let left = |(bytes_each, balance): (u64, i64)| {
            let count = balance.try_into().ok()?;
            Some(Blocks { count, bytes_each })
        };
        let bytes_of = |blocks: &Blocks| blocks.count.saturating_mul(blocks.bytes_each);
        let mut never_freed: Vec<_> = self.balances.into_iter().filter_map(left).collect();
        let (mut count, mut bytes) = self.unlisted;
        for blocks in &never_freed {
            count += i128::from(blocks.count);
            bytes += i128::from(bytes_of(blocks));
        }
        let [never_freed_blocks, never_freed_bytes] =
            [count, bytes].map(|sum| sum.clamp(0, u64::MAX.into()) as u64);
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
