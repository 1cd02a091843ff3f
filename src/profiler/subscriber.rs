//! One attached profiler, and the calls into it.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::{Interest, Profiler, Record, registry};
use crate::sync::{AtomicBool, Finally, Mutex, Ordering::*, holds_lock, per_thread};

const DATA_SHARDS: usize = if cfg!(loom) { 1 } else { 16 };

per_thread! {
    /// A bit for each subscriber whose profiler is running a callback on this thread.
    static INSIDE: Cell<u32> = Cell::new(0);
}

#[inline]
pub fn entered() -> u32 {
    INSIDE.with(Cell::get)
}

/// Whether this thread is in a profiler's callback.
#[inline]
pub fn in_callback() -> bool {
    entered() != 0
}

pub struct Subscriber {
    pub number: usize,
    pub interest: Interest,
    profiler: Box<dyn Profiler>,
    /// What the profiler hung on operations that are not over, by correlation id.
    data: [Mutex<FxHashMap<u64, usize>>; DATA_SHARDS],
    has_used_data: AtomicBool,
    has_left: AtomicBool,
}

impl Subscriber {
    pub fn new(number: usize, interest: Interest, profiler: Box<dyn Profiler>) -> Self {
        Self {
            number,
            interest,
            profiler,
            data: Default::default(),
            has_used_data: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
        }
    }

    #[inline]
    fn wants(&self, record: &Record) -> bool {
        self.interest.kinds.contains(record.kind) && (self.interest.implicit || !record.is_implicit)
    }

    /// Runs a callback, unless this thread is in one of the same profiler already.
    #[inline]
    fn enter<T>(&self, callback: impl FnOnce(&dyn Profiler) -> T) -> Option<T> {
        debug_assert!(!holds_lock(), "a profiler is called under a lock");
        let bit = 1 << self.number;
        let before = INSIDE.with(|inside| inside.replace(inside.get() | bit));
        let _leave = Finally(|| INSIDE.with(|inside| inside.set(before)));
        (before & bit == 0).then(|| callback(&*self.profiler))
    }

    /// A thread takes its correlation ids in runs, so it keeps to one shard for a while.
    fn data_of(&self, record: &Record) -> &Mutex<FxHashMap<u64, usize>> {
        let run = record.correlation / super::reporting::CORRELATION_RUN;
        &self.data[run as usize % DATA_SHARDS]
    }

    pub fn begin(&self, record: &Record) {
        if self.wants(record)
            && let Some(data @ 1..) = self.enter(|profiler| profiler.begin(record))
        {
            if !self.has_used_data.load(Relaxed) {
                self.has_used_data.store(true, Relaxed);
            }
            self.data_of(record).lock().insert(record.correlation, data);
        }
    }

    #[inline]
    pub fn record(&self, record: &Record) {
        if self.wants(record) {
            let data = match self.has_used_data.load(Relaxed) {
                true => self.data_of(record).lock().remove(&record.correlation),
                false => None,
            };
            self.enter(|profiler| profiler.record(record, data.unwrap_or(0)));
        }
    }

    pub fn flush(&self) {
        self.enter(|profiler| profiler.flush());
    }

    /// Makes the profiler's last call, once.
    pub fn leave(&self) {
        if !self.has_left.swap(true, AcqRel) {
            self.enter(|profiler| profiler.detached());
        }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.leave();
        registry::vacate(self.number);
    }
}
