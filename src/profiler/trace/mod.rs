//! The recorder that `OFFLOAD_TRACE` turns on: a profiler that writes Chrome trace JSON.
//!
//! Each thread copies its records into a buffer of its own. A writer thread merges the buffers by
//! time and formats them. docs/tracing.md describes the file.

mod buffers;
mod entry;
mod events;
mod file;
mod gzip;
mod identity;
mod json;
mod memory;
mod names;
mod path;
mod run;
mod tracks;
mod writer;

use std::cell::Cell;
use std::ffi::{CStr, OsString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::Duration;

pub use gzip::is_gzip_name;
pub use identity::{FORMAT, FORMAT_VERSION, file_start};
pub use names::readable as readable_name;
pub use run::{new_run, run_of};

use super::contents;
use super::{Flush, Interest, Kind, Kinds, Profiler, Record};
use crate::process::{self, ForkHandlers, PerProcess, ThreadKey, uncancellable};
use crate::settings;
use crate::sync::{self, Condvar, Finally, Mutex, global, holds_lock, poll_within_grace, rank};
use buffers::{Buffers, Chunk};
use identity::Identity;
use writer::{Reach, Writer};

const FILE: &CStr = c"OFFLOAD_TRACE";
const DEFAULT_BUFFER_BYTES: usize = 16 << 20;
/// How long a record may wait for the writer, and so what a crash loses.
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const ROOM_POLL_MICROSECONDS: i64 = 500;

global! { static RECORDER: PerProcess<OnceLock<Recorder>> = PerProcess::new(); }
static THREAD_EXIT: ThreadKey = ThreadKey::new(end_thread);

thread_local! {
    static OWN_CHUNK: Cell<Option<&'static Chunk>> = const { Cell::new(None) };
    static IS_WRITING: Cell<bool> = const { Cell::new(false) };
}

struct Recorder {
    buffers: Buffers,
    writer: Mutex<Writer, { rank::TRACE_WRITER }>,
    has_writer_thread: Mutex<bool, { rank::TRACE_WRITER }>,
    wake_up: Condvar,
    /// The process may be gone before the writer thread's next round.
    is_exiting: AtomicBool,
    has_written_exit: AtomicBool,
    drops_when_full: bool,
    dropped: AtomicU64,
}

/// The recorder, if the user asked for one and its file can be made.
pub(super) fn from_settings() -> Option<Box<dyn Profiler>> {
    extern "C" fn forget_parents_chunk() {
        OWN_CHUNK.set(None);
    }
    static FORGET: ForkHandlers = ForkHandlers::in_child(forget_parents_chunk);
    // LLVM's own liboffload has a switch of the same name.
    let is_switch = |text: &OsString| text.to_str().and_then(settings::on_or_off).is_some();
    let pattern = settings::variable(FILE).filter(|text| !is_switch(text))?;
    let (file, pid) = uncancellable(|| {
        let identity = Identity::of_this_process();
        let claimed = path::claim(pattern.as_ref(), &identity)?;
        file::TraceFile::start(claimed, &identity).map(|file| (file, identity.pid))
    })
    .inspect_err(|error| settings::warn(FILE, format_args!("{error}; going on with no trace")))
    .ok()?;
    let budget = settings::size(c"OFFLOAD_TRACE_BUFFER").unwrap_or(DEFAULT_BUFFER_BYTES);
    let recorder = RECORDER.get().get_or_init(|| Recorder {
        buffers: Buffers::new(budget),
        writer: Mutex::new(Writer::new(file, pid)),
        has_writer_thread: Mutex::new(false),
        wake_up: Condvar::new(),
        is_exiting: AtomicBool::new(false),
        has_written_exit: AtomicBool::new(false),
        drops_when_full: settings::switch(c"OFFLOAD_TRACE_DROP").unwrap_or(false),
        dropped: AtomicU64::new(0),
    });
    contents::set_wanted(settings::switch(c"OFFLOAD_TRACE_HASH").unwrap_or(false));
    process::at_exit(end_process);
    FORGET.install();
    Some(Box::new(recorder))
}

impl Profiler for &'static Recorder {
    fn interest(&self) -> Interest {
        Interest {
            kinds: Kinds(Kinds::ALL.0 & !(Kind::Clock | Kind::OpenmpDevice).0),
            ..Interest::default()
        }
    }

    fn record(&self, record: &Record, _data: usize) {
        while !OWN_CHUNK.get().is_some_and(|chunk| chunk.push(record)) {
            if !self.renew_chunk() {
                self.dropped.fetch_add(1, Relaxed);
                break;
            }
        }
        if self.is_exiting.load(Relaxed) {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&self) {
        self.write(Reach::Everything);
    }
}

impl Recorder {
    /// Gives this thread an empty chunk. False if the record must be dropped instead.
    #[cold]
    fn renew_chunk(&'static self) -> bool {
        // Only a signal handler can get here with a lock held.
        if holds_lock() {
            return false;
        }
        match OWN_CHUNK.take() {
            Some(full) => self.buffers.close(full),
            None => self.greet_thread(),
        }
        loop {
            OWN_CHUNK.set(self.buffers.open());
            let has_writer_thread = self.wake_writer();
            match OWN_CHUNK.get() {
                Some(_) => return true,
                None if !has_writer_thread => self.write(Reach::Everything),
                None if self.drops_when_full => return false,
                None => sync::sleep(ROOM_POLL_MICROSECONDS),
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

    /// False if no thread is to be had.
    fn wake_writer(&'static self) -> bool {
        if self.buffers.is_filling() {
            self.wake_up.notify_one();
        }
        let is_running = std::mem::replace(&mut *self.has_writer_thread.lock(), true);
        if !is_running && !process::spawn(c"offload trace", || self.run_writer()) {
            *self.has_writer_thread.lock() = false;
            return false;
        }
        true
    }

    /// Ends with the last thread that records, or it would keep a process alive whose main
    /// thread has called `pthread_exit`.
    fn run_writer(&self) {
        loop {
            if !self.buffers.is_filling() {
                drop(
                    self.has_writer_thread
                        .lock()
                        .wait(&self.wake_up, Some(WRITE_PERIOD)),
                );
            }
            self.write(Reach::Settled);
            let mut is_running = self.has_writer_thread.lock();
            if self.buffers.is_unused() {
                return *is_running = false;
            }
        }
    }

    /// The first write after the process has begun to exit also marks that.
    fn write(&self, reach: Reach) {
        if holds_lock() {
            return;
        }
        IS_WRITING.set(true);
        let _done = Finally(|| IS_WRITING.set(false));
        let mut writer = self.writer.lock();
        let is_last = self.is_exiting.load(SeqCst) && !self.has_written_exit.load(Relaxed);
        let (reach, dropped) = (
            if is_last { Reach::Exit } else { reach },
            self.dropped.load(Relaxed),
        );
        let _ = uncancellable(|| {
            catch_unwind(AssertUnwindSafe(|| {
                writer.write(&self.buffers, dropped, reach)
            }))
        });
        self.has_written_exit.fetch_or(is_last, Release);
    }
}

extern "C" fn end_thread(_: *mut std::ffi::c_void) {
    if let (Some(chunk), Some(recorder)) = (OWN_CHUNK.take(), RECORDER.get().get()) {
        recorder.buffers.close(chunk);
    }
}

/// The recorder stays attached, for what later exit handlers and destructors report.
extern "C" fn end_process() {
    // A forked child inherits its parent's handler, and may have one of its own too.
    let recorder = RECORDER.get().get();
    let Some(recorder) = recorder.filter(|recorder| !recorder.is_exiting.load(Relaxed)) else {
        return;
    };
    if process::is_interrupted() {
        // This thread can take no lock and no memory, so the writer's thread must do it. That one
        // cannot if this one was stopped in the middle of a write.
        recorder.is_exiting.store(true, SeqCst);
        let can_write = !IS_WRITING.get() && (holds_lock() || *recorder.has_writer_thread.lock());
        poll_within_grace(|| {
            recorder.wake_up.notify_one();
            !can_write || recorder.has_written_exit.load(Acquire)
        });
    } else {
        let _ = catch_unwind(|| super::collect(Flush::AtExit, false));
        recorder.is_exiting.store(true, SeqCst);
        recorder.write(Reach::Everything);
    }
}
