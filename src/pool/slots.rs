//! The lock-free half of a pool: one padded slot per resource, and one compare-and-swap each way.
//!
//! The slots are the only truth. A thread's memory of its last slot, the bitmap of free slots and
//! the index from resource to slot are all hints, so a thread that ends takes nothing with it.

use std::cell::Cell;

use crate::Result;
use crate::lockfree::Segments;
use crate::lockfree::sync::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*, per_thread};

// A slot's state, from the top: how often it was acquired, `LISTED`, and its phase. The count
// keeps a state from coming back, so a swap that succeeds has seen no other holder in between.
const PHASE: u64 = 0b11;
const EMPTY: u64 = 0;
const FREE: u64 = 1;
const HELD: u64 = 2;
/// The slot's bit in the bitmap is set, or about to be.
const LISTED: u64 = 0b100;
const ONE_USE: u64 = 0b1000;

const HINTS_PER_THREAD: usize = 16;
per_thread! {
    /// The slot that this thread used last, for each of several pools.
    static LAST_SLOT: [Cell<u32>; HINTS_PER_THREAD] = [const { Cell::new(0) }; HINTS_PER_THREAD];
}

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    state: AtomicU64,
    resource: AtomicUsize,
}

impl Slot {
    #[inline(always)]
    fn take(&self) -> Option<usize> {
        let state = self.state.load(Relaxed);
        let taken = state.wrapping_add(ONE_USE + HELD - FREE);
        (state & PHASE == FREE
            && (self.state.compare_exchange(state, taken, Acquire, Relaxed)).is_ok())
        .then(|| self.resource.load(Relaxed))
    }

    /// The slot's state, if it has lent out `resource`.
    #[inline(always)]
    fn lending(&self, resource: usize) -> Option<u64> {
        let state = self.state.load(Acquire);
        (state & PHASE == HELD && self.resource.load(Relaxed) == resource).then_some(state)
    }
}

/// A resource that is out, as found by [`Slots::find_loan`].
pub struct Loan<'a> {
    slot: &'a Slot,
    index: u32,
    state: u64,
}

/// What a pass over all slots saw.
#[derive(Default)]
pub struct Census {
    pub held: usize,
    pub free: usize,
    pub acquires: u64,
}

pub struct Slots {
    slots: Segments<Slot>,
    /// Which of a thread's hints is this pool's.
    hint: usize,
    /// No slot from this index on was ever filled.
    length: AtomicU32,
    /// A bit for each slot that may be free.
    bitmap: Segments<AtomicU64>,
    /// Open-addressed tables of slot indices plus one. Each segment is a whole table.
    index: Segments<AtomicU32>,
    index_in_use: AtomicUsize,
}

impl Slots {
    pub fn new() -> Self {
        static POOLS_MADE: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        Self {
            slots: Segments::new(),
            hint: POOLS_MADE.fetch_add(1, Relaxed),
            length: AtomicU32::new(0),
            bitmap: Segments::new(),
            index: Segments::new(),
            index_in_use: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    fn last_used(&self) -> u32 {
        LAST_SLOT.with(|hints| hints[self.hint % HINTS_PER_THREAD].get())
    }

    #[inline(always)]
    fn remember(&self, index: u32) {
        LAST_SLOT.with(|hints| hints[self.hint % HINTS_PER_THREAD].set(index));
    }

    fn all(&self) -> impl Iterator<Item = (u32, &Slot)> {
        (0..self.length.load(Acquire)).filter_map(|index| Some((index, self.slots.get(index)?)))
    }

    /// Takes a free resource that the hints know of.
    #[inline(always)]
    pub fn take_hinted(&self) -> Option<usize> {
        let last = self.last_used();
        let taken = self.slots.get(last).and_then(Slot::take);
        taken.or_else(|| self.take_listed(last + 1))
    }

    /// Goes once round the bitmap from `start`, so that threads spread over the slots.
    #[inline(never)]
    fn take_listed(&self, start: u32) -> Option<usize> {
        let words = self.length.load(Acquire).div_ceil(64);
        let (mut number, mut mask) = (start / 64, !0 << (start % 64));
        for _ in 0..=words {
            if number >= words {
                (number, mask) = (0, !0);
            }
            let word = self.bitmap.get(number)?;
            let mut bits = word.load(Acquire) & mask;
            while bits != 0 {
                let index = number * 64 + bits.trailing_zeros();
                let slot = self.slots.get(index)?;
                if let Some(resource) = slot.take() {
                    self.remember(index);
                    return Some(resource);
                }
                unlist(slot, word, 1 << (index % 64));
                bits &= bits - 1;
            }
            (number, mask) = (number + 1, !0);
        }
        None
    }

    /// Takes a free resource. `None` means that there was an instant with none.
    pub fn take_any(&self) -> Option<usize> {
        let mut uses_before = None;
        loop {
            let (mut uses, mut saw_free) = (0_u64, false);
            for (index, slot) in self.all() {
                let state = slot.state.load(SeqCst);
                uses = uses.wrapping_add(state / ONE_USE);
                if state & PHASE == FREE {
                    if let Some(resource) = slot.take() {
                        self.remember(index);
                        return Some(resource);
                    }
                    saw_free = true;
                }
            }
            // One pass can miss a resource freed behind it while another is taken ahead of it.
            if !saw_free && uses_before.replace(uses) == Some(uses) {
                return None;
            }
        }
    }

    /// Finds `resource` among those that are out, as far as the hints know.
    #[inline(always)]
    pub fn find_loan(&self, resource: usize) -> Option<Loan<'_>> {
        let hinted = self.loan_at(self.last_used(), resource);
        hinted.or_else(|| self.find_indexed(resource))
    }

    #[inline(always)]
    pub fn loan_at(&self, index: u32, resource: usize) -> Option<Loan<'_>> {
        let slot = self.slots.get(index)?;
        let state = slot.lending(resource)?;
        Some(Loan { slot, index, state })
    }

