//! A thread's way into the runtime, and the one place where teardown runs.
//!
//! Teardown waits for other threads' pins and calls foreign code, so the thread must have no pin of
//! its own. A call that destroys something makes the handle stale and defers the rest, which runs
//! as the thread's outermost call returns. That is a different call only inside a callback.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use crate::Result;
use crate::backend::host;
use crate::error::bail;
use crate::process::{self, Origin};
use crate::sync::Finally;

type Teardowns = VecDeque<(Origin, Box<dyn FnOnce() + Send>)>;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static HAS_DEFERRED: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: ManuallyDrop<RefCell<Teardowns>> = const { ManuallyDrop::new(RefCell::new(VecDeque::new())) };
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of a call that may reach foreign code or destroy something.
#[inline(always)]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let _leave = Finally(|| DEPTH.set(depth));
    let result = body();
    if HAS_DEFERRED.get() && depth == 0 {
        tear_down();
    }
    result
}

/// Has `teardown` run at the end of the outermost [`enter`], after all that is deferred already.
pub fn defer(teardown: impl FnOnce() + Send + 'static) {
    DEFERRED.with(|deferred| {
        deferred
            .borrow_mut()
            .push_back((Origin::here(), Box::new(teardown)))
    });
    HAS_DEFERRED.set(true);
}

#[cold]
fn tear_down() {
    while HAS_DEFERRED.replace(false) {
        let teardowns = ManuallyDrop::new(DEFERRED.with(|deferred| deferred.take()));
        let run = move || {
            for (origin, teardown) in ManuallyDrop::into_inner(teardowns) {
                match origin.is_here() {
                    true => teardown(),
                    false => std::mem::forget(teardown),
                }
            }
        };
        // This thread may be running a stream's work, which teardown waits for. If no other thread
        // is to be had, the objects are leaked.
        match in_host_function() || host::is_worker() {
            true => _ = process::spawn(c"offload cleanup", || enter(run)),
            false => run(),
        }
    }
}

/// Runs a queued host function.
pub fn as_host_function<T>(function: impl FnOnce() -> T) -> T {
    let was_inside = IN_HOST_FUNCTION.replace(true);
    let _leave = Finally(|| IN_HOST_FUNCTION.set(was_inside));
    process::call_out(function)
}

#[inline(always)]
pub fn in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

/// A host function holds up its stream, so a wait from within one may never end.
#[inline]
pub fn refuse_in_host_function() -> Result<()> {
    if in_host_function() {
        bail!(
            InvalidArgument,
            "a queued host function must not use a device"
        );
    }
    Ok(())
}
