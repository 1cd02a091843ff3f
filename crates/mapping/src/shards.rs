//! Finds mappings by host address, from many threads at once.
//!
//! Memory is cut into stripes, which are dealt out to shards. A mapping is listed in the shard of
//! each stripe that it touches, and is kept in the shard of its first byte. So threads with their
//! own stacks or heaps seldom share a lock. A set of shards is locked at once, in ascending order.

use std::cell::UnsafeCell;
use std::ops::BitOrAssign;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offload_support::process::this_thread;
use offload_support::span::Span;
use offload_support::sync::{Rank, poll_until, rank};

use crate::listings::{Listing, Listings};
use crate::mapping::Mapping;
use crate::memory::Memory;

const STRIPE_SIZE: usize = 4 << 20;
const SHARDS: usize = u32::BITS as usize;

/// Where a mapping is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(8))]
pub struct Key {
    shard: u32,
    slot: u32,
}

struct Shard<M: Memory> {
    listings: Listings<Key>,
    /// A mapping that has been removed leaves its place vacant, so that it need not be moved.
    mappings: Vec<Mapping<M>>,
    vacant: Vec<u32>,
}

/// A shard under a spin lock. A guard for each would cost a construct more than its searches do, so
/// [`Locked`] has only a bit for each. The padding keeps two locks off one cache line.
#[repr(align(128))]
struct Guarded<M: Memory> {
    /// The thread that has the lock, or 0.
    owner: AtomicUsize,
    shard: UnsafeCell<Shard<M>>,
}

// SAFETY: a shard is reached only through the one `Locked` that has its lock.
unsafe impl<M: Memory> Sync for Guarded<M> where Shard<M>: Send {}

/// The shards are made at first use, since most programs use only one of their devices.
pub struct Shards<M: Memory>(LazyLock<Box<[Guarded<M>; SHARDS]>>);

impl<M: Memory> Default for Shards<M> {
    fn default() -> Self {
        Self(LazyLock::new(|| {
            Box::new(std::array::from_fn(|_| Guarded {
                owner: AtomicUsize::new(0),
                shard: UnsafeCell::new(Shard {
                    listings: Listings::new(),
                    mappings: Vec::new(),
                    vacant: Vec::new(),
                }),
            }))
        }))
    }
}

impl<M: Memory> Shards<M> {
    /// None if `thread`, which is this one, has one of the locks already. A signal handler has then
    /// interrupted it.
    #[inline(always)]
    pub fn try_lock(&self, set: ShardSet, thread: usize) -> Option<Locked<'_, M>> {
        self.lock_as(set, thread, Rank::briefly(rank::MAPPING_SHARDS))
    }

    /// For a thread that has had these locks before, or that cannot be in a signal handler.
    #[inline(always)]
    pub fn lock(&self, set: ShardSet) -> Locked<'_, M> {
        (self.try_lock(set, this_thread()))
            .expect("a signal handler has interrupted a construct, and uses its table")
    }

    /// A fork locks every table at once, so this has no rank.
    pub fn lock_for_fork(&self) -> Option<Locked<'_, M>> {
        self.lock_as(ShardSet::ALL, this_thread(), None)
    }

    #[inline(always)]
    fn lock_as(&self, set: ShardSet, thread: usize, rank: Option<Rank>) -> Option<Locked<'_, M>> {
        let shards = &**self.0;
        let take = move |owner: &AtomicUsize| owner.compare_exchange(0, thread, Acquire, Relaxed);
        for number in set {
            let owner = &shards[number as usize % SHARDS].owner;
            match take(owner) {
                Ok(_) => {}
                Err(other) if other != thread => {
                    wait_until(move || owner.load(Relaxed) == 0 && take(owner).is_ok())
                }
                Err(_) => {
                    let set = ShardSet(set.0 & ((1 << number) - 1));
                    drop(Locked {
                        shards,
                        set,
                        _rank: rank,
                    });
                    return None;
                }
            }
        }
        Some(Locked {
            shards,
            set,
            _rank: rank,
        })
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

#[cold]
fn wait_until(is_done: impl FnMut() -> bool) {
    poll_until(is_done);
}

/// Some locked shards. A function that needs other shards too changes nothing, and names them as
/// its error.
pub struct Locked<'a, M: Memory> {
    shards: &'a [Guarded<M>; SHARDS],
    set: ShardSet,
    _rank: Option<Rank>,
}

impl<M: Memory> Drop for Locked<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        for number in self.set {
            self.shards[number as usize % SHARDS]
                .owner
                .store(0, Release);
        }
    }
}

