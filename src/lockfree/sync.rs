//! The standard library's primitives, or loom's when the same code is model-checked.

#[cfg(not(loom))]
use std as base;
use std::sync::PoisonError;
use std::time::Duration;

#[cfg(loom)]
use loom as base;

pub use base::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub use base::sync::{Condvar, MutexGuard};

/// A mutex that outlives a panic: the C API reports the panic and goes on.
#[derive(Debug, Default)]
pub struct Mutex<T>(base::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(base::sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits for `signal`, or until `timeout` if there is one.
pub fn wait<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    timeout: Option<Duration>,
) -> MutexGuard<'a, T> {
    match timeout {
        None => signal.wait(guard).unwrap_or_else(PoisonError::into_inner),
        Some(timeout) => {
            let woken = signal.wait_timeout(guard, timeout);
            woken.unwrap_or_else(PoisonError::into_inner).0
        }
    }
}

/// Polls for what another thread is about to finish, where a wake-up would tax the hot path.
pub fn poll_until(mut is_done: impl FnMut() -> bool) {
    let mut rounds = 0_u32;
    while !is_done() {
        rounds = rounds.saturating_add(1);
        if cfg!(loom) || rounds < 64 {
            base::thread::yield_now();
        } else {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

/// Stands between two `SeqCst` accesses. Loom takes those for `AcqRel` unless it sees a fence.
#[inline(always)]
pub fn between_seq_cst() {
    #[cfg(loom)]
    fence(Ordering::SeqCst);
}

#[cfg(loom)]
pub use loom::cell::UnsafeCell;

/// An `UnsafeCell` with the interface through which loom sees accesses.
#[cfg(not(loom))]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A `static`, which loom makes anew for each run.
macro_rules! global {
    ($(#[$meta:meta])* $(pub($scope:tt))? static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(loom))]
        $(#[$meta])*
        $(pub($scope))? static $name: $type = $value;
        #[cfg(loom)]
        loom::lazy_static! { $(pub($scope))? static ref $name: $type = $value; }
    };
}

/// A thread-local with no destructor, so that it works in `atexit` handlers too.
macro_rules! per_thread {
    ($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(loom))]
        thread_local! { $(#[$meta])* static $name: $type = const { $value }; }
        #[cfg(loom)]
        loom::thread_local! { static $name: $type = $value; }
    };
}

/// A constructor that is `const`, except under loom, whose atomics are not.
macro_rules! const_fn {
    ($(#[$meta:meta])* $visibility:vis fn $($rest:tt)+) => {
        #[cfg(not(loom))]
        $(#[$meta])*
        $visibility const fn $($rest)+
        #[cfg(loom)]
        $visibility fn $($rest)+
    };
}

/// An array of atomics, `const` except under loom.
macro_rules! array_of {
    ($value:expr; $length:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $value }; $length];
        #[cfg(loom)]
        let array = std::array::from_fn::<_, { $length }, _>(|_| $value);
        array
    }};
}

pub(crate) use {array_of, const_fn, global, per_thread};
