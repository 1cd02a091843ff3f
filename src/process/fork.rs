//! Forks. A child keeps its parent's memory, but not the threads that were changing it.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};

use crate::sync::{AtomicPtr, const_fn};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Functions to run around each fork, once they are installed.
pub struct ForkHandlers {
    handlers: [Option<unsafe extern "C" fn()>; 3],
    is_installed: AtomicBool,
}

impl ForkHandlers {
    pub const fn new(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
    ) -> Self {
        let is_installed = AtomicBool::new(false);
        Self {
            handlers: [Some(before), Some(parent), Some(child)],
            is_installed,
        }
    }

    pub const fn in_child(handler: extern "C" fn()) -> Self {
        extern "C" fn nothing() {}
        Self::new(nothing, nothing, handler)
    }

    /// Racing threads may each install them, so they must bear being run twice.
    #[inline]
    pub fn install(&self) {
        if !cfg!(loom) && !self.is_installed.load(Acquire) {
            let [before, parent, child] = self.handlers;
            // SAFETY: the library is never unloaded, so the handlers stay valid.
            unsafe { libc::pthread_atfork(before, parent, child) };
            self.is_installed.store(true, Release);
        }
    }
}

/// The process that made an object: the number of forks that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(pub u32);

impl Origin {
    #[inline]
    pub fn here() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static COUNTER: ForkHandlers = ForkHandlers::in_child(count_fork);
        COUNTER.install();
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// A global that a forked child gets anew, since the parent's may be in mid-change.
pub struct PerProcess<T> {
    current: AtomicPtr<(Origin, T)>,
    shares: PhantomData<T>,
}

impl<T: Default> PerProcess<T> {
    const_fn! {
        pub fn new() -> Self {
            Self { current: AtomicPtr::new(ptr::null_mut()), shares: PhantomData }
        }
    }

    #[inline]
    pub fn get(&self) -> &T {
        loop {
            let seen = self.current.load(Acquire);
            // SAFETY: a published value is never freed.
            match unsafe { seen.as_ref() } {
                Some((origin, value)) if origin.is_here() => return value,
                _ => self.renew(seen),
            }
        }
    }

    #[cold]
    fn renew(&self, seen: *mut (Origin, T)) {
        let made = Box::into_raw(Box::new((Origin::here(), T::default())));
        if (self.current.compare_exchange(seen, made, Release, Acquire)).is_err() {
            // SAFETY: another thread's value won, and ours was never shared.
            drop(unsafe { Box::from_raw(made) });
        }
    }
}
