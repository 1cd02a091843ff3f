//! The ranges that are open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::names::Domain;
use abi::*;

#[allow(non_camel_case_types)]
type offload_status_t = i32;

#[allow(dead_code, non_camel_case_types)]
#[path = "../../../src/abi/profiler.rs"]
mod abi;

unsafe extern "C" {
    fn profiler_begin(record: *mut offload_record_t) -> offload_status_t;
    fn profiler_end(record: *const offload_record_t) -> offload_status_t;
    fn profiler_report(record: *const offload_record_t) -> offload_status_t;
}

thread_local! {
    /// It has no destructor, since programs pop ranges in their own destructors and exit handlers.
    static PUSHED: ManuallyDrop<RefCell<Vec<(Domain, Range)>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

struct Range {
    record: offload_record_t,
    _name: CString,
}

// Its one pointer is to its own name.
unsafe impl Send for Range {}

impl Range {
    fn begin(name: CString, flags: u32) -> Self {
        let mut record = record_of(OFFLOAD_KIND_RANGE, &name);
        record.flags = flags;
        unsafe { profiler_begin(&mut record) };
        Self {
            record,
            _name: name,
        }
    }

    fn end(self) {
        unsafe { profiler_end(&self.record) };
    }
}

fn record_of(kind: u32, name: &CStr) -> offload_record_t {
    offload_record_t {
        struct_size: size_of::<offload_record_t>(),
        kind,
        name: name.as_ptr(),
        ..unsafe { std::mem::zeroed() }
    }
}

pub fn mark(name: &CStr) {
    unsafe { profiler_report(&record_of(OFFLOAD_KIND_MARK, name)) };
}

fn depth(pushed: &[(Domain, Range)], domain: Domain) -> c_int {
    pushed.iter().filter(|(other, _)| *other == domain).count() as c_int
}

/// Returns the range's depth within its domain, counting from 0.
pub fn push(domain: Domain, name: CString) -> c_int {
    let range = Range::begin(name, 0);
    PUSHED.with(|pushed| {
        let mut pushed = pushed.borrow_mut();
        pushed.push((domain, range));
        depth(&pushed, domain) - 1
    })
}

/// Returns the depth that the range had, or -1 if there is none.
pub fn pop(domain: Domain) -> c_int {
    let popped = PUSHED.with(|pushed| {
        let mut pushed = pushed.borrow_mut();
        let last = pushed.iter().rposition(|(other, _)| *other == domain)?;
        let (_, range) = pushed.remove(last);
        // Domains need not nest in each other, and the next range must not lead back into this one.
        if let Some((_, next)) = pushed.get_mut(last) {
            next.record.range = range.record.range;
        }
        if pushed.is_empty() {
            // So that a thread leaves nothing behind.
            *pushed = Vec::new();
        }
        Some((range, depth(&pushed, domain)))
    });
    popped.map_or(-1, |(range, depth)| {
        range.end();
        depth
    })
}

fn started() -> MutexGuard<'static, BTreeMap<u64, Range>> {
    static STARTED: Mutex<BTreeMap<u64, Range>> = Mutex::new(BTreeMap::new());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Begins a range that may end on any thread, and returns its id.
pub fn start(name: CString) -> u64 {
    let range = Range::begin(name, OFFLOAD_RECORD_DETACHED);
    let id = range.record.correlation;
    started().insert(id, range);
    id
}

pub fn end(id: u64) {
    let range = started().remove(&id);
    range.into_iter().for_each(Range::end);
}