impl<M: Memory> Locked<'_, M> {
    /// The lowest mapping that overlaps `data`. Empty data is a pointer, for which OpenMP also looks
    /// between each mapping and its base.
    #[inline(always)]
    pub fn find(&self, data: Span) -> Result<Option<Key>, ShardSet> {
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
        let set = ShardSet::of(data);
        self.require(set)?;
        let later = set.filter_map(|number| {
            self.shard(number)
                .ok()?
                .listings
                .first_ending_after(data.start)
        });
        let lowest = later.min_by_key(|listing| listing.start);
        Ok((lowest.filter(|lowest| lowest.start < data.end())).map(|listing| listing.value))
    }

    /// The place of a key. It is vacant if the mapping has been removed, or holds a later mapping.
    #[inline(always)]
    pub fn get(&mut self, key: Key) -> Result<&mut Mapping<M>, ShardSet> {
        Ok(&mut self.shard_mut(key.shard)?.mappings[key.slot as usize])
    }

    /// Lists data that is not empty, and overlaps no mapping. The caller fills the place in.
    #[inline(always)]
    pub fn insert(&mut self, host: Span, base: usize) -> Result<(Key, &mut Mapping<M>), ShardSet> {
        // OpenMP's extended address range: the data, and all that lies between the data and its base.
        let set = ShardSet::of(Span::between(
            host.start.min(base),
            host.end().max(base.saturating_add(1)),
        ));
        self.require(set)?;
        let number = shard_of(host.start);
        let shard = self.shard_mut(number)?;
        let slot = shard.vacant.pop().unwrap_or_else(|| {
            shard.mappings.push(Mapping::default());
            shard.mappings.len() as u32 - 1
        });
        let (start, end, value) = (
            host.start,
            host.end(),
            Key {
                shard: number,
                slot,
            },
        );
        for number in set {
            (self.shard_mut(number)?.listings).insert(Listing {
                start,
                end,
                base,
                value,
            });
        }
        let mapping = self.get(value)?;
        mapping.shards = set.0;
        Ok((value, mapping))
    }

    /// Whether the mapping's shards are all locked, as `remove` needs them.
    #[inline(always)]
    pub fn require_all_of(&mut self, key: Key) -> Result<ShardSet, ShardSet> {
        let set = ShardSet(self.get(key)?.shards);
        self.require(set).map(|()| set)
    }

    /// Unlists a mapping, and gives its block, which must be dropped only after the locks.
    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Result<Option<M::Block>, ShardSet> {
        let (set, start) = (self.require_all_of(key)?, self.get(key)?.summary.host.start);
        for number in set {
            self.shard_mut(number)?.listings.remove(start);
        }
        let shard = self.shard_mut(key.shard)?;
        shard.vacant.push(key.slot);
        Ok(shard.mappings[key.slot as usize].vacate())
    }

    /// The places that the locked shards have, the vacant ones too.
    pub fn all(&self) -> impl Iterator<Item = (Key, &Mapping<M>)> {
        self.set.flat_map(|shard| {
            let mappings = self.shard(shard).into_iter().flat_map(|own| &own.mappings);
            (0..)
                .zip(mappings)
                .map(move |(slot, mapping)| (Key { shard, slot }, mapping))
        })
    }

    #[inline(always)]
    fn require(&self, set: ShardSet) -> Result<(), ShardSet> {
        match set.0 & !self.set.0 {
            0 => Ok(()),
            _ => Err(set),
        }
    }

    #[inline(always)]
    fn shard(&self, number: u32) -> Result<&Shard<M>, ShardSet> {
        // SAFETY: `self` has the shard's lock, and is borrowed for as long.
        self.cell(number).map(|cell| unsafe { &*cell.get() })
    }

    #[inline(always)]
    fn shard_mut(&mut self, number: u32) -> Result<&mut Shard<M>, ShardSet> {
        // SAFETY: `self` has the shard's lock, and is borrowed alone for as long.
        self.cell(number).map(|cell| unsafe { &mut *cell.get() })
    }

    #[inline(always)]
    fn cell(&self, number: u32) -> Result<&UnsafeCell<Shard<M>>, ShardSet> {
        let number = number as usize % SHARDS;
        self.require(ShardSet(1 << number))
            .map(|()| &self.shards[number].shard)
    }
}

/// Threads' stacks and heaps lie a power of two apart, which the golden ratio spreads best.
#[inline]
fn shard_of(address: usize) -> u32 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    ((address / STRIPE_SIZE) as u32).wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - SHARDS.ilog2())
}

#[inline]
fn is_in_one_stripe(range: Span) -> bool {
    range.start ^ (range.end() - 1) < STRIPE_SIZE
}

/// A bit for each shard. As an iterator it gives their numbers in ascending order.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShardSet(u32);

impl ShardSet {
    pub const ALL: Self = Self(u32::MAX);

    #[inline]
    pub fn of_address(address: usize) -> Self {
        Self(1 << shard_of(address))
    }

    /// The range is not empty.
    #[inline]
    fn of(range: Span) -> Self {
        match is_in_one_stripe(range) {
            true => Self::of_address(range.start),
            false => Self::of_stripes(range),
        }
    }

    #[inline(never)]
    fn of_stripes(range: Span) -> Self {
        let stripes = range.start / STRIPE_SIZE..(range.end() - 1) / STRIPE_SIZE + 1;
        match stripes.len() > SHARDS {
            true => Self::ALL,
            false => {
                Self(stripes.fold(0, |bits, stripe| bits | 1 << shard_of(stripe * STRIPE_SIZE)))
            }
        }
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
