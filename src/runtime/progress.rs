//! How far each stream has got, as known without asking the driver.
//!
//! Each operation takes a ticket, and each wait that succeeds shows some tickets to be done. So
//! freeing a block costs no driver call: it notes tickets, and an event is recorded only if some
//! other stream wants the block while they are still open.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use smallvec::SmallVec;

use super::Stream;
use super::owned::OwnedEvent;
use super::stream::StreamState;
use crate::lockfree::sync::Mutex;

#[derive(Default)]
pub struct Progress {
    queued: AtomicU64,
    done: AtomicU64,
    /// The stream is among its device's [`BusyStreams`].
    is_listed: AtomicBool,
    /// Its native handle is out, so it may hold work that we never saw.
    is_shared: AtomicBool,
    /// An event on the stream, and the last ticket before it.
    probe: Mutex<Option<(OwnedEvent, u64)>>,
}

impl Progress {
    #[inline]
    pub fn has_done(&self, ticket: u64) -> bool {
        self.done.load(Acquire) >= ticket
    }

    /// Racing calls may leave the lower ticket, which errs on the safe side.
    #[inline]
    pub fn mark_done(&self, ticket: u64) {
        if !self.has_done(ticket) {
            self.done.store(ticket, Release);
        }
    }
}

impl StreamState {
    /// Counts an operation that has just been queued.
    #[inline]
    pub fn take_ticket(&self) -> u64 {
        let ticket = self.progress.queued.fetch_add(1, SeqCst) + 1;
        if !self.progress.is_listed.load(SeqCst) {
            self.context.busy.add(self);
        }
        ticket
    }

    /// A ticket that stands for all work queued so far.
    #[inline]
    pub fn last_ticket(&self) -> u64 {
        match self.progress.is_shared.load(Relaxed) {
            true => self.progress.queued.fetch_add(1, SeqCst) + 1,
            false => self.progress.queued.load(SeqCst),
        }
    }

    pub fn share_with_native_code(&self) {
        self.progress.is_shared.store(true, Relaxed);
        self.take_ticket();
    }

    /// The end of its open work, if it has any.
    #[inline]
    pub fn mark(&self) -> Option<Mark> {
        let (stream, ticket) = (self.handle, self.last_ticket());
        (!self.progress.has_done(ticket)).then_some(Mark { stream, ticket })
    }

    /// Asks the driver, without waiting. If it is busy, an event will tell a later call.
    fn poll(&self) {
        let (progress, ticket) = (&self.progress, self.last_ticket());
        match self.owned.query() {
            Ok(true) => return progress.mark_done(ticket),
            Ok(false) => {}
            Err(_) => return,
        }
        let mut probe = progress.probe.lock();
        let event = match probe.take() {
            Some((event, before)) if event.query().unwrap_or(false) => {
                progress.mark_done(before);
                Ok(event)
            }
            None => OwnedEvent::new(&self.owned.driver, false),
            pending => return *probe = pending,
        };
        let recorded = event.ok().filter(|event| self.owned.record(event).is_ok());
        *probe = recorded.map(|event| (event, ticket));
    }
}

/// A point in a stream's work. A stream is drained before it is destroyed, so a mark whose
/// stream is gone has been passed.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub stream: Stream,
    pub ticket: u64,
}

impl Mark {
    #[inline]
    pub fn is_passed(&self) -> bool {
        (self.stream.try_pin()).is_none_or(|stream| stream.progress.has_done(self.ticket))
    }

    fn unless_passed(&self, ask: impl FnOnce(&StreamState)) {
        if let Some(stream) = self.stream.try_pin()
            && !stream.progress.has_done(self.ticket)
        {
            ask(&stream);
        }
    }

    pub fn poll(&self) {
        self.unless_passed(StreamState::poll);
    }

    pub fn wait(&self) {
        self.unless_passed(StreamState::drain);
    }
}

/// The queued work that may touch something.
pub type Fence = SmallVec<[Mark; 1]>;

/// The streams of a device that may have open work, so that finding them takes no look at the
/// idle ones.
#[derive(Default)]
pub struct BusyStreams {
    streams: Mutex<Vec<Stream>>,
    has_any: AtomicBool,
}

impl BusyStreams {
    #[cold]
    fn add(&self, stream: &StreamState) {
        let mut streams = self.streams.lock();
        if !stream.progress.is_listed.load(Relaxed) {
            streams.push(stream.handle);
            self.has_any.store(true, Release);
            stream.progress.is_listed.store(true, SeqCst);
        }
    }

    /// Takes a drained stream off the list for good.
    pub fn retire(&self, stream: &StreamState) {
        let mut streams = self.streams.lock();
        stream.progress.is_listed.store(true, SeqCst);
        streams.retain(|&other| other != stream.handle);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Acquire)
    }

    /// All work that is queued on the device.
    pub fn fence(&self) -> Fence {
        let mut fence = Fence::new();
        let mut streams = self.streams.lock();
        streams.retain(|stream| {
            let Some(stream) = stream.try_pin() else {
                return false;
            };
            // The flag goes first: a racing operation then sees it, or we see its ticket.
            let mark = stream.mark().or_else(|| {
                stream.progress.is_listed.store(false, SeqCst);
                (stream.mark()).inspect(|_| stream.progress.is_listed.store(true, SeqCst))
            });
            fence.extend(mark);
            mark.is_some()
        });
        self.has_any.store(!streams.is_empty(), Release);
        fence
    }
}
