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
mod signals;
mod tracks;
mod writer;

use std::cell::Cell;
use std::ffi::{CStr, OsString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::Duration;

pub use gzip::is_gzip_name;
pub use identity::{FORMAT, FORMAT_VERSION, file_start};
pub use names::readable as readable_name;
pub use run::{new_run, run_of};

use super::contents;
use super::{Flush, Interest, Kind, Kinds, Profiler, Record, now};
use crate::process::{self, ForkHandlers, PerProcess, ThreadKey, uncancellable};
use crate::settings;
use crate::sync::{self, Condvar, Finally, Mutex, global, holds_lock, rank};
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

/// The recorder asks for no records of this kind, so in its buffers the kind stands for a stall: a
/// thread's wait for the writer.
const STALL: Kind = Kind::Clock;

/// Stands for the writer thread until it knows its number.
const STARTING: u32 = u32::MAX;

thread_local! {
    static OWN_CHUNK: Cell<Option<&'static Chunk>> = const { Cell::new(None) };
    static SIGNAL_EXIT: Cell<SignalExit> = const { Cell::new(SignalExit::No) };
}

/// Whether a signal handler has called `exit` on this thread, which can then take no lock and no memory.
#[derive(Clone, Copy, PartialEq)]
enum SignalExit {
    No,
    /// The writer thread writes for it.
    Served,
    /// Nobody can write for it.
    Stuck,
}

struct Recorder {
    buffers: Buffers,
    writer: Mutex<Writer, { rank::TRACE_WRITER }>,
    has_writer_thread: Mutex<bool, { rank::TRACE_WRITER }>,
    wake_up: Condvar,
    /// The writer thread, and the thread that holds `writer`; 0 for none.
    writer_thread: AtomicU32,
    writing_thread: AtomicU32,
    /// Twice the number of writes that have ended, plus one during a write.
    writes: AtomicU64,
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
        writer_thread: AtomicU32::new(0),
        writing_thread: AtomicU32::new(0),
        writes: AtomicU64::new(0),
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
        match SIGNAL_EXIT.get() {
            SignalExit::No => self.write(Reach::Everything),
            SignalExit::Served if self.have_writer_thread_write() => {}
            _ => SIGNAL_EXIT.set(SignalExit::Stuck),
        }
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
        let (mut is_first_try, mut stalled_since) = (true, None);
        loop {
            let has_writer_thread = signals::put_off(|| {
                match OWN_CHUNK.take() {
                    Some(full) => self.buffers.close(full),
                    None if is_first_try => self.greet_thread(),
                    None => {}
                }
                OWN_CHUNK.set(self.buffers.open());
                self.wake_writer()
            });
            is_first_try = false;
            if let Some(chunk) = OWN_CHUNK.get() {
                if let Some(start) = stalled_since {
                    let mut stall = Record::new(STALL, 0);
                    (stall.thread, stall.start_ns, stall.end_ns) =
                        (process::thread_id(), start, now());
                    chunk.push(&stall);
                }
                return true;
            }
            stalled_since.get_or_insert_with(now);
            match has_writer_thread {
                false => self.write(Reach::Everything),
                true if self.drops_when_full => return false,
                true => sync::sleep(ROOM_POLL_MICROSECONDS),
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
        if is_running {
            return true;
        }
        self.writer_thread.store(STARTING, Relaxed);
        let has_started = process::spawn(c"offload trace", || self.run_writer());
        if !has_started {
            self.writer_thread.store(0, Relaxed);
            *self.has_writer_thread.lock() = false;
        }
        has_started
    }

    /// For a signal handler: waits for a whole write that begins after now. False if none can.
    #[cold]
    fn have_writer_thread_write(&self) -> bool {
        let target = self.writes.load(SeqCst).next_multiple_of(2) + 2;
        let is_done = || {
            self.wake_up.notify_one();
            self.writes.load(SeqCst) >= target
        };
        let writer = || match self.writing_thread.load(Relaxed) {
            0 => self.writer_thread.load(Relaxed),
            writing => writing,
        };
        // With no writer thread, the buffers are empty.
        writer() == 0 || writer() != process::thread_id() && signals::await_writer(is_done, writer)
    }

    /// Ends with the last thread that records, or it would keep a process alive whose main
    /// thread has called `pthread_exit`.
    fn run_writer(&self) {
        self.writer_thread.store(process::thread_id(), Relaxed);
        // A signal handler may wait for this thread while another arena of `malloc` is locked. glibc
        // would reuse the block that `spawn` has just freed, and grow it under that lock, so it is held.
        let _foreign_block = std::hint::black_box(Box::new([0_usize; 4]));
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
                self.writer_thread.store(0, Relaxed);
                return *is_running = false;
            }
        }
    }

    /// The first write after the process has begun to exit also marks that.
    fn write(&self, reach: Reach) {
        if holds_lock() {
            return;
        }
        let mut writer = self.writer.lock();
        self.writing_thread.store(process::thread_id(), Relaxed);
        self.writes.fetch_add(1, SeqCst);
        let _done = Finally(|| {
            self.writes.fetch_add(1, SeqCst);
            self.writing_thread.store(0, Relaxed);
        });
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
    match process::is_interrupted() {
        true => SIGNAL_EXIT.set(SignalExit::Served),
        false => _ = catch_unwind(|| super::collect(Flush::AtExit, false)),
    }
    recorder.is_exiting.store(true, SeqCst);
    Profiler::flush(&recorder);
}