    #[inline(never)]
    fn find_indexed(&self, resource: usize) -> Option<Loan<'_>> {
        let table = self.index.segment(self.index_in_use.load(Acquire))?;
        let mut places = probe(table, resource).map_while(|cell| cell.load(Relaxed).checked_sub(1));
        let loan = places.find_map(|index| self.loan_at(index, resource))?;
        self.remember(loan.index);
        Some(loan)
    }

    /// Frees a loan's slot. False if another thread ended that loan first.
    #[inline(always)]
    pub fn end_loan(&self, loan: Loan) -> bool {
        let (mut seen, freed) = (loan.state, (loan.state - (HELD - FREE)) | LISTED);
        // `SeqCst`, since the caller goes on to look for waiters.
        while let Err(now) = (loan.slot.state).compare_exchange(seen, freed, SeqCst, Relaxed) {
            if now | LISTED != seen | LISTED {
                return false;
            }
            seen = now;
        }
        if seen & LISTED == 0 {
            self.list(loan.index);
        }
        true
    }

    #[inline(never)]
    fn list(&self, index: u32) {
        if let Some(word) = self.bitmap.get(index / 64) {
            word.fetch_or(1 << (index % 64), AcqRel);
        }
    }

    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for state in self.all().map(|(_, slot)| slot.state.load(Relaxed)) {
            census.held += usize::from(state & PHASE == HELD);
            census.free += usize::from(state & PHASE == FREE);
            census.acquires += state / ONE_USE;
        }
        census
    }
}

/// Changes to the set of resources. The pool's lock keeps these calls apart.
impl Slots {
    pub fn length(&self) -> u32 {
        self.length.load(Relaxed)
    }

    /// Puts a new resource into an empty slot, either free or already lent to this thread.
    pub fn fill(&self, index: u32, resource: usize, is_lent: bool) -> Result<()> {
        let slot = self.slots.get_or_make(index)?;
        self.bitmap.get_or_make(index / 64)?;
        let length = self.length().max(index + 1);
        let number = Segments::<AtomicU32>::number_for(2 * length as usize);
        let table = self.index.make_segment(number)?;

        slot.resource.store(resource, Relaxed);
        let phase = if is_lent {
            HELD + ONE_USE
        } else {
            FREE | LISTED
        };
        let filled = |state| Some((state & !LISTED) + phase);
        let _ = slot.state.fetch_update(AcqRel, Relaxed, filled);
        self.length.store(length, Release);
        match is_lent {
            true => self.remember(index),
            false => self.list(index),
        }
        if number == self.index_in_use.load(Relaxed) {
            add_to_index(table, index, resource);
        } else {
            self.rebuild_index(number);
        }
        Ok(())
    }

    /// Empties up to `count` free slots, or with `even_held` any, and returns what they had.
    pub fn empty(&self, count: usize, even_held: bool) -> Vec<usize> {
        let empty = |state: u64| {
            let goes = state & PHASE == FREE || (even_held && state & PHASE != EMPTY);
            goes.then_some(state & !PHASE)
        };
        let slots = self.all().map(|(_, slot)| slot);
        let emptied = slots.filter(|slot| slot.state.fetch_update(AcqRel, Relaxed, empty).is_ok());
        let resources = emptied.take(count).map(|slot| slot.resource.load(Relaxed));
        let resources: Vec<usize> = resources.collect();
        if !resources.is_empty() {
            self.rebuild_index(self.index_in_use.load(Relaxed));
        }
        resources
    }

    /// A reader that misses its resource meanwhile asks again under the pool's lock.
    fn rebuild_index(&self, number: usize) {
        let table = self.index.segment(number).unwrap_or_default();
        table.iter().for_each(|cell| cell.store(0, Relaxed));
        for (index, slot) in self.all() {
            if slot.state.load(Relaxed) & PHASE != EMPTY {
                add_to_index(table, index, slot.resource.load(Relaxed));
            }
        }
        self.index_in_use.store(number, Release);
    }
}

/// Clears the bit of a slot that is not free, so that later searches pass it by.
fn unlist(slot: &Slot, word: &AtomicU64, bit: u64) {
    // The bit goes first: a release that sees `LISTED` gone then sets it after us.
    word.fetch_and(!bit, AcqRel);
    let unless_free = |state| (state & PHASE != FREE).then_some(state & !LISTED);
    if slot
        .state
        .fetch_update(AcqRel, Acquire, unless_free)
        .is_err()
    {
        word.fetch_or(bit, AcqRel);
    }
}

/// The cells of `table` in the order in which `resource` tries them.
#[inline]
fn probe(table: &[AtomicU32], resource: usize) -> impl Iterator<Item = &AtomicU32> {
    let hash = (resource as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let start = (hash >> (64 - table.len().trailing_zeros())) as usize;
    (0..table.len()).map(move |step| &table[(start + step) & (table.len() - 1)])
}

fn add_to_index(table: &[AtomicU32], index: u32, resource: usize) {
    if let Some(cell) = probe(table, resource).find(|cell| cell.load(Relaxed) == 0) {
        cell.store(index + 1, Relaxed);
    }
}
