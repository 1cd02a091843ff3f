//! What an open device's streams, events and modules share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cache::Cache;
use super::device_clock::DeviceClock;
use super::owned::Driver;
use super::progress::BusyStreams;
use super::{Device, DeviceInfo, Flags, Module, Stream, stream};
use crate::Result;
use crate::backend::Backend;
use crate::lockfree::sync::Mutex;
use crate::profiler::{self, Flush, Kind, Record};

pub struct Context {
    device: Device,
    pub driver: Arc<Driver>,
    pub info: Arc<DeviceInfo>,
    pub is_synchronous: bool,
    pub streams: Mutex<Vec<Stream>>,
    pub busy: Arc<BusyStreams>,
    pub modules: Mutex<Vec<Module>>,
    pub cache: Cache,
    pub clock: DeviceClock,
    is_announced: AtomicBool,
}

impl Context {
    pub fn open(
        device: Device,
        backend: Arc<dyn Backend>,
        info: Arc<DeviceInfo>,
    ) -> Result<Arc<Self>> {
        let driver = Driver::open(backend)?;
        let busy = Arc::<BusyStreams>::default();
        Ok(Arc::new(Self {
            device,
            is_synchronous: info.is_synchronous,
            streams: Mutex::default(),
            modules: Mutex::default(),
            cache: Cache::new(device, driver.clone(), busy.clone()),
            busy,
            clock: DeviceClock::new(driver.clone(), info.number),
            is_announced: AtomicBool::new(false),
            driver,
            info,
        }))
    }

    /// Introduces the device to profilers, which are then owed word of its end.
    pub fn announce(&self, record: &Record) {
        self.is_announced.store(true, Relaxed);
        profiler::publish(record);
    }

    #[inline]
    pub fn record(&self, kind: Kind) -> Record<'static> {
        Record::new(kind, self.info.number)
    }

    /// Runs an operation that is over when it returns, between a profiler's two hooks.
    #[inline]
    pub fn observe<T>(
        record: &mut Record,
        operation: impl FnOnce(&mut Record) -> Result<T>,
    ) -> Result<T> {
        profiler::begin(record);
        let result = operation(record);
        record.failure = result.as_ref().err().map(crate::Error::status);
        profiler::end(record);
        result
    }

    /// Whether the calling thread may itself do work that names no stream.
    #[inline(always)]
    pub fn works_in_place(&self, kind: Kind, flags: Flags) -> bool {
        stream::is_plain(kind, flags.is_implicit) && self.driver.is_host && self.driver.takes_work()
    }

    /// For all other such work, which so gets its errors, times and records as queued work does.
    /// `operation` is given an idle stream, and the flags that make it wait.
    pub fn on_borrowed_stream(
        &self,
        flags: Flags,
        operation: impl FnOnce(Stream, Flags) -> Result<()>,
    ) -> Result<()> {
        stream::refuse_in_host_function()?;
        let stream = self.device.stream()?;
        // Behind work that its last holder left, a host kernel could run on the stream's thread.
        stream.pin()?.drain();
        operation(*stream, flags | Flags::BLOCKING)
    }

    fn streams(&self) -> Vec<Stream> {
        self.streams.lock().clone()
    }

    pub fn synchronize(&self) -> Result<()> {
        self.driver.check_process()?;
        stream::refuse_in_host_function()?;
        Self::observe(&mut self.record(Kind::Synchronize), |_| {
            let streams = self
                .streams()
                .into_iter()
                .filter_map(|stream| stream.pin().ok());
            let results = streams.map(|stream| stream.finish());
            results.fold(self.driver.check(), Result::and)
        })
    }

    pub fn collect_records(&self, which: Flush) {
        if which == Flush::AtExit && !self.driver.quirks.callable_at_exit
            || stream::refuse_in_host_function().is_err()
        {
            return;
        }
        for stream in self
            .streams()
            .into_iter()
            .filter_map(|stream| stream.pin().ok())
        {
            if which == Flush::All && stream.timings.has_pending() {
                stream.drain();
            }
            stream.timings.collect(&stream);
        }
    }

    pub fn unload_modules(&self) {
        let modules = self.modules.lock().clone();
        for module in modules.into_iter().rev() {
            let _ = module.unload();
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_announced.load(Relaxed) {
            profiler::end(&mut self.record(Kind::DeviceDeinit));
        }
    }
}
