//! Pools behind handles, which stay safe to use after the pool is gone.

use std::time::Duration;

use super::growth::SLEEPERS;
use super::{Allocator, Pool, Sizes, Stats, slot};
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::sync::{Ordering::SeqCst, between_seq_cst, global};
use crate::{Result, settings};

struct Shared {
    pool: Pool<Box<dyn Allocator>>,
    /// Who alone may destroy the pool, if not its users.
    owner: Option<&'static str>,
}

global! { static POOLS: Table<Shared> = Table::new(HandleKind::Pool); }

/// A [`Pool`] that many parties share with no owner, as C callers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolHandle(pub(crate) Handle);

impl PoolHandle {
    /// As [`Pool::new`].
    pub fn new(allocator: impl Allocator + 'static, sizes: Sizes) -> Result<Self> {
        Self::owned_by(None, Box::new(allocator), sizes)
    }

    pub(crate) fn owned_by(
        owner: Option<&'static str>,
        allocator: Box<dyn Allocator>,
        sizes: Sizes,
    ) -> Result<Self> {
        let mut pool = Pool::new(allocator, sizes)?;
        let share = |handle: Handle| {
            if !pool.follows_loans && settings::fast_paths() {
                pool.slots.set_handle(handle.0);
            }
            Shared { pool, owner }
        };
        POOLS.insert_with(share).map(Self)
    }

    /// As [`Pool::acquire`].
    #[inline(always)]
    pub fn acquire(self) -> Result<usize> {
        self.acquire_fast()
            .map_or_else(|| self.acquire_pinned(), Ok)
    }

    #[inline(always)]
    pub(crate) fn acquire_fast(self) -> Option<usize> {
        slot::take_last(self.0.0)
    }

    #[inline(always)]
    pub(crate) fn acquire_pinned(self) -> Result<usize> {
        POOLS.pin(self.0)?.pool.acquire()
    }

    /// As [`Pool::acquire_wait`].
    pub fn acquire_wait(self, timeout: Option<Duration>) -> Result<usize> {
        POOLS.pin(self.0)?.pool.acquire_wait(timeout)
    }

    /// As [`Pool::acquire_many`].
    pub fn acquire_many(self, count: usize, give: impl FnMut(usize, usize)) -> Result<()> {
        POOLS.pin(self.0)?.pool.acquire_many(count, give)
    }

    /// As [`Pool::release`].
    #[inline(always)]
    pub fn release(self, resource: usize) -> Result<()> {
        match self.release_fast(resource) {
            true => Ok(()),
            false => self.release_pinned(resource),
        }
    }

    #[inline(always)]
    pub(crate) fn release_fast(self, resource: usize) -> bool {
        if !slot::free_last(self.0.0, resource) {
            return false;
        }
        between_seq_cst();
        if SLEEPERS.load(SeqCst) != 0 {
            self.wake_any_waiters();
        }
        true
    }

    #[cold]
    fn wake_any_waiters(self) {
        if let Some(shared) = POOLS.try_pin(self.0) {
            shared.pool.wake_any_waiters();
        }
    }

    #[inline(always)]
    pub(crate) fn release_pinned(self, resource: usize) -> Result<()> {
        POOLS.pin(self.0)?.pool.release(resource)
    }

    /// As [`Pool::trim`].
    pub fn trim(self, keep: usize) -> Result<()> {
        POOLS.pin(self.0)?.pool.trim(keep)
    }

    /// As [`Pool::stats`].
    pub fn stats(self) -> Result<Stats> {
        POOLS.pin(self.0)?.pool.stats()
    }

    /// As [`Pool::destroy`]. A device's pools are refused: they go with the device.
    pub fn destroy(self) -> Result<()> {
        if let Some(owner) = POOLS.pin(self.0)?.owner {
            bail!(
                InvalidArgument,
                "the pool belongs to {owner}, and goes with it"
            );
        }
        POOLS.remove(self.0)?.get().pool.destroy()
    }

    pub(crate) fn destroy_as_owner(self) {
        let _ = POOLS
            .remove(self.0)
            .and_then(|shared| shared.get().pool.destroy());
    }
}

impl Allocator for Box<dyn Allocator> {
    fn create(&self) -> Result<usize> {
        (**self).create()
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        (**self).destroy(resource)
    }

    fn around_trim(&self, trim: &mut dyn FnMut()) {
        (**self).around_trim(trim);
    }

    fn follows_loans(&self) -> bool {
        (**self).follows_loans()
    }

    fn cost(&self, resource: usize) -> u32 {
        (**self).cost(resource)
    }

    #[inline]
    fn lend(&self, resource: usize) -> Result<()> {
        (**self).lend(resource)
    }

    #[inline]
    fn take_back(&self, resource: usize) {
        (**self).take_back(resource);
    }
}
