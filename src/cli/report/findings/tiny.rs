//! Long rows of kernels so short that launching them costs more than their work.

use rustc_hash::FxHashMap;

use super::Fault;
use super::ledger::{Ledger, Waste, recall};
use crate::report::analysis::Shared;
use crate::report::operation::{Kind, Operation, Origin};

/// About what a launch on a GPU costs.
const MAX_KERNEL_NS: u64 = 10_000;
/// After a longer pause, the time goes to the host's work and not to launches.
const MAX_PAUSE_NS: u64 = 100_000;
const MIN_ROW: u64 = 16;
const MIN_KERNELS_AT_PLACE: u64 = 1000;
/// With more places than this, no one change would help.
const MAX_PLACES: usize = 8;

#[derive(Default)]
struct AtPlace {
    kernels: u64,
    in_rows: u64,
    shortest_ns: Option<u64>,
}

#[derive(Default)]
pub struct Tiny {
    places: FxHashMap<Origin, AtPlace>,
    row: u64,
    /// The places of the row's kernels, until they are enough.
    pending: Vec<Origin>,
    previous_end: u64,
}

impl Tiny {
    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        let kind = operation.kind;
        if kind.is_copy() || kind == Kind::HostFunction {
            return self.end_row();
        } else if kind != Kind::Kernel || !operation.is_selected {
            return;
        }
        let previous_end = std::mem::replace(&mut self.previous_end, operation.end);
        if operation.start.saturating_sub(previous_end) > MAX_PAUSE_NS {
            self.end_row();
        }
        let place = recall(&mut self.places, operation.origin, shared);
        place.kernels += 1;
        let Some(ns) = operation.duration().filter(|&ns| ns <= MAX_KERNEL_NS) else {
            return self.end_row();
        };
        place.shortest_ns = Some(place.shortest_ns.map_or(ns, |least| least.min(ns)));
        self.row += 1;
        self.pending.push(operation.origin);
        if self.row >= MIN_ROW {
            for origin in self.pending.drain(..) {
                (self.places.entry(origin)).and_modify(|place| place.in_rows += 1);
            }
        }
    }

    fn end_row(&mut self) {
        self.row = 0;
        self.pending.clear();
    }

    pub fn finish(mut self, ledger: &mut Ledger) {
        self.places.retain(|_, place| {
            place.in_rows >= MIN_KERNELS_AT_PLACE && 2 * place.in_rows >= place.kernels
        });
        if self.places.len() > MAX_PLACES {
            return;
        }
        for (origin, place) in self.places {
            // The shortest kernel stands for the fixed cost. The pauses hold the recorder's time.
            let waste = Waste {
                count: place.in_rows,
                bytes: 0,
                ns: place.in_rows * place.shortest_ns.unwrap_or(0),
                trips: place.in_rows,
            };
            ledger.add(Fault::TinyKernels, origin, waste);
        }
    }
}
