//! Events: points in a stream's work that others can wait for.

use std::sync::Arc;

use super::call;
use super::context::Context;
use super::driver::OwnedEvent;
use super::flags::Flags;
use super::progress::Mark;
use super::stream::Stream;
use crate::Result;
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::profiler::{self, Kind};
use crate::sync::{Mutex, global};

global! { static EVENTS: Table<EventState> = Table::new(HandleKind::Event); }

/// An event, from [`Device::event`](super::Device::event). Until recorded it counts as reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub(crate) Handle);

pub(super) struct EventState {
    latest: Mutex<Recording>,
    pub context: Arc<Context>,
}

#[derive(Clone)]
struct Recording {
    owned: Arc<OwnedEvent>,
    /// Where its present holder recorded it.
    place: Option<(Stream, Mark)>,
    /// Only the driver knows where it is: it is being recorded, or its native handle is out.
    is_untracked: bool,
}

impl Recording {
    fn may_be_pending(&self) -> bool {
        self.is_untracked
            || self
                .place
                .as_ref()
                .is_some_and(|(_, mark)| !mark.is_passed())
    }

    /// The event has been reached, and so has all that came before it on its stream.
    fn note_reached(&self, waits_for_callbacks: bool) {
        if let Some((stream, mark)) = &self.place {
            mark.progress
                .mark_done(if self.is_untracked { 0 } else { mark.ticket });
            let _ = stream
                .pin()
                .map(|stream| stream.collect(waits_for_callbacks));
        }
    }
}

impl EventState {
    pub fn forget_holder(&self) {
        let mut latest = self.latest.lock();
        (latest.place, latest.is_untracked) = (None, false);
    }

    fn latest(&self) -> Result<Recording> {
        self.context
            .driver
            .check()
            .map(|()| self.latest.lock().clone())
    }
}

impl Event {
    pub(super) fn create(context: Arc<Context>) -> Result<Self> {
        let owned = Arc::new(
            context
                .cache
                .retrying(|| OwnedEvent::new(&context.driver, false))?,
        );
        let latest = Mutex::new(Recording {
            owned,
            place: None,
            is_untracked: false,
        });
        EVENTS.insert(EventState { latest, context }).map(Self)
    }

    pub(super) fn destroy(self) -> Result<()> {
        EVENTS
            .remove(self.0)
            .map(|removed| call::defer(|| drop(removed.take())))
    }

    /// Runs the body of a call on the event.
    #[inline]
    pub(super) fn enter<T>(self, body: impl FnOnce(&EventState) -> Result<T>) -> Result<T> {
        call::enter(|| body(&*EVENTS.pin(self.0)?))
    }

    /// Marks the present end of a stream of the same device.
    pub fn record(self, handle: Stream) -> Result<()> {
        self.enter(|EventState { latest, context }| {
            let stream = handle.pin()?;
            if !Arc::ptr_eq(context, &stream.context) {
                bail!(
                    InvalidArgument,
                    "the event and the stream are of different devices"
                );
            }
            call::refuse_in_host_function()?;
            let mut before = latest.lock();
            let is_untracked = std::mem::replace(&mut before.is_untracked, true);
            let (is_in_use, mut owned) =
                (Arc::strong_count(&before.owned) > 1, before.owned.clone());
            drop(before);
            // Another thread's call keeps the record that it found.
            let (driver, cache) = (&context.driver, &context.cache);
            if is_in_use
                || driver.quirks.no_record_while_pending && !cache.retrying(|| owned.query())?
            {
                owned = Arc::new(cache.retrying(|| OwnedEvent::new(driver, false))?);
            }
            // The ticket comes first, so that it covers nothing that is queued after the event.
            let (progress, ticket) = (stream.progress.clone(), stream.take_ticket());
            cache.retrying(|| stream.owned().record(&owned))?;
            let place = Some((handle, Mark { progress, ticket }));
            // The old event may be destroyed, which must wait until the lock is released.
            let _old = std::mem::replace(
                &mut *latest.lock(),
                Recording {
                    owned,
                    place,
                    is_untracked,
                },
            );
            Ok(())
        })
    }

    /// Waits until its latest record is reached.
    pub fn synchronize(self) -> Result<()> {
        self.enter(|event| {
            call::refuse_in_host_function()?;
            let (latest, context) = (event.latest.lock().clone(), &event.context);
            profiler::observe(context.record(Kind::Synchronize), |_| {
                match latest.may_be_pending() {
                    true => context.cache.retrying(|| latest.owned.synchronize()),
                    false => context.driver.check(),
                }
            })?;
            latest.note_reached(true);
            Ok(())
        })
    }

    /// Whether its latest record has been reached.
    pub fn query(self) -> Result<bool> {
        self.enter(|event| {
            let latest = event.latest()?;
            let is_reached = !latest.may_be_pending()
                || event.context.cache.retrying(|| latest.owned.query())?;
            if is_reached {
                latest.note_reached(false);
            }
            Ok(is_reached)
        })
    }

    /// The driver's own handle, a `CUevent` or a `hipEvent_t`. It holds until the next record.
    pub fn native(self) -> Result<usize> {
        let event = EVENTS.pin(self.0)?;
        let mut latest = event.latest.lock();
        latest.is_untracked = true;
        Ok(latest.owned.raw.0)
    }
}

impl Stream {
    /// Holds later work back until the event's latest record is reached.
    ///
    /// For an event of another backend, the calling thread does the waiting.
    pub fn wait(self, event: Event) -> Result<()> {
        self.enter(|stream| {
            let state = EVENTS.pin(event.0)?;
            let latest = state.latest()?;
            if !latest.may_be_pending() {
                stream.context.driver.check()
            } else if stream.context.has_same_backend(&state.context) {
                // SAFETY: both are pinned, and of one backend.
                stream.enqueue(Flags::NONE, |backend, raw| unsafe {
                    backend.stream_wait(raw, latest.owned.raw)
                })
            } else {
                event.synchronize()
            }
        })
    }
}
