//! Streams: queues of work that runs in order.

use std::cell::Cell;
use std::ops::BitOr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use super::context::Context;
use super::owned::OwnedStream;
use super::progress::Progress;
use super::timing::Timings;
use crate::error::{bail, error};
use crate::lockfree::sync::{Mutex, global};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::profiler::{self, Kind, Record};
use crate::{Error, Result, Status};

global! { static STREAMS: Table<StreamState> = Table::new(HandleKind::Stream); }
thread_local! { static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) }; }

/// A stream, from [`Device::stream`](super::Device::stream).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub(crate) Handle);

/// How an operation is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub(crate) is_blocking: bool,
    pub(crate) is_implicit: bool,
}

impl Flags {
    /// Queued, and shown to profilers.
    pub const NONE: Self = Self {
        is_blocking: false,
        is_implicit: false,
    };
    /// The stream is synchronised before the call returns.
    pub const BLOCKING: Self = Self {
        is_blocking: true,
        ..Self::NONE
    };
    /// A runtime does this for itself, so it is hidden from profilers unless they ask.
    pub const IMPLICIT: Self = Self {
        is_implicit: true,
        ..Self::NONE
    };
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            is_blocking: self.is_blocking | other.is_blocking,
            is_implicit: self.is_implicit | other.is_implicit,
        }
    }
}

#[repr(align(128))]
pub(super) struct StreamState {
    pub handle: Stream,
    pub number: u64,
    pub progress: Progress,
    /// The last ticket whose errors the driver has reported.
    settled: AtomicU64,
    faults: Arc<Faults>,
    pub timings: Timings,
    pub owned: OwnedStream,
    pub context: Arc<Context>,
}

/// The first error of queued work, kept for the holder who queued it.
#[derive(Default)]
struct Faults {
    holder: AtomicU64,
    has_error: AtomicBool,
    error: Mutex<Option<(u64, Error)>>,
}

impl Faults {
    fn keep(&self, holder: u64, error: Error) {
        let mut kept = self.error.lock();
        if kept.as_ref().is_none_or(|(earlier, _)| *earlier < holder) {
            *kept = Some((holder, error));
            self.has_error.store(true, Release);
        }
    }

