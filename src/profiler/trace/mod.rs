//! The recorder that `OFFLOAD_TRACE` turns on: a profiler that writes Chrome trace JSON.
//!
//! Each thread copies its records into a buffer of its own. A writer thread merges the buffers by
//! time and formats them. docs/tracing.md describes the file.

mod buffers;
mod entry;
mod events;
mod file;
mod identity;
mod json;
mod memory;
mod names;
mod path;
mod run;
mod tracks;
mod writer;

use std::cell::Cell;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::thread::{self, Thread};
use std::time::Duration;

pub use identity::{FORMAT, FORMAT_VERSION, file_start};
pub use run::{new_run, run_of};

use super::{Flush, Interest, Kind, Kinds, Profiler, Record};
use crate::lockfree::sync::{Mutex, global};
use crate::process::{self, PerProcess, ThreadKey};
use crate::settings;
use buffers::{Buffers, Chunk};
use identity::Identity;
use writer::{Reach, Writer};

const FILE: &CStr = c"OFFLOAD_TRACE";
const DEFAULT_BUFFER_BYTES: usize = 16 << 20;
/// How long a record may wait for the writer, and so what a crash loses.
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const ROOM_POLL_PERIOD: Duration = Duration::from_micros(500);

global! { static RECORDER: PerProcess<OnceLock<Recorder>> = PerProcess::new(); }
static IS_BUFFERING: AtomicBool = AtomicBool::new(false);
static THREAD_EXIT: ThreadKey = ThreadKey::new(end_thread);

thread_local! {
    static OWN_CHUNK: Cell<Option<&'static Chunk>> = const { Cell::new(None) };
    /// A signal handler may call `exit` while this thread holds one of our locks.
    static MAY_HOLD_LOCK: Cell<bool> = const { Cell::new(false) };
}

struct Recorder {
    buffers: Buffers,
    writer: Mutex<Writer>,
    writer_thread: Mutex<Option<Thread>>,
    has_writer_run: AtomicBool,
    drops_when_full: bool,
    dropped: AtomicU64,
}

/// The recorder, if the user asked for one and its file can be made.
pub(super) fn from_settings() -> Option<Box<dyn Profiler>> {
    let pattern = settings::variable(FILE)?;
    let identity = Identity::of_this_process();
    let opened = path::claim(pattern.as_ref(), &identity)
        .and_then(|claimed| file::TraceFile::start(claimed, &identity));
    let file = opened
        .inspect_err(|error| settings::warn(FILE, format_args!("{error}; going on with no trace")))
        .ok()?;
    let budget = settings::size(c"OFFLOAD_TRACE_BUFFER").unwrap_or(DEFAULT_BUFFER_BYTES);
    let recorder = RECORDER.get().get_or_init(|| Recorder {
        buffers: Buffers::new(budget),
        writer: Mutex::new(Writer::new(file, identity.pid)),
        writer_thread: Mutex::default(),
        has_writer_run: AtomicBool::new(false),
        drops_when_full: settings::switch(c"OFFLOAD_TRACE_DROP"),
        dropped: AtomicU64::new(0),
    });
    IS_BUFFERING.store(true, Relaxed);
    process::at_exit(end_process);
    process::in_forked_child(forget_parents_chunk);
    Some(Box::new(recorder))
}

/// Whether the recorder is on, and the writer will have another round.
#[inline(always)]
pub(super) fn is_buffering() -> bool {
    IS_BUFFERING.load(Relaxed)
}

#[inline(always)]
pub(super) fn record_if_room(record: &Record) -> bool {
    OWN_CHUNK.get().is_some_and(|chunk| chunk.push(record))
}

impl Profiler for &'static Recorder {
    fn interest(&self) -> Interest {
        Interest {
            kinds: Kinds(Kinds::ALL.0 & !(Kind::Clock as u32)),
            ..Interest::default()
        }
    }

    fn record(&self, record: &Record, _data: usize) {
        while !record_if_room(record) {
            if !self.renew_chunk() {
                self.dropped.fetch_add(1, Relaxed);
                break;
            }
        }
        // Once it is exiting, the process may be gone before the writer's next round.
        if !is_buffering() {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&self) {
        with_locks(|| self.write(Reach::Everything));
    }
}

