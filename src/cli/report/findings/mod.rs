//! Work that a program could do without. docs/report.md has the rule for each kind.

mod advice;
mod blocks;
mod causes;
mod contents;
mod idle;
mod ledger;
mod overlap;
mod small;
mod tiny;
mod unchanged;
mod unused;
mod wording;

use std::collections::BTreeMap;

use super::analysis::Shared;
use super::analysis::streams::Streams;
use super::limits::LeftOut;
use super::operation::{Kind, Operation};
use super::sites::SiteId;
use super::summary::Process;
pub use ledger::Ledger;
use ledger::Waste;
pub use small::MAX_BYTES as MAX_SMALL_COPY_BYTES;
pub use wording::ranked;

/// Data up to this size is taken for a scalar, which a reduction maps anew for each kernel.
const MAX_SCALAR_BYTES: u64 = 64;
const MIN_SCALAR_REPEATS: u64 = 128;
const MIN_SINGLE_COPY_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    DuplicateTransfer,
    RoundTrip,
    UnchangedTransfer,
    UnusedTransfer,
    RepeatedAllocation,
    SmallTransfers,
    TinyKernels,
    NoOverlap,
    IdleDevice(idle::Activity),
}

/// A piece of the host's memory, as one device sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct HostData {
    device: i32,
    address: u64,
    bytes: u64,
    /// For scalars only: those of different functions share addresses on the stack.
    site: SiteId,
}

impl HostData {
    fn of(operation: &Operation) -> Self {
        let is_scalar = operation.bytes <= MAX_SCALAR_BYTES;
        Self {
            device: operation.device,
            address: operation.source,
            bytes: operation.bytes,
            site: if is_scalar {
                operation.origin.site
            } else {
                SiteId::default()
            },
        }
    }
}

/// Those of one process.
#[derive(Default)]
pub struct Detectors {
    ledger: Ledger,
    blocks: blocks::Blocks,
    contents: contents::Contents,
    unchanged: unchanged::Unchanged,
    unused: unused::Unused,
    small: small::Small,
    tiny: tiny::Tiny,
    idle: idle::Idle,
    overlap: BTreeMap<i32, overlap::Overlap>,
}

impl Detectors {
    pub fn as_issued(&mut self, operation: &Operation, shared: &mut Shared) {
        let ledger = &mut self.ledger;
        let is_hashed = operation.hash != 0 && operation.has_extent;
        match operation.kind {
            Kind::Alloc => self.blocks.allocate(operation, ledger, shared),
            Kind::Free => self.blocks.free(operation),
            Kind::ToDevice if is_hashed => {
                self.contents.send(operation, &self.blocks, ledger, shared)
            }
            Kind::ToHost if is_hashed => self.contents.bring_back(operation, shared),
            _ => {}
        }
        self.unchanged.add(operation, &self.blocks, ledger, shared);
        self.tiny.add(operation, shared);
        self.unused.add(operation, ledger, shared);
        self.small.add(operation, shared);
    }

    pub fn as_run(&mut self, operation: &Operation, shared: &mut Shared) {
        self.idle.add(operation, &mut self.ledger);
        let kind = operation.kind;
        if operation.is_selected && (kind.is_device_work() || kind == Kind::Synchronize) {
            self.overlap
                .entry(operation.device)
                .or_default()
                .add(operation, shared);
        }
    }

    /// `is_whole` if no operation is missing or out of its place.
    pub fn finish(
        mut self,
        process: &Process,
        is_whole: bool,
        devices: &BTreeMap<i32, Streams>,
        shared: &mut Shared,
    ) {
        let ledger = &mut self.ledger;
        self.unused.finish(process.exited, ledger);
        self.unchanged.finish(ledger);
        self.tiny.finish(ledger);
        self.small.finish(ledger);
        for (device, overlap) in self.overlap {
            if let Some(streams) = devices.get(&device) {
                overlap.finish(streams, process.elapsed_ns, ledger);
            }
        }
        let mut faults = ledger.entries.keys().map(|&(fault, _)| fault);
        // The gaps in which the host allocates are then that same waste.
        let told_already = (faults.any(|fault| fault == Fault::RepeatedAllocation))
            .then_some(Fault::IdleDevice(idle::Activity::Calls(Kind::Alloc)));
        for (&(fault, origin), &waste) in &ledger.entries {
            if fault.is_worth_telling(waste, process, is_whole) && Some(fault) != told_already {
                shared.findings.add(fault, origin, waste);
            }
        }
        shared.findings.take_needed_from(ledger);
        if ledger.has_overflowed || shared.findings.has_overflowed {
            shared.omissions.note(LeftOut::Findings);
        }
    }
}

impl Fault {
    fn is_worth_telling(self, waste: Waste, process: &Process, is_whole: bool) -> bool {
        match self {
            Self::DuplicateTransfer | Self::RoundTrip | Self::RepeatedAllocation => {
                waste.bytes / waste.count > MAX_SCALAR_BYTES || waste.count >= MIN_SCALAR_REPEATS
            }
            Self::SmallTransfers | Self::TinyKernels => true,
            Self::UnusedTransfer | Self::UnchangedTransfer => {
                is_whole && (waste.count > 1 || waste.bytes >= MIN_SINGLE_COPY_BYTES)
            }
            Self::NoOverlap => is_whole,
            Self::IdleDevice(_) => is_whole && idle::is_worth_telling(waste, process.elapsed_ns),
        }
    }
}
