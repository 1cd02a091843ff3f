//! Records of queued work, which wait here until the work is over.
//!
//! They are delivered on threads that call the library, never on a driver's or a worker's.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::*};

use super::device_clock::Anchor;
use super::owned::{OwnedEvent, OwnedStream};
use super::stream::StreamState;
use crate::backend::EventTimes;
use crate::lockfree::sync::{Mutex, poll_until};
use crate::profiler::{self, KeptRecord, Record, Timing};
use crate::{Result, Status};

/// A stream that is never synchronised has its finished records delivered from this backlog on.
const BACKLOG: usize = 64;
const MAX_SPARE_EVENTS: usize = 4 * BACKLOG;

struct Pending {
    record: KeptRecord,
    ticket: u64,
    start: Option<OwnedEvent>,
    end: Option<OwnedEvent>,
    /// The device clock's anchor when the work was queued.
    anchor: Option<Arc<Anchor>>,
}

#[derive(Default)]
pub struct Timings {
    pending: Mutex<VecDeque<Pending>>,
    /// Records that are pending or on their way to the profilers.
    undelivered: AtomicUsize,
    in_delivery: AtomicUsize,
    spare_events: Mutex<Vec<OwnedEvent>>,
}

impl Timings {
    #[inline]
    pub fn has_pending(&self) -> bool {
        self.undelivered.load(Acquire) != 0
    }

    /// Queues an operation between two events. If those fail, it goes on with rougher times.
    pub fn submit(
        &self,
        stream: &StreamState,
        mut record: Record,
        operation: &dyn Fn(&OwnedStream) -> Result<()>,
    ) -> Result<()> {
        if self.undelivered.load(Relaxed) >= BACKLOG {
            self.deliver_finished(stream, profiler::in_callback());
        }
        let (owned, times) = (&stream.owned, stream.owned.driver.quirks.event_times);
        let anchor = (times == EventTimes::Device).then(|| stream.context.clock.anchor());
        let anchor = anchor.flatten();
        profiler::begin(&mut record);
        if record.correlation == 0 {
            // The last profiler has just left.
            return operation(owned).map(|()| _ = stream.take_ticket());
        }
        let is_timed = anchor.is_some() || times == EventTimes::Host;
        let start = is_timed.then(|| self.event(stream)).flatten();
        let start = start.filter(|event| owned.record_start(event).is_ok());
        if let Err(error) = operation(owned) {
            record.failure = Some(error.status());
            profiler::end(&mut record);
            return Err(error);
        }
        let end = self
            .event(stream)
            .filter(|event| owned.record(event).is_ok());
        let (record, ticket) = (KeptRecord::new(&record), stream.take_ticket());
        self.undelivered.fetch_add(1, Release);
        let pending = Pending {
            record,
            ticket,
            start,
            end,
            anchor,
        };
        self.pending.lock().push_back(pending);
        Ok(())
    }

    fn event(&self, stream: &StreamState) -> Option<OwnedEvent> {
        let driver = &stream.owned.driver;
        let is_timed = driver.quirks.event_times != EventTimes::None;
        let spare = self.spare_events.lock().pop();
        spare.or_else(|| OwnedEvent::new(driver, is_timed).ok())
    }

    /// The stream has reported an error. No driver says whose it is, so it goes on all.
    pub fn fail(&self, status: Status) {
        for pending in &mut *self.pending.lock() {
            pending.record.fields.failure.get_or_insert(status);
        }
    }

    /// Delivers the records of finished work, and waits for threads that are doing the same.
    pub fn collect(&self, stream: &StreamState) {
        // In a callback, that profiler could not be given them. They keep.
        if self.has_pending() && !profiler::in_callback() {
            self.deliver_finished(stream, false);
            poll_until(|| self.in_delivery.load(Acquire) == 0);
        }
    }

    pub fn deliver_all(&self, stream: &StreamState) {
        self.deliver_while(stream, |_| true);
    }

    fn deliver_finished(&self, stream: &StreamState, is_in_callback: bool) {
        let driver = &stream.owned.driver;
        let is_over = |pending: &Pending| {
            stream.progress.has_done(pending.ticket)
                || pending.record.fields.failure.is_some()
                || (pending.end.as_ref()).is_some_and(|end| end.query().unwrap_or(false))
                || driver.check().is_err()
        };
        if !is_in_callback {
            self.deliver_while(stream, is_over);
        }
    }

    fn deliver_while(&self, stream: &StreamState, is_over: impl Fn(&Pending) -> bool) {
        // A callback may queue more, so there must be a bound.
        for _ in 0..self.undelivered.load(Acquire) {
            let mut all = self.pending.lock();
            let Some(mut pending) = all
                .front()
                .is_some_and(&is_over)
                .then(|| all.pop_front())
                .flatten()
            else {
                return;
            };
            let _delivering = Delivery::new(self);
            drop(all);
            pending.complete(stream);
            profiler::deliver(&pending.record.get());
            // After a failure they may be pending still, and then must not be recorded again.
            let mut spare = self.spare_events.lock();
            if pending.record.fields.failure.is_none() && spare.len() < MAX_SPARE_EVENTS {
                spare.extend(pending.start.into_iter().chain(pending.end));
            }
        }
    }
}

struct Delivery<'a>(&'a Timings);

impl<'a> Delivery<'a> {
    fn new(timings: &'a Timings) -> Self {
        timings.in_delivery.fetch_add(1, Relaxed);
        Self(timings)
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        self.0.undelivered.fetch_sub(1, Release);
        self.0.in_delivery.fetch_sub(1, Release);
    }
}

impl Pending {
    fn complete(&mut self, stream: &StreamState) {
        let measured = self.measure(stream);
        let (record, now) = (&mut self.record.fields, profiler::now());
        if measured.is_none() && !stream.progress.has_done(self.ticket) {
            let fault = stream.owned.driver.check().err();
            record.failure = record.failure.or(fault.map(|fault| fault.status()));
        }
        let (start, end) = measured.unwrap_or((record.queued_ns, now));
        record.timing = if measured.is_some() {
            Timing::Device
        } else {
            Timing::Bounds
        };
        // The work cannot have run before it was queued, or after now.
        let latest = now.max(record.queued_ns);
        record.start_ns = start.clamp(record.queued_ns, latest);
        record.end_ns = end.clamp(record.start_ns, latest);
    }

    fn measure(&self, stream: &StreamState) -> Option<(u64, u64)> {
        let (start, end) = (self.start.as_ref()?, self.end.as_ref()?);
        match &self.anchor {
            _ if self.record.fields.failure.is_some() => None,
            Some(anchor) => stream.context.clock.host_times(anchor, start, end),
            None => start.host_time().zip(end.host_time()),
        }
    }
}
