//! Ranked locks. Debug builds assert their order, and that no foreign code runs under one.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::time::Duration;

use super::{Condvar, base, const_fn};

/// A thread may take a lock only if it holds none, or only those of a lower rank.
#[allow(dead_code, reason = "some ranks are those of the other crates")]
pub mod rank {
    /// A memory cache's budget, under which its arenas are locked.
    pub const CACHE_BUDGET: u8 = 1;
    /// The trace's writer and its thread's flag, under which its buffers are locked.
    pub const TRACE_WRITER: u8 = 1;
    /// The images on an OpenMP device, under which its variables are mapped.
    pub const OPENMP_IMAGES: u8 = 1;
    /// A set of shards of mappings.
    pub const MAPPING_SHARDS: u8 = 2;
    /// All other locks. Nothing is locked under them.
    pub const LEAF: u8 = 3;
}

thread_local! {
    /// The rank of the last lock that this thread took and still holds, or 0.
    static HELD: Cell<u8> = const { Cell::new(0) };
}

/// Whether this thread holds a lock. Release builds do not count a [`SpinLock`].
pub fn holds_lock() -> bool {
    HELD.get() != 0
}

/// A guard, and the rank that its thread held before, if that is tracked.
pub struct Ranked<Guard>(Guard, Option<Rank>);

/// While this lasts, its thread counts as holding a lock. It keeps the rank that was held before.
pub struct Rank(u8);

impl Rank {
    /// For spin locks of the caller's own, which only debug builds track.
    #[inline(always)]
    pub fn briefly(rank: u8) -> Option<Self> {
        Self::of(rank, cfg!(debug_assertions))
    }

    /// Loom's threads share one of the system's, and so its thread-locals.
    #[inline(always)]
    fn of(rank: u8, is_tracked: bool) -> Option<Self> {
        let outer = (is_tracked && !cfg!(loom)).then(|| HELD.replace(rank))?;
        debug_assert!(
            outer < rank,
            "a lock of rank {rank} is taken under one of rank {outer}"
        );
        Some(Self(outer))
    }
}

impl Drop for Rank {
    #[inline(always)]
    fn drop(&mut self) {
        HELD.set(self.0);
    }
}

impl<Guard: Deref> Deref for Ranked<Guard> {
    type Target = Guard::Target;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<Guard: DerefMut> DerefMut for Ranked<Guard> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A mutex that outlives a panic: the C API reports the panic and goes on.
#[derive(Default)]
pub struct Mutex<T, const RANK: u8 = { rank::LEAF }>(base::sync::Mutex<T>);

pub type MutexGuard<'a, T> = Ranked<base::sync::MutexGuard<'a, T>>;

impl<T, const RANK: u8> Mutex<T, RANK> {
    const_fn! {
        pub fn new(value: T) -> Self {
            Self(base::sync::Mutex::new(value))
        }
    }

    /// A fork takes many locks at once, so this has no rank.
    #[allow(
        dead_code,
        reason = "a child of the core starts afresh; the other crates use this"
    )]
    pub fn lock_for_fork(&self) -> MutexGuard<'_, T> {
        Ranked(self.0.lock().unwrap_or_else(PoisonError::into_inner), None)
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let outer = Rank::of(RANK, true);
        Ranked(self.0.lock().unwrap_or_else(PoisonError::into_inner), outer)
    }
}

impl<T> MutexGuard<'_, T> {
    /// Waits for `signal`, or until `timeout` if there is one.
    pub fn wait(self, signal: &Condvar, timeout: Option<Duration>) -> Self {
        let guard = match timeout {
            None => signal.wait(self.0).unwrap_or_else(PoisonError::into_inner),
            Some(timeout) => {
                signal
                    .wait_timeout(self.0, timeout)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0
            }
        };
        Ranked(guard, self.1)
    }
}

/// A leaf lock for a few dozen instructions. It unlocks with a plain store.
#[cfg(not(loom))]
#[derive(Default)]
pub struct SpinLock<T>(spin::mutex::SpinMutex<T, spin::Yield>);

#[cfg(not(loom))]
impl<T> SpinLock<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        Ranked(self.0.lock(), Rank::briefly(rank::LEAF))
    }
}

#[cfg(loom)]
pub type SpinLock<T> = Mutex<T>;

#[cfg(all(test, debug_assertions, not(loom)))]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "rank 1 is taken under one of rank 3")]
    fn a_lock_out_of_order_is_caught() {
        let (budget, arena) = (
            Mutex::<(), { rank::CACHE_BUDGET }>::new(()),
            SpinLock::<()>::default(),
        );
        drop((budget.lock(), arena.lock()).1);
        drop((arena.lock(), budget.lock()));
    }
}
