//! Finds mappings by host address, from many threads at once.
//!
//! Memory is cut into stripes, which are dealt out to shards. A mapping is listed in the shard of
//! each stripe that it touches, so threads with their own stacks or heaps seldom share a lock.
//!
//! Shards are locked in ascending order, and only briefly. A mapping is taken under the lock of a
//! shard that lists it, and let go with a plain store. Only its holder unlists and frees it, so a
//! thread that finds it taken keeps no pointer to it: it pauses, and searches anew.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::Mapping;
use super::listings::{Listing, Listings};
use crate::cancellation::Uncancellable;
use crate::span::Span;

const STRIPE_SIZE: usize = 4 << 20;
/// A prime, since threads' stacks and heaps lie a power of two apart.
const SHARDS: usize = 31;

/// Tells apart the constructs that hold mappings at one time.
pub type Holder = usize;
const NOBODY: Holder = 0;
/// The holder that takes one mapping at a time, and so never meets its own.
pub const ANYBODY: Holder = 1;

struct Entry {
    holder: AtomicUsize,
    /// Where its holder keeps it.
    slot: AtomicU32,
    mapping: UnsafeCell<Mapping>,
}

#[derive(Clone, Copy)]
struct Pointer(NonNull<Entry>);

// SAFETY: a thread reaches the mapping only while it is the holder, and a mapping can be sent.
unsafe impl Send for Pointer where Mapping: Send {}

pub(super) enum Found {
    Taken(Taken),
    /// The searcher holds it already, in this slot.
    Own(u32),
    Busy,
}

/// A mapping that is in this thread's hands.
pub(super) struct Taken {
    entry: Pointer,
    is_listed: bool,
}

impl Taken {
    #[inline]
    fn entry(&self) -> &Entry {
        // SAFETY: only the holder frees it.
        unsafe { self.entry.0.as_ref() }
    }
}

impl Deref for Taken {
    type Target = Mapping;

    #[inline]
    fn deref(&self) -> &Mapping {
        // SAFETY: there is one holder.
        unsafe { &*self.entry().mapping.get() }
    }
}

impl DerefMut for Taken {
    #[inline]
    fn deref_mut(&mut self) -> &mut Mapping {
        // SAFETY: there is one holder.
        unsafe { &mut *self.entry().mapping.get() }
    }
}

impl Drop for Taken {
    #[inline]
    fn drop(&mut self) {
        match self.is_listed {
            true => self.entry().holder.store(NOBODY, Release),
            // SAFETY: it came from a box, and no shard leads to it any more.
            false => drop(unsafe { Box::from_raw(self.entry.0.as_ptr()) }),
        }
    }
}

/// It lasts as long as the process, and so has no need to free its mappings.
pub(super) struct Index {
    /// Made at first use, since most programs use one of their devices.
    shards: LazyLock<Box<[Shard; SHARDS]>>,
}

/// Padded, so that two never share a cache line.
#[repr(align(128))]
struct Shard {
    listings: Mutex<Listings<Pointer>>,
    /// Spares the search for unmapped data a lock. Clang 22 asks for one with each pointer.
    is_empty: AtomicBool,
}

impl Default for Index {
    fn default() -> Self {
        let shards: LazyLock<_> = LazyLock::new(|| {
            Box::new(std::array::from_fn(|_| Shard {
                listings: Mutex::new(Listings::new()),
                is_empty: AtomicBool::new(true),
            }))
        });
        Self { shards }
    }
}

impl Index {
    #[inline]
    pub fn search(&self, holder: Holder) -> Search<'_> {
        Search {
            shards: &self.shards,
            holder,
            locked: None,
        }
    }

    /// As `Search::find`, but it waits for the mapping. The thread must hold no other.
    pub fn find_and_wait(&self, data: Span) -> Option<Taken> {
        let mut backoff = Backoff::default();
        loop {
            let found = self.search(ANYBODY).find(data, 0)?;
            match found {
                Found::Taken(mapping) => return Some(mapping),
                _ => backoff.pause(),
            }
        }
    }

    /// The same for `Search::find_or_insert`.
    pub fn find_or_insert_and_wait(
        &self,
        data: Span,
        base: usize,
        make: impl Fn() -> Mapping,
    ) -> Taken {
        let mut backoff = Backoff::default();
        loop {
            let found = self.search(ANYBODY).find_or_insert(data, base, 0, &make);
            match found {
                Found::Taken(mapping) => return mapping,
                _ => backoff.pause(),
            }
        }
    }

    /// The first byte of each mapping, in ascending order.
    pub fn starts(&self) -> Vec<usize> {
        let mut starts = Vec::new();
        for shard in self.shards.iter() {
            starts.extend(shard.listings.lock().iter().map(|listing| listing.start));
        }
        starts.sort_unstable();
        starts.dedup();
        starts
    }
}

