//! How far each stream has got, as known without asking the driver.
//!
//! Each operation takes a ticket, and each wait that succeeds shows some tickets to be done. So
//! freeing a block costs no driver call: it notes tickets, and an event is recorded only if some
//! other stream wants the block while they are still open.
//!
//! A stream's progress outlives the stream, and does not keep it from being destroyed.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::driver::{OwnedEvent, OwnedStream};
use super::faults::Faults;
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering::*, between_seq_cst, poll_until};
use crate::{Result, Status};

/// The driver's stream, with an event on it that tells how far it has got.
pub struct Queue {
    pub stream: OwnedStream,
    /// That event, and the last ticket before it.
    probe: Mutex<Option<(OwnedEvent, u64)>>,
}

#[derive(Default)]
pub struct Progress {
    queue: Weak<Queue>,
    queued: AtomicU64,
    done: AtomicU64,
    /// The last ticket whose errors the driver has reported.
    settled: AtomicU64,
    /// The stream is among its device's [`BusyStreams`].
    is_listed: AtomicBool,
    /// Its native handle has been given out, so it may get work that we never see.
    pub was_shared: AtomicBool,
    is_retired: AtomicBool,
    pub faults: Faults,
}

impl Progress {
    pub fn of(stream: OwnedStream) -> (Arc<Queue>, Arc<Self>) {
        let probe = Mutex::default();
        let owner = Arc::new(Queue { stream, probe });
        let queue = Arc::downgrade(&owner);
        (
            owner,
            Arc::new(Self {
                queue,
                ..Self::default()
            }),
        )
    }

    /// Counts an operation that has just been queued.
    #[inline]
    pub fn take_ticket(self: &Arc<Self>, busy: &BusyStreams) -> u64 {
        let ticket = self.queued.fetch_add(1, SeqCst) + 1;
        between_seq_cst();
        if !self.is_listed.load(SeqCst) {
            busy.add(self);
        }
        ticket
    }

    /// A ticket that stands for all work queued so far. Whoever holds a stream may know its native
    /// handle, so there the last ticket is always a new one.
    #[inline]
    pub fn last_ticket(&self) -> u64 {
        match self.was_shared.load(Relaxed) && self.faults.has_holder() {
            true => self.queued.fetch_add(1, SeqCst) + 1,
            false => self.queued.load(SeqCst),
        }
    }

    #[inline]
    pub fn has_done(&self, ticket: u64) -> bool {
        self.done.load(Acquire) >= ticket || self.is_retired.load(Acquire)
    }

    /// Racing calls may leave the lower ticket, which errs on the safe side.
    #[inline]
    pub fn mark_done(&self, ticket: u64) {
        if self.done.load(Relaxed) < ticket {
            self.done.store(ticket, Release);
        }
    }

    /// The end of its open work, if it has any.
    #[inline]
    pub fn mark(self: &Arc<Self>) -> Option<Mark> {
        let ticket = self.last_ticket();
        (!self.has_done(ticket)).then(|| Mark {
            progress: self.clone(),
            ticket,
        })
    }

    /// Waits for the work queued so far.
    #[inline(always)]
    pub fn wait(&self, stream: &OwnedStream) -> Result<()> {
        let (ticket, holds_errors) = (self.last_ticket(), stream.driver.quirks.streams_hold_errors);
        let known = if holds_errors {
            &self.settled
        } else {
            &self.done
        };
        if known.load(Acquire) >= ticket && !self.was_shared.load(Relaxed) {
            return stream.driver.check();
        }
        stream
            .synchronize()
            .inspect_err(|error| self.faults.note_failure(ticket, error, holds_errors))?;
        self.settled.store(ticket, Release);
        self.mark_done(ticket);
        Ok(())
    }

    /// Waits on the runtime's own behalf, and keeps any error for the stream's holder.
    pub fn drain(&self, stream: &OwnedStream) {
        const TRIES: usize = 3;
        for _ in 0..TRIES {
            match self.wait(stream) {
                Err(error) if error.status() == Status::DeviceLost => return,
                Err(error) if stream.driver.quirks.streams_hold_errors => {
                    self.faults.keep(self.faults.holder(), error)
                }
                Err(_) => {}
                Ok(()) => return,
            }
        }
    }

