//! What an open device's streams, events and modules share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cache::Cache;
use super::device_clock::DeviceClock;
use super::owned::Driver;
use super::progress::BusyStreams;
use super::{DeviceInfo, Module, Stream, stream};
use crate::Result;
use crate::backend::Backend;
use crate::lockfree::sync::Mutex;
use crate::profiler::{self, Flush, Kind, Record};

pub struct Context {
    pub driver: Arc<Driver>,
    pub info: Arc<DeviceInfo>,
    pub is_synchronous: bool,
    pub streams: Mutex<Vec<Stream>>,
    pub busy: BusyStreams,
    pub modules: Mutex<Vec<Module>>,
    pub cache: Cache,
    pub clock: DeviceClock,
    is_announced: AtomicBool,
}

impl Context {
    pub fn open(backend: Arc<dyn Backend>, info: Arc<DeviceInfo>) -> Result<Arc<Self>> {
        let driver = Driver::open(backend)?;
        Ok(Arc::new(Self {
            is_synchronous: info.is_synchronous,
            streams: Mutex::default(),
            busy: BusyStreams::default(),
            modules: Mutex::default(),
            cache: Cache::new(driver.clone()),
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