type Guard<'a> = MutexGuard<'a, Listings<Pointer>>;

/// A run of operations on the index. The last shard that it used stays locked, since the next item
/// mostly lies there too. So no other work may be done while it lasts.
pub(super) struct Search<'a> {
    shards: &'a [Shard; SHARDS],
    holder: Holder,
    locked: Option<(usize, Guard<'a>)>,
}

impl<'a> Search<'a> {
    /// The lowest mapping that overlaps `data`, to be kept in `slot`. Empty data is a pointer, for
    /// which OpenMP also looks between each mapping and its base.
    #[inline(always)]
    pub fn find(&mut self, data: Span, slot: u32) -> Option<Found> {
        let (holder, shard) = (self.holder, shard_of(data.start));
        if !self.shards[shard].is_empty.load(Acquire) {
            let listings = self.lock(shard);
            let next = listings.first_ending_after(data.start);
            let found = match data.is_empty() {
                true => {
                    (next.filter(|next| next.start.min(next.base) <= data.start)).or_else(|| {
                        (listings.last_ending_by(data.start)).filter(|last| last.base >= data.start)
                    })
                }
                false if is_in_one_stripe(data) => next.filter(|next| next.start < data.end()),
                false => next.filter(|next| next.start <= data.start),
            };
            if let Some(listing) = found {
                return Some(take(listing, holder, slot));
            }
        }
        match data.is_empty() || is_in_one_stripe(data) {
            true => None,
            false => take_lowest(&self.lock_all(data), data, holder, slot),
        }
    }

    /// As `find` for data that is not empty, but if there is no mapping it lists a new one.
    #[inline]
    pub fn find_or_insert(
        &mut self,
        data: Span,
        base: usize,
        slot: u32,
        make: impl FnOnce() -> Mapping,
    ) -> Found {
        let (shards, holder, range) = (self.shards, self.holder, extended_range(data, base));
        let shard = shard_of(data.start);
        let next = self.lock(shard).first_ending_after(data.start);
        let reach = if is_in_one_stripe(range) {
            data.end()
        } else {
            data.start + 1
        };
        if let Some(listing) = next.filter(|next| next.start < reach) {
            return take(listing, holder, slot);
        }
        let mut all = Vec::new();
        if !is_in_one_stripe(range) {
            all = self.lock_all(range);
            if let Some(found) = take_lowest(&all, data, holder, slot) {
                return found;
            }
        }
        let entry = Pointer(NonNull::from(Box::leak(Box::new(Entry {
            holder: AtomicUsize::new(holder),
            slot: AtomicU32::new(slot),
            mapping: UnsafeCell::new(make()),
        }))));
        let (start, end) = (data.start, data.end());
        for (shard, listings) in self.locked.iter_mut().chain(&mut all) {
            listings.insert(Listing {
                start,
                end,
                base,
                value: entry,
            });
            shards[*shard].is_empty.store(false, Release);
        }
        Found::Taken(Taken {
            entry,
            is_listed: true,
        })
    }

    /// Unlists a mapping, which is then freed when it is dropped.
    #[inline]
    pub fn remove(&mut self, mapping: &mut Taken) {
        let shards = self.shards;
        if std::mem::take(&mut mapping.is_listed) {
            for shard in ShardSet::of(extended_range(mapping.host, mapping.base)) {
                let listings = self.lock(shard);
                listings.remove(mapping.host.start);
                (shards[shard].is_empty).store(listings.is_empty(), Release);
            }
        }
    }

    #[inline]
    fn lock(&mut self, shard: usize) -> &mut Listings<Pointer> {
        if self
            .locked
            .as_ref()
            .is_some_and(|(locked, _)| *locked != shard)
        {
            self.locked = None;
        }
        let lock = || (shard, self.shards[shard].listings.lock());
        &mut self.locked.get_or_insert_with(lock).1
    }

    fn lock_all(&mut self, range: Span) -> Vec<(usize, Guard<'a>)> {
        self.locked = None;
        let lock = |shard: usize| (shard, self.shards[shard].listings.lock());
        ShardSet::of(range).map(lock).collect()
    }
}

#[inline]
fn take(listing: &Listing<Pointer>, holder: Holder, slot: u32) -> Found {
    // SAFETY: the listing is borrowed from a locked shard, and an entry outlives its listings.
    let entry = unsafe { listing.value.0.as_ref() };
    if holder != ANYBODY && entry.holder.load(Relaxed) == holder {
        return Found::Own(entry.slot.load(Relaxed));
    }
    if (entry
        .holder
        .compare_exchange(NOBODY, holder, Acquire, Relaxed))
    .is_err()
    {
        return Found::Busy;
    }
    entry.slot.store(slot, Relaxed);
    Found::Taken(Taken {
        entry: listing.value,
        is_listed: true,
    })
}

