//! Keeps freed blocks for reuse, in stream order.
//!
//! A block that was freed behind queued work goes at once to that same stream, and to anyone
//! else once that work is over. Threads keep to their own arenas, and take from the others'
//! before they go to the driver.

mod arena;
mod class;
pub mod fast_path;
mod limit;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use class::Request;

use super::driver::Driver;
use super::progress::{BusyStreams, Mark, Progress};
use crate::backend::{Address, BlockInfo, Properties};
use crate::error::bail;
use crate::lockfree::Handle;
use crate::process::thread_id;
use crate::settings::{self, settings};
use crate::sync::{
    AtomicU64, AtomicUsize, Finally, Mutex, Ordering::*, global, per_thread, poll_until, rank,
};
use crate::{Error, Result, Status};
use arena::{Arena, Block};
use class::{Class, Classes, is_alignment};
use fast_path::{ARENAS, Owner, Shard, Shards};
use limit::Limit;

/// Other threads may fill the cache again between our emptying it and our next try.
const MAX_RETRIES: usize = 4;

/// A device's memory counters, over all kinds of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Blocks that are allocated and not freed.
    pub blocks_in_use: usize,
    /// The bytes that were asked for in them.
    pub bytes_in_use: usize,
    /// Bytes in freed blocks that are kept.
    pub bytes_cached: usize,
    /// The most bytes that are ever kept.
    pub budget: usize,
    /// Allocations that the cache served.
    pub hits: u64,
    /// Allocations that the driver served.
    pub misses: u64,
}

#[derive(Default)]
struct Budget {
    /// The most bytes that may be kept for now.
    total: usize,
    /// The part that is in no arena's allowance.
    unallotted: usize,
    /// The threads whose evicted blocks are on their way to the driver, each with its turn.
    evictors: Vec<(u32, u64)>,
    turns: u64,
}

pub struct Cache {
    device: Handle,
    shards: Shards,
    /// No shard from this index on has been used.
    shards_used: AtomicUsize,
    budget: Mutex<Budget, { rank::CACHE_BUDGET }>,
    limit: Limit,
    classes: Classes,
    misses: AtomicU64,
    /// The end of each block that the driver has given, by the address that callers get. Only a
    /// miss or a release changes it.
    extents: Mutex<BTreeMap<Address, Address>>,
    driver: Arc<Driver>,
}

#[inline(always)]
fn own_shard() -> usize {
    global! { static THREADS: AtomicUsize = AtomicUsize::new(0); }
    per_thread! { static SHARD: Cell<usize> = Cell::new(ARENAS); }
    SHARD.with(|shard| {
        if shard.get() == ARENAS {
            shard.set(THREADS.fetch_add(1, Relaxed) % ARENAS);
        }
        shard.get() % ARENAS
    })
}

impl Shard {
    #[inline(always)]
    fn with<T>(&self, work: impl FnOnce(&mut Arena) -> T) -> T {
        work(&mut self.0.lock().0)
    }
}

impl Cache {
    pub fn new(
        device: Handle,
        properties: &Properties,
        driver: Arc<Driver>,
        busy: Arc<BusyStreams>,
    ) -> Self {
        let limit = Limit::of(properties);
        let classes = Classes {
            largest_cached: settings()
                .cache_threshold
                .min(limit.ceiling)
                .min(isize::MAX as usize),
            alignment: properties.alignment,
        };
        let (shards, owner) = (
            fast_path::take_spare(),
            Owner {
                device,
                driver,
                busy,
                classes,
            },
        );
        let enabled = Some(&owner).filter(|_| settings::fast_paths());
        shards
            .iter()
            .for_each(|shard| shard.0.lock().1 = enabled.cloned());
        Self {
            device,
            shards,
            shards_used: AtomicUsize::new(0),
            budget: Mutex::default(),
            limit,
            classes,
            misses: AtomicU64::new(0),
            extents: Mutex::default(),
            driver: owner.driver,
        }
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().take(self.shards_used.load(Acquire))
    }

    /// The fast path skips the handle check, so it must stop when the device's handle goes stale.
    pub fn disable_fast_path(&self) {
        self.shards.iter().for_each(|shard| shard.0.lock().1 = None);
    }

