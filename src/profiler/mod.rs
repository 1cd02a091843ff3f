//! Tells any number of tools what the devices did, and costs nothing without one.
//!
//! A tool implements [`Profiler`] and calls [`attach`]. The runtime, and any plugin with driver
//! code of its own, reports through [`begin`], [`end`] and [`report`].
//!
//! ```
//! use offload::profiler::{self, Kind, Profiler, Record};
//!
//! struct Printer;
//!
//! impl Profiler for Printer {
//!     fn record(&self, record: &Record, _data: usize) {
//!         println!("{:?} took {} ns", record.kind, record.end_ns - record.start_ns);
//!     }
//! }
//!
//! let printer = profiler::attach(Printer)?;
//! let device = profiler::add_device(c"my device");
//! let mut record = Record::new(Kind::Kernel, device);
//! profiler::begin(&mut record);
//! profiler::end(&mut record);
//! printer.detach()?;
//! # Ok::<(), offload::Error>(())
//! ```

pub(crate) mod contents;
mod default;
pub(crate) mod foreign;
mod history;
pub(crate) mod location;
#[cfg(all(test, loom))]
mod models;
mod range;
mod record;
mod registry;
mod reporting;
mod subscriber;
pub mod trace;

use once_cell::race::OnceRef;

pub(crate) use default::resolve as resolve_default;
pub use default::set_default;
#[cfg(feature = "capi")]
pub(crate) use default::{Factory, set_default_factory};
pub use location::Location;
pub use range::{Range, mark};
pub(crate) use record::KeptRecord;
pub use record::{ClockFactors, Construct, Kind, Kinds, Record, Timing};
pub use registry::ProfilerHandle;
pub use reporting::{add_device, begin, end, remove_device, report, wanted};
pub(crate) use reporting::{
    deliver, is_owed, is_unwatched, new_device_number, observe, observe_if_wanted, publish,
    wanted_implicit,
};
#[cfg(feature = "capi")]
pub(crate) use reporting::{inherit_range, is_heard, is_listening};
pub(crate) use subscriber::in_callback;

pub use crate::clock::now;
pub use crate::kinds::{Direction, MemoryKind};

use crate::Result;

/// A tool that listens.
///
/// Its methods run on the threads that call the library, several at once. They may call the
/// library in turn; the profiler is not told of the operations that they start.
pub trait Profiler: Send + Sync + 'static {
    /// What it wants to hear. Asked once.
    fn interest(&self) -> Interest {
        Interest::default()
    }

    /// An operation is about to be run or queued. What this returns comes back in `record`.
    fn begin(&self, _record: &Record) -> usize {
        0
    }

    /// An operation is over, or an event has happened.
    fn record(&self, record: &Record, data: usize);

    /// It should write out what it holds.
    fn flush(&self) {}

    /// Its last call: no other is running, and none will follow.
    fn detached(&self) {}
}

/// What a profiler wants to hear.
#[derive(Clone, Copy, Debug)]
pub struct Interest {
    /// The kinds of record.
    pub kinds: Kinds,
    /// Also what the runtime does for itself.
    pub implicit: bool,
    /// Also the beginning of each operation.
    pub beginnings: bool,
}

impl Default for Interest {
    fn default() -> Self {
        Self {
            kinds: Kinds::ALL,
            implicit: false,
            beginnings: false,
        }
    }
}

/// Attaches a profiler, and first tells it of the devices and modules that are already there.
pub fn attach(profiler: impl Profiler) -> Result<ProfilerHandle> {
    default::resolve();
    registry::attach(Box::new(profiler))
}

/// Which records of queued work a flush delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// All: it waits for work that is still running.
    All,
    /// Those of work that is over.
    Finished,
    /// Those that take no call of a GPU driver, which is not safe once the process is exiting.
    AtExit,
}

/// Delivers the records of queued work, then has each profiler write out what it holds.
pub fn flush(which: Flush) {
    collect(which, which == Flush::All);
    registry::flush_each();
}

/// Delivers the records that are waiting for their work to end. With `true` it also waits for
/// other threads that are delivering some.
type Collector = fn(Flush, bool);

static COLLECTOR: OnceRef<Collector> = OnceRef::new();

pub(crate) fn set_collector(collector: &'static Collector) {
    let _ = COLLECTOR.set(collector);
}

fn collect(which: Flush, waits_for_others: bool) {
    if let Some(collector) = COLLECTOR.get() {
        collector(which, waits_for_others);
    }
}