fn take_lowest(shards: &[(usize, Guard)], data: Span, holder: Holder, slot: u32) -> Option<Found> {
    let later = shards
        .iter()
        .filter_map(|(_, listings)| listings.first_ending_after(data.start));
    let lowest = later.min_by_key(|listing| listing.start)?;
    (lowest.start < data.end()).then(|| take(lowest, holder, slot))
}

/// Waits for a busy mapping: briefly at first, and longer if its holder is in a large copy.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    #[cold]
    pub fn pause(&mut self) {
        self.0 = self.0.saturating_add(1);
        match self.0 {
            round @ ..6 => (0..1 << round).for_each(|_| std::hint::spin_loop()),
            6..40 => std::thread::yield_now(),
            _ => {
                let _uncancellable = Uncancellable::begin();
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}

#[inline]
fn shard_of(address: usize) -> usize {
    address / STRIPE_SIZE % SHARDS
}

#[inline]
fn is_in_one_stripe(range: Span) -> bool {
    range.start / STRIPE_SIZE == (range.end() - 1) / STRIPE_SIZE
}

/// OpenMP's extended address range: the data, and all that lies between it and its base.
#[inline]
fn extended_range(data: Span, base: usize) -> Span {
    Span::between(data.start.min(base), data.end().max(base.saturating_add(1)))
}

/// A bit for each shard. It yields their numbers in ascending order.
struct ShardSet(u32);

impl ShardSet {
    #[inline]
    fn of(range: Span) -> Self {
        let stripes = range.start / STRIPE_SIZE..(range.end() - 1) / STRIPE_SIZE + 1;
        let bits = stripes.take(SHARDS).map(|stripe| 1 << (stripe % SHARDS));
        Self(bits.sum())
    }
}

impl Iterator for ShardSet {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some(lowest as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(index: &Index, data: Span, base: usize) -> Taken {
        let make = || Mapping::new(data, base, Default::default(), Default::default());
        index.find_or_insert_and_wait(data, base, make)
    }

    fn found(index: &Index, data: Span) -> Option<Span> {
        index.find_and_wait(data).map(|mapping| mapping.host)
    }

    #[test]
    fn it_agrees_with_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(14);
        let (index, mut model) = (Index::default(), Vec::<Span>::new());
        for _ in 0..20_000 {
            // Coarse addresses make ends meet, and the largest sizes go round all shards.
            let unit = STRIPE_SIZE / 4;
            let most = [2, 12, 200][random.usize(..3)];
            let data = Span::new(random.usize(1..2000) * unit, random.usize(1..most) * unit);
            let overlaps = model
                .iter()
                .filter(|span| !span.intersection(data).is_empty());
            let expected = overlaps.min_by_key(|span| span.start).copied();
            assert_eq!(found(&index, data), expected);

            let mut mapping = insert(&index, data, data.start - random.usize(..2) * unit);
            assert_eq!(mapping.host, expected.unwrap_or(data));
            if expected.is_none() {
                model.push(data);
            } else if random.bool() {
                index.search(ANYBODY).remove(&mut mapping);
                model.retain(|&span| span != mapping.host);
            }
        }
        model.sort_by_key(|span| span.start);
        assert!(
            index
                .starts()
                .iter()
                .eq(model.iter().map(|span| &span.start))
        );
    }

    #[test]
    fn a_pointer_matches_between_a_mapping_and_its_base() {
        let index = Index::default();
        let (section, before_base) = (
            Span::new(9 * STRIPE_SIZE, 8),
            Span::new(20 * STRIPE_SIZE, 8),
        );
        drop(insert(&index, section, 100));
        drop(insert(&index, before_base, 22 * STRIPE_SIZE));
        let matched = |pointer| found(&index, Span::new(pointer, 0));
        assert_eq!([99, section.end()].map(matched), [None; 2]);
        assert_eq!([100, section.end() - 1].map(matched), [Some(section); 2]);
        assert_eq!(matched(22 * STRIPE_SIZE), Some(before_base));
        assert_eq!(found(&index, Span::new(100, 1)), None);
    }

    #[test]
    fn a_held_mapping_is_found_busy() {
        let (index, data) = (Index::default(), Span::new(4096, 8));
        let _held = insert(&index, data, data.start);
        assert!(matches!(index.search(7).find(data, 0), Some(Found::Busy)));
    }
}
