//! Finds mappings by host address, from many threads at once.
//!
//! Memory is cut into stripes, which are dealt out to shards. A mapping is listed in the shard of
//! each stripe that it touches, and is kept in the shard of its first byte. So threads with their
//! own stacks or heaps seldom share a lock. A set of shards is locked at once, in ascending order.

use std::ops::BitOrAssign;
use std::sync::LazyLock;

use offload_support::span::Span;
use offload_support::sync::{Rank, rank};
use slab::Slab;
use smallvec::SmallVec;
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::listings::{Listing, Listings};
use crate::mapping::Mapping;
use crate::memory::Memory;

const STRIPE_SIZE: usize = 4 << 20;
/// A prime, since threads' stacks and heaps lie a power of two apart.
const SHARDS: usize = 31;

/// Where a mapping is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    shard: u32,
    slot: u32,
}

struct Shard<M: Memory> {
    listings: Listings<Key>,
    mappings: Slab<Mapping<M>>,
}

/// Padded, so that two locks never share a cache line.
#[repr(align(128))]
struct Padded<M: Memory>(SpinMutex<Shard<M>, spin::Yield>);

/// The shards are made at first use, since most programs use only one of their devices.
pub struct Shards<M: Memory>(LazyLock<Box<[Padded<M>; SHARDS]>>);

impl<M: Memory> Default for Shards<M> {
    fn default() -> Self {
        Self(LazyLock::new(|| {
            Box::new(std::array::from_fn(|_| {
                let (listings, mappings) = (Listings::new(), Slab::new());
                Padded(SpinMutex::new(Shard { listings, mappings }))
            }))
        }))
    }
}

impl<M: Memory> Shards<M> {
    #[inline(always)]
    pub fn lock(&self, set: ShardSet) -> Locked<'_, M> {
        self.lock_as(set, Rank::briefly(rank::MAPPING_SHARDS))
    }

    /// A fork locks every table at once, so this has no rank.
    pub fn lock_for_fork(&self) -> Locked<'_, M> {
        self.lock_as(ShardSet::ALL, None)
    }

    #[inline(always)]
    fn lock_as(&self, set: ShardSet, rank: Option<Rank>) -> Locked<'_, M> {
        let shards = &**self.0;
        let mut locked = Locked {
            set,
            guards: SmallVec::new(),
            _rank: rank,
        };
        for number in set {
            locked
                .guards
                .push((number, shards[number as usize].0.lock()));
        }
        locked
    }

    /// Runs `work` under the shards of `address`, and again with more for as long as it needs more.
    pub fn with<T>(
        &self,
        address: usize,
        mut work: impl FnMut(&mut Locked<M>) -> Result<T, ShardSet>,
    ) -> T {
        let mut set = ShardSet::of_address(address);
        loop {
            match work(&mut self.lock(set)) {
                Ok(result) => return result,
                Err(missing) => set |= missing,
            }
        }
    }
}

/// Some locked shards. A function that needs other shards too changes nothing, and names them as
/// its error.
pub struct Locked<'a, M: Memory> {
    set: ShardSet,
    guards: Guards<'a, M>,
    _rank: Option<Rank>,
}

type Guards<'a, M> = SmallVec<[(u32, SpinMutexGuard<'a, Shard<M>>); 4]>;

