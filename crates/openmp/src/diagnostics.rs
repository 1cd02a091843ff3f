//! How the runtime ends a program that cannot go on.

use offload_support::process::uncancellable;
pub use offload_support::settings::say;

unsafe extern "C" {
    /// In glibc this flushes each stream as `exit` does, and leaves the streams open.
    safe fn fcloseall() -> libc::c_int;
}

/// Ends the program for a kernel that has called `exit`, or for the sanitizer. No exit handler runs,
/// since a handler may wait for a region that never ends.
pub fn exit_at_once(status: i32) -> ! {
    fcloseall();
    offload_sys::profiler::flush_finished();
    // SAFETY: it takes any status.
    unsafe { libc::_exit(status) }
}

/// OpenMP's runtime error termination. It aborts, so that a debugger stops at the construct, but
/// first writes out what the program and its profilers hold.
#[cold]
pub fn terminate(error: anyhow::Error) -> ! {
    if let Some(status) = offload_sanitizer::exit_status() {
        exit_at_once(status);
    }
    uncancellable(|| {
        fcloseall();
        say(format_args!("error: {error:#}"));
        offload_sys::profiler::flush_finished();
    });
    std::process::abort()
}
