//! Records of queued work, which wait here until the work is over.
//!
//! They are delivered on threads that call the library, never on a driver's or a worker's.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock};

use super::context::Context;
use super::device_clock::{Anchor, Span};
use super::driver::{OwnedEvent, OwnedStream};
use super::progress::Progress;
use crate::backend::EventTimes;
use crate::error::bail;
use crate::profiler::contents::{Digest, HostBytes};
use crate::profiler::{self, KeptRecord, Record, Timing};
use crate::sync::{Finally, Mutex, poll_until};
use crate::{Result, Status};

/// A stream that is never synchronised has its finished records delivered from this backlog on.
const BACKLOG: usize = 64;
/// At this backlog the caller waits. Drivers hold less, so it would have waited untraced too.
const MAX_BACKLOG: usize = 1 << 15;
const MAX_SPARE_EVENTS: usize = 4 * BACKLOG;

/// The stream that the records are of.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub stream: &'a OwnedStream,
    pub progress: &'a Arc<Progress>,
    pub context: &'a Context,
}

struct Pending {
    record: KeptRecord,
    ticket: u64,
    start: Option<Arc<OwnedEvent>>,
    end: Option<Arc<OwnedEvent>>,
    /// The driver tells them by `end`, so there is no `start`.
    has_own_times: bool,
    /// The device clock's anchor when the work was queued.
    anchor: Option<Arc<Anchor>>,
    /// A host function that follows the copy fills it in.
    digest: Option<Arc<OnceLock<Digest>>>,
    /// The program has the stream's native handle, and may wait for the work with its own calls.
    may_end_unseen: bool,
    /// Profilers were given the record at exit. The events stay until the stream's end.
    is_reported: bool,
}

#[derive(Default)]
pub struct Timings {
    pending: Mutex<VecDeque<Pending>>,
    /// Records that are pending or on their way to the profilers.
    undelivered: AtomicUsize,
    in_delivery: AtomicUsize,
    spare_events: Mutex<Vec<Arc<OwnedEvent>>>,
}

impl Timings {
    #[inline]
    pub fn has_pending(&self) -> bool {
        self.undelivered.load(Acquire) != 0
    }

    /// Queues an operation between two events. If those fail, it goes on with rougher times.
    pub fn submit(
        &self,
        on: Timed,
        mut record: Record,
        is_compound: bool,
        queue: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.make_room(on)?;
        let (stream, times) = (on.stream, on.stream.driver.quirks.event_times);
        let anchor = (times == EventTimes::Device)
            .then(|| on.context.clock.anchor())
            .flatten();
        profiler::begin(&mut record);
        let take_ticket = || on.progress.take_ticket(&on.context.busy);
        if !profiler::is_owed(&record) {
            return queue().map(|()| _ = take_ticket());
        }
        let event = || {
            let spare = self.spare_events.lock().pop();
            spare.or_else(|| {
                OwnedEvent::new(&stream.driver, times != EventTimes::None)
                    .ok()
                    .map(Arc::new)
            })
        };
        let has_own_times = stream.driver.quirks.has_timestamps && !is_compound;
        let start = (times != EventTimes::None && !has_own_times)
            .then(event)
            .flatten();
        let start = start.filter(|event| stream.record_start(event).is_ok());
        if let Err(error) = queue() {
            record.failure = Some(error.status());
            profiler::end(&mut record);
            return Err(error);
        }
        let end = event().filter(|event| stream.record(event).is_ok());
        let digest = HostBytes::of(&record).and_then(|bytes| queue_digest(stream, bytes));
        // By the time that it is delivered, the bytes may be the program's again.
        record.is_readable = false;
        let (record, ticket) = (KeptRecord::new(&record), take_ticket());
        self.undelivered.fetch_add(1, Release);
        self.pending.lock().push_back(Pending {
            record,
            ticket,
            start,
            end,
            has_own_times,
            anchor,
            digest,
            may_end_unseen: on.progress.was_shared.load(Relaxed),
            is_reported: false,
        });
        Ok(())
    }

    fn make_room(&self, on: Timed) -> Result<()> {
        if self.undelivered.load(Relaxed) >= MAX_BACKLOG {
            if profiler::in_callback() {
                bail!(
                    Exhausted,
                    "{MAX_BACKLOG} records of the stream wait for a callback to return"
                );
            }
            on.progress.drain(on.stream);
        }
        if self.undelivered.load(Relaxed) >= BACKLOG {
            self.collect(on, false);
        }
        Ok(())
    }

    /// Delivers the records of finished work, and may wait for threads that are doing the same.
    pub fn collect(&self, on: Timed, waits_for_others: bool) {
        // In a callback, that profiler could not be given them. They keep.
        if self.has_pending() && !profiler::in_callback() {
            self.deliver(on, false);
            poll_until(|| !waits_for_others || self.in_delivery.load(Acquire) == 0);
        }
    }

