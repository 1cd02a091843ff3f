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
/// Within a burst, a pause up to this long is taken to be the cost of the next call.
const MAX_CALL_NS: u64 = 20_000;

#[derive(Default)]
struct AtPlace {
    waste: Waste,
    in_bursts: u64,
}

#[derive(Default)]
pub struct Small {
    places: FxHashMap<Origin, AtPlace>,
    since_kernel: u64,
    previous_end: u64,
}

impl Small {
    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        if operation.kind == Kind::Kernel {
            self.since_kernel = 0;
        } else if operation.kind.is_copy() && operation.bytes <= MAX_BYTES && operation.is_selected
        {
            let pause = operation.start.saturating_sub(self.previous_end);
            let is_back_to_back = self.since_kernel != 0 && pause <= MAX_CALL_NS;
            self.since_kernel += 1;
            self.previous_end = operation.end.saturating_add(operation.hash_ns.into());
            let place = recall(&mut self.places, operation.origin, shared);
            place.waste.add(Waste::of(
                operation,
                if is_back_to_back { pause } else { 0 },
            ));
            place.in_bursts += u64::from(self.since_kernel >= MIN_BURST);
        }
    }

    pub fn finish(self, ledger: &mut Ledger) {
        let all: u64 = self.places.values().map(|place| place.waste.count).sum();
        for (origin, AtPlace { waste, in_bursts }) in self.places {
            let is_bursty = 2 * in_bursts >= waste.count;
            if waste.count >= MIN_COPIES_AT_PLACE && (is_bursty || all >= MIN_SCATTERED_COPIES) {
                ledger.add(Fault::SmallTransfers, origin, waste);
            }
        }
    }
}
