//! Finds mappings by host address, from many threads at once.
//!
//! Memory is cut into stripes, which are dealt out to shards. A mapping is listed in the shard of
//! each stripe that it touches, so threads with their own stacks or heaps seldom share a lock.
//!
//! Shards are locked in ascending order, and only briefly. Under a shard's lock a mapping's lock
//! is only tried, so the holder of a mapping may wait for a shard.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use parking_lot::{ArcMutexGuard, Mutex, MutexGuard, RawMutex};
use smallvec::SmallVec;

use super::Mapping;
use crate::span::Span;

const STRIPE_SIZE: usize = 4 << 20;
/// A prime, since threads' stacks and heaps lie a power of two apart.
const SHARDS: usize = 31;

pub type Shared = Arc<Mutex<Mapping>>;
pub type Locked = ArcMutexGuard<RawMutex, Mapping>;
/// A mapping that was found: locked, or else in the hands of some thread, perhaps this one.
pub type Attempt = Result<Locked, Shared>;

#[derive(Default)]
pub struct Index {
    shards: [Shard; SHARDS],
}

/// Padded, so that two never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Listings>);

type Shards<'a> = SmallVec<[MutexGuard<'a, Listings>; 2]>;

/// By the end of each mapping's host data.
#[derive(Default)]
struct Listings(BTreeMap<usize, Listing>);

#[derive(Clone)]
struct Listing {
    start: usize,
    base: usize,
    mapping: Shared,
}

impl Listing {
    #[inline]
    fn try_lock(&self) -> Attempt {
        (self.mapping.try_lock_arc()).ok_or_else(|| self.mapping.clone())
    }
}

impl Listings {
    #[inline]
    fn first_ending_after(&self, address: usize) -> Option<&Listing> {
        let mut later = self.0.range((Excluded(address), Unbounded));
        later.next().map(|(_, listing)| listing)
    }

    #[inline]
    fn first_overlapping(&self, data: Span) -> Option<&Listing> {
        (self.first_ending_after(data.start)).filter(|listing| listing.start < data.end())
    }

    /// The mapping that holds `pointer`, or else a neighbour whose extended range does.
    #[inline]
    fn matching(&self, pointer: usize) -> Option<&Listing> {
        let next = self.first_ending_after(pointer);
        next.filter(|next| next.start.min(next.base) <= pointer)
            .or_else(|| {
                let (_, previous) = self.0.range(..=pointer).next_back()?;
                (previous.base >= pointer).then_some(previous)
            })
    }
}

impl Index {
    /// The lowest mapping that overlaps `data`. Empty data is a pointer, for which OpenMP also
    /// looks between each mapping and its base.
    #[inline]
    pub fn find(&self, data: Span) -> Option<Attempt> {
        if data.is_empty() {
            let listings = self.shard_at(data.start).lock();
            return listings.matching(data.start).map(Listing::try_lock);
        }
        self.search(data, data, &mut Shards::new())
    }

    /// As `find` for data that is not empty, but if there is no mapping it lists a new one.
    #[inline]
    pub fn find_or_insert(
        &self,
        data: Span,
        base: usize,
        make: impl FnOnce() -> Mapping,
    ) -> Attempt {
        let mut shards = Shards::new();
        if let Some(attempt) = self.search(data, extended_range(data, base), &mut shards) {
            return attempt;
        }
        let (start, mapping) = (data.start, Arc::new(Mutex::new(make())));
        let locked = mapping.lock_arc();
        let listings = std::iter::repeat_n(
            Listing {
                start,
                base,
                mapping,
            },
            shards.len(),
        );
        for (shard, listing) in shards.iter_mut().zip(listings) {
            shard.0.insert(data.end(), listing);
        }
        Ok(locked)
    }

    /// Looks for `data`. On a miss, `locked` is left with all shards of `range`.
    #[inline]
    fn search<'a>(&'a self, data: Span, range: Span, locked: &mut Shards<'a>) -> Option<Attempt> {
        let shards = ShardSet::of(range);
        // Large data is mostly present, and then one shard is enough to show that.
        if !shards.0.is_power_of_two() {
            let listings = self.shard_at(data.start).lock();
            if let Some(listing) = listings.first_overlapping(Span::new(data.start, 1)) {
                return Some(listing.try_lock());
            }
        }
        shards.for_each(|shard| locked.push(self.shards[shard].0.lock()));
        let overlaps = locked
            .iter()
            .filter_map(|shard| shard.first_overlapping(data));
        overlaps
            .min_by_key(|listing| listing.start)
            .map(Listing::try_lock)
    }

    /// As `find`, but it waits for the mapping. The thread must hold no other.
    pub fn find_and_wait(&self, data: Span) -> Option<Locked> {
        loop {
            match self.find(data)? {
                Ok(mapping) => return Some(mapping),
                Err(busy) => wait_for(&busy),
            }
        }
    }

    #[inline]
    pub fn remove(&self, mapping: &Locked) {
        for shard in ShardSet::of(extended_range(mapping.host, mapping.base)) {
            self.shards[shard].0.lock().0.remove(&mapping.host.end());
        }
    }

    /// The first byte of each mapping, in ascending order.
    pub fn starts(&self) -> Vec<usize> {
        let mut starts = Vec::new();
        for shard in &self.shards {
            starts.extend(shard.0.lock().0.values().map(|listing| listing.start));
        }
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    #[inline]
    fn shard_at(&self, address: usize) -> &Mutex<Listings> {
        &self.shards[address / STRIPE_SIZE % SHARDS].0
    }
}

/// Waits until its holder lets go. The mapping may be gone by then, so it must be found anew.
pub fn wait_for(busy: &Shared) {
    drop(busy.lock());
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

    fn insert(index: &Index, data: Span, base: usize) -> Locked {
        let make = || Mapping::new(data, base, Default::default(), Default::default());
        index.find_or_insert(data, base, make).ok().unwrap()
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

            let mapping = insert(&index, data, data.start - random.usize(..2) * unit);
            assert_eq!(mapping.host, expected.unwrap_or(data));
            if expected.is_none() {
                model.push(data);
            } else if random.bool() {
                index.remove(&mapping);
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
        assert!(index.find(data).unwrap().is_err());
    }
}
