//! All that depends on the order of a process's operations.
//!
//! They pass through two stages. The first has them as the host asked for them, which is an order
//! that their data could have flowed in. The second has them as they ran.

mod ranges;
mod reorder;
pub mod streams;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::findings::{Detectors, Ledger};
use super::limits::{LeftOut, Omissions, Room};
use super::operation::{Kind, Operation};
use super::sites::{SiteId, Sites};
use super::summary::Process;
use ranges::OpenRanges;
pub use ranges::RangeTotal;
use reorder::Reorder;
use streams::Streams;

/// What the analyses of all processes add to.
pub struct Shared {
    pub sites: Sites,
    pub ranges: FxHashMap<SiteId, RangeTotal>,
    pub findings: Ledger,
    pub omissions: Omissions,
    pub room: Room,
    stream_count: usize,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            sites: Sites::default(),
            ranges: FxHashMap::default(),
            findings: Ledger::default(),
            omissions: Omissions::default(),
            room: Room::for_one_of(1),
            stream_count: 0,
        }
    }
}

pub struct Analysis {
    as_issued: Reorder,
    as_run: Reorder,
    ranges: OpenRanges,
    devices: BTreeMap<i32, Streams>,
    detectors: Detectors,
    /// Some work is missing from its place, so nothing follows from the absence of work.
    has_gaps: bool,
}

impl Analysis {
    /// `has_gaps` if some of the process's events have gone to an earlier analysis.
    pub fn new(has_gaps: bool) -> Self {
        Self {
            as_issued: Reorder::by(|operation| match operation.kind {
                Kind::Range | Kind::Synchronize => operation.end,
                _ => operation.issued,
            }),
            as_run: Reorder::by(|operation| operation.start),
            ranges: OpenRanges::default(),
            devices: BTreeMap::new(),
            detectors: Detectors::default(),
            has_gaps,
        }
    }

    pub fn add(&mut self, operation: Operation, shared: &mut Shared) {
        if operation.kind == Kind::Range {
            self.ranges.announce(&operation, shared);
        }
        self.has_gaps |= !self.as_issued.push(operation) && operation.kind.is_device_work();
        self.advance(shared.room.reordered, shared);
    }

    fn advance(&mut self, capacity: usize, shared: &mut Shared) {
        let mut run_due =
            |as_run: &mut Reorder, capacity, detectors: &mut Detectors, shared: &mut Shared| {
                let Some(due) = as_run.take_due(capacity) else {
                    return;
                };
                for operation in due {
                    detectors.as_run(&operation, shared);
                    let is_wait = matches!(operation.kind, Kind::Synchronize | Kind::Wait);
                    if operation.is_selected && (is_wait || operation.kind.is_device_work()) {
                        self.devices
                            .entry(operation.device)
                            .or_default()
                            .add(&operation, shared);
                    }
                }
            };
        for mut operation in self.as_issued.take_due(capacity).into_iter().flatten() {
            if operation.range != 0 && operation.kind != Kind::Range {
                self.ranges.place(&mut operation, shared);
            }
            self.ranges.add(&operation, shared);
            self.detectors.as_issued(&operation, shared);
            self.has_gaps |= !self.as_run.push(operation) && operation.kind.is_device_work();
            run_due(
                &mut self.as_run,
                shared.room.reordered,
                &mut self.detectors,
                shared,
            );
        }
        run_due(&mut self.as_run, capacity, &mut self.detectors, shared);
    }

    /// Adds the process's findings to the shared ones, and returns the streams of each device.
    pub fn finish(mut self, process: &Process, shared: &mut Shared) -> BTreeMap<i32, Streams> {
        self.advance(0, shared);
        self.devices
            .values_mut()
            .for_each(|streams| streams.advance(u64::MAX));
        if self.has_gaps {
            shared.omissions.note(LeftOut::LateOperations);
        }
        let is_whole = !self.has_gaps && process.dropped == 0;
        self.detectors
            .finish(process, is_whole, &self.devices, shared);
        self.devices
    }
}
