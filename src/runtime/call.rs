//! A thread's way into the runtime, and the one place where teardown runs.
//!
//! Teardown waits for other threads' pins and calls foreign code, so the thread must have no pin of
//! its own. A call that destroys something makes the handle stale and defers the rest, which runs
//! as the thread's outermost call returns. That is a different call only inside a callback.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use crate::Result;
use crate::backend::host::{self, exiting};
use crate::error::bail;
use crate::process::{self, Origin};
use crate::sync::{Finally, poll_within_grace};

/// The order of a thread's teardown. Another thread's last stop waits for the first stage alone, so
/// that never queues behind a wait for the loader's lock, or for the other thread.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    /// Streams, events and modules.
    Objects,
    /// The images that the system's loader holds.
    Loader,
    Devices,
}

struct Teardown {
    stage: Stage,
    origin: Origin,
    run: Box<dyn FnOnce() + Send>,
}

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// How far an outermost call tears down. The loader cannot close one image within another's close.
    static LAST_STAGE: Cell<Stage> = const { Cell::new(Stage::Devices) };
    static HAS_DEFERRED: Cell<bool> = const { Cell::new(false) };
    static DEFERRED: ManuallyDrop<RefCell<VecDeque<Teardown>>> = const { ManuallyDrop::new(RefCell::new(VecDeque::new())) };
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of a call that may reach foreign code or destroy something.
#[inline(always)]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let _leave = Finally(|| DEPTH.set(depth));
    let result = body();
    if HAS_DEFERRED.get() && depth == 0 {
        tear_down(LAST_STAGE.get());
    }
    result
}

/// Has `teardown` run at the end of the outermost [`enter`], after all that is deferred to the same
/// stage or an earlier one.
pub fn defer(stage: Stage, teardown: impl FnOnce() + Send + 'static) {
    push(Teardown {
        stage,
        origin: Origin::here(),
        run: Box::new(teardown),
    });
}

/// Runs work that takes the loader's lock, for a caller with no pin. That lock's holder may be in a
/// last stop, waiting for objects that this thread has yet to tear down. So those go first, and
/// those that the images' constructors and destructors destroy go as their own calls return.
pub fn enter_loader<T>(work: impl FnOnce() -> T) -> T {
    if DEPTH.get() != 1 {
        return work();
    }
    tear_down(Stage::Objects);
    DEPTH.set(0);
    let last = LAST_STAGE.replace(Stage::Objects);
    let _return = Finally(|| {
        DEPTH.set(1);
        LAST_STAGE.set(last);
    });
    work()
}

fn push(teardown: Teardown) {
    DEFERRED.with(|deferred| {
        let mut deferred = deferred.borrow_mut();
        let place = deferred.partition_point(|other| other.stage <= teardown.stage);
        deferred.insert(place, teardown);
    });
    HAS_DEFERRED.set(true);
}

fn pop(last: Stage) -> Option<Teardown> {
    let mut all = take_all();
    let is_due = all.front().is_some_and(|first| first.stage <= last);
    let first = is_due.then(|| all.pop_front()).flatten();
    if !all.is_empty() {
        HAS_DEFERRED.set(true);
        DEFERRED.with(|deferred| deferred.replace(all));
    }
    first
}

fn take_all() -> VecDeque<Teardown> {
    HAS_DEFERRED.set(false);
    DEFERRED.with(|deferred| deferred.take())
}

/// Runs what is deferred to the stages up to `last`.
#[cold]
fn tear_down(last: Stage) {
    if !HAS_DEFERRED.get() {
        return;
    } else if in_host_function() || host::is_worker() {
        // This thread may be running a stream's work, which teardown waits for.
        hand_over(|| {});
    } else if last == Stage::Devices && (exiting::has_given_up() || exiting::may_hold_up_a_kernel())
    {
        let is_done = Arc::new(AtomicBool::new(false));
        let shared = is_done.clone();
        hand_over(move || shared.store(true, Release));
        if !poll_within_grace(|| exiting::has_given_up() || is_done.load(Acquire)) {
            exiting::give_up();
        }
    }
    while let Some(Teardown { origin, run, .. }) = pop(last) {
        match origin.is_here() {
            true => run(),
            false => std::mem::forget(run),
        }
    }
}

/// Has another thread run all that is deferred. If none is to be had, the objects are leaked.
fn hand_over(afterwards: impl FnOnce() + Send + 'static) {
    let all = ManuallyDrop::new(take_all());
    process::spawn(c"offload cleanup", move || {
        enter(|| ManuallyDrop::into_inner(all).into_iter().for_each(push));
        afterwards();
    });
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
