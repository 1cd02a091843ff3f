//! Streams that take turns on a device, and never work at the same time.

use rustc_hash::FxHashMap;

use super::Fault;
use super::ledger::{Ledger, Waste, recall};
use crate::report::analysis::Shared;
use crate::report::analysis::streams::Streams;
use crate::report::operation::{Kind, Operation, Origin};
use crate::report::summary::AddUp;

/// With fewer changes of stream, the streams may belong to phases that must follow one another.
const MIN_SWITCHES: u64 = 3;
const MAX_OVERLAP_PERCENT: u64 = 2;
const MIN_PERCENT_OF_RUN: u64 = 10;
/// If copies take this much of the work, the streams are there to hide them.
const MIN_COPY_PERCENT: u64 = 10;
const MIN_GAIN_NS: u64 = 1_000_000;

/// The work on one device's streams, in the order of its starts.
#[derive(Default)]
pub struct Overlap {
    all: Waste,
    kernel_ns: u64,
    to_device_ns: u64,
    to_host_ns: u64,
    has_untimed: bool,
    latest_stream: u64,
    switches: u64,
    /// For how long the host waited at each place, and how long the work from there took.
    places: FxHashMap<Origin, (u64, u64)>,
}

impl Overlap {
    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        let (kind, ns) = (operation.kind, operation.ns());
        if kind == Kind::Synchronize {
            return recall(&mut self.places, operation.origin, shared)
                .0
                .add_up(ns);
        } else if operation.stream == 0 {
            return;
        }
        recall(&mut self.places, operation.origin, shared)
            .1
            .add_up(ns);
        self.all.add(Waste::of(operation));
        self.has_untimed |= !operation.is_timed;
        let previous = std::mem::replace(&mut self.latest_stream, operation.stream);
        self.switches += u64::from(![0, operation.stream].contains(&previous));
        match kind {
            Kind::ToDevice => self.to_device_ns.add_up(ns),
            Kind::ToHost => self.to_host_ns.add_up(ns),
            _ => self.kernel_ns.add_up(ns),
        }
    }

    pub fn finish(self, streams: &Streams, elapsed_ns: u64, ledger: &mut Ledger) {
        let work_ns = self.all.ns;
        let queued = streams
            .by_number
            .range(1..)
            .map(|(_, stream)| stream.busy_ns);
        let mut shortest = queued.max().unwrap_or(work_ns);
        // Kernels that fill the device cannot overlap each other, nor can copies in one direction.
        if work_ns.saturating_sub(self.kernel_ns) >= work_ns / 100 * MIN_COPY_PERCENT {
            shortest = shortest
                .max(self.kernel_ns)
                .max(self.to_device_ns)
                .max(self.to_host_ns);
        }
        let ns = work_ns.saturating_sub(shortest);
        let is_sure = !self.has_untimed
            && self.switches >= MIN_SWITCHES
            && streams.overlap_ns <= work_ns / 100 * MAX_OVERLAP_PERCENT
            && ns >= MIN_GAIN_NS.max(elapsed_ns / 100 * MIN_PERCENT_OF_RUN);
        let longest_wait = self
            .places
            .into_iter()
            .max_by_key(|&(origin, times)| (times, origin));
        if let Some((origin, _)) = longest_wait.filter(|_| is_sure) {
            ledger.add(
                Fault::NoOverlap,
                origin,
                Waste {
                    ns,
                    trips: 0,
                    ..self.all
                },
            );
        }
    }
}
