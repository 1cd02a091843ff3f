//! The running sums for one process.

use std::collections::BTreeMap;

use super::analysis::{Analysis, Shared};
use super::busy::Busy;
use super::device::{DeviceTally, Listing};
use super::operation::Operation;
use super::selection::Scope;
use super::summary::{AddUp, Process};

#[derive(Default)]
pub struct ProcessTally {
    pub process: Process,
    pub is_named: bool,
    pub scope: Scope,
    pub devices: BTreeMap<i32, DeviceTally>,
    pub analysis: Option<Box<Analysis>>,
    pub was_analysed: bool,
    first_and_last: Option<(u64, u64)>,
    /// With `--range`, the time in those ranges and in the work that they asked for.
    in_ranges: Busy,
}

impl ProcessTally {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }

    pub fn note_time(&mut self, start: u64, end: u64) {
        let (first, last) = self.first_and_last.unwrap_or((start, end));
        self.first_and_last = Some((first.min(start), last.max(end)));
    }

    /// For an operation that is selected.
    pub fn add_span(&mut self, operation: &Operation) {
        let (start, end) = (
            self.scope.clip(operation.start),
            self.scope.clip(operation.end),
        );
        if self.scope.is_of_ranges() {
            self.in_ranges.add(start, end);
        }
        if operation.kind.is_device_work() {
            let device = self.devices.entry(operation.device).or_default();
            device.busy.add(start, end);
            device.is_used = true;
            device.has_untimed |= !operation.is_timed;
        }
    }

    /// Ends the analysis, and gives back most memory. More events may come all the same.
    pub fn settle(&mut self, shared: &mut Shared) {
        let (first, last) = self.first_and_last.unwrap_or((0, 0));
        self.process.elapsed_ns = match self.scope.is_of_ranges() {
            true => self.in_ranges.settle(),
            false => self.scope.clip(last) - self.scope.clip(first),
        };
        (self.devices.values_mut()).for_each(|device| _ = device.busy.settle());
        let Some(analysis) = self.analysis.take() else {
            return;
        };
        self.was_analysed = true;
        for (number, streams) in analysis.finish(&self.process, shared) {
            if let Some(device) = self.devices.get_mut(&number) {
                device.overlap_ns.add_up(streams.overlap_ns);
                device.streams.extend(streams.by_number);
            }
        }
    }

    /// It must have been settled.
    pub fn finish(self, listing: Listing) -> Process {
        let mut process = self.process;
        (process.place.first_ns, process.place.last_ns) = self.first_and_last.unzip();
        let elapsed_ns = process.elapsed_ns;
        let finish =
            |(number, tally): (i32, DeviceTally)| tally.finish(number, elapsed_ns, listing);
        process.devices = self.devices.into_iter().map(finish).collect();
        process
    }
}
