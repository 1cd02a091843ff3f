//! Gives a traced operation its times: the library's where that does the work, or else the host's.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use offload_ompt::abi::{DataOp, Details, Kernel};
use offload_ompt::once::Gate;
use offload_ompt::trace::Pending;
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Heard, Profiler};

#[derive(Clone, Copy)]
pub enum Work {
    Data(DataOp),
    Kernel(Kernel),
}

pub struct Traced {
    pending: Pending,
    work: Work,
    start: u64,
    /// The kind of the library's record of the same work, or 0 if there will be none.
    kind: u32,
}

thread_local! {
    /// The operation that libomptarget is asking its plugin for.
    static EXPECTED: ManuallyDrop<Cell<Option<Box<Traced>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Makes `traced` this thread's operation, and gives the one before, unless the library has taken it.
pub fn expect(traced: Option<Box<Traced>>) -> Option<Box<Traced>> {
    EXPECTED.with(|expected| expected.replace(traced))
}

impl Traced {
    pub fn begin(pending: Pending, work: Work, kind: u32) -> Box<Self> {
        static LISTENING: Gate = Gate::new();
        if kind != 0 {
            let memory = OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE | OFFLOAD_KIND_TRANSFER;
            // If this fails, records have the host's times.
            LISTENING.pass(|| _ = profiler::attach::<Listener>(memory | OFFLOAD_KIND_KERNEL));
        }
        let start = profiler::now();
        Box::new(Self {
            pending,
            work,
            start,
            kind,
        })
    }

    /// `block` is an allocation's result.
    pub fn finish_on_host(self, block: Option<usize>) {
        let start = self.start;
        self.finish(start, profiler::now(), block, 0);
    }

    fn finish(self, start: u64, end_time: u64, block: Option<usize>, granted_teams: u32) {
        let details = match self.work {
            Work::Data(own) => Details {
                data_op: DataOp {
                    end_time,
                    to: block.unwrap_or(own.to),
                    ..own
                },
            },
            Work::Kernel(own) => Details {
                kernel: Kernel {
                    end_time,
                    granted_teams,
                    ..own
                },
            },
        };
        self.pending.finish(start, details);
    }
}

struct Listener;

impl Profiler for Listener {
    type Open = Traced;

    /// A record of another kind is of a step on the way, such as making room for a reduction.
    fn on_begin(record: Heard) -> Option<Box<Traced>> {
        let mut expected = expect(None);
        let is_implicit = record.flags & OFFLOAD_RECORD_IMPLICIT != 0;
        let taken = expected.take_if(|traced| traced.kind == record.kind && !is_implicit);
        expect(expected);
        taken
    }

    fn on_record(record: Heard, traced: Option<Box<Traced>>) {
        if let Some(traced) = traced {
            let block = (record.kind == OFFLOAD_KIND_ALLOC).then_some(record.address as usize);
            traced.finish(record.start_ns, record.end_ns, block, record.grid[0]);
        }
    }
}
