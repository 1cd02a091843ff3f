//! Notices that the process has begun to exit, before any library is unregistered for that.
//!
//! The compiler unregisters a library from an exit handler, just as it does at `dlclose`. But at exit
//! other handlers and destructors are still to come, and may use the library's kernels and data.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use offload_support::process::{at_exit, is_interrupted, keep_mapped, this_thread, thread_id};

use crate::library;

/// The thread that runs the exit handlers, or 0.
static EXITING_THREAD: AtomicUsize = AtomicUsize::new(0);

/// Called as a library registers. The main thread's own destructors run first of all when that thread
/// exits, which covers libraries that the program has not used by then.
pub fn watch_main_thread() {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            begin();
        }
    }
    thread_local!(static WATCH: Watch = const { Watch });
    if thread_id() == std::process::id() {
        let _ = WATCH.try_with(|_| ());
    }
}

/// Called before libraries are loaded on a device. Exit handlers run from the last to the first, so
/// this one comes before the compiler's, whichever thread exits.
pub fn watch() {
    static WATCHED_GENERATION: AtomicU64 = AtomicU64::new(0);
    let generation = library::generation();
    if WATCHED_GENERATION.swap(generation, Relaxed) != generation {
        at_exit(begin);
    }
}

/// From here on the registered libraries stay as they are, whoever closes them.
extern "C" fn begin() {
    // A signal handler may have interrupted this very thread under one of our locks.
    if EXITING_THREAD.swap(this_thread(), Release) != 0 || offload_support::sync::holds_lock() {
        return;
    }
    let may_call_loader = !is_interrupted();
    library::keep_all(|id| {
        if may_call_loader {
            keep_mapped(id);
        }
    });
}

#[inline]
pub fn has_begun() -> bool {
    EXITING_THREAD.load(Acquire) != 0
}

pub fn is_this_threads() -> bool {
    EXITING_THREAD.load(Acquire) == this_thread()
}
