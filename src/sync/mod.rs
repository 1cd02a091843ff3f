//! The standard library's primitives, or loom's when the same code is model-checked.

mod mutex;

#[cfg(not(loom))]
use std as base;
use std::time::{Duration, Instant};

#[cfg(loom)]
use loom as base;

pub use base::sync::Condvar;
pub use base::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
#[allow(unused_imports, reason = "only the other crates name a `Rank`")]
pub use mutex::{Mutex, MutexGuard, Rank, SpinLock, holds_lock, rank};

/// How long we wait for another thread's foreign code where that may be waiting for us in turn,
/// through a lock that we cannot see, such as the loader's.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Pauses between looks at what another thread is about to finish: briefly at first, and then longer.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    #[cold]
    pub fn pause(&mut self) {
        self.0 = self.0.saturating_add(1);
        match cfg!(loom) || self.0 < 64 {
            true => base::thread::yield_now(),
            false => sleep(100),
        }
    }
}

/// Polls for what another thread is about to finish, where a wake-up would tax the hot path.
pub fn poll_until(mut is_done: impl FnMut() -> bool) {
    let mut backoff = Backoff::default();
    while !is_done() {
        backoff.pause();
    }
}

/// As [`poll_until`], but gives up, with false, after [`GRACE_PERIOD`].
pub fn poll_within_grace(mut is_done: impl FnMut() -> bool) -> bool {
    let mut start = None;
    poll_until(|| is_done() || start.get_or_insert_with(Instant::now).elapsed() > GRACE_PERIOD);
    is_done()
}

/// Unlike the C library's sleep, this is no cancellation point. It is for less than a second.
pub fn sleep(microseconds: i64) {
    let (tv_sec, tv_nsec) = (0, microseconds * 1000);
    // SAFETY: the time is valid for the read, and no remainder is asked for.
    unsafe {
        libc::syscall(
            libc::SYS_nanosleep,
            &libc::timespec { tv_sec, tv_nsec },
            0_usize,
        )
    };
}

/// Runs its function when dropped, so that a panic cannot skip it.
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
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
