//! Streams: queues of work that runs in order.

use std::cell::Cell;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::call::{self, Stage};
use super::context::Context;
use super::driver::OwnedStream;
use super::flags::Flags;
use super::progress::{Progress, Queue};
use super::timing::{Timed, Timings};
use crate::backend::{Backend, RawStream};
use crate::error::{bail, error};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::profiler::{self, Kind, Record};
use crate::sync::{Mutex, global};
use crate::{Result, Status};

global! { static STREAMS: Table<StreamState> = Table::new(HandleKind::Stream); }

/// A stream, from [`Device::stream`](super::Device::stream).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub(crate) Handle);

#[repr(align(128))]
pub(super) struct StreamState {
    /// In records: its own number, or that of the stream that it has adopted.
    number: AtomicU64,
    own_number: u64,
    has_name: AtomicBool,
    /// Whether its native handle was known before it adopted a stream.
    was_shared_before: AtomicBool,
    pub progress: Arc<Progress>,
    timings: Timings,
    queue: Arc<Queue>,
    pub context: Arc<Context>,
}

impl Stream {
    pub(super) fn create(context: Arc<Context>) -> Result<Self> {
        let (queue, progress) = Progress::of(
            context
                .cache
                .retrying(|| OwnedStream::new(&context.driver))?,
        );
        let own_number = context.new_stream_number();
        let handle = STREAMS.insert(StreamState {
            number: own_number.into(),
            own_number,
            has_name: false.into(),
            was_shared_before: false.into(),
            timings: Timings::default(),
            context: context.clone(),
            progress,
            queue,
        })?;
        context.streams.add(handle);
        Ok(Self(handle))
    }

    pub(super) fn destroy(self) -> Result<()> {
        let removed = STREAMS.remove(self.0)?;
        call::defer(Stage::Objects, move || {
            let stream = removed.take();
            stream.drain();
            stream.timings.deliver(stream.timed(), true);
            if stream.has_name.load(Relaxed) {
                stream.number.store(stream.own_number, Relaxed);
                profiler::publish(&stream.record(Kind::StreamName));
            }
            stream.context.streams.remove(self.0);
            stream.progress.retire(stream.queue, &stream.context.busy);
        });
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pin(self) -> Result<Pinned<'static, StreamState>> {
        STREAMS.pin(self.0)
    }

    /// Runs the body of a call on the stream.
    #[inline(always)]
    pub(super) fn enter<T>(self, body: impl FnOnce(&StreamState) -> Result<T>) -> Result<T> {
        call::enter(|| body(&*self.pin()?))
    }

    /// Waits for the work queued so far, and returns its first error.
    #[inline]
    pub fn synchronize(self) -> Result<()> {
        self.enter(|stream| {
            call::refuse_in_host_function()?;
            let record = || stream.record(Kind::Synchronize);
            profiler::observe_if_wanted(Kind::Synchronize, false, record, |_| stream.finish(true))
        })
    }

    /// Whether the work queued so far is over. If it is, this returns its first error.
    pub fn query(self) -> Result<bool> {
        self.enter(
            |stream| match stream.retrying(|| stream.progress.query(stream.owned())) {
                // Only a wait gets such a stream's error out of it.
                Ok(true) if stream.holds_errors() => stream.finish(false).map(|()| true),
                answer => {
                    stream.collect(false);
                    answer.and_then(|is_done| match is_done {
                        true => stream.progress.faults.take().map(|()| true),
                        false => Ok(false),
                    })
                }
            },
        )
    }

    /// Queues a host function. Its error comes out at the next synchronise.
    ///
    /// It must not use a device, and may never run if the device is lost.
    pub fn call(self, function: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        // Shared, since a driver that refuses it may be asked again.
        let function = Arc::new(Mutex::<_>::new(Some(function)));
        self.enter(|stream| {
            let holder = stream.progress.faults.holder();
            stream.submit(
                Kind::HostFunction,
                Flags::COMPOUND,
                |_| {},
                |backend, raw| {
                    let (function, progress) = (function.clone(), stream.progress.clone());
                    let guarded = move || {
                        let function = function.lock().take();
                        let run =
                            || call::as_host_function(|| function.map_or(Ok(()), |run| run()));
                        let panicked = |_| Err(error!(Callback, "a queued host function panicked"));
                        if let Err(error) =
                            catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(panicked)
                        {
                            progress.faults.keep(holder, error);
                        }
                    };
                    // SAFETY: the stream is pinned.
                    unsafe { backend.stream_call(raw, Box::new(guarded)) }
                },
            )
        })
    }