    #[inline]
    fn take(&self) -> Result<()> {
        if !self.has_error.load(Acquire) {
            return Ok(());
        }
        let mut kept = self.error.lock();
        self.has_error.store(false, Relaxed);
        let own = kept
            .take()
            .filter(|(holder, _)| *holder == self.holder.load(Relaxed));
        own.map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Stream {
    pub(super) fn create(context: &Arc<Context>, number: u64) -> Result<Self> {
        let owned = OwnedStream::new(&context.driver)?;
        let handle = STREAMS.insert_with(|handle| StreamState {
            handle: Self(handle),
            number,
            progress: Progress::default(),
            settled: AtomicU64::new(0),
            faults: Arc::default(),
            timings: Timings::default(),
            owned,
            context: context.clone(),
        })?;
        context.streams.lock().push(Self(handle));
        Ok(Self(handle))
    }

    pub(super) fn destroy(self) -> Result<()> {
        let stream = self.pin()?;
        stream.drain();
        stream.context.busy.retire(&stream);
        let mut streams = stream.context.streams.lock();
        if let Some(place) = streams.iter().position(|&other| other == self) {
            streams.swap_remove(place);
        }
        drop(streams);
        STREAMS.remove(self.0).map(drop)
    }

    /// Whatever goes wrong in the work queued so far is not the next holder's business.
    pub(super) fn forget_holder(self) {
        if let Some(stream) = self.try_pin() {
            if stream.owned.driver.quirks.streams_hold_errors && !IN_HOST_FUNCTION.get() {
                stream.drain();
            }
            let holder = &stream.faults.holder;
            holder.store(holder.load(Relaxed) + 1, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn pin(self) -> Result<Pinned<'static, StreamState>> {
        let stream = STREAMS.pin(self.0)?;
        stream.owned.driver.check_process()?;
        Ok(stream)
    }

    #[inline(always)]
    pub(super) fn try_pin(self) -> Option<Pinned<'static, StreamState>> {
        STREAMS.try_pin(self.0)
    }

    /// Waits for the work queued so far, and returns its first error.
    #[inline]
    pub fn synchronize(self) -> Result<()> {
        let stream = self.pin()?;
        refuse_in_host_function()?;
        if !profiler::wanted(Kind::Synchronize) {
            return stream.finish();
        }
        Context::observe(&mut stream.record(Kind::Synchronize), |_| stream.finish())
    }

    /// Whether the work queued so far is over. If it is, this returns its first error.
    pub fn query(self) -> Result<bool> {
        let stream = self.pin()?;
        let ticket = stream.last_ticket();
        let is_done = stream.owned.query();
        if let Ok(true) = is_done {
            stream.progress.mark_done(ticket);
            return stream.finish().map(|()| true);
        }
        stream.timings.collect(&stream);
        is_done
    }

    /// Queues a host function. Its error comes out at the next synchronise.
    ///
    /// It must not use a device, and may never run if the device is lost.
    pub fn call(self, function: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let stream = self.pin()?;
        let faults = stream.faults.clone();
        let holder = faults.holder.load(Relaxed);
        let guarded = move || {
            let was_inside = IN_HOST_FUNCTION.replace(true);
            let result = catch_unwind(AssertUnwindSafe(function));
            IN_HOST_FUNCTION.set(was_inside);
            let panicked = |_| Err(error!(Callback, "a queued host function panicked"));
            if let Err(error) = result.unwrap_or_else(panicked) {
                faults.keep(holder, error);
            }
        };
        stream.enqueue(Flags::NONE, |owned| owned.call(Box::new(guarded)))
    }

    /// The driver's own handle: a `CUstream` or a `hipStream_t`.
    pub fn native(self) -> Result<usize> {
        let stream = self.pin()?;
        stream.share_with_native_code();
        Ok(stream.owned.raw.0)
    }
}

/// Whether a call may take a shortcut: no profiler wants it, and no host function makes it.
#[inline(always)]
pub(super) fn is_plain(kind: Kind, is_implicit: bool) -> bool {
    !IN_HOST_FUNCTION.get() && !profiler::may_want(kind, is_implicit)
}

/// A host function holds up its stream, so a wait from within one may never end.
#[inline]
pub(super) fn refuse_in_host_function() -> Result<()> {
    if IN_HOST_FUNCTION.get() {
        bail!(
            InvalidArgument,
            "a queued host function must not use a device"
        );
    }
    Ok(())
}

impl StreamState {
    pub fn record(&self, kind: Kind) -> Record<'static> {
        let mut record = self.context.record(kind);
        record.stream = self.number;
        record
    }

    /// Queues an operation that profilers can hear of.
    #[inline(always)]
    pub fn submit<'name>(
        &self,
        kind: Kind,
        flags: Flags,
        describe: impl FnOnce(&mut Record<'name>),
        operation: impl Fn(&OwnedStream) -> Result<()>,
    ) -> Result<()> {
        if !profiler::wanted_implicit(kind, flags.is_implicit) {
            return self.enqueue(flags, operation);
        }
        refuse_in_host_function()?;
        let mut record = self.record(kind);
        record.is_implicit = flags.is_implicit;
        describe(&mut record);
        self.timings.submit(self, record, &operation)?;
        self.finish_if_blocking(flags)
    }

    #[inline(always)]
    pub fn enqueue(
        &self,
        flags: Flags,
        operation: impl FnOnce(&OwnedStream) -> Result<()>,
    ) -> Result<()> {
        refuse_in_host_function()?;
        operation(&self.owned)?;
        // Work that is over when its call returns needs no ticket, for nobody can ask after it.
        let is_over = flags.is_blocking
            && self.owned.driver.quirks.runs_work_in_place
            && self.owned.synchronize().is_ok();
        if !is_over {
            self.take_ticket();
        }
        self.finish_if_blocking(flags)
    }

    #[inline(always)]
    fn finish_if_blocking(&self, flags: Flags) -> Result<()> {
        match flags.is_blocking || self.context.is_synchronous {
            true => self.finish(),
            false => Ok(()),
        }
    }

    /// Waits for the stream on its holder's behalf.
    #[inline(always)]
    pub fn finish(&self) -> Result<()> {
        let waited = self.wait();
        if self.timings.has_pending() {
            if let Err(error) = &waited {
                self.timings.fail(error.status());
            }
            self.timings.collect(self);
        }
        waited.and_then(|()| self.faults.take())
    }

    #[inline(always)]
    fn wait(&self) -> Result<()> {
        let ticket = self.last_ticket();
        let driver = &self.owned.driver;
        let is_settled = !driver.quirks.streams_hold_errors || self.settled.load(Relaxed) >= ticket;
        if is_settled && self.progress.has_done(ticket) {
            return driver.check();
        }
        self.owned.synchronize()?;
        self.settled.store(ticket, Relaxed);
        self.progress.mark_done(ticket);
        Ok(())
    }

    /// Waits for the stream on the runtime's own behalf, and keeps any error for its holder.
    pub fn drain(&self) {
        const TRIES: usize = 3;
        for _ in 0..TRIES {
            let Err(error) = self.wait() else { return };
            if error.status() == Status::DeviceLost {
                return;
            }
            if self.owned.driver.quirks.streams_hold_errors {
                self.timings.fail(error.status());
                self.faults.keep(self.faults.holder.load(Relaxed), error);
            }
        }
    }
}

impl Drop for StreamState {
    fn drop(&mut self) {
        self.drain();
        self.timings.deliver_all(self);
    }
}
