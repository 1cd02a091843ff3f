//! Keeps `pthread_cancel` from ending a thread that holds mappings or locks.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, old: Option<&mut c_int>) -> c_int;
}

/// While this lasts, a cancellation of the thread waits. It keeps the thread's earlier state.
pub struct Uncancellable(c_int);

impl Uncancellable {
    #[inline]
    pub fn begin() -> Self {
        let mut earlier = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, Some(&mut earlier));
        Self(earlier)
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, None);
    }
}
