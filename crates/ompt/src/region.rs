//! Tells the tool of a construct and of the operations in it, in the form that the tool has chosen.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::abi::{self, BEGIN, Data, DataOp, Details, END, Target};
use crate::callbacks;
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
    pub fn tell_data_op(self, endpoint: u32, id: &Data, operation: DataOp) {
        let DataOp {
            kind,
            from,
            from_device,
            to,
            to_device,
            size,
            code,
            ..
        } = operation;
        let (task, data) = (self.target_task, self.data);
        let plain_endpoint = if kind & !abi::ASYNC == abi::ALLOC {
            END
        } else {
            BEGIN
        };
        if !callbacks::data_op_emi(
            endpoint,
            task,
            data,
            id,
            kind,
            from,
            from_device,
            to,
            to_device,
            size,
            code,
        ) && endpoint & plain_endpoint != 0
        {
            let (region, id) = (self.id(), id.load(Relaxed));
            callbacks::data_op(
                region,
                id,
                kind,
                from,
                from_device,
                to,
                to_device,
                size,
                code,
            );
        }
    }

    pub fn tell_submit(self, endpoint: u32, id: &Data, teams: u32) {
        if !callbacks::submit_emi(endpoint, self.data, id, teams) && endpoint & BEGIN != 0 {
            callbacks::submit(self.id(), id.load(Relaxed), teams);
        }
    }

    /// Starts the trace record of an operation: `event` is `DATA_OP` or `SUBMIT`.
    pub fn trace_operation(self, event: u32, device: &Device) -> Option<Pending> {
        device.trace.begin(event, self.id())
    }

    /// Each item has a callback of its own, which the specification allows.
    pub(crate) fn tell_map(self, [host, device, size]: &[usize; 3], flags: MapFlags, code: usize) {
        if !callbacks::map_emi(self.data, 1, host, device, size, &flags.bits(), code) {
            callbacks::map(self.id(), 1, host, device, size, &flags.bits(), code);
        }
    }
}
