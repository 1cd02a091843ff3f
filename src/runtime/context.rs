//! What an open device's streams, events and modules share.

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::device_clock::DeviceClock;
use super::driver::Driver;
use super::pinned::PinnedRanges;
use super::progress::BusyStreams;
use crate::Result;
use crate::backend::{Backend, Properties};
use crate::lockfree::Handle;
use crate::pool::PoolHandle;
use crate::profiler::{Kind, Record, location};
use crate::sync::Mutex;

/// What a device is.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its number in profilers' records.
    pub number: i32,
    /// What its backend says of it.
    pub properties: Properties,
    /// `OFFLOAD_SYNCHRONOUS` is on, so each operation is over when its call returns.
    pub is_synchronous: bool,
    /// The backend, name, triple and arch, for C.
    pub(crate) c_strings: [CString; 4],
}

pub struct Context {
    pub driver: Arc<Driver>,
    pub info: Arc<DeviceInfo>,
    pub cache: Cache,
    pub clock: DeviceClock,
    pub busy: Arc<BusyStreams>,
    pub streams: Members,
    streams_made: AtomicU64,
    /// So that a stream of the program's has one number in records, however often it is adopted.
    adopted_numbers: Mutex<FxHashMap<usize, u64>>,
    pub pinned: PinnedRanges,
    pub modules: Members,
    /// A pool for work that names no stream. No caller ever holds one of these, so they are idle.
    pub spare_streams: OnceLock<PoolHandle>,
}

impl Context {
    pub fn open(
        device: Handle,
        backend: Arc<dyn Backend>,
        info: Arc<DeviceInfo>,
    ) -> Result<Arc<Self>> {
        let (driver, busy) = (Driver::open(backend)?, Arc::<BusyStreams>::default());
        Ok(Arc::new(Self {
            cache: Cache::new(device, &info.properties, driver.clone(), busy.clone()),
            clock: DeviceClock::new(driver.clone(), info.number),
            streams: Members::default(),
            streams_made: AtomicU64::new(0),
            adopted_numbers: Mutex::default(),
            pinned: PinnedRanges::new(driver.clone()),
            modules: Members::default(),
            spare_streams: OnceLock::new(),
            driver,
            info,
            busy,
        }))
    }

    #[inline]
    pub fn record(&self, kind: Kind) -> Record<'static> {
        let mut record = Record::new(kind, self.info.number);
        // SAFETY: a record that outlives its call is copied, with its location.
        record.location = unsafe { location::current() };
        record
    }

    pub fn new_stream_number(&self) -> u64 {
        self.streams_made.fetch_add(1, Relaxed) + 1
    }

    pub fn number_of_adopted(&self, native: usize) -> u64 {
        let mut numbers = self.adopted_numbers.lock();
        *numbers
            .entry(native)
            .or_insert_with(|| self.new_stream_number())
    }

    /// Calls the backend for a caller, and again with the cache emptied if memory runs out.
    #[inline(always)]
    pub fn call<T>(&self, call: impl Fn(&dyn Backend) -> Result<T>) -> Result<T> {
        self.cache.retrying(
            #[inline(always)]
            || self.driver.call(&call),
        )
    }

    pub fn has_same_backend(&self, other: &Self) -> bool {
        self.info.properties.backend == other.info.properties.backend
    }
}

/// The handles of a device's objects of one kind, oldest first.
#[derive(Default)]
pub struct Members(Mutex<Vec<Handle>>);

impl Members {
    pub fn add(&self, member: Handle) {
        self.0.lock().push(member);
    }

    pub fn remove(&self, member: Handle) {
        self.0.lock().retain(|&other| other != member);
    }

    pub fn all(&self) -> Vec<Handle> {
        self.0.lock().clone()
    }
}

/// Text for C, cut at a NUL if it has one.
pub fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}
