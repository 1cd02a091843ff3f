//! One resource's place in a pool, which takes one compare-and-swap each way.
//!
//! Slots are never freed: those of a dropped pool go to a later one. So a thread may remember
//! the slot that it used last, and the fast path may go back there without pinning the pool.

use std::cell::Cell;

use crate::lockfree::Segments;
use crate::process::{ForkHandlers, PerProcess};
use crate::sync::{AtomicU32, AtomicU64, AtomicUsize, Mutex, Ordering::*, global, per_thread};

// A slot's state, from the top: how often it was acquired or emptied, `LISTED`, and its phase. The
// count keeps a state from coming back, so a swap that succeeds has missed nothing in between.
pub const PHASE: u64 = 0b11;
pub const EMPTY: u64 = 0;
pub const FREE: u64 = 1;
pub const HELD: u64 = 2;
/// The slot's bit in the bitmap is set, or about to be.
pub const LISTED: u64 = 0b100;
pub const ONE_USE: u64 = 0b1000;

const HINTS_PER_THREAD: usize = 16;

struct Hint {
    index: Cell<u32>,
    slot: Cell<Option<&'static Slot>>,
}

per_thread! {
    /// The slot that this thread used last, for each of several pools.
    static HINTS: [Hint; HINTS_PER_THREAD] =
        [const { Hint { index: Cell::new(0), slot: Cell::new(None) } }; HINTS_PER_THREAD];
}
global! { static SPARE: PerProcess<Mutex<Vec<&'static Segments<Slot>>>> = PerProcess::new(); }

#[derive(Default)]
#[repr(align(128))]
pub struct Slot {
    pub state: AtomicU64,
    pub resource: AtomicUsize,
    /// The handle of its pool, if that has a fast path; else 0.
    pub handle: AtomicU64,
    /// The slot that its last releaser had used before it, which is likely free and in that cache.
    pub previous: AtomicU32,
}

impl Slot {
    #[inline(always)]
    pub fn take(&self) -> Option<usize> {
        self.take_from(self.state.load(Acquire))
    }

    #[inline(always)]
    fn take_from(&self, state: u64) -> Option<usize> {
        // Read first: once it is out, the pool may be destroyed and the slot filled anew.
        let resource = self.resource.load(Relaxed);
        let taken = state.wrapping_add(ONE_USE + HELD - FREE);
        (state & PHASE == FREE
            && (self.state.compare_exchange(state, taken, AcqRel, Relaxed)).is_ok())
        .then_some(resource)
    }

    /// The slot's state, if it has lent out `resource`.
    #[inline(always)]
    pub fn lending(&self, resource: usize) -> Option<u64> {
        let state = self.state.load(Acquire);
        (state & PHASE == HELD && self.resource.load(Relaxed) == resource).then_some(state)
    }
}

/// This thread's last slot and its state, if it is of the pool that `handle` names.
#[inline(always)]
fn last_slot(handle: u64) -> Option<(&'static Slot, u64)> {
    let slot = HINTS.with(|all| all[handle as usize % HINTS_PER_THREAD].slot.get())?;
    let state = slot.state.load(Acquire);
    (handle != 0 && slot.handle.load(Relaxed) == handle).then_some((slot, state))
}

/// Takes this thread's last resource again, if it is free.
#[inline(always)]
pub fn take_last(handle: u64) -> Option<usize> {
    let (slot, state) = last_slot(handle)?;
    slot.take_from(state)
}

/// Frees `resource`, if it is this thread's last and the bitmap needs no change.
#[inline(always)]
pub fn free_last(handle: u64, resource: usize) -> bool {
    last_slot(handle).is_some_and(|(slot, state)| {
        state & (PHASE | LISTED) == HELD | LISTED
            && slot.resource.load(Relaxed) == resource
            // `SeqCst`, since the caller goes on to look for waiters.
            && (slot.state.compare_exchange(state, state - (HELD - FREE), SeqCst, Relaxed)).is_ok()
    })
}

#[inline(always)]
pub fn last_index(hint: usize) -> u32 {
    HINTS.with(|all| all[hint % HINTS_PER_THREAD].index.get())
}

#[inline(always)]
pub fn set_last(hint: usize, index: u32, slot: &'static Slot) {
    HINTS.with(|all| {
        let hint = &all[hint % HINTS_PER_THREAD];
        hint.index.set(index);
        hint.slot.set(Some(slot));
    });
}

/// Empty slots for a new pool.
pub fn take_spare() -> &'static Segments<Slot> {
    // The fast path does not check for a fork, so a child must not find its parent's slots.
    extern "C" fn forget_hints() {
        HINTS.with(|all| all.iter().for_each(|hint| hint.slot.set(None)));
    }
    static FORGET: ForkHandlers = ForkHandlers::in_child(forget_hints);
    FORGET.install();
    let spare = SPARE.get().lock().pop();
    spare.unwrap_or_else(|| Box::leak(Box::new(Segments::new())))
}

pub fn give_spare(slots: &'static Segments<Slot>) {
    SPARE.get().lock().push(slots);
}