    /// Has `queue` put work of the caller's own, such as a library's kernel, on the driver's stream,
    /// whose handle it is given. Profilers hear of it as `record`, with this stream and its times.
    /// `queue` runs at most once, on this thread.
    pub fn submit(self, record: &Record, queue: impl FnOnce(usize) -> Result<()>) -> Result<()> {
        let queue = Cell::new(Some(queue));
        self.enter(|stream| {
            if !matches!(record.kind, Kind::Kernel | Kind::Transfer | Kind::Fill) {
                bail!(
                    InvalidArgument,
                    "only a kernel, a transfer or a fill can be submitted"
                );
            }
            let flags = Flags {
                is_implicit: record.is_implicit,
                ..Flags::COMPOUND
            };
            let describe = |own: &mut _| *own = record.placed_like(own);
            stream.submit(record.kind, flags, describe, |_, raw| {
                let again = || Err(error!(OutOfMemory, "the caller's own work found no memory"));
                queue.take().map_or_else(again, |queue| queue(raw.0))
            })
        })
    }

    /// The driver's own handle: a `CUstream` or a `hipStream_t`.
    pub fn native(self) -> Result<usize> {
        let stream = self.pin()?;
        stream.progress.was_shared.store(true, Relaxed);
        stream.take_ticket();
        Ok(stream.owned().raw().0)
    }

    /// Names it for profilers. It keeps the name after its release.
    pub fn set_name(self, name: &CStr) -> Result<()> {
        self.enter(|stream| {
            let mut record = stream.record(Kind::StreamName);
            record.name = name;
            (stream.has_name).fetch_or(record.stream == stream.own_number, Relaxed);
            profiler::publish(&record);
            Ok(())
        })
    }
}

impl StreamState {
    #[inline(always)]
    pub fn owned(&self) -> &OwnedStream {
        &self.queue.stream
    }

