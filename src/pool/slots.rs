//! The lock-free half of a pool: the slots of one pool, and how to find the right one.
//!
//! The slots are the only truth. A thread's memory of its last slot, the bitmap of free slots and
//! the index from resource to slot are all hints, so a thread that ends takes nothing with it.

use super::slot::*;
use crate::Result;
use crate::lockfree::Segments;
use crate::sync::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

/// A resource that is out, as found by [`Slots::find_loan`].
pub struct Loan {
    slot: &'static Slot,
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
    slots: &'static Segments<Slot>,
    /// Which of a thread's hints is this pool's.
    hint: usize,
    /// The pool's handle, if it has a fast path; else 0.
    handle: u64,
    /// What the slots have counted besides this pool's acquires.
    other_uses: AtomicU64,
    /// No slot from this index on was ever filled.
    length: AtomicU32,
    /// A bit for each slot that may be free.
    bitmap: Segments<AtomicU64>,
    /// Open-addressed tables of slot indices plus one. Each segment is a whole table.
    index: Segments<AtomicU32>,
    index_in_use: AtomicUsize,
    /// Cells of that table that are set, those of emptied slots included.
    indexed: AtomicUsize,
}

impl Slots {
    pub fn new() -> Self {
        static POOLS_MADE: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        Self {
            slots: take_spare(),
            hint: POOLS_MADE.fetch_add(1, Relaxed),
            handle: 0,
            other_uses: AtomicU64::new(0),
            length: AtomicU32::new(0),
            bitmap: Segments::new(),
            index: Segments::new(),
            index_in_use: AtomicUsize::new(0),
            indexed: AtomicUsize::new(0),
        }
    }

    /// Enables the fast path, which goes from `handle` straight to the thread's last slot.
    pub fn set_handle(&mut self, handle: u64) {
        (self.hint, self.handle) = (handle as usize, handle);
        self.from(0)
            .for_each(|(_, slot)| slot.handle.store(handle, Relaxed));
    }

    #[inline(always)]
    fn last_used(&self) -> u32 {
        last_index(self.hint)
    }

    #[inline(always)]
    fn remember(&self, index: u32, slot: &'static Slot) {
        set_last(self.hint, index, slot);
    }

    fn from(&self, first: u32) -> impl Iterator<Item = (u32, &'static Slot)> {
        (first..self.length.load(Acquire)).filter_map(|index| Some((index, self.slots.get(index)?)))
    }

    /// Takes a free resource that the hints know of.
    #[inline(always)]
    pub fn take_hinted(&self) -> Option<usize> {
        let last = self.last_used();
        let previous = || self.slots.get(last).map(|slot| slot.previous.load(Relaxed));
        (self.take_at(last))
            .or_else(|| self.take_at(previous()?))
            .or_else(|| self.take_listed(last + 1))
    }

    /// Takes this thread's last resource if it costs nothing, or else the cheapest of the next
    /// free ones. Of equals it takes the next, so that they take turns.
    pub fn take_cheapest(&self, cost: impl Fn(usize) -> u32) -> Option<usize> {
        const MAX_CANDIDATES: usize = 64;
        let (last, mut best) = (self.last_used(), None);
        let round = self.from(last).chain(self.from(0).take(last as usize));
        let free = round.filter(|(_, slot)| slot.state.load(Acquire) & PHASE == FREE);
        for (index, slot) in free.take(MAX_CANDIDATES) {
            match (cost(slot.resource.load(Relaxed)), index == last) {
                (0, _) => match self.take_at(index) {
                    None => {}
                    taken => return taken,
                },
                key if best.is_none_or(|(least, _)| key < least) => best = Some((key, index)),
                _ => {}
            }
        }
        self.take_at(best?.1)
    }

    #[inline(always)]
    fn take_at(&self, index: u32) -> Option<usize> {
        let slot = self.slots.get(index)?;
        let resource = slot.take()?;
        self.remember(index, slot);
        Some(resource)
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
                    self.remember(index, slot);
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
            for (index, slot) in self.from(0) {
                let state = slot.state.load(SeqCst);
                uses = uses.wrapping_add(state / ONE_USE);
                if state & PHASE == FREE {
                    if let Some(resource) = slot.take() {
                        self.remember(index, slot);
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
    pub fn find_loan(&self, resource: usize) -> Option<Loan> {
        let hinted = self.loan_at(self.last_used(), resource);
        hinted.or_else(|| self.loan_at(self.find_indexed(resource)?, resource))
    }

    #[inline(always)]
    pub fn loan_at(&self, index: u32, resource: usize) -> Option<Loan> {
        let slot = self.slots.get(index)?;
        let state = slot.lending(resource)?;
        Some(Loan { slot, index, state })
    }

    /// It gives only the index, since a loan would come back through memory and stall its reader.
    #[inline(never)]
    fn find_indexed(&self, resource: usize) -> Option<u32> {
        let table = self.index.segment(self.index_in_use.load(Acquire))?;
        let mut places = probe(table, resource).map_while(|cell| cell.load(Relaxed).checked_sub(1));
        let loan = places.find_map(|index| self.loan_at(index, resource))?;
        loan.slot.previous.store(self.last_used(), Relaxed);
        self.remember(loan.index, loan.slot);
        Some(loan.index)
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
        for state in self.from(0).map(|(_, slot)| slot.state.load(Relaxed)) {
            census.held += usize::from(state & PHASE == HELD);
            census.free += usize::from(state & PHASE == FREE);
            census.acquires += state / ONE_USE;
        }
        census.acquires -= self.other_uses.load(Relaxed);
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

        if index >= self.length() {
            let uses = slot.state.load(Relaxed) / ONE_USE;
            self.other_uses.fetch_add(uses, Relaxed);
            slot.handle.store(self.handle, Relaxed);
        }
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
            true => self.remember(index, slot),
            false => self.list(index),
        }
        if number == self.index_in_use.load(Relaxed)
            && self.indexed.fetch_add(1, Relaxed) < table.len() / 4 * 3
        {
            add_to_index(table, index, resource);
        } else {
            self.rebuild_index(number);
        }
        Ok(())
    }

    /// Empties the free slots from `first` on, or with `even_held` any. It yields each one's index
    /// and resource.
    pub fn empty(&self, first: u32, even_held: bool) -> impl Iterator<Item = (u32, usize)> {
        let empty = move |state: u64| {
            let goes = state & PHASE == FREE || (even_held && state & PHASE != EMPTY);
            goes.then_some((state & !PHASE).wrapping_add(ONE_USE))
        };
        self.from(first).filter_map(move |(index, slot)| {
            slot.state.fetch_update(AcqRel, Relaxed, empty).ok()?;
            self.other_uses.fetch_add(1, Relaxed);
            Some((index, slot.resource.load(Relaxed)))
        })
    }

    /// A reader that misses its resource meanwhile asks again under the pool's lock.
    fn rebuild_index(&self, number: usize) {
        let table = self.index.segment(number).unwrap_or_default();
        table.iter().for_each(|cell| cell.store(0, Relaxed));
        for (index, slot) in self.from(0) {
            if slot.state.load(Relaxed) & PHASE != EMPTY {
                add_to_index(table, index, slot.resource.load(Relaxed));
            }
        }
        self.indexed.store(self.length() as usize, Relaxed);
        self.index_in_use.store(number, Release);
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // A forked child drops its parent's pools without destroying them.
        self.empty(0, true).for_each(drop);
        self.set_handle(0);
        give_spare(self.slots);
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
