//! Who is attached. Changes take a lock; delivery takes none.

use std::cell::Cell;

use super::history::History;
use super::subscriber::{self, Subscriber};
use super::{Flush, Interest, KeptRecord, Kind, Kinds, Profiler, Record};
use crate::Result;
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Removed, Table};
use crate::process::{self, ForkHandlers, PerProcess};
use crate::sync::{
    AtomicU32, AtomicU64, Mutex, MutexGuard, Ordering::*, array_of, global, poll_until,
    poll_within_grace,
};

const MAX_SUBSCRIBERS: usize = if cfg!(loom) { 2 } else { 32 };
/// How many records may wait for a new profiler while it is told the history.
const MAX_BACKLOG: usize = 1 << 16;
/// In [`Summary::wanted`], the kinds wanted for implicit operations too are shifted by this.
pub const IMPLICIT_SHIFT: u32 = 32;
/// Every kind counts as wanted until the default profiler is resolved, so that the first hook
/// takes the slow path and resolves it.
pub const UNRESOLVED: u64 = !0;

/// What the hooks read.
pub struct Summary {
    /// The kinds that some profiler wants.
    pub wanted: AtomicU64,
    /// Those, the kinds that the history needs, and ranges if any may be open.
    pub heard: AtomicU64,
    /// A bit for each subscriber that gets records.
    pub listening: AtomicU32,
    /// A bit for each subscriber that gets beginnings too.
    pub beginning: AtomicU32,
    handles: [AtomicU64; MAX_SUBSCRIBERS],
}

global! {
    pub(super) static SUMMARY: Summary = Summary {
        wanted: AtomicU64::new(UNRESOLVED),
        heard: AtomicU64::new(UNRESOLVED),
        listening: AtomicU32::new(0),
        beginning: AtomicU32::new(0),
        handles: array_of![AtomicU64::new(0); MAX_SUBSCRIBERS],
    };
}
global! { static SUBSCRIBERS: Table<Subscriber> = Table::new(HandleKind::Profiler); }
global! { static REGISTRY: PerProcess<Mutex<Registry>> = PerProcess::new(); }

thread_local! {
    /// The correlation id of this thread's innermost range. Each range's record has the one
    /// around it, so there is no stack to keep.
    pub static OPEN_RANGE: Cell<u64> = const { Cell::new(0) };
}

#[derive(Default)]
enum Place {
    #[default]
    Vacant,
    /// Its profiler is being told the history, and these records are next.
    CatchingUp(Vec<KeptRecord>),
    Listening(Handle, Interest),
    /// Its profiler is detached, but may be in a callback still.
    Leaving,
}

#[derive(Default)]
pub struct Registry {
    pub history: History,
    /// The devices that plugins have added.
    pub added_devices: Vec<i32>,
    places: [Place; MAX_SUBSCRIBERS],
    /// For each subscriber, the threads that are in its callbacks and are themselves in a detach.
    detaching: [usize; MAX_SUBSCRIBERS],
    is_resolved: bool,
    /// A range that began under a profiler must be left, even if that profiler has gone.
    has_had_ranges: bool,
}

pub fn lock() -> MutexGuard<'static, Registry> {
    REGISTRY.get().lock()
}

impl Registry {
    fn publish(&mut self) {
        let (mut wanted, mut listening, mut beginning) = (0, 0, 0);
        for (number, place) in self.places.iter().enumerate() {
            if let Place::Listening(handle, interest) = place {
                SUMMARY.handles[number].store(handle.0, Release);
                let kinds = u64::from(interest.kinds.0);
                wanted |= kinds | (kinds * u64::from(interest.implicit)) << IMPLICIT_SHIFT;
                self.has_had_ranges |= interest.kinds.contains(Kind::Range);
                listening |= 1 << number;
                beginning |= u32::from(interest.beginnings) << number;
            }
        }
        let wanted = if self.is_resolved { wanted } else { UNRESOLVED };
        SUMMARY.listening.store(listening, Release);
        SUMMARY.beginning.store(beginning, Release);
        SUMMARY.wanted.store(wanted, Release);
        let needed = Kinds::REMEMBERED.0 | (Kind::Range as u32 * u32::from(self.has_had_ranges));
        SUMMARY.heard.store(wanted | u64::from(needed), Release);
    }

    pub fn mark_resolved(&mut self) {
        self.is_resolved = true;
        self.publish();
    }
}

/// A forked child starts with no profiler: those of its parent have lost their threads.
pub fn forget_all_in_forked_children() {
    extern "C" fn forget() {
        SUMMARY.listening.store(0, Relaxed);
        SUMMARY.beginning.store(0, Relaxed);
        SUMMARY.wanted.store(UNRESOLVED, Relaxed);
        SUMMARY.heard.store(UNRESOLVED, Relaxed);
        OPEN_RANGE.set(0);
    }
    static FORGET: ForkHandlers = ForkHandlers::in_child(forget);
    FORGET.install();
}

