//! OpenMP's device tracing interface: the entry points with which a tool gets a device's records.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use offload_support::process::thread_id;
use offload_sys::profiler::{self, now};
use once_cell::race::OnceBox;

use crate::abi::*;
use crate::buffers::{self, RECORD_SIZE, Session};
use crate::libomp;
use crate::once::List;

const PLAIN_EVENTS: u64 = 1 << TARGET | 1 << DATA_OP | 1 << SUBMIT;

/// The tool knows a device by the address of this.
pub(crate) struct Trace {
    device: i32,
    processors: u32,
    /// A bit for each event that the tool wants.
    events: AtomicU64,
    is_paused: AtomicBool,
    is_closed: AtomicBool,
    /// How many records wait for their work to end.
    pending: AtomicUsize,
    /// At most one of these is started.
    sessions: List<Session>,
}

static TRACES: List<Trace> = List::new();
/// What the tool has enabled with a null device, which stands for later devices too.
static EVENTS_OF_ALL: AtomicU64 = AtomicU64::new(0);

impl Trace {
    pub fn of(device: i32, processors: u32) -> &'static Self {
        EPOCH.get_or_init(|| Box::new(read_both_clocks()));
        let make = || Self {
            device,
            processors,
            events: EVENTS_OF_ALL.load(Relaxed).into(),
            is_paused: false.into(),
            is_closed: false.into(),
            pending: 0.into(),
            sessions: List::new(),
        };
        TRACES.find_or_add(|trace| trace.device == device, make)
    }

    pub fn reopen(&self) {
        self.is_closed.store(false, Relaxed);
    }

    /// Hands the tool its last records.
    pub fn close(&'static self) {
        self.is_closed.store(true, Relaxed);
        self.hand_over(true);
        (self.sessions.iter()).for_each(|session| session.is_over.store(true, Relaxed));
    }

    /// Starts a record, if the tool now wants the event in its plain form or its EMI form.
    #[inline]
    pub fn begin(&'static self, event: u32, region_id: u64) -> Option<Pending> {
        let events = self.events.load(Relaxed);
        let mut forms = [event + EMI, event].into_iter();
        let event = forms.find(|form| events & 1 << form != 0)?;
        self.session().filter(|_| !self.is_paused.load(Relaxed))?;
        self.pending.fetch_add(1, Relaxed);
        Some(Pending {
            trace: self,
            event,
            thread: thread_id().into(),
            region_id,
        })
    }

    fn session(&self) -> Option<&Session> {
        (self.sessions.iter()).find(|session| session.is_started.load(Relaxed))
    }

    /// Waits for the work that is still running, and gives back the buffer with its records.
    pub fn hand_over(&'static self, stops: bool) -> bool {
        let Some(session) = self.session() else {
            return true;
        };
        // A buffer callback must not wait, since other threads may be waiting for it.
        if self.pending.load(Relaxed) != 0 && !buffers::is_in_callback() {
            profiler::flush();
        }
        session.is_started.fetch_and(!stops, Relaxed);
        session.give_back()
    }

    fn start(&'static self, request: BufferRequest, complete: BufferComplete) -> bool {
        if self.is_closed.load(Relaxed) {
            return false;
        }
        let callbacks = |own: &Session| (own.request as Function, own.complete as Function);
        let session = self.sessions.find_or_add(
            |session| callbacks(session) == (request as Function, complete as Function),
            || Session {
                device: self.device,
                request,
                complete,
                is_started: false.into(),
                is_over: false.into(),
            },
        );
        if let Some(earlier) = self.session() {
            (earlier.is_started).store(std::ptr::eq(earlier, session), Relaxed);
            earlier.give_back();
        }
        self.is_paused.store(false, Relaxed);
        session.is_over.store(false, Relaxed);
        session.is_started.store(true, Relaxed);
        true
    }
}

/// A record whose work is not over. A flush waits for it.
pub(crate) struct Pending {
    trace: &'static Trace,
    event: u32,
    thread: u64,
    region_id: u64,
}

impl Pending {
    pub fn finish(self, time: u64, details: Details) {
        if let Some(session) = self.trace.session() {
            session.add(TraceRecord {
                event: self.event,
                time,
                thread: self.thread,
                region_id: self.region_id,
                details,
            });
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.trace.pending.fetch_sub(1, Relaxed);
    }
}

/// The entry point of that name in the specification.
pub(crate) fn entry_point(name: &CStr) -> Option<Function> {
    let function: *const () = match name.to_bytes().strip_prefix(b"ompt_")? {
        b"set_trace_ompt" => set_trace_ompt as _,
        b"start_trace" => start_trace as _,
        b"pause_trace" => pause_trace as _,
        b"flush_trace" => hand_over::<false> as _,
        b"stop_trace" => hand_over::<true> as _,
        b"get_device_num_procs" => get_device_num_procs as _,
        b"advance_buffer_cursor" => advance_buffer_cursor as _,
        b"get_record_ompt" => get_record_ompt as _,
        b"get_record_type" => get_record_type as _,
        b"get_device_time" => get_device_time as _,
        b"translate_time" => translate_time as _,
        b"set_trace_native" => set_trace_native as _,
        b"get_record_native" => get_record_native as _,
        b"get_record_abstract" => get_record_abstract as _,
        _ => return None,
    };
    Some(function as Function)
}

/// To some tools a null handle means every device.
fn traces(handle: usize) -> impl Iterator<Item = &'static Trace> {
    (TRACES.iter()).filter(move |&trace| [0, trace as *const Trace as usize].contains(&handle))
}

