//! Who is attached. Changes take a lock; delivery takes none.

use super::history::History;
use super::seat::{self, Seat};
use super::{Flush, Interest, KeptRecord, Kinds, Profiler, Record};
use crate::Result;
use crate::error::bail;
use crate::lockfree::sync::{
    AtomicU32, AtomicU64, Mutex, MutexGuard, Ordering::*, array_of, global, poll_until,
};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::process::{self, PerProcess};

const SEAT_COUNT: usize = if cfg!(loom) { 2 } else { 32 };
/// In [`Summary::wanted`], the kinds wanted for implicit operations too are shifted by this.
pub const IMPLICIT_SHIFT: u32 = 16;
/// Every kind counts as wanted until the default profiler is resolved, so that the first hook
/// takes the slow path and resolves it.
pub const UNRESOLVED: u32 = !0;

/// What the hooks read.
pub struct Summary {
    /// The kinds that some profiler wants.
    pub wanted: AtomicU32,
    /// Those, and the kinds that the history needs.
    pub heard: AtomicU32,
    /// A bit for each seat that gets records.
    pub listening: AtomicU32,
    /// A bit for each seat that gets beginnings too.
    pub beginning: AtomicU32,
    handles: [AtomicU64; SEAT_COUNT],
}

global! {
    pub(super) static SUMMARY: Summary = Summary {
        wanted: AtomicU32::new(UNRESOLVED),
        heard: AtomicU32::new(UNRESOLVED),
        listening: AtomicU32::new(0),
        beginning: AtomicU32::new(0),
        handles: array_of![AtomicU64::new(0); SEAT_COUNT],
    };
}
global! { static SEATS: Table<Seat> = Table::new(HandleKind::Profiler); }
global! { static REGISTRY: PerProcess<Mutex<Registry>> = PerProcess::new(); }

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
    places: [Place; SEAT_COUNT],
    /// For each seat, the threads that are in its callbacks and are themselves in a detach.
    detaching: [usize; SEAT_COUNT],
    is_resolved: bool,
}

pub fn lock() -> MutexGuard<'static, Registry> {
    REGISTRY.get().lock()
}

impl Registry {
    fn publish(&self) {
        let (mut wanted, mut listening, mut beginning) = (0, 0, 0);
        for (number, place) in self.places.iter().enumerate() {
            if let Place::Listening(handle, interest) = place {
                SUMMARY.handles[number].store(handle.0, Release);
                wanted |= interest.kinds.0;
                wanted |= (interest.kinds.0 * u32::from(interest.implicit)) << IMPLICIT_SHIFT;
                listening |= 1 << number;
                beginning |= u32::from(interest.beginnings) << number;
            }
        }
        let wanted = if self.is_resolved { wanted } else { UNRESOLVED };
        SUMMARY.listening.store(listening, Release);
        SUMMARY.beginning.store(beginning, Release);
        SUMMARY.wanted.store(wanted, Release);
        SUMMARY.heard.store(wanted | Kinds::REMEMBERED.0, Release);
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
    }
    if !cfg!(loom) {
        process::in_forked_child(forget);
    }
}

/// Calls `visit` with each seat in the set `seats`.
#[inline(always)]
pub fn for_each(seats: u32, visit: impl Fn(&Seat)) {
    for number in members(seats) {
        let handle = Handle(SUMMARY.handles[number % SEAT_COUNT].load(Acquire));
        if let Some(seat) = SEATS.try_pin(handle) {
            visit(&seat);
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
    for_each(SUMMARY.listening.load(Acquire), Seat::flush);
}

/// Delivers a record that the history needs. Each profiler gets it once: now, or in its replay.
pub fn announce(record: &Record) {
    let mut listeners = Vec::new();
    let mut registry = lock();
    registry.history.note(record);
    for place in &mut registry.places {
        match place {
            Place::CatchingUp(backlog) => backlog.push(KeptRecord::new(record)),
            Place::Listening(handle, _) => listeners.push(*handle),
            Place::Vacant | Place::Leaving => {}
        }
    }
    drop(registry);
    for seat in listeners
        .into_iter()
        .filter_map(|handle| SEATS.try_pin(handle))
    {
        seat.record(record);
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
            "{SEAT_COUNT} profilers are attached, which is the most"
        );
    };
    registry.places[number] = Place::CatchingUp(registry.history.replay());
    drop(registry);

    let handle = SEATS.insert(Seat::new(number, interest, profiler))?;
    let seat = SEATS.pin(handle)?;
    loop {
        let mut registry = lock();
        let backlog = match &mut registry.places[number] {
            Place::CatchingUp(backlog) if !backlog.is_empty() => std::mem::take(backlog),
            place => {
                *place = Place::Listening(handle, interest);
                registry.publish();
                return Ok(ProfilerHandle(handle));
            }
        };
        drop(registry);
        backlog.iter().for_each(|record| seat.record(&record.get()));
    }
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
        SEATS.pin(self.0)?.origin.check("profiler")?;
        super::collect(Flush::Finished);
        self.detach_now()
    }

    pub(super) fn detach_now(self) -> Result<()> {
        let seat = SEATS.remove(self.0)?;
        let mut registry = lock();
        registry.places[seat.number] = Place::Leaving;
        registry.publish();
        drop(registry);
        if await_callbacks(&seat) == 0 {
            seat.flush();
            seat.leave();
        }
        Ok(())
    }
}

/// Waits until only detaching threads are in the seat's callbacks, and returns their number.
fn await_callbacks(seat: &Pinned<Seat>) -> usize {
    let count_this_thread = |step| {
        let mut registry = lock();
        for number in members(seat::seats_entered()) {
            registry.detaching[number] = registry.detaching[number].wrapping_add_signed(step);
        }
    };
    let mut detaching = 0;
    count_this_thread(1);
    poll_until(|| {
        // Under the lock, no detaching thread can move on between the two counts.
        let registry = lock();
        detaching = registry.detaching[seat.number];
        seat.count() <= 1 + detaching
    });
    count_this_thread(-1);
    detaching
}