    /// Whether the work queued so far is over, by the driver's word.
    pub fn query(&self, stream: &OwnedStream) -> Result<bool> {
        let ticket = self.last_ticket();
        stream
            .query()
            .inspect(|&is_done| self.mark_done(if is_done { ticket } else { 0 }))
    }

    /// Asks the driver, without waiting. If the stream is busy, an event will tell a later call.
    fn poll(&self, Queue { stream, probe }: &Queue) {
        let ticket = self.last_ticket();
        if self.query(stream).unwrap_or(true) {
            return;
        }
        let record = |event| stream.record(&event).ok().map(|()| (event, ticket));
        let earlier = probe.lock().take();
        let next = match earlier {
            Some((event, before)) if event.query().unwrap_or(false) => {
                self.mark_done(before);
                record(event)
            }
            None => OwnedEvent::new(&stream.driver, false).ok().and_then(record),
            pending => pending,
        };
        // Another thread's probe is destroyed after the lock is released.
        let _displaced = std::mem::replace(&mut *probe.lock(), next);
    }

    /// Destroys the stream, which has been drained, once no [`Mark`] is asking it.
    pub fn retire(self: &Arc<Self>, queue: Arc<Queue>, busy: &BusyStreams) {
        self.is_retired.store(true, Release);
        busy.streams
            .lock()
            .retain(|other| !Arc::ptr_eq(other, self));
        let mut queue = Some(queue);
        poll_until(|| {
            queue = queue.take().and_then(|queue| Arc::try_unwrap(queue).err());
            queue.is_none()
        });
    }
}

/// A point in a stream's work.
#[derive(Clone)]
pub struct Mark {
    pub progress: Arc<Progress>,
    pub ticket: u64,
}

impl Mark {
    #[inline]
    pub fn is_passed(&self) -> bool {
        self.progress.has_done(self.ticket)
    }

    fn queue_unless_passed(&self) -> Option<Arc<Queue>> {
        (!self.is_passed()).then(|| self.progress.queue.upgrade())?
    }

    pub fn poll(&self) {
        self.queue_unless_passed()
            .inspect(|queue| self.progress.poll(queue));
    }

    pub fn wait(&self) {
        match self.queue_unless_passed() {
            Some(queue) => self.progress.drain(&queue.stream),
            // A stream that is gone was drained first, but only its flag makes that seen here.
            None => poll_until(|| self.is_passed()),
        }
    }
}

/// The queued work that may touch something.
pub type Fence = SmallVec<[Mark; 1]>;

/// The streams of a device that may have open work, so that finding them takes no look at the
/// idle ones.
#[derive(Default)]
pub struct BusyStreams {
    streams: Mutex<Vec<Arc<Progress>>>,
    has_any: AtomicBool,
}

impl BusyStreams {
    #[cold]
    fn add(&self, stream: &Arc<Progress>) {
        let mut streams = self.streams.lock();
        if !stream.is_listed.load(Relaxed) {
            streams.push(stream.clone());
            self.has_any.store(true, Release);
            stream.is_listed.store(true, SeqCst);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Acquire)
    }

    /// All work that is queued on the device.
    pub fn fence(&self) -> Fence {
        let mut fence = Fence::new();
        if self.is_empty() {
            return fence;
        }
        let mut streams = self.streams.lock();
        streams.retain(|stream| {
            // The flag goes first: a racing operation then sees it, or we see its ticket.
            let mark = stream.mark().or_else(|| {
                stream.is_listed.store(false, SeqCst);
                between_seq_cst();
                stream
                    .mark()
                    .inspect(|_| stream.is_listed.store(true, SeqCst))
            });
            mark.map(|mark| fence.push(mark)).is_some()
        });
        self.has_any.store(!streams.is_empty(), Release);
        fence
    }
}