extern "C" fn set_trace_ompt(handle: usize, enable: u32, event: u32) -> u32 {
    let bits = match event {
        EVENT_LIMIT.. => return SET_ERROR,
        0 if enable != 0 => PLAIN_EVENTS,
        0 => u64::MAX,
        _ if (PLAIN_EVENTS | PLAIN_EVENTS << EMI) & 1 << event == 0 => return SET_NEVER,
        _ => 1 << event,
    };
    let of_all = (handle == 0).then_some(&EVENTS_OF_ALL);
    for events in (of_all.into_iter()).chain(traces(handle).map(|trace| &trace.events)) {
        match enable {
            0 => events.fetch_and(!bits, Relaxed),
            _ => events.fetch_or(bits, Relaxed),
        };
    }
    SET_ALWAYS
}

extern "C" fn start_trace(
    handle: usize,
    request: Option<BufferRequest>,
    complete: Option<BufferComplete>,
) -> c_int {
    let Some((request, complete)) = request.zip(complete) else {
        return 0;
    };
    let started = traces(handle).filter(|trace| trace.start(request, complete));
    (started.count() != 0).into()
}

extern "C" fn pause_trace(handle: usize, is_paused: c_int) -> c_int {
    traces(handle).for_each(|trace| trace.is_paused.store(is_paused != 0, Relaxed));
    1
}

extern "C" fn hand_over<const STOPS: bool>(handle: usize) -> c_int {
    let failed = traces(handle).filter(|trace| !trace.hand_over(STOPS));
    (failed.count() == 0).into()
}

extern "C" fn get_device_num_procs(handle: usize) -> u32 {
    traces(handle).next().map_or(0, |trace| trace.processors)
}

extern "C" fn advance_buffer_cursor(
    _handle: usize,
    buffer: usize,
    size: usize,
    cursor: u64,
    next: Option<&mut u64>,
) -> c_int {
    let rest = buffer.saturating_add(size).saturating_sub(cursor as usize);
    let has_next = get_record_ompt(buffer, cursor) != 0 && rest >= 2 * RECORD_SIZE;
    let next = next.filter(|_| has_next);
    next.map(|next| *next = cursor + RECORD_SIZE as u64)
        .is_some()
        .into()
}

extern "C" fn get_record_ompt(buffer: usize, cursor: u64) -> usize {
    match buffer != 0 && cursor as usize >= buffer {
        true => cursor as usize,
        false => 0,
    }
}

extern "C" fn get_record_type(buffer: usize, cursor: u64) -> u32 {
    match get_record_ompt(buffer, cursor) {
        0 => RECORD_INVALID,
        _ => RECORD_OMPT,
    }
}

// All records are in OMPT's own format.

extern "C" fn set_trace_native(_handle: usize, _enable: c_int, _flags: c_int) -> u32 {
    SET_NEVER
}

extern "C" fn get_record_native(_buffer: usize, _cursor: u64, _id: usize) -> usize {
    0
}

extern "C" fn get_record_abstract(_native: usize) -> usize {
    0
}

/// One instant in device time, which is that of our records, and as `omp_get_wtime` has it.
static EPOCH: OnceBox<(u64, f64)> = OnceBox::new();

/// The quickest of a few readings is the one that nothing interrupted.
fn read_both_clocks() -> (u64, f64) {
    let Some(wall_time) = libomp::wall_time() else {
        return (0, 0.0);
    };
    let readings = [(); 5].map(|()| (now(), wall_time(), now()));
    let quickest = (readings.into_iter()).min_by_key(|(before, _, after)| after - before);
    let (before, seconds, after) = quickest.unwrap_or_default();
    (before.midpoint(after), seconds)
}

extern "C" fn get_device_time(_handle: usize) -> u64 {
    now()
}

extern "C" fn translate_time(_handle: usize, time: u64) -> f64 {
    let (nanoseconds, seconds) = EPOCH.get().copied().unwrap_or_default();
    seconds + time.wrapping_sub(nanoseconds) as i64 as f64 / 1e9
}
