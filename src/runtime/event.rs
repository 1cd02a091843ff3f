//! Events: points in a stream's work that others can wait for.

use std::sync::Arc;

use super::call::{self, Stage};
use super::context::Context;
use super::driver::OwnedEvent;
use super::flags::Flags;
use super::progress::Mark;
use super::stream::{Stream, StreamState};
use crate::Result;
use crate::backend::{EventTimes, RawEvent};
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::profiler::{self, Kind, Record};
use crate::sync::{Mutex, SpinLock, global};

global! { static EVENTS: Table<EventState> = Table::new(HandleKind::Event); }

/// An event, from [`Device::event`](super::Device::event). Until recorded it counts as reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub(crate) Handle);

pub(super) struct EventState {
    latest: SpinLock<Recording>,
    /// Our own event, while one of the program's has its place.
    displaced: Mutex<Option<Arc<OwnedEvent>>>,
    pub context: Arc<Context>,
}

#[derive(Clone)]
struct Recording {
    owned: Arc<OwnedEvent>,
    /// Where its present holder recorded it.
    place: Option<(Stream, Mark)>,
    /// Only the driver knows where it is: it is being recorded, or its native handle is out.
    is_untracked: bool,
    has_time: bool,
}

impl Recording {
    fn of(owned: Arc<OwnedEvent>) -> Self {
        Self {
            place: None,
            is_untracked: owned.is_adopted,
            has_time: owned.is_adopted,
            owned,
        }
    }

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
        (latest.place, latest.is_untracked, latest.has_time) = (None, false, false);
        if latest.owned.is_adopted {
            drop(latest);
            let own = self.displaced.lock().take();
            own.map(|own| self.replace(Recording::of(own)));
        }
    }

    /// The old event may be destroyed, which must wait until the lock is released.
    fn replace(&self, next: Recording) -> Recording {
        std::mem::replace(&mut *self.latest.lock(), next)
    }

    /// # Safety
    ///
    /// `native` is an event of the device, and lasts until this one is released.
    pub unsafe fn adopt(&self, native: usize) -> Result<()> {
        if native == 0 {
            bail!(InvalidArgument, "the event is null");
        }
        // SAFETY: passed on to the caller.
        let adopted = unsafe { OwnedEvent::adopt(&self.context.driver, RawEvent(native)) };
        let own = self.replace(Recording::of(Arc::new(adopted))).owned;
        *self.displaced.lock() = Some(own);
        Ok(())
    }

    fn record(&self, handle: Stream, stream: &StreamState, is_timed: bool) -> Result<()> {
        let mut before = self.latest.lock();
        let is_untracked = std::mem::replace(&mut before.is_untracked, true);
        let (is_in_use, mut owned) = (Arc::strong_count(&before.owned) > 1, before.owned.clone());
        drop(before);
        let (driver, cache) = (&self.context.driver, &self.context.cache);
        // On the host, a record that is pending would still write its time.
        let must_be_over = driver.quirks.no_record_while_pending
            || owned.is_timed && driver.quirks.event_times == EventTimes::Host;
        if owned.is_adopted {
            (must_be_over.then(|| cache.retrying(|| owned.synchronize()))).transpose()?;
        // Another thread's call keeps the record that it found.
        } else if is_in_use
            || is_timed && !owned.is_timed
            || must_be_over && !cache.retrying(|| owned.query())?
        {
            owned = Arc::new(cache.retrying(|| OwnedEvent::new(driver, is_timed))?);
        }
        // The ticket comes first, so that it covers nothing that is queued after the event.
        let (progress, ticket) = (stream.progress.clone(), stream.take_ticket());
        cache.retrying(|| stream.owned().record(&owned))?;
        self.replace(Recording {
            place: Some((handle, Mark { progress, ticket })),
            is_untracked,
            has_time: is_timed || owned.is_adopted,
            owned,
        });
        Ok(())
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
        let state = EventState {
            latest: SpinLock::new(Recording::of(owned)),
            displaced: Mutex::default(),
            context,
        };
        EVENTS.insert(state).map(Self)
    }

    pub(super) fn destroy(self) -> Result<()> {
        EVENTS
            .remove(self.0)
            .map(|removed| call::defer(Stage::Objects, || drop(removed.take())))
    }

    /// Runs the body of a call on the event.
    #[inline]
    pub(super) fn enter<T>(self, body: impl FnOnce(&EventState) -> Result<T>) -> Result<T> {
        call::enter(|| body(&*EVENTS.pin(self.0)?))
    }

    /// Marks the present end of a stream of the same device.
    pub fn record(self, stream: Stream) -> Result<()> {
        self.record_on(stream, false)
    }

    /// As [`Self::record`], and it also takes the time, for [`Self::since`].
    pub fn record_timed(self, stream: Stream) -> Result<()> {
        self.record_on(stream, true)
    }

    fn record_on(self, handle: Stream, is_timed: bool) -> Result<()> {
        self.enter(|event| {
            let stream = handle.pin()?;
            if !Arc::ptr_eq(&event.context, &stream.context) {
                bail!(
                    InvalidArgument,
                    "the event and the stream are of different devices"
                );
            } else if is_timed && event.context.driver.quirks.event_times == EventTimes::None {
                bail!(Unsupported, "the device does not time events");
            }
            call::refuse_in_host_function()?;
            let describe = || self.record_of(&stream, Kind::EventRecord);
            profiler::observe_if_wanted(Kind::EventRecord, false, describe, |_| {
                event.record(handle, &stream, is_timed)
            })
        })
    }

    fn record_of(self, stream: &StreamState, kind: Kind) -> Record<'static> {
        let mut record = stream.record(kind);
        record.address = self.0.0 as usize;
        record
    }

    /// Waits for both events, and gives the nanoseconds from `start` to this one, which may be
    /// negative. They are of one device, and each was recorded with its time, or adopted.
    pub fn since(self, start: Self) -> Result<i64> {
        self.enter(|event| {
            let other = EVENTS.pin(start.0)?;
            let (from, to, context) = (other.latest()?, event.latest()?, &event.context);
            if !Arc::ptr_eq(context, &other.context) {
                bail!(InvalidArgument, "the events are of different devices");
            } else if !(from.has_time && to.has_time) {
                bail!(
                    InvalidArgument,
                    "an event's latest record did not take the time"
                );
            }
            start.synchronize().and_then(|()| self.synchronize())?;
            match (context.driver.quirks.event_times, from.owned, to.owned) {
                (EventTimes::Host, from, to) => match from.host_time().zip(to.host_time()) {
                    Some((from, to)) => Ok(to.wrapping_sub(from) as i64),
                    None => bail!(InvalidArgument, "an adopted event has no time"),
                },
                (_, from, to) => Ok(context.cache.retrying(|| to.since(&from))?.round() as i64),
            }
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
        self.enter(|event| {
            let (found, driver) = (event.latest.lock().clone(), &event.context.driver);
            let is_fresh = found.place.is_none() && !found.is_untracked;
            // An earlier holder's record must not come back with the handle.
            if is_fresh && !call::in_host_function() && !found.owned.query().unwrap_or(true) {
                let new = event
                    .context
                    .cache
                    .retrying(|| OwnedEvent::new(driver, false))?;
                event.replace(Recording::of(Arc::new(new)));
            }
            let mut latest = event.latest.lock();
            latest.is_untracked = true;
            Ok(latest.owned.raw.0)
        })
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
            let is_pending = latest.may_be_pending();
            if is_pending && stream.context.has_same_backend(&state.context) {
                let describe = |record: &mut Record| record.address = event.0.0 as usize;
                // SAFETY: both are pinned, and of one backend.
                return stream.submit(
                    Kind::StreamWait,
                    Flags::COMPOUND,
                    describe,
                    |backend, raw| unsafe { backend.stream_wait(raw, latest.owned.raw) },
                );
            }
            let describe = || event.record_of(stream, Kind::StreamWait);
            profiler::observe_if_wanted(Kind::StreamWait, false, describe, |_| match is_pending {
                true => event.synchronize(),
                false => stream.context.driver.check(),
            })
        })
    }
}
