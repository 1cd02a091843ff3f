//! A device's streams and events, as resources of the ordinary pool.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock, Weak};

use super::call;
use super::context::Context;
use super::event::Event;
use super::stream::Stream;
use crate::Result;
use crate::error::error;
use crate::lockfree::Handle;
use crate::pool::{Allocator, PoolHandle, Sizes};
use crate::profiler::{self, Kind};
use crate::settings::settings;

pub struct Pools {
    pub streams: PoolHandle,
    pub events: PoolHandle,
    spare_streams: PoolHandle,
}

impl Pools {
    /// Only the first pool can fail for the driver's sake, and then nothing has been made.
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let pool = |stock, initial| {
            let (context, pool) = (Arc::downgrade(context), Arc::new(OnceLock::new()));
            let allocator = Box::new(DeviceAllocator {
                context,
                stock,
                pool: pool.clone(),
            });
            let made =
                PoolHandle::owned_by(Some("its device"), allocator, Sizes { initial, max: None });
            made.inspect(|&made| _ = pool.set(made))
        };
        Ok(Self {
            streams: pool(Stock::Streams, settings().initial_streams)?,
            events: pool(Stock::Events, settings().initial_events)
                .or_else(|_| pool(Stock::Events, 0))?,
            spare_streams: pool(Stock::SpareStreams, 0)
                .inspect(|&spare| _ = context.spare_streams.set(spare))?,
        })
    }

    pub fn destroy(&self) {
        for pool in [self.streams, self.spare_streams, self.events] {
            pool.destroy_as_owner();
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stock {
    Streams,
    SpareStreams,
    Events,
}

struct DeviceAllocator {
    /// Weak, since the pool may outlive the device by the length of another thread's call.
    context: Weak<Context>,
    stock: Stock,
    pool: Arc<OnceLock<PoolHandle>>,
}

impl DeviceAllocator {
    #[inline(always)]
    fn change_holder(&self, resource: usize, is_acquired: bool) -> Result<()> {
        let handle = Handle(resource as u64);
        let report = |context: &Context, name| {
            if is_acquired {
                context.driver.check()?;
            }
            if self.stock != Stock::SpareStreams && profiler::wanted(Kind::Pool) {
                self.report_use(context, name, usize::from(!is_acquired));
            }
            Ok(())
        };
        match self.stock {
            Stock::Events => Event(handle).enter(|event| {
                event.forget_holder();
                report(&event.context, c"events")
            }),
            _ => Stream(handle).enter(|stream| {
                stream.change_holder(is_acquired)?;
                report(&stream.context, c"streams")
            }),
        }
    }

    /// `leaving` resources still count as out, and are about to be free.
    #[cold]
    fn report_use(&self, context: &Context, name: &CStr, leaving: usize) {
        if let Some(Ok(stats)) = self.pool.get().map(|pool| pool.stats()) {
            let mut record = context.record(Kind::Pool);
            (record.name, record.size) = (name, stats.in_use.saturating_sub(leaving) as u64);
            profiler::publish(&record);
        }
    }
}

impl Allocator for DeviceAllocator {
    fn create(&self) -> Result<usize> {
        call::enter(|| {
            let context = self
                .context
                .upgrade()
                .ok_or_else(|| error!(InvalidHandle, "the device has been destroyed"))?;
            Ok(match self.stock {
                Stock::Events => Event::create(context)?.0.0 as usize,
                _ => Stream::create(context)?.0.0 as usize,
            })
        })
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        call::enter(|| match self.stock {
            Stock::Events => Event(Handle(resource as u64)).destroy(),
            _ => Stream(Handle(resource as u64)).destroy(),
        })
    }

    /// Teardown may wait for the loader, and the last stop must not wait for that.
    fn around_trim(&self, trim: &mut dyn FnMut()) {
        call::enter(trim);
    }

    fn follows_loans(&self) -> bool {
        true
    }

    fn cost(&self, resource: usize) -> u32 {
        match self.stock {
            Stock::Events => 0,
            _ => Stream(Handle(resource as u64))
                .enter(|stream| Ok(stream.cost()))
                .unwrap_or(u32::MAX),
        }
    }

    fn lend(&self, resource: usize) -> Result<()> {
        self.change_holder(resource, true)
    }

    fn take_back(&self, resource: usize) {
        let _ = self.change_holder(resource, false);
    }
}
