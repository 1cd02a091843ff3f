//! Pools behind handles, which stay safe to use after the pool is gone.

use std::time::Duration;

use super::{Allocator, Pool, Sizes, Stats};
use crate::Result;
use crate::error::bail;
use crate::lockfree::sync::global;
use crate::lockfree::{Handle, HandleKind, Table};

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
        let pool = Pool::new(allocator, sizes)?;
        POOLS.insert(Shared { pool, owner }).map(Self)
    }

    /// As [`Pool::acquire`].
    #[inline(always)]
    pub fn acquire(self) -> Result<usize> {
        POOLS.pin(self.0)?.pool.acquire()
    }

    /// As [`Pool::acquire_wait`].
    pub fn acquire_wait(self, timeout: Option<Duration>) -> Result<usize> {
        POOLS.pin(self.0)?.pool.acquire_wait(timeout)
    }

    /// As [`Pool::release`].
    #[inline(always)]
    pub fn release(self, resource: usize) -> Result<()> {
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
        self.destroy_as_owner()
    }

    pub(crate) fn destroy_as_owner(self) -> Result<()> {
        POOLS.pin(self.0)?.pool.origin.check("pool")?;
        POOLS.remove(self.0)?.pool.destroy()
    }
}

impl Allocator for Box<dyn Allocator> {
    fn create(&self) -> Result<usize> {
        (**self).create()
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        (**self).destroy(resource)
    }

    fn follows_loans(&self) -> bool {
        (**self).follows_loans()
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