    /// Makes a driver call, and again with the cache emptied if memory runs out.
    #[inline(always)]
    pub fn retrying<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        call().or_else(|error| self.retry(error, call))
    }

    #[cold]
    #[inline(never)]
    fn retry<T>(&self, mut error: Error, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = 0;
        while self.make_room(&error, retries) {
            error = match call() {
                Err(error) => error,
                done => return done,
            };
            retries += 1;
        }
        Err(error)
    }

    /// Empties the cache for a call that has failed. False if another try is of no use.
    #[cold]
    pub fn make_room(&self, error: &Error, retries: usize) -> bool {
        let is_empty = || self.stats().bytes_cached == 0 && self.budget.lock().evictors.is_empty();
        if error.status() != Status::OutOfMemory
            || retries == MAX_RETRIES
            || retries > 0 && is_empty()
        {
            return false;
        }
        self.trim(0);
        let (turn, me) = (self.budget.lock().turns, thread_id());
        let is_ahead = |&(thread, theirs): &(u32, u64)| thread != me && theirs <= turn;
        poll_until(|| !self.budget.lock().evictors.iter().any(is_ahead));
        true
    }

    #[inline(always)]
    pub fn alloc(
        &self,
        request: Request,
        alignment: usize,
        stream: Option<&Progress>,
    ) -> Result<Address> {
        self.driver.check()?;
        if !is_alignment(alignment) {
            bail!(
                InvalidArgument,
                "the alignment {alignment} is no power of two"
            );
        }
        let (class, own) = (
            self.classes.of(&request, alignment),
            &self.shards[own_shard()],
        );
        fast_path::remember(self.device, own);
        match class.and_then(|class| own.with(|arena| arena.reuse(class, request, stream))) {
            Some(address) => Ok(address),
            None => self.alloc_elsewhere(
                request,
                alignment.max(self.classes.alignment),
                class,
                stream,
            ),
        }
    }

    #[inline(never)]
    fn alloc_elsewhere(
        &self,
        request: Request,
        alignment: usize,
        mut class: Option<Class>,
        stream: Option<&Progress>,
    ) -> Result<Address> {
        let block = match class.and_then(|class| self.steal(class, request, stream)) {
            Some(block) => block,
            // Rounding up may be all that keeps it from fitting, so only the first try does that.
            None => self.retrying(|| self.new_block(request, alignment, class.take()))?,
        };
        let address = block.address;
        self.shards_used.fetch_max(own_shard() + 1, Release);
        self.shards[own_shard()].with(|arena| arena.insert(block));
        self.raise_budget();
        Ok(address)
    }

    /// Follows the peak of what is in use. Only allocations off the fast path are counted: the
    /// others take blocks that the budget had room for.
    fn raise_budget(&self) {
        let mut budget = self.budget.lock();
        if budget.total < self.limit.ceiling {
            let in_use = |arena: &mut Arena| (arena.in_use_bytes, arena.capacity_in_use());
            let (asked, taken) = (self.shards().map(|shard| shard.with(in_use)))
                .fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
            let more = self.limit.budget(asked, taken).saturating_sub(budget.total);
            budget.total += more;
            budget.unallotted += more;
        }
    }

    fn steal(&self, class: Class, request: Request, stream: Option<&Progress>) -> Option<Block> {
        let take = |arena: &mut Arena| {
            arena
                .reuse(class, request, stream)
                .and_then(|address| arena.remove(address))
        };
        let search = || self.shards().find_map(|shard| shard.with(take));
        search().or_else(|| {
            let obstacles = self
                .shards()
                .flat_map(|shard| shard.with(|arena| arena.obstacles(class)));
            (obstacles.map(|mark| mark.poll()).count() != 0).then(search)?
        })
    }

    fn new_block(&self, request: Request, alignment: usize, class: Option<Class>) -> Result<Block> {
        let size = class.map_or(request.size, Class::size);
        let is_on_heap = self.driver.quirks.devices_on_heap != 0;
        let padded = |padding| {
            let capacity = size.saturating_add(padding);
            if capacity > isize::MAX as usize {
                bail!(OutOfMemory, "{size} bytes are more than any device has");
            }
            // SAFETY: the driver is open, and the size is not 0.
            let base = self.driver.call(|backend| unsafe {
                match is_on_heap {
                    true => backend.alloc_aligned(capacity, alignment),
                    false => backend.alloc(request.kind, capacity),
                }
            });
            let base =
                base.map_err(|error| error.context(format_args!("allocating {size} bytes")))?;
            if base == 0 {
                bail!(Driver, "the driver gave a null block of {size} bytes");
            }
            let address = base.next_multiple_of(alignment);
            Ok(Block {
                base,
                address,
                capacity,
                class,
                request,
                ..Block::default()
            })
        };
        let mut block = padded(if is_on_heap {
            0
        } else {
            alignment - self.classes.alignment
        })?;
        // A driver may align less than it says.
        if block.address - block.base > block.capacity - size {
            self.release(&block);
            block = padded(alignment)?;
        }
        self.misses.fetch_add(1, Relaxed);
        (self.extents.lock()).insert(block.address, block.base + block.capacity);
        Ok(block)
    }

    /// `None` if the address is in no memory of the cache's. Else the block in use that holds it,
    /// if one does.
    pub fn find(&self, address: Address) -> Option<Option<BlockInfo>> {
        let (&start, &end) = self.extents.lock().range(..=address).next_back()?;
        let describe = |request: Request| BlockInfo::new(start, request.size, request.kind);
        let in_use = || self.request_of(start).map(describe);
        (address < end).then(|| in_use().filter(|block| block.holds(address)))
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        self.shards()
            .find_map(|shard| shard.with(|arena| arena.request_of(address)))
    }

    /// Frees a block that the work behind `fence` may still touch.
    #[inline(always)]
    pub fn free(&self, address: Address, fence: &[Mark]) -> Result<()> {
        self.driver.check()?;
        let keep = |shard: &Shard| shard.with(|arena| arena.keep(address, fence));
        match keep(&self.shards[own_shard()]) || self.shards().any(keep) {
            true => Ok(()),
            false => self.keep_or_release(address, fence),
        }
    }

    /// Raises an arena's allowance for a block, at the cost of the oldest ones if need be.
    #[inline(never)]
    fn keep_or_release(&self, address: Address, fence: &[Mark]) -> Result<()> {
        let found = self
            .shards()
            .find_map(|home| Some((home, home.with(|arena| arena.remove(address))?)));
        let Some((home, mut block)) = found else {
            bail!(
                NotHeld,
                "{address:#x} is no block of this device, or has been freed already"
            );
        };
        block.add_fence(fence);
        self.evicting(|unallotted, unwanted| {
            let needed = block.capacity;
            if block.class.is_none() || needed > self.limit.ceiling {
                return unwanted.push(block);
            } else if *unallotted < needed {
                *unallotted += self
                    .shards()
                    .map(|shard| shard.with(Arena::surrender_allowance))
                    .sum::<usize>();
            }
            while *unallotted < needed
                && let Some(evicted) = self.evict(true)
            {
                *unallotted += evicted.capacity;
                unwanted.push(evicted);
            }
            if *unallotted < needed {
                return unwanted.push(block);
            }
            *unallotted -= needed;
            home.with(|arena| {
                arena.allowance += needed;
                arena.insert(block);
                arena.keep(address, &[]);
            });
        });
        Ok(())
    }

    pub fn trim(&self, keep: usize) {
        self.evicting(|unallotted, unwanted| {
            let mut cached = self.stats().bytes_cached;
            while cached > keep
                && let Some(block) = self.evict(true).or_else(|| self.evict(false))
            {
                cached = cached.saturating_sub(block.capacity);
                *unallotted += block.capacity;
                unwanted.push(block);
            }
        });
    }

    /// Lets `choose` change the budget and pick blocks under its lock, and then releases those.
    fn evicting(&self, choose: impl FnOnce(&mut usize, &mut Vec<Block>)) {
        let (mut unwanted, me) = (Vec::new(), thread_id());
        let mut budget = self.budget.lock();
        choose(&mut budget.unallotted, &mut unwanted);
        if !unwanted.is_empty() {
            budget.turns += 1;
            let evictor = (me, budget.turns);
            budget.evictors.push(evictor);
            drop(budget);
            let _done = Finally(|| {
                self.budget
                    .lock()
                    .evictors
                    .retain(|&other| other != evictor)
            });
            unwanted.iter().for_each(|block| self.release(block));
        }
    }

    /// The oldest block of the fullest arena that has one to give.
    fn evict(&self, only_idle: bool) -> Option<Block> {
        let mut shards: Vec<&Shard> = self.shards().collect();
        shards
            .sort_by_cached_key(|shard| std::cmp::Reverse(shard.with(|arena| arena.cached_bytes)));
        shards
            .iter()
            .find_map(|shard| shard.with(|arena| arena.evict(only_idle)))
    }

    /// Gives a block back to the driver, once the work that touches it is over.
    fn release(&self, block: &Block) {
        block.fence.iter().for_each(Mark::wait);
        self.extents.lock().remove(&block.address);
        // SAFETY: the block is the driver's and in no arena, and no queued work touches it.
        self.driver
            .dispose(|backend| unsafe { backend.free(block.request.kind, block.base) });
    }

    pub fn stats(&self) -> MemoryStats {
        let (budget, misses) = (self.limit.ceiling, self.misses.load(Relaxed));
        let mut stats = MemoryStats {
            budget,
            misses,
            ..MemoryStats::default()
        };
        for shard in self.shards() {
            let arena = &shard.0.lock().0;
            stats.blocks_in_use += arena.blocks_in_use();
            stats.bytes_in_use += arena.in_use_bytes;
            stats.bytes_cached += arena.cached_bytes;
            stats.hits += arena.hits;
        }
        stats
    }
}

impl Drop for Cache {
    /// The device's streams are gone by now, so blocks that were never freed can go too.
    fn drop(&mut self) {
        self.disable_fast_path();
        let blocks = self
            .shards()
            .flat_map(|shard| shard.with(std::mem::take).into_blocks());
        blocks.for_each(|block| self.release(&block));
        fast_path::give_spare(self.shards);
    }
}