impl<M: Memory> Locked<'_, M> {
    /// The lowest mapping that overlaps `data`. Empty data is a pointer, for which OpenMP also looks
    /// between each mapping and its base.
    #[inline(always)]
    pub fn find(&mut self, data: Span) -> Result<Option<Key>, ShardSet> {
        let listings = &self.shard(shard_of(data.start))?.listings;
        let next = listings.first_ending_after(data.start);
        let found = match next {
            Some(next) if next.start <= data.start => Some(next),
            Some(next) if data.is_empty() && next.base <= data.start => Some(next),
            _ if data.is_empty() => {
                (listings.last_ending_by(data.start)).filter(|last| last.base >= data.start)
            }
            _ if is_in_one_stripe(data) => next.filter(|next| next.start < data.end()),
            _ => return self.find_across_stripes(data),
        };
        Ok(found.map(|listing| listing.value))
    }

    #[inline(never)]
    fn find_across_stripes(&self, data: Span) -> Result<Option<Key>, ShardSet> {
        self.require(ShardSet::of(data))?;
        let later = (self.guards.iter())
            .filter_map(|(_, shard)| shard.listings.first_ending_after(data.start));
        let lowest = later.min_by_key(|listing| listing.start);
        Ok((lowest.filter(|lowest| lowest.start < data.end())).map(|listing| listing.value))
    }

    /// The mapping must still be listed.
    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Result<&mut Mapping<M>, ShardSet> {
        Ok(&mut self.shard(key.shard)?.mappings[key.slot as usize])
    }

    /// Adds a mapping that is not empty, and overlaps no other.
    #[inline(always)]
    pub fn insert(&mut self, mapping: Mapping<M>) -> Result<Key, ShardSet> {
        let (host, base, set) = (
            mapping.summary.host,
            mapping.base,
            ShardSet::of(mapping.extended_range()),
        );
        self.require(set)?;
        let shard = shard_of(host.start);
        let slot = self.shard(shard)?.mappings.insert(mapping) as u32;
        let (start, end, value) = (host.start, host.end(), Key { shard, slot });
        for number in set {
            (self.shard(number)?.listings).insert(Listing {
                start,
                end,
                base,
                value,
            });
        }
        Ok(value)
    }

    /// The mapping's block must be dropped only after the locks.
    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Result<Mapping<M>, ShardSet> {
        let mapping = self.get(key)?;
        let (start, set) = (
            mapping.summary.host.start,
            ShardSet::of(mapping.extended_range()),
        );
        self.require(set)?;
        for number in set {
            self.shard(number)?.listings.remove(start);
        }
        Ok(self.shard(key.shard)?.mappings.remove(key.slot as usize))
    }

    /// The mappings that the locked shards keep.
    pub fn all(&self) -> impl Iterator<Item = (Key, &Mapping<M>)> {
        self.guards.iter().flat_map(|&(shard, ref own)| {
            (own.mappings.iter()).map(move |(slot, mapping)| {
                (
                    Key {
                        shard,
                        slot: slot as u32,
                    },
                    mapping,
                )
            })
        })
    }

    #[inline(always)]
    pub fn require(&self, set: ShardSet) -> Result<(), ShardSet> {
        match set.0 & !self.set.0 {
            0 => Ok(()),
            _ => Err(set),
        }
    }

    #[inline(always)]
    fn shard(&mut self, number: u32) -> Result<&mut Shard<M>, ShardSet> {
        let guard = self.guards.iter_mut().find(|(own, _)| *own == number);
        guard
            .map(|(_, shard)| &mut **shard)
            .ok_or(ShardSet(1 << number))
    }
}

#[inline]
fn shard_of(address: usize) -> u32 {
    (address / STRIPE_SIZE) as u32 % SHARDS as u32
}

#[inline]
fn is_in_one_stripe(range: Span) -> bool {
    range.start / STRIPE_SIZE == (range.end() - 1) / STRIPE_SIZE
}

/// A bit for each shard. As an iterator it gives their numbers in ascending order.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShardSet(u32);

impl ShardSet {
    pub const ALL: Self = Self((1 << SHARDS) - 1);

    #[inline]
    pub fn of_address(address: usize) -> Self {
        Self(1 << shard_of(address))
    }

    /// The range is not empty.
    #[inline]
    pub fn of(range: Span) -> Self {
        let mut set = Self::of_address(range.start);
        if !is_in_one_stripe(range) {
            let stripes = range.start / STRIPE_SIZE..(range.end() - 1) / STRIPE_SIZE + 1;
            (stripes.take(SHARDS)).for_each(|stripe| set |= Self::of_address(stripe * STRIPE_SIZE));
        }
        set
    }
}

impl BitOrAssign for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Iterator for ShardSet {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}
