//! Copies whose hashes show that the device has had their bytes before.

use rustc_hash::FxHashMap;

use super::blocks::{Blocks, Place};
use super::ledger::{Ledger, Repeats, Waste, recall};
use super::{Fault, HostData};
use crate::report::analysis::Shared;
use crate::report::operation::Operation;

/// Enough for a pipeline that takes turns among its buffers.
const RECENT_DESTINATIONS: usize = 4;

#[derive(Default)]
struct Sent {
    /// The latest first.
    destinations: [Place; RECENT_DESTINATIONS],
    repeats: Repeats,
}

#[derive(Default)]
struct Returned {
    /// The hash of the last copy back and its cost, until the data is sent again.
    latest: Option<(u64, Waste)>,
    repeats: Repeats,
}

#[derive(Default)]
pub struct Contents {
    /// By the data and its hash.
    sent: FxHashMap<(HostData, u64), Sent>,
    /// By the device, the host address and the size.
    returned: FxHashMap<(i32, u64, u64), Returned>,
}

impl Contents {
    pub fn bring_back(&mut self, copy: &Operation, shared: &mut Shared) {
        let key = (copy.device, copy.address, copy.bytes);
        recall(&mut self.returned, key, shared).latest = Some((copy.hash, Waste::of(copy)));
    }

    pub fn send(
        &mut self,
        copy: &Operation,
        blocks: &Blocks,
        ledger: &mut Ledger,
        shared: &mut Shared,
    ) {
        if let Some(returned) = self
            .returned
            .get_mut(&(copy.device, copy.source, copy.bytes))
            && let Some((hash, fetch)) = returned.latest.take()
            && hash == copy.hash
        {
            return (returned.repeats).add(
                Fault::RoundTrip,
                copy.origin,
                Waste::of_both(copy, fetch),
                ledger,
            );
        }
        let sent = recall(&mut self.sent, (HostData::of(copy), copy.hash), shared);
        let place = blocks.place(copy.device, copy.address);
        // The same bytes may well be needed in two live places, as when both start as zeros.
        if sent.destinations.contains(&place) || blocks.is_freed(copy.device, sent.destinations[0])
        {
            (sent.repeats).add(
                Fault::DuplicateTransfer,
                copy.origin,
                Waste::of(copy),
                ledger,
            );
        }
        sent.destinations.rotate_right(1);
        sent.destinations[0] = place;
    }
}
