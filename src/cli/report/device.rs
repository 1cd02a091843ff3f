//! The running sums for one device of one process.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::busy::Busy;
use super::limits::{LeftOut, MAX_LISTED_BLOCKS, Omissions};
use super::names;
use super::operation::{Kind, Operation};
use super::sites::{SiteId, Sites};
use super::summary::{Blocks, Device, Memory, Stream};

const MAX_LISTED_GROUPS: usize = 10;

/// How the blocks that were never freed are listed.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub sites: &'a Sites,
    pub shows_all: bool,
}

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

    pub fn finish(mut self, device: i32, elapsed_ns: u64, listing: Listing) -> Device {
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
                .map(|(kind, tally)| tally.finish(kind.into(), listing))
                .collect(),
        }
    }
}

#[derive(Default)]
pub struct MemoryTally {
    allocations: u64,
    peak_bytes: u64,
    /// Allocations less frees, by address and size, with the place of the last allocation.
    balances: BTreeMap<(u64, u64), (i32, SiteId)>,
    /// The same for blocks and for bytes, of the blocks that had no room there.
    unlisted: (i128, i128),
}

impl MemoryTally {
    /// Takes an allocation or a free. `listed` counts the entries of all balances.
    pub fn add(&mut self, operation: &Operation, listed: &mut usize, omissions: &mut Omissions) {
        let (bytes, is_alloc) = (operation.bytes, operation.kind == Kind::Alloc);
        let change = if is_alloc { 1 } else { -1 };
        self.allocations += u64::from(is_alloc);
        let site = operation.origin.site;
        match self.balances.entry((operation.address, bytes)) {
            Entry::Occupied(balance) if balance.get().0 == -change => {
                balance.remove();
                *listed -= 1;
            }
            Entry::Occupied(mut balance) => {
                let (count, place) = balance.get_mut();
                *count = count.saturating_add(change);
                *place = if is_alloc { site } else { *place };
            }
            Entry::Vacant(balance)
                if *listed < MAX_LISTED_BLOCKS && (is_alloc || self.unlisted.0 == 0) =>
            {
                balance.insert((change, site));
                *listed += 1;
            }
            Entry::Vacant(_) => {
                omissions.note(LeftOut::ListedBlocks);
                self.unlisted.0 += i128::from(change);
                self.unlisted.1 += i128::from(change) * i128::from(bytes);
            }
        }
    }

    pub fn note_use(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    fn finish(self, kind: String, listing: Listing) -> Memory {
        let mut groups: BTreeMap<(u64, SiteId), u64> = BTreeMap::new();
        for ((_, bytes_each), (balance, site)) in self.balances {
            if let Ok(count) = u64::try_from(balance) {
                *groups.entry((bytes_each, site)).or_default() += count;
            }
        }
        let mut groups = Vec::from_iter(groups);
        let bytes_of = |&((each, _), count): &((u64, SiteId), u64)| count.saturating_mul(each);
        let (mut count, mut bytes) = self.unlisted;
        for group in &groups {
            count += i128::from(group.1);
            bytes += i128::from(bytes_of(group));
        }
        let [never_freed_blocks, never_freed_bytes] =
            [count, bytes].map(|sum| sum.clamp(0, u64::MAX.into()) as u64);
        groups.sort_by_key(|group| Reverse(bytes_of(group)));
        let shown = match listing.shows_all {
            true => groups.len(),
            false => groups.len().min(MAX_LISTED_GROUPS),
        };
        let named = |&((bytes_each, site), count): &((u64, SiteId), u64)| {
            let site = listing.sites.get(site);
            let location = |is_short| site.is_in_source().then(|| names::location(site, is_short));
            Blocks {
                count,
                bytes_each,
                variable: (!site.variable.is_empty()).then(|| names::demangled(&site.variable)),
                location: location(false),
                short_location: location(true),
            }
        };
        Memory {
            kind,
            allocations: self.allocations,
            peak_bytes: self.peak_bytes,
            never_freed_blocks,
            never_freed_bytes,
            never_freed: groups[..shown].iter().map(named).collect(),
            more_never_freed: groups.len() - shown,
        }
    }
}