/// Calls `visit` with each subscriber in the set `subscribers`.
#[inline(always)]
pub fn for_each(subscribers: u32, visit: impl Fn(&Subscriber)) {
    for number in members(subscribers) {
        let handle = Handle(SUMMARY.handles[number % MAX_SUBSCRIBERS].load(Acquire));
        if let Some(subscriber) = SUBSCRIBERS.try_pin(handle) {
            visit(&subscriber);
        }
    }
}

#[inline(always)]
fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub fn flush_each() {
    for_each(SUMMARY.listening.load(Acquire), Subscriber::flush);
}

/// Delivers a record that the history needs. Each profiler gets it once: now, or in its replay.
pub fn announce(record: &Record) {
    let mut listeners = Vec::new();
    let mut registry = lock();
    registry.history.note(record);
    for place in &mut registry.places {
        match place {
            Place::CatchingUp(backlog) if backlog.len() >= MAX_BACKLOG => *place = Place::Leaving,
            Place::CatchingUp(backlog) => backlog.push(KeptRecord::new(record)),
            Place::Listening(handle, _) => listeners.push(*handle),
            Place::Vacant | Place::Leaving => {}
        }
    }
    drop(registry);
    for subscriber in listeners
        .into_iter()
        .filter_map(|handle| SUBSCRIBERS.try_pin(handle))
    {
        subscriber.record(record);
    }
}

pub fn attach(profiler: Box<dyn Profiler>) -> Result<ProfilerHandle> {
    let interest = profiler.interest();
    let mut registry = lock();
    let is_vacant = |place: &Place| matches!(place, Place::Vacant);
    let Some(number) = registry.places.iter().position(is_vacant) else {
        drop(registry);
        bail!(
            Exhausted,
            "{MAX_SUBSCRIBERS} profilers are attached, which is the most"
        );
    };
    registry.places[number] = Place::CatchingUp(Vec::new());
    let mut backlog = registry.history.replay();
    drop(registry);

    let handle = SUBSCRIBERS.insert(Subscriber::new(number, interest, profiler))?;
    let subscriber = SUBSCRIBERS.pin(handle)?;
    loop {
        backlog
            .iter()
            .for_each(|record| subscriber.record(&record.get()));
        let mut registry = lock();
        backlog = match &mut registry.places[number] {
            Place::CatchingUp(next) if !next.is_empty() => std::mem::take(next),
            Place::Leaving => break,
            place => {
                *place = Place::Listening(handle, interest);
                registry.publish();
                return Ok(ProfilerHandle(handle));
            }
        };
    }
    SUBSCRIBERS.remove(handle)?;
    bail!(
        Exhausted,
        "the new profiler fell {MAX_BACKLOG} records behind"
    );
}

pub fn vacate(number: usize) {
    lock().places[number] = Place::Vacant;
}

/// An attached profiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfilerHandle(pub(crate) Handle);

impl ProfilerHandle {
    /// Delivers the records of work that is over, and detaches the profiler.
    ///
    /// It waits for callbacks on other threads, and none starts after it returns. It cannot wait
    /// for a callback that is itself detaching a profiler, its own caller included; `detached`
    /// is then called when the last of those returns.
    pub fn detach(self) -> Result<()> {
        SUBSCRIBERS.pin(self.0)?;
        super::collect(Flush::Finished, true);
        self.detach_by(|is_alone| poll_until(is_alone)).map(drop)
    }

    /// A callback that never returns must not keep the process from ending.
    pub(super) fn detach_at_exit(self) {
        let is_interrupted = process::is_interrupted();
        if !is_interrupted {
            super::collect(Flush::AtExit, false);
        }
        let removed = self.detach_by(|is_alone| _ = poll_within_grace(is_alone));
        if is_interrupted {
            std::mem::forget(removed);
        }
    }

    fn detach_by(self, wait: fn(&mut dyn FnMut() -> bool)) -> Result<Removed<'static, Subscriber>> {
        let removed = SUBSCRIBERS.remove(self.0)?;
        let subscriber = removed.get();
        let count_this_thread = |mut registry: MutexGuard<Registry>, step| {
            for number in members(subscriber::entered()) {
                registry.detaching[number] = registry.detaching[number].wrapping_add_signed(step);
            }
        };
        let mut registry = lock();
        registry.places[subscriber.number] = Place::Leaving;
        registry.publish();
        count_this_thread(registry, 1);
        // A signal handler may have interrupted this thread between its pin and the callback.
        let is_inside = subscriber::entered() >> subscriber.number & 1;
        let interrupted = removed.own_readers().saturating_sub(is_inside as usize);
        let mut readers = 0;
        wait(&mut || {
            // Under the lock, no detaching thread can move on between the two counts.
            let registry = lock();
            readers = removed.readers();
            readers <= registry.detaching[subscriber.number] + interrupted
        });
        count_this_thread(lock(), -1);
        if readers == 0 {
            subscriber.flush();
            subscriber.leave();
        }
        Ok(removed)
    }
}
