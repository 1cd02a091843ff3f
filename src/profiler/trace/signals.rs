//! What lets the trace be finished when a signal handler calls `exit`.

use std::ffi::CStr;
use std::io::Write;

use crate::process::uncancellable;
use crate::sync::{Finally, poll_within_grace, sleep};

/// A writer that is asleep this many times in a row, a millisecond apart, waits for a lock that
/// was held when the signal came. Waiting for a processor or a disk is not sleep.
const STUCK_SAMPLES: u32 = 50;

/// Runs work that holds a lock which the writer needs. A signal waits until that is over.
pub fn put_off<T>(work: impl FnOnce() -> T) -> T {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut blocked, mut callers) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for own in [
            SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP,
        ] {
            libc::sigdelset(&mut blocked, own);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut callers);
        let _restore = Finally(|| {
            _ = libc::pthread_sigmask(libc::SIG_SETMASK, &callers, std::ptr::null_mut())
        });
        work()
    }
}

/// Polls until `is_done`, and returns false early if the thread that `writer` names is stuck. It
/// takes no lock and no memory.
pub fn await_writer(mut is_done: impl FnMut() -> bool, writer: impl Fn() -> u32) -> bool {
    let mut asleep = 0;
    poll_within_grace(|| {
        if is_done() || asleep >= STUCK_SAMPLES {
            return true;
        }
        asleep = if is_asleep(writer()) { asleep + 1 } else { 0 };
        if asleep > 2 {
            sleep(1000);
        }
        false
    });
    is_done()
}

fn is_asleep(thread: u32) -> bool {
    let (mut path, mut stat) = ([0; 48], [0_u8; 64]);
    let _ = write!(&mut path[..], "/proc/self/task/{thread}/stat");
    let path = CStr::from_bytes_until_nul(&path).unwrap_or_default();
    // SAFETY: the path is a C string, and the buffer has the size that is given.
    uncancellable(|| unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file >= 0 {
            libc::read(file, stat.as_mut_ptr().cast(), stat.len());
            libc::close(file);
        }
    });
    // The state follows the thread's name, which is in brackets.
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    after_name.is_some_and(|rest| rest.starts_with(b" S"))
}
