//! The ranges that are open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::mem::ManuallyDrop;

use offload_support::process::PerProcess;
use offload_support::sync::Mutex;
use offload_sys::profiler::{self, Record};

use crate::names::Domain;

/// The ranges that may end on any thread, by their ids.
static STARTED: PerProcess<Mutex<BTreeMap<u64, Range>>> = PerProcess::new();

thread_local! {
    /// It has no destructor, since programs pop ranges in their own destructors and exit handlers.
    static PUSHED: ManuallyDrop<RefCell<Vec<(Domain, Range)>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// It ends when it is dropped.
struct Range {
    open: profiler::Range,
    _name: CString,
}

// SAFETY: the record's one pointer is to the name beside it.
unsafe impl Send for Range {}

impl Range {
    fn begin(name: CString, is_detached: bool) -> Self {
        let record = Record {
            name: name.as_ptr(),
            ..Record::default()
        };
        // SAFETY: the name is dropped after the range.
        let open = unsafe { profiler::Range::begin(record, is_detached) };
        Self { open, _name: name }
    }
}

fn depth(pushed: &[(Domain, Range)], domain: Domain) -> c_int {
    pushed.iter().filter(|(other, _)| *other == domain).count() as c_int
}

/// Returns the range's depth within its domain, counting from 0.
pub fn push(domain: Domain, name: CString) -> c_int {
    let range = Range::begin(name, false);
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
            next.open.outlive(&range.open);
        }
        if pushed.is_empty() {
            // So that a thread leaves nothing behind.
            *pushed = Vec::new();
        }
        Some((range, depth(&pushed, domain)))
    });
    // The range ends here, where a profiler may use NVTX in turn.
    popped.map_or(-1, |(_range, depth)| depth)
}

/// Begins a range that may end on any thread, and returns its id.
pub fn start(name: CString) -> u64 {
    let range = Range::begin(name, true);
    let id = range.open.id();
    // Ranges that no profiler wants all have id 0.
    let _replaced = STARTED.get().lock().insert(id, range);
    id
}

pub fn end(id: u64) {
    // The range ends after the lock is released.
    let _range = STARTED.get().lock().remove(&id);
}