    fn timed(&self) -> Timed<'_> {
        let (stream, progress, context) = (self.owned(), &self.progress, &*self.context);
        Timed {
            stream,
            progress,
            context,
        }
    }

    pub fn record(&self, kind: Kind) -> Record<'static> {
        let mut record = self.context.record(kind);
        record.stream = self.number.load(Relaxed);
        record
    }

    #[inline(always)]
    pub fn take_ticket(&self) -> u64 {
        self.progress.take_ticket(&self.context.busy)
    }

    /// Queues an operation that profilers can hear of.
    #[inline(always)]
    pub fn submit<'name>(
        &self,
        kind: Kind,
        flags: Flags,
        describe: impl FnOnce(&mut Record<'name>),
        operation: impl Fn(&dyn Backend, RawStream) -> Result<()>,
    ) -> Result<()> {
        if !profiler::wanted_implicit(kind, flags.is_implicit) {
            return self.enqueue(flags, operation);
        }
        call::refuse_in_host_function()?;
        let mut record = self.record(kind);
        record.is_implicit = flags.is_implicit;
        describe(&mut record);
        let queue = || self.queue(&operation);
        (self.timings).submit(self.timed(), record, flags.is_compound, &queue)?;
        self.finish_if_blocking(flags)
    }

    #[inline(always)]
    pub fn enqueue(
        &self,
        flags: Flags,
        operation: impl Fn(&dyn Backend, RawStream) -> Result<()>,
    ) -> Result<()> {
        call::refuse_in_host_function()?;
        self.queue(&operation)?;
        self.take_ticket();
        self.finish_if_blocking(flags)
    }

    #[inline(always)]
    fn queue(&self, operation: &impl Fn(&dyn Backend, RawStream) -> Result<()>) -> Result<()> {
        let queued = self.context.cache.retrying(
            #[inline(always)]
            || self.owned().call(operation),
        );
        // Part of a compound operation may be queued all the same.
        queued.inspect_err(|_| _ = self.take_ticket())
    }

    #[inline(always)]
    fn finish_if_blocking(&self, flags: Flags) -> Result<()> {
        match flags.is_blocking || self.context.info.is_synchronous {
            true => self.finish(true),
            false => Ok(()),
        }
    }

    /// Waits for the stream on its holder's behalf, and delivers its records.
    #[inline(always)]
    pub fn finish(&self, waits_for_callbacks: bool) -> Result<()> {
        let waited = self.retrying(
            #[inline(always)]
            || self.progress.wait(self.owned()),
        );
        self.collect(waits_for_callbacks);
        match waited {
            // The work was abandoned, and its errors reach nobody.
            Err(error)
                if self.holds_errors()
                    && !self.progress.faults.has_holder()
                    && error.status() != Status::DeviceLost =>
            {
                Ok(())
            }
            waited => waited.and_then(|()| self.progress.faults.take()),
        }
    }

    /// An error that a stream holds is its work's, and a second try would lose it.
    #[inline(always)]
    fn retrying<T>(&self, ask: impl Fn() -> Result<T>) -> Result<T> {
        match self.holds_errors() {
            true => ask(),
            false => self.context.cache.retrying(ask),
        }
    }

    #[inline(always)]
    fn holds_errors(&self) -> bool {
        self.context.driver.quirks.streams_hold_errors
    }

    pub fn drain(&self) {
        self.progress.drain(self.owned());
    }

    pub fn has_records(&self) -> bool {
        self.timings.has_pending()
    }

    #[inline(always)]
    pub fn collect(&self, waits_for_callbacks: bool) {
        if self.has_records() {
            self.timings.collect(self.timed(), waits_for_callbacks);
        }
    }

    pub fn report_unseen(&self) {
        self.timings.report_unseen();
    }

    /// A busy stream would hold its next holder up, and one whose native handle is known costs the
    /// cache a query at each free.
    pub fn cost(&self) -> u32 {
        2 * u32::from(!self.is_idle()) + u32::from(self.progress.was_shared.load(Relaxed))
    }

    pub fn is_idle(&self) -> bool {
        self.progress.has_done(self.progress.last_ticket())
            || !call::in_host_function() && self.progress.query(self.owned()).unwrap_or(false)
    }

    /// Sends its holder's work to a stream of the program's. Tickets, fences and pending records go
    /// on as they were, so nothing else need know.
    ///
    /// # Safety
    ///
    /// `native` is a stream of the device, and lasts until this one is released.
    pub unsafe fn adopt(&self, native: usize) -> Result<()> {
        call::refuse_in_host_function()?;
        let (raw, progress) = (RawStream(native), &self.progress);
        // SAFETY: passed on to the caller.
        unsafe {
            self.context.call(|backend| backend.stream_check(raw))?;
            (self.owned()).redirect(Some(raw), !progress.has_done(progress.last_ticket()));
        }
        (self.number).store(self.context.number_of_adopted(native), Relaxed);
        (self.was_shared_before).store(progress.was_shared.swap(true, Relaxed), Relaxed);
        self.take_ticket();
        Ok(())
    }

    /// The program may destroy its stream next, so our own takes over the wait for its work.
    pub fn end_adoption(&self) -> Result<()> {
        if !self.owned().has_adopted() {
            return Ok(());
        }
        call::refuse_in_host_function()?;
        let is_busy = !self.progress.query(self.owned()).unwrap_or(false);
        // SAFETY: no stream is adopted.
        unsafe { self.owned().redirect(None, is_busy) };
        if is_busy {
            self.take_ticket();
        }
        self.number.store(self.own_number, Relaxed);
        (self.progress.was_shared).store(self.was_shared_before.load(Relaxed), Relaxed);
        Ok(())
    }

    /// The stream is being acquired, or else released.
    pub fn change_holder(&self, is_acquired: bool) -> Result<()> {
        let is_own = self.end_adoption();
        // Whatever goes wrong in the work queued so far is not the new holder's business.
        if is_acquired && self.holds_errors() && !call::in_host_function() {
            self.drain();
        }
        // Work on its native handle has no tickets. This one covers it, with no gap in which a free
        // would find the stream without a holder and without open work.
        if self.progress.was_shared.load(Relaxed) {
            self.take_ticket();
        }
        (self.progress.faults).change_holder(is_acquired && is_own.is_ok());
        if self.progress.was_shared.load(Relaxed) && is_acquired {
            self.take_ticket();
        }
        // A holder who waits with the driver's own calls makes no other call that would deliver.
        if !call::in_host_function() {
            self.collect(false);
        }
        is_own
    }
}
