//! Copies so small that their cost is all overhead.

use rustc_hash::FxHashMap;

use super::Fault;
use super::ledger::{Ledger, Waste, recall};
use crate::report::analysis::Shared;
use crate::report::operation::{Kind, Operation, Origin};

pub const MAX_BYTES: u64 = 1024;
const MIN_COPIES_AT_PLACE: u64 = 64;
/// So many with no kernel between them could have been one.
const MIN_BURST: u64 = 8;
/// A scalar or two for each kernel is ordinary, until there are this many in all.
const MIN_SCATTERED_COPIES: u64 = 1000;
/// A copy that takes this many times as long as the shortest at its place was interrupted, by the
/// recorder's writer or by another program.
const MAX_SPREAD: u64 = 3;

#[derive(Default)]
struct AtPlace {
    waste: Waste,
    in_bursts: u64,
    shortest_ns: Option<u64>,
}

#[derive(Default)]
pub struct Small {
    places: FxHashMap<Origin, AtPlace>,
    since_kernel: u64,
    /// The places of those copies, until they are enough for a burst.
    pending: Vec<Origin>,
}

impl Small {
    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        if operation.kind == Kind::Kernel {
            self.since_kernel = 0;
            self.pending.clear();
        } else if operation.kind.is_copy() && operation.bytes <= MAX_BYTES && operation.is_selected
        {
            // The pauses between the copies are left out, since most of that time is the recorder's.
            let place = recall(&mut self.places, operation.origin, shared);
            place.waste.add(Waste::of(operation));
            if let ns @ 1.. = operation.ns() {
                place.shortest_ns = Some(place.shortest_ns.map_or(ns, |least| least.min(ns)));
            }
            self.since_kernel += 1;
            self.pending.push(operation.origin);
            if self.since_kernel >= MIN_BURST {
                for origin in self.pending.drain(..) {
                    (self.places.entry(origin)).and_modify(|place| place.in_bursts += 1);
                }
            }
        }
    }

    pub fn finish(self, ledger: &mut Ledger) {
        let all: u64 = self.places.values().map(|place| place.waste.count).sum();
        for (
            origin,
            AtPlace {
                mut waste,
                in_bursts,
                shortest_ns,
            },
        ) in self.places
        {
            let longest_ns = shortest_ns.unwrap_or(0).saturating_mul(MAX_SPREAD);
            waste.ns = waste.ns.min(longest_ns.saturating_mul(waste.count));
            let is_bursty = 2 * in_bursts >= waste.count;
            if waste.count >= MIN_COPIES_AT_PLACE && (is_bursty || all >= MIN_SCATTERED_COPIES) {
                ledger.add(Fault::SmallTransfers, origin, waste);
            }
        }
    }
}
