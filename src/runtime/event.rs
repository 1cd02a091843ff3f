//! Events: points in a stream's work that others can wait for.

use std::sync::Arc;

use super::context::Context;
use super::owned::OwnedEvent;
use super::progress::Mark;
use super::stream::{self, Flags, Stream};
use crate::Result;
use crate::error::bail;
use crate::lockfree::sync::{Mutex, global};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::profiler::Kind;

global! { static EVENTS: Table<EventState> = Table::new(HandleKind::Event); }

/// An event, from [`Device::event`](super::Device::event). Until recorded it counts as reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub(crate) Handle);

struct EventState {
    latest: Mutex<Latest>,
    context: Arc<Context>,
}

#[derive(Clone)]
struct Latest {
    owned: Arc<OwnedEvent>,
    /// Where its present holder recorded it.
    mark: Option<Mark>,
    /// Its native handle is out, so it may be recorded without our knowing.
    is_shared: bool,
}

impl Latest {
    fn may_be_pending(&self) -> bool {
        self.is_shared || self.mark.is_some_and(|mark| !mark.is_passed())
    }

    /// The event has been reached, and so has all that came before it on its stream.
    fn note_reached(&self) {
        if let Some(mark) = self.mark
            && let Some(stream) = mark.stream.try_pin()
        {
            if !self.is_shared {
                stream.progress.mark_done(mark.ticket);
            }
            stream.timings.collect(&stream);
        }
    }
}

impl Event {
    pub(super) fn create(context: &Arc<Context>) -> Result<Self> {
        let owned = Arc::new(OwnedEvent::new(&context.driver, false)?);
        let latest = Mutex::new(Latest {
            owned,
            mark: None,
            is_shared: false,
        });
        let context = context.clone();
        EVENTS.insert(EventState { latest, context }).map(Self)
    }

    pub(super) fn destroy(self) -> Result<()> {
        EVENTS.remove(self.0).map(drop)
    }

    pub(super) fn forget_holder(self) {
        if let Ok(event) = self.pin() {
            let mut latest = event.latest.lock();
            (latest.mark, latest.is_shared) = (None, false);
        }
    }

    fn pin(self) -> Result<Pinned<'static, EventState>> {
        let event = EVENTS.pin(self.0)?;
        event.context.driver.check_process()?;
        Ok(event)
    }

    /// Marks the present end of a stream of the same device.
    pub fn record(self, stream: Stream) -> Result<()> {
        let (event, stream) = (self.pin()?, stream.pin()?);
        if !Arc::ptr_eq(&event.context, &stream.context) {
            bail!(
                InvalidArgument,
                "the event and the stream are of different devices"
            );
        }
        stream::refuse_in_host_function()?;
        let (mut latest, driver) = (event.latest.lock(), &event.context.driver);
        if driver.quirks.no_record_while_pending && !latest.owned.query()? {
            latest.owned = Arc::new(OwnedEvent::new(driver, false)?);
        }
        // The ticket comes first, so that it covers nothing that is queued after the event.
        let ticket = stream.take_ticket();
        stream.owned.record(&latest.owned)?;
        latest.mark = Some(Mark {
            stream: stream.handle,
            ticket,
        });
        Ok(())
    }

    /// Waits until its latest record is reached.
    pub fn synchronize(self) -> Result<()> {
        let event = self.pin()?;
        stream::refuse_in_host_function()?;
        let latest = event.latest.lock().clone();
        Context::observe(
            &mut event.context.record(Kind::Synchronize),
            |_| match latest.may_be_pending() {
                true => latest.owned.synchronize(),
                false => event.context.driver.check(),
            },
        )?;
        latest.note_reached();
        Ok(())
    }

    /// Whether its latest record has been reached.
    pub fn query(self) -> Result<bool> {
        let event = self.pin()?;
        event.context.driver.check()?;
        let latest = event.latest.lock().clone();
        let is_reached = !latest.may_be_pending() || latest.owned.query()?;
        if is_reached {
            latest.note_reached();
        }
        Ok(is_reached)
    }

    /// The driver's own handle, a `CUevent` or a `hipEvent_t`. It holds until the next record.
    pub fn native(self) -> Result<usize> {
        let event = self.pin()?;
        let mut latest = event.latest.lock();
        latest.is_shared = true;
        Ok(latest.owned.raw.0)
    }
}

impl Stream {
    /// Holds later work back until the event's latest record is reached.
    ///
    /// For an event of another backend, the calling thread does the waiting.
    pub fn wait(self, event: Event) -> Result<()> {
        let (stream, state) = (self.pin()?, event.pin()?);
        state.context.driver.check()?;
        let latest = state.latest.lock().clone();
        if !latest.may_be_pending() {
            stream.context.driver.check()
        } else if stream
            .context
            .driver
            .has_same_backend(&state.context.driver)
        {
            stream.enqueue(Flags::NONE, |owned| owned.wait(&latest.owned))
        } else {
            event.synchronize()
        }
    }
}
