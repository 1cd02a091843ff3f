//! `exit` from within a host kernel, or on a thread that the kernel is waiting for.
//!
//! That kernel never ends, so an exit handler that waits for it would hang. Nothing shows which
//! threads a kernel has, but the main thread is never one of its workers.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::process::{call_out, thread_id};

thread_local! { static HAS_GIVEN_UP: Cell<bool> = const { Cell::new(false) }; }

/// Whether this thread is running exit handlers, and may be a kernel's worker.
pub fn may_hold_up_a_kernel() -> bool {
    thread_id() != std::process::id() && is_in_exit()
}

/// From now on this thread waits for no work on the host, and frees nothing that such work may use.
pub fn give_up() {
    HAS_GIVEN_UP.set(true);
}

pub fn has_given_up() -> bool {
    HAS_GIVEN_UP.get()
}

/// Whether `exit` is on this thread's stack. A handler of ours could not tell in time, since those
/// that the program registered later run first.
#[cold]
pub fn is_in_exit() -> bool {
    type Visitor = unsafe extern "C" fn(*mut c_void, *mut bool) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visitor, argument: *mut bool) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    }
    unsafe extern "C" fn visit(frame: *mut c_void, is_found: *mut bool) -> c_int {
        // SAFETY: the frame is the unwinder's, and the flag is the one below. Any result but 0 ends the walk.
        unsafe {
            *is_found = _Unwind_GetRegionStart(frame) == libc::exit as *const () as usize;
            (*is_found).into()
        }
    }
    let mut is_found = false;
    // SAFETY: the walk only reads this thread's stack.
    call_out(|| unsafe { _Unwind_Backtrace(visit, &mut is_found) });
    is_found
}