impl Recorder {
    /// Gives this thread an empty chunk. False if the record must be dropped instead.
    #[cold]
    fn renew_chunk(&'static self) -> bool {
        loop {
            let renewed = with_locks(|| {
                match OWN_CHUNK.take() {
                    Some(full) => self.buffers.close(full),
                    None => self.greet_thread(),
                }
                OWN_CHUNK.set(self.buffers.open());
                self.wake_writer();
                // It may have failed to start, or be waiting for a `dlopen` that called us.
                if OWN_CHUNK.get().is_none() && !self.has_writer_run.load(Relaxed) {
                    self.write(Reach::Everything);
                    OWN_CHUNK.set(self.buffers.open());
                }
                OWN_CHUNK.get().is_some()
            });
            match renewed {
                Some(false) if !self.drops_when_full => thread::sleep(ROOM_POLL_PERIOD),
                renewed => return renewed == Some(true),
            }
        }
    }

    fn greet_thread(&self) {
        thread_local! { static GREETED: Cell<u32> = const { Cell::new(0) }; }
        THREAD_EXIT.set(std::ptr::dangling_mut());
        let id = process::thread_id();
        if GREETED.replace(id) != id {
            // It may have ended by the time that the writer could ask.
            self.buffers.name_thread(id, identity::own_thread_name());
        }
    }

    fn wake_writer(&'static self) {
        let mut running = self.writer_thread.lock();
        match &*running {
            Some(thread) if self.buffers.is_filling() => thread.unpark(),
            Some(_) => {}
            None => {
                self.has_writer_run.store(false, Relaxed);
                let builder = thread::Builder::new().name("offload trace".into());
                let spawned = process::spawn(builder, || self.run_writer());
                *running = spawned.ok().map(|handle| handle.thread().clone());
            }
        }
    }

    /// Ends with the last thread that records, or it would keep a process alive whose main
    /// thread has called `pthread_exit`.
    fn run_writer(&self) {
        self.has_writer_run.store(true, Relaxed);
        loop {
            thread::park_timeout(WRITE_PERIOD);
            self.write(Reach::Settled);
            let mut running = self.writer_thread.lock();
            if self.buffers.is_unused() {
                *running = None;
                return;
            }
        }
    }

    fn write(&self, reach: Reach) {
        (self.writer.lock()).write(&self.buffers, self.dropped.load(Relaxed), reach);
    }
}

/// Runs `work`, unless this thread was interrupted in other such work.
fn with_locks<T>(work: impl FnOnce() -> T) -> Option<T> {
    if MAY_HOLD_LOCK.replace(true) {
        return None;
    }
    let result = catch_unwind(AssertUnwindSafe(work));
    MAY_HOLD_LOCK.set(false);
    result.ok()
}

extern "C" fn end_thread(_: *mut std::ffi::c_void) {
    if let (Some(chunk), Some(recorder)) = (OWN_CHUNK.take(), RECORDER.get().get()) {
        with_locks(|| recorder.buffers.close(chunk));
    }
}

/// The recorder stays attached, for what later exit handlers and destructors report.
extern "C" fn end_process() {
    // A forked child inherits its parent's handler, and may have one of its own too.
    let recorder = RECORDER.get().get();
    let Some(recorder) = recorder.filter(|_| is_buffering()) else {
        return;
    };
    let _ = catch_unwind(|| super::collect(Flush::AtExit));
    IS_BUFFERING.store(false, SeqCst);
    if with_locks(|| recorder.write(Reach::Exit)).is_none() {
        thread::sleep(3 * WRITE_PERIOD);
    }
}

extern "C" fn forget_parents_chunk() {
    OWN_CHUNK.set(None);
}
