//! Finds mappings by host address, from many threads at once.
//!
//! A mapping is listed in the shard of each stripe that it touches, and is guarded by that of its
//! first byte, its home. A set of shards is locked at once, in ascending order.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offload_support::process::this_thread;
use offload_support::span::Span;
use offload_support::sync::{Rank, poll_until, rank};

use crate::listings::{Listing, Listings, Position};
use crate::mapping::Mapping;
use crate::memory::Memory;
use crate::stripes::{SHARDS, ShardSet, is_one_stripe, shard_of};

/// Where a mapping is kept. A place is never moved or freed, but passes to a later mapping of its
/// shard. So a region can keep the places of its mappings from its start to its end.
struct Place<M: Memory> {
    home: u32,
    mapping: UnsafeCell<Mapping<M>>,
}

// SAFETY: the mapping is reached only through the one `Locked` that has the lock of its home.
unsafe impl<M: Memory> Sync for Place<M> where Mapping<M>: Send {}

/// Names a place. It must be given only to the table that it came from.
pub struct Key<M: Memory>(&'static Place<M>);

impl<M: Memory> Copy for Key<M> {}

impl<M: Memory> Clone for Key<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Memory> PartialEq for Key<M> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<M: Memory> Key<M> {
    #[cold]
    fn new(home: u32) -> Self {
        let mapping = UnsafeCell::default();
        Self(Box::leak(Box::new(Place { home, mapping })))
    }
}

struct Shard<M: Memory> {
    listings: Listings<Key<M>>,
    vacant: Vec<Key<M>>,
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

pub struct Shards<M: Memory>(&'static [Guarded<M>; SHARDS]);

impl<M: Memory> Default for Shards<M> {
    fn default() -> Self {
        Self(Box::leak(Box::new(std::array::from_fn(|_| Guarded {
            owner: AtomicUsize::new(0),
            shard: UnsafeCell::new(Shard {
                listings: Listings::new(),
                vacant: Vec::new(),
            }),
        }))))
    }
}

impl<M: Memory> Shards<M> {
    /// Tells one table from another.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// None if `thread`, which is this one, has one of the locks already. A signal handler has then
    /// interrupted it.
    #[inline(always)]
    pub fn try_lock(&self, set: ShardSet, thread: usize) -> Option<Locked<'_, M>> {
        self.lock_as(set, thread, Rank::briefly(rank::MAPPING_SHARDS))
    }

    /// For a thread that has had these locks before, or that cannot be in a signal handler.
    #[inline(always)]
    pub fn lock(&self, set: ShardSet, thread: usize) -> Locked<'_, M> {
        (self.try_lock(set, thread))
            .expect("a signal handler has interrupted a construct, and uses its table")
    }

    /// A fork locks every table at once, so this has no rank.
    pub fn lock_for_fork(&self) -> Option<Locked<'_, M>> {
        self.lock_as(ShardSet::ALL, this_thread(), None)
    }

    #[inline(always)]
    fn lock_as(&self, set: ShardSet, thread: usize, _rank: Option<Rank>) -> Option<Locked<'_, M>> {
        let shards = self.0;
        for number in set {
            let owner = &shards[number as usize % SHARDS].owner;
            if !take(owner, thread) && !wait_to_take(owner, thread) {
                unlock(shards, set.below(number));
                return None;
            }
        }
        Some(Locked {
            shards,
            set,
            #[cfg(debug_assertions)]
            _rank,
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
            match work(&mut self.lock(set, this_thread())) {
                Ok(result) => return result,
                Err(missing) => set |= missing,
            }
        }
    }
}

#[inline(always)]
fn take(owner: &AtomicUsize, thread: usize) -> bool {
    owner.compare_exchange(0, thread, Acquire, Relaxed).is_ok()
}

/// False if the thread has the lock itself.
#[cold]
fn wait_to_take(owner: &AtomicUsize, thread: usize) -> bool {
    let is_anothers = owner.load(Relaxed) != thread;
    poll_until(|| !is_anothers || owner.load(Relaxed) == 0 && take(owner, thread));
    is_anothers
}

#[inline(always)]
fn unlock<M: Memory>(shards: &[Guarded<M>; SHARDS], set: ShardSet) {
    for number in set {
        shards[number as usize % SHARDS].owner.store(0, Release);
    }
}

/// Some locked shards. A function that needs other shards too changes nothing, and names them as
/// its error.
pub struct Locked<'a, M: Memory> {
    shards: &'a [Guarded<M>; SHARDS],
    set: ShardSet,
    #[cfg(debug_assertions)]
    _rank: Option<Rank>,
}

impl<M: Memory> Drop for Locked<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        unlock(self.shards, self.set);
    }
}

