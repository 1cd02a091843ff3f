//! The one rule for foreign code: drivers, callbacks, kernels and the loader are entered through
//! this file, with no lock held and with cancellation put off.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::fork::ForkHandlers;
use crate::sync::{Finally, holds_lock, poll_until, poll_within_grace};

/// Threads that we have in the loader.
static IN_LOADER: AtomicU32 = AtomicU32::new(0);
/// Threads that are about to fork. No thread enters the loader meanwhile.
static FORKING: AtomicU32 = AtomicU32::new(0);

/// Runs code that is not ours.
#[inline(always)]
pub fn call_out<T>(foreign: impl FnOnce() -> T) -> T {
    debug_assert!(!holds_lock(), "foreign code is called under a lock");
    uncancellable(foreign)
}

/// Puts off a `pthread_cancel` of this thread, which would abort the process if it unwound us.
#[inline(always)]
pub fn uncancellable<T>(work: impl FnOnce() -> T) -> T {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, old: Option<&mut c_int>) -> c_int;
    }
    let mut callers = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, Some(&mut callers));
    let _restore = Finally(|| {
        if callers != PTHREAD_CANCEL_DISABLE {
            pthread_setcancelstate(callers, None);
        }
    });
    work()
}

/// Runs code that calls the loader. A fork waits for it, since a child cannot use a loader that
/// was in mid-change.
pub fn call_loader<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn before_fork() {
        FORKING.fetch_add(1, SeqCst);
        // The fork may come from a constructor, and so hold up those that it waits for.
        poll_within_grace(|| IN_LOADER.load(SeqCst) == 0);
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        [&FORKING, &IN_LOADER]
            .iter()
            .for_each(|count| count.store(0, SeqCst));
    }
    static GATE: ForkHandlers = ForkHandlers::new(before_fork, in_parent, in_child);
    GATE.install();
    // In the child of a constructor's fork, the count is 0 already.
    let leave = || _ = IN_LOADER.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    loop {
        IN_LOADER.fetch_add(1, SeqCst);
        let inside = Finally(leave);
        if FORKING.load(SeqCst) == 0 {
            return call_out(work);
        }
        drop(inside);
        poll_until(|| FORKING.load(SeqCst) == 0);
    }
}

/// Keeps the library that holds `code` loaded for good, whoever closes it.
pub fn keep_mapped(code: usize) {
    // SAFETY: `about` is plain data. With `RTLD_NOLOAD` nothing is loaded, and so nothing runs.
    call_loader(|| unsafe {
        let mut about: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(code as *const c_void, &mut about) != 0 {
            libc::dlopen(about.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    });
}

#[cfg(all(test, debug_assertions, not(loom)))]
mod tests {
    #[test]
    #[should_panic(expected = "foreign code is called under a lock")]
    fn foreign_code_under_a_lock_is_caught() {
        let lock = crate::sync::Mutex::<()>::default();
        let _held = lock.lock();
        super::call_out(|| ());
    }
}
