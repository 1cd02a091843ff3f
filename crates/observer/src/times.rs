//! Gives a traced operation its times: the library's where that does the work, or else the host's.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use offload_ompt::once::Gate;
use offload_ompt::region::Traced;
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Heard, Profiler};

pub struct Timed {
    traced: Traced,
    start: u64,
    /// The kind of the library's record of the same work, or 0 if there will be none.
    kind: u32,
}

thread_local! {
    /// The operation that libomptarget is asking its plugin for.
    static EXPECTED: ManuallyDrop<Cell<Option<Box<Timed>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Makes `timed` this thread's operation, and gives the one before, unless the library has taken it.
pub fn expect(timed: Option<Box<Timed>>) -> Option<Box<Timed>> {
    EXPECTED.with(|expected| expected.replace(timed))
}

impl Timed {
    pub fn begin(traced: Traced, kind: u32) -> Box<Self> {
        static LISTENING: Gate = Gate::new();
        if kind != 0 {
            let memory = OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE | OFFLOAD_KIND_TRANSFER;
            // If this fails, records have the host's times.
            LISTENING.pass(|| _ = profiler::attach::<Listener>(memory | OFFLOAD_KIND_KERNEL));
        }
        let start = profiler::now();
        Box::new(Self {
            traced,
            start,
            kind,
        })
    }

    pub fn finish_on_host(self, block: usize) {
        self.traced.finish(self.start..profiler::now(), block, 0);
    }
}

struct Listener;

impl Profiler for Listener {
    type Open = Timed;

    /// A record of another kind is of a step on the way, such as making room for a reduction.
    fn on_begin(record: Heard) -> Option<Box<Timed>> {
        let mut expected = expect(None);
        let is_implicit = record.flags & OFFLOAD_RECORD_IMPLICIT != 0;
        let taken = expected.take_if(|timed| timed.kind == record.kind && !is_implicit);
        expect(expected);
        taken
    }

    fn on_record(record: Heard, timed: Option<Box<Timed>>) {
        if let Some(timed) = timed {
            let times = record.start_ns..record.end_ns;
            timed
                .traced
                .finish(times, record.address as usize, record.grid[0]);
        }
    }
}
