//! Tells the tool of a construct and of the operations in it, in the form that the tool has chosen.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::abi::{self, BEGIN, Data, DataOp, Details, END, Target};
use crate::callbacks::{self, data_op_emi};
use crate::device::Device;
use crate::trace::Pending;

bitflags::bitflags! {
    /// How a list item is mapped.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct MapFlags: u32 {
        const TO = abi::MAP_TO;
        const FROM = abi::MAP_FROM;
        const ALLOC = abi::MAP_ALLOC;
        const RELEASE = abi::MAP_RELEASE;
        const DELETE = abi::MAP_DELETE;
        const IMPLICIT = abi::MAP_IMPLICIT;
    }
}

/// For a region or an operation, unless the tool chooses its own.
pub fn new_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// A construct as the tool sees it. A routine such as `omp_target_alloc` has one too, with id 0.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub own_id: u64,
    /// The tool's `target_data`.
    pub data: &'a Data,
    pub target_task: Option<&'a Data>,
}

/// What only the callbacks of the construct itself are told.
#[derive(Clone, Copy, Default)]
pub struct Construct<'a> {
    pub kind: u32,
    pub device: i32,
    pub task: Option<&'a Data>,
    pub code: usize,
}

/// What an operation does. Its id and its end time are filled in here.
#[derive(Clone, Copy)]
pub enum Work {
    Data(DataOp),
    /// With the number of teams that was asked for.
    Kernel(u32),
}

/// The trace record of an operation that is not over.
pub struct Traced {
    pending: Pending,
    id: u64,
    work: Work,
}

impl Traced {
    /// `block` counts for an allocation, and `granted_teams` for a kernel.
    pub fn finish(self, times: Range<u64>, block: usize, granted_teams: u32) {
        let (id, end_time) = (self.id, times.end);
        let details = match self.work {
            Work::Data(mut data_op) => {
                (data_op.id, data_op.end_time) = (id, end_time);
                if self.work.is_allocation() {
                    data_op.to = block;
                }
                Details { data_op }
            }
            Work::Kernel(requested_teams) => Details {
                kernel: abi::Kernel {
                    id,
                    requested_teams,
                    granted_teams,
                    end_time,
                },
            },
        };
        self.pending.finish(times.start, details);
    }
}

impl Work {
    pub fn is_allocation(self) -> bool {
        matches!(self, Self::Data(own) if own.kind & !abi::ASYNC == abi::ALLOC)
    }
}

impl Region<'_> {
    /// A tool matches records to regions by the id that it chose, if it chose any.
    pub fn id(self) -> u64 {
        match self.data.load(Relaxed) {
            0 => self.own_id,
            chosen => chosen,
        }
    }

    pub fn tell_target(self, endpoint: u32, construct: Construct) {
        let Construct {
            kind,
            device,
            task,
            code,
        } = construct;
        if !callbacks::target_emi(
            kind,
            endpoint,
            device,
            task,
            self.target_task,
            self.data,
            code,
        ) {
            self.data.store(self.own_id, Relaxed);
            callbacks::target(kind, endpoint, device, task, self.own_id, code);
        }
    }

    pub fn trace_target(
        self,
        endpoint: u32,
        construct: Construct,
        device: &Device,
        time: impl FnOnce() -> u64,
    ) {
        if let Some(pending) = device.trace.begin(abi::TARGET, self.id()) {
            let target = Target {
                kind: construct.kind,
                endpoint,
                device: construct.device,
                task_id: construct.task.map_or(0, |task| task.load(Relaxed)),
                region_id: self.id(),
                code: construct.code,
            };
            pending.finish(time(), Details { target });
        }
    }

    /// A plain callback comes once: at the beginning, or for an allocation when its address is known.
    pub fn tell_operation(self, endpoint: u32, id: &Data, work: Work) {
        let is_plain = endpoint & if work.is_allocation() { END } else { BEGIN } != 0;
        let (task, data) = (self.target_task, self.data);
        match work {
            Work::Kernel(teams) => {
                if !callbacks::submit_emi(endpoint, data, id, teams) && is_plain {
                    callbacks::submit(self.id(), id.load(Relaxed), teams);
                }
            }
            Work::Data(own) => {
                let (kind, size, code) = (own.kind, own.size, own.code);
                let (from, to, a, b) = (own.from, own.to, own.from_device, own.to_device);
                if !data_op_emi(endpoint, task, data, id, kind, from, a, to, b, size, code)
                    && is_plain
                {
                    let (region, id) = (self.id(), id.load(Relaxed));
                    callbacks::data_op(region, id, kind, from, a, to, b, size, code);
                }
            }
        }
    }

    /// Call this after the operation's first callback, in which the tool may choose both ids.
    pub fn trace_operation(self, device: &Device, id: &Data, work: Work) -> Option<Traced> {
        let event = match work {
            Work::Data(_) => abi::DATA_OP,
            Work::Kernel(_) => abi::SUBMIT,
        };
        let (pending, id) = (device.trace.begin(event, self.id())?, id.load(Relaxed));
        Some(Traced { pending, id, work })
    }

    /// Each item has a callback of its own, which the specification allows.
    pub(crate) fn tell_map(self, [host, device, size]: &[usize; 3], flags: MapFlags, code: usize) {
        if !callbacks::map_emi(self.data, 1, host, device, size, &flags.bits(), code) {
            callbacks::map(self.id(), 1, host, device, size, &flags.bits(), code);
        }
    }
}