    /// At exit the driver cannot be asked. Work that the program may have waited for with its own
    /// calls is reported all the same, as having run between its queueing and now.
    pub fn report_unseen(&self) {
        if !self.has_pending() || profiler::in_callback() {
            return;
        }
        let records: Vec<KeptRecord> = (self.pending.lock().iter_mut())
            .filter(|pending| pending.may_end_unseen && !pending.is_reported)
            .map(|pending| {
                pending.is_reported = true;
                pending.record.clone()
            })
            .collect();
        for mut record in records {
            set_bounds(&mut record.fields, profiler::now());
            profiler::deliver(&record.get());
        }
    }

    /// Delivers the records of finished work, or with `is_drained` all of them.
    pub fn deliver(&self, on: Timed, is_drained: bool) {
        let failed = on.progress.faults.failure();
        let failure = |ticket| {
            failed
                .filter(|&(last, _)| ticket <= last)
                .map(|(_, status)| status)
        };
        let first = || {
            self.pending
                .lock()
                .front()
                .map(|first| (first.ticket, first.last_event()))
        };
        // A callback may queue more, so there must be a bound.
        for (ticket, end) in std::iter::from_fn(first).take(self.undelivered.load(Acquire)) {
            let is_over = is_drained
                || on.progress.has_done(ticket)
                || failure(ticket).is_some()
                || end.is_some_and(|end| end.query().unwrap_or(false))
                || on.stream.driver.is_lost();
            if !is_over {
                return;
            }
            let mut all = self.pending.lock();
            let is_still_first = all.front().is_some_and(|first| first.ticket == ticket);
            let Some(mut pending) = is_still_first.then(|| all.pop_front()).flatten() else {
                continue;
            };
            self.in_delivery.fetch_add(1, Relaxed);
            drop(all);
            let _delivering = Finally(|| {
                self.undelivered.fetch_sub(1, Release);
                self.in_delivery.fetch_sub(1, Release);
            });
            pending.complete(on, failure(ticket));
            if !pending.is_reported {
                profiler::deliver(&pending.record.get());
            }
            // After a failure they may be pending still, and then must not be recorded again.
            let mut spare = self.spare_events.lock();
            if pending.record.fields.failure.is_none() && spare.len() < MAX_SPARE_EVENTS {
                spare.extend(pending.start.take().into_iter().chain(pending.end.take()));
            }
        }
    }
}

fn set_bounds(record: &mut Record, latest: u64) {
    (record.timing, record.start_ns) = (Timing::Bounds, record.queued_ns);
    record.end_ns = latest.max(record.queued_ns);
}

/// A queued copy's bytes are there only in the stream's order, so the stream has them hashed.
#[cold]
fn queue_digest(stream: &OwnedStream, bytes: HostBytes) -> Option<Arc<OnceLock<Digest>>> {
    let digest = Arc::new(OnceLock::new());
    let queued = stream.call(|backend, raw| {
        let digest = digest.clone();
        // SAFETY: the stream is pinned. The function runs right after the copy, and so before
        // anything by which the program could learn that the copy is over.
        unsafe { backend.stream_call(raw, Box::new(move || _ = digest.set(bytes.digest()))) }
    });
    queued.ok().map(|()| digest)
}

impl Pending {
    /// The event that tells whether it is over, unless its hash is still to come.
    fn last_event(&self) -> Option<Arc<OwnedEvent>> {
        let is_hashed = (self.digest.as_ref()).is_none_or(|digest| digest.get().is_some());
        self.end.clone().filter(|_| is_hashed)
    }

    fn complete(&mut self, on: Timed, failure: Option<Status>) {
        let measured = failure
            .is_none()
            .then(|| self.measure(on.context))
            .flatten();
        let is_lost =
            measured.is_none() && !on.progress.has_done(self.ticket) && on.stream.driver.is_lost();
        let record = &mut self.record.fields;
        if let Some(&digest) = self.digest.as_ref().and_then(|digest| digest.get()) {
            record.digest = digest;
        }
        record.failure = failure.or(is_lost.then_some(Status::DeviceLost));
        let latest = profiler::now().max(record.queued_ns);
        let Some(Span { length, place }) = measured else {
            return set_bounds(record, latest);
        };
        // The work cannot have run before it was queued, or after now. A span that seems to is
        // shifted, since its length is surer than its place.
        let latest_start = latest.saturating_sub(length).max(record.queued_ns);
        let (start, uncertainty) = place.unwrap_or((0, u64::MAX));
        record.timing = Timing::Device;
        record.start_ns = start.clamp(record.queued_ns, latest_start);
        record.end_ns = record.start_ns.saturating_add(length);
        record.uncertainty_ns = uncertainty.min(latest_start - record.queued_ns);
    }

    fn measure(&self, context: &Context) -> Option<Span> {
        let (end, anchor) = (self.end.as_ref()?, self.anchor.as_deref());
        if self.has_own_times {
            return context.clock.span_of_last(anchor, end);
        }
        let start = self.start.as_ref()?;
        if context.driver.quirks.event_times == EventTimes::Device {
            return context.clock.span_between(anchor, start, end);
        }
        let start = start.host_time()?;
        Some(Span {
            length: end.host_time()?.saturating_sub(start),
            place: Some((start, 0)),
        })
    }
}
