//! The errors of a stream's queued work, each kept for the holder who queued that work.

use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering::*};
use crate::{Error, Result, Status};

#[derive(Default)]
pub struct Faults {
    /// Counts the stream's acquires and releases, so it is odd while somebody holds the stream.
    holder: AtomicU64,
    has_error: AtomicBool,
    /// The first error, and its holder.
    error: Mutex<Option<(u64, Error)>>,
    /// The last failed wait, and the ticket that it was for.
    failure: Mutex<Option<(u64, Status)>>,
}

impl Faults {
    #[inline]
    pub fn holder(&self) -> u64 {
        self.holder.load(Relaxed)
    }

    #[inline]
    pub fn has_holder(&self) -> bool {
        self.holder() % 2 == 1
    }

    /// The stream is being acquired, or else released.
    #[inline]
    pub fn change_holder(&self, is_acquired: bool) {
        let next = self.holder() + 1;
        self.holder
            .store(next + u64::from((next % 2 == 1) != is_acquired), Relaxed);
    }

    pub fn keep(&self, holder: u64, error: Error) {
        let mut kept = self.error.lock();
        if kept.as_ref().is_none_or(|(earlier, _)| *earlier < holder) {
            *kept = Some((holder, error));
            self.has_error.store(true, Release);
        }
    }

    /// The present holder's error, once.
    #[inline]
    pub fn take(&self) -> Result<()> {
        match self.has_error.load(Acquire) {
            true => self.take_kept(),
            false => Ok(()),
        }
    }

    #[cold]
    fn take_kept(&self) -> Result<()> {
        let mut kept = self.error.lock();
        self.has_error.store(false, Relaxed);
        let own = kept
            .take()
            .filter(|(holder, _)| *holder == self.holder() && self.has_holder());
        own.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// A wait has failed. No driver says whose work caused that, so it counts against all of it.
    #[cold]
    pub fn note_failure(&self, ticket: u64, error: &Error, streams_hold_errors: bool) {
        if streams_hold_errors || error.status() == Status::DeviceLost {
            *self.failure.lock() = Some((ticket, error.status()));
        }
    }

    pub fn failure(&self) -> Option<(u64, Status)> {
        *self.failure.lock()
    }
}
