//! Getting ahead of a tool's destructors when the process exits.
//!
//! Exit handlers and C++'s static destructors run in the reverse order of their registration. A tool
//! may construct an object as it is loaded, or at its first use in some callback. So our handler is
//! registered again after the first call of each of the tool's functions.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offload_support::process::{at_exit, call_out};

/// The tool's functions that are no event's callback. Their numbers are above those of events.
pub const BUFFER_REQUEST: u32 = 62;
pub const BUFFER_COMPLETE: u32 = 63;

static HANDLER: OnceLock<extern "C" fn()> = OnceLock::new();

/// `handler` will run several times.
pub fn run_before_destructors(handler: extern "C" fn()) {
    at_exit(*HANDLER.get_or_init(|| handler));
}

/// Calls the tool's function of that number.
#[inline]
pub fn enter_tool(function: u32, call: impl FnOnce()) {
    static CALLED: AtomicU64 = AtomicU64::new(0);
    call_out(call);
    let bit = 1 << function;
    if CALLED.load(Relaxed) & bit == 0
        && let Some(&handler) = HANDLER.get()
    {
        CALLED.fetch_or(bit, Relaxed);
        at_exit(handler);
    }
}