impl<M: Memory> Locked<'_, M> {
    /// The lowest mapping that overlaps `data`. Empty data is a pointer, for which OpenMP also looks
    /// between each mapping and its base.
    #[inline(always)]
    pub fn find(&self, data: Span) -> Result<Option<Key<M>>, ShardSet> {
        Ok(self.search(data)?.ok())
    }

    /// As `find`. With no mapping it gives the position for `insert`.
    #[inline(always)]
    pub fn search(&self, data: Span) -> Result<Result<Key<M>, Position>, ShardSet> {
        let listings = &self.shard(shard_of(data.start))?.listings;
        let position = listings.position_of(data.start);
        let found = match listings.after(position) {
            Some(next) if next.start <= data.start => Some(next),
            Some(next) if data.is_empty() && next.base <= data.start => Some(next),
            _ if data.is_empty() => listings
                .before(position)
                .filter(|last| last.base >= data.start),
            next if is_one_stripe(data.start, data.end() - 1) => {
                next.filter(|next| next.start < data.end())
            }
            _ => self.find_across_stripes(data)?,
        };
        Ok(found.map(|listing| listing.value).ok_or(position))
    }

    #[cold]
    fn find_across_stripes(&self, data: Span) -> Result<Option<&Listing<Key<M>>>, ShardSet> {
        let set = ShardSet::of(data.start, data.end() - 1);
        self.require(set)?;
        let later = set.filter_map(|number| {
            let listings = &self.shard(number).ok()?.listings;
            listings.after(listings.position_of(data.start))
        });
        let lowest = later.min_by_key(|listing| listing.start);
        Ok(lowest.filter(|lowest| lowest.start < data.end()))
    }

    /// The place of a key. It is vacant if the mapping has been removed, or holds a later mapping.
    #[inline(always)]
    pub fn get(&mut self, Key(place): Key<M>) -> Result<&mut Mapping<M>, ShardSet> {
        self.cell(place.home)?;
        // SAFETY: the key is this table's. `self` has the lock of its home, and is borrowed alone.
        Ok(unsafe { &mut *place.mapping.get() })
    }

    /// Lists data that is not empty, and that `search` has just not found. The caller fills the place in.
    #[inline(always)]
    pub fn insert(
        &mut self,
        host: Span,
        base: usize,
        position: Position,
    ) -> Result<Key<M>, ShardSet> {
        let (start, end, home) = (host.start, host.end(), shard_of(host.start));
        // OpenMP's extended address range: the data, and all that lies between the data and its base.
        let others = match is_one_stripe(start, end - 1) && is_one_stripe(start, base) {
            true => ShardSet::default(),
            false => ShardSet::of(start.min(base), (end - 1).max(base))
                .without(ShardSet::of_number(home)),
        };
        self.require(others)?;
        let shard = self.shard_mut(home)?;
        let value = shard.vacant.pop().unwrap_or_else(|| Key::new(home));
        let listing = || Listing {
            start,
            end,
            base,
            value,
        };
        shard.listings.insert(position, listing());
        if !others.is_empty() {
            self.list_in(others, listing())?;
        }
        self.get(value)?.other_shards = others;
        Ok(value)
    }

    #[cold]
    fn list_in(&mut self, set: ShardSet, listing: Listing<Key<M>>) -> Result<(), ShardSet> {
        for number in set {
            let listings = &mut self.shard_mut(number)?.listings;
            listings.insert(listings.position_of(listing.start), listing);
        }
        Ok(())
    }

    /// Unlists a mapping, and gives its block to be taken. That must be dropped only after the locks.
    #[inline(always)]
    pub fn remove(&mut self, key: Key<M>) -> Result<&mut Option<M::Block>, ShardSet> {
        let mapping = self.get(key)?;
        let (others, start) = (mapping.other_shards, mapping.summary.host.start);
        if !others.is_empty() {
            self.unlist_in(others, start)?;
        }
        let shard = self.shard_mut(key.0.home)?;
        shard.listings.remove(start);
        shard.vacant.push(key);
        Ok(self.get(key)?.vacate())
    }

    #[cold]
    fn unlist_in(&mut self, set: ShardSet, start: usize) -> Result<(), ShardSet> {
        self.require(set)?;
        for number in set {
            self.shard_mut(number)?.listings.remove(start);
        }
        Ok(())
    }

    /// The mappings that start in the locked shards.
    pub fn keys(&self) -> Vec<Key<M>> {
        let in_shard = |number| {
            let listings = (self.shard(number).into_iter()).flat_map(|shard| shard.listings.iter());
            listings.filter(move |listing| shard_of(listing.start) == number)
        };
        Vec::from_iter(self.set.flat_map(in_shard).map(|listing| listing.value))
    }

    #[inline(always)]
    fn require(&self, set: ShardSet) -> Result<(), ShardSet> {
        match set.without(self.set).is_empty() {
            true => Ok(()),
            false => Err(set),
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
        #[cold]
        #[inline(never)]
        fn missing(number: u32) -> ShardSet {
            ShardSet::of_number(number)
        }
        match self.set.has(number) {
            true => Ok(&self.shards[number as usize % SHARDS].shard),
            false => Err(missing(number)),
        }
    }
}
