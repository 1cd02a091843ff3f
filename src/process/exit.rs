//! The process's exit, which a signal handler may start at any instruction.

use std::{mem, ptr};

use super::callout::call_loader;
use super::thread::is_own_thread;
use crate::sync::holds_lock;

/// Runs `handler` when the process exits.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    call_loader(|| unsafe { libc::atexit(handler) });
}

/// Whether this thread may be in a signal handler, with one of our locks or `malloc`'s still held
/// beneath it. A signal is blocked while its handler runs.
pub fn is_interrupted() -> bool {
    // SAFETY: both structs are plain data, and nothing is changed.
    unsafe {
        let (mut blocked, mut action): (_, libc::sigaction) = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        let is_being_handled = |signal| {
            libc::sigismember(&blocked, signal) == 1
                && libc::sigaction(signal, ptr::null(), &mut action) == 0
                && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
        };
        holds_lock() || !is_own_thread() && (1..=libc::SIGRTMAX()).any(is_being_handled)
    }
}
