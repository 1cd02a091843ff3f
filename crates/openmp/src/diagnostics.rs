//! How the runtime ends a program that cannot go on.

use offload_support::process::uncancellable;
pub use offload_support::settings::say;

/// OpenMP's runtime error termination. It aborts, so that a debugger stops at the construct, but
/// first writes out what the program and its profilers hold.
#[cold]
pub fn terminate(error: anyhow::Error) -> ! {
    unsafe extern "C" {
        /// In glibc this flushes each stream as `exit` does, and leaves the streams open.
        safe fn fcloseall() -> libc::c_int;
    }
    uncancellable(|| {
        fcloseall();
        say(format_args!("error: {error:#}"));
        offload_sys::profiler::flush_finished();
    });
    std::process::abort()
}
