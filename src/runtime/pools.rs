//! A device's streams and events, as resources of the ordinary pool.

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::context::Context;
use super::{Event, Stream};
use crate::Result;
use crate::lockfree::Handle;
use crate::pool::{Allocator, PoolHandle, Sizes};
use crate::profiler::{self, Kind};
use crate::settings::settings;

pub struct Pools {
    pub streams: PoolHandle,
    pub events: PoolHandle,
}

impl Pools {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let streams = pool(context, Stock::Streams, settings().initial_streams)?;
        let events = pool(context, Stock::Events, settings().initial_events);
        let events = events.inspect_err(|_| drop(streams.destroy_as_owner()))?;
        Ok(Self { streams, events })
    }

    pub fn destroy(&self) {
        let _ = self.streams.destroy_as_owner();
        let _ = self.events.destroy_as_owner();
    }
}

fn pool(context: &Arc<Context>, stock: Stock, initial: usize) -> Result<PoolHandle> {
    let own_pool = Arc::new(OnceLock::new());
    let allocator = Box::new(DeviceAllocator {
        context: context.clone(),
        stock,
        made: AtomicU64::new(0),
        pool: own_pool.clone(),
    });
    let pool = PoolHandle::owned_by(Some("its device"), allocator, Sizes { initial, max: None })?;
    Ok(*own_pool.get_or_init(|| pool))
}

#[derive(Clone, Copy)]
enum Stock {
    Streams,
    Events,
}

impl Stock {
    fn name(self) -> &'static CStr {
        match self {
            Self::Streams => c"streams",
            Self::Events => c"events",
        }
    }
}

struct DeviceAllocator {
    context: Arc<Context>,
    stock: Stock,
    made: AtomicU64,
    pool: Arc<OnceLock<PoolHandle>>,
}

impl DeviceAllocator {
    /// `leaving` resources still count as out, and are about to be free.
    #[cold]
    fn report_use(&self, leaving: usize) {
        if let Some(Ok(stats)) = self.pool.get().map(|pool| pool.stats()) {
            let mut record = self.context.record(Kind::Pool);
            record.name = self.stock.name();
            record.size = stats.in_use.saturating_sub(leaving) as u64;
            profiler::publish(&record);
        }
    }
}

impl Allocator for DeviceAllocator {
    fn create(&self) -> Result<usize> {
        let handle = match self.stock {
            Stock::Streams => Stream::create(&self.context, self.made.fetch_add(1, Relaxed) + 1)?.0,
            Stock::Events => Event::create(&self.context)?.0,
        };
        Ok(handle.0 as usize)
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        match self.stock {
            Stock::Streams => Stream(Handle(resource as u64)).destroy(),
            Stock::Events => Event(Handle(resource as u64)).destroy(),
        }
    }

    fn follows_loans(&self) -> bool {
        true
    }

    fn lend(&self, _resource: usize) -> Result<()> {
        self.context.driver.check()?;
        if profiler::wanted(Kind::Pool) {
            self.report_use(0);
        }
        Ok(())
    }

    fn take_back(&self, resource: usize) {
        if self.context.driver.check_process().is_err() {
            return;
        }
        match self.stock {
            Stock::Streams => Stream(Handle(resource as u64)).forget_holder(),
            Stock::Events => Event(Handle(resource as u64)).forget_holder(),
        }
        if profiler::wanted(Kind::Pool) {
            self.report_use(1);
        }
    }
}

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
