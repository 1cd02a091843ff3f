//! A device's trace. Its buffers are filled by `crates/observer/trace.c`, which the observer of
//! LLVM's runtime uses too.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;

use super::abi::{Details, Lookup, TraceRecord};

/// A `trace_t *`, which is never freed. The tool knows the device by it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Trace(NonZeroUsize);

unsafe extern "C" {
    pub safe fn trace_set_clock(runtime_lookup: Lookup);
    pub fn trace_lookup(name: *const c_char) -> *const c_void;
    /// By it the observer knows that it need only pass our callbacks on.
    pub safe fn trace_documentation() -> *const c_char;
    safe fn trace_new(device: i32, processors: u32) -> Option<Trace>;
    safe fn trace_close(trace: Trace);
    safe fn trace_prepare(
        trace: Trace,
        event: u32,
        region: u64,
        record: &mut MaybeUninit<TraceRecord>,
    ) -> bool;
    safe fn trace_add(trace: Trace, record: &TraceRecord);
    safe fn trace_await(trace: Trace, change: i32);
}

impl Trace {
    pub fn new(device: i32, processors: u32) -> Option<Self> {
        trace_new(device, processors)
    }

    pub fn handle(self) -> usize {
        self.0.get()
    }

    /// Hands the tool its last records.
    pub fn close(self) {
        trace_close(self);
    }

    /// Starts a record of an event in its plain form, if the tool wants either form now.
    pub fn start(self, event: u32, region_id: u64) -> Option<Started> {
        let mut record = MaybeUninit::uninit();
        trace_prepare(self, event, region_id, &mut record).then(|| {
            trace_await(self, 1);
            // SAFETY: it was filled in.
            Started(self, unsafe { record.assume_init() })
        })
    }
}

/// A record that a flush waits for.
pub struct Started(Trace, TraceRecord);

impl Started {
    pub fn finish(self, time: u64, details: Details) {
        trace_add(
            self.0,
            &TraceRecord {
                time,
                details,
                ..self.1
            },
        );
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        trace_await(self.0, -1);
    }
}
