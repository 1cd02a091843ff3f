//! A pool's resource that gives itself back.

use std::ops::Deref;

use crate::Result;
use crate::lockfree::Handle;
use crate::pool::PoolHandle;

/// A stream or event that goes back to its pool when this is dropped.
#[derive(Debug)]
pub struct Lease<T> {
    pool: PoolHandle,
    resource: usize,
    typed: T,
}

impl<T> Lease<T> {
    pub(super) fn new(pool: PoolHandle, typed: fn(Handle) -> T) -> Result<Self> {
        let resource = pool.acquire()?;
        let typed = typed(Handle(resource as u64));
        Ok(Self {
            pool,
            resource,
            typed,
        })
    }

    /// For C, whose caller gives it back to the pool.
    #[cfg(feature = "capi")]
    pub(crate) fn keep(self) -> usize {
        std::mem::ManuallyDrop::new(self).resource
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.typed
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        // If the pool is gone, it has destroyed the resource.
        let _ = self.pool.release(self.resource);
    }
}
