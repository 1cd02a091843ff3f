//! Keeps freed blocks for reuse, in stream order.
//!
//! A block that was freed behind queued work goes at once to that same stream, and to anyone
//! else once that work is over. Threads keep to their own arenas, and take from the others'
//! before they go to the driver.

mod arena;
mod class;
mod in_use;
mod latest;
pub mod shortcut;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use super::owned::Driver;
use super::progress::{BusyStreams, Fence, Mark};
use super::{Device, Stream};
use crate::backend::{Address, MemoryKind};
use crate::error::bail;
use crate::lockfree::sync::Mutex;
use crate::settings::settings;
use crate::{Result, Status};
use arena::{Arena, Block};
use class::{Class, Classes, is_alignment};
use shortcut::{Arenas, Owner};

const ARENAS: usize = 16;
const MAX_DEFAULT_BUDGET: u64 = 4 << 30;

/// What a block's owner asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub size: usize,
    pub host_pointer: usize,
    pub kind: MemoryKind,
    pub is_implicit: bool,
}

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
    /// The most bytes that are kept.
    pub budget: usize,
    /// Allocations that the cache served.
    pub hits: u64,
    /// Allocations that the driver served.
    pub misses: u64,
}

/// No driver call or wait happens under this lock, and it unlocks with a plain store.
#[derive(Default)]
#[repr(align(128))]
pub struct Locked(spin::mutex::SpinMutex<Arena, spin::Yield>);

pub struct Cache {
    device: Device,
    arenas: Arenas,
    /// No arena from this index on has been used.
    arenas_used: AtomicUsize,
    /// The part of the budget that is in no arena's allowance. Taken before an arena's lock.
    unallotted: Mutex<usize>,
    budget: usize,
    classes: Classes,
    misses: AtomicU64,
    driver: Arc<Driver>,
}

#[inline(always)]
fn own_arena() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! { static ARENA: Cell<usize> = const { Cell::new(ARENAS) }; }
    if ARENA.get() == ARENAS {
        ARENA.set(THREADS.fetch_add(1, Relaxed) % ARENAS);
    }
    ARENA.get() % ARENAS
}

/// Spreads keys over a table of `LENGTH` places, a power of two.
#[inline(always)]
fn place_of<const LENGTH: usize>(key: usize) -> usize {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - LENGTH.ilog2())
}

impl Cache {
    pub fn new(device: Device, driver: Arc<Driver>, busy: Arc<BusyStreams>) -> Self {
        let default_budget = match driver.properties().total_memory {
            0 => MAX_DEFAULT_BUDGET / 16,
            total => MAX_DEFAULT_BUDGET.min(total / 4),
        };
        let budget = settings().cache_budget.unwrap_or(default_budget as usize);
        let classes = Classes {
            largest_cached: settings()
                .cache_threshold
                .min(budget)
                .min(isize::MAX as usize),
            alignment: driver.properties().alignment,
        };
        let owner = Owner {
            device,
            driver,
            busy,
            classes,
        };
        Self {
            device,
            arenas: shortcut::take_arenas(&owner),
            arenas_used: AtomicUsize::new(0),
            unallotted: Mutex::new(budget),
            budget,
            classes,
            misses: AtomicU64::new(0),
            driver: owner.driver,
        }
    }

    fn arenas(&self) -> impl Iterator<Item = &Locked> {
        self.arenas.iter().take(self.arenas_used.load(Acquire))
    }

    /// Ends the shortcuts, which do not look if the device's handle is stale.
    pub fn close(&self) {
        for arena in self.arenas {
            arena.0.lock().owner = None;
        }
    }

    #[inline(always)]
    pub fn alloc(
        &self,
        request: Request,
        alignment: usize,
        stream: Option<Stream>,
    ) -> Result<Address> {
        self.driver.check()?;
        if !is_alignment(alignment) {
            bail!(
                InvalidArgument,
                "the alignment {alignment} is no power of two"
            );
        }
        let class = self.classes.of(&request, alignment);
        if let Some(class) = class {
            let own = &self.arenas[own_arena()];
            shortcut::bookmark(self.device, own);
            let mut arena = own.0.lock();
            if let Some(block) = arena.reuse(class, stream) {
                return Ok(arena.lend(block, request));
            }
        }
        self.alloc_elsewhere(
            request,
            alignment.max(self.classes.alignment),
            class,
            stream,
        )
    }

    #[inline(never)]
    fn alloc_elsewhere(
        &self,
        request: Request,
        alignment: usize,
        class: Option<Class>,
        stream: Option<Stream>,
    ) -> Result<Address> {
        let mut block = match class.and_then(|class| self.reuse_from_any(class, stream)) {
            Some(block) => block,
            None => self.new_block(request, alignment, class).or_else(|error| {
                if error.status() != Status::OutOfMemory {
                    return Err(error);
                }
                // Rounding up may be all that keeps it from fitting.
                self.trim(0);
                self.new_block(request, alignment, None)
            })?,
        };
        self.arenas_used.fetch_max(own_arena() + 1, Release);
        let mut arena = self.arenas[own_arena()].0.lock();
        arena.adopt(&mut block);
        Ok(arena.lend(block, request))
    }

    fn reuse_from_any(&self, class: Class, stream: Option<Stream>) -> Option<Box<Block>> {
        let search = || {
            self.arenas()
                .find_map(|arena| arena.0.lock().reuse(class, stream))
        };
        search().or_else(|| {
            let mut obstacles = Vec::new();
            for arena in self.arenas() {
                obstacles.extend(arena.0.lock().obstacles(class));
            }
            obstacles.iter().for_each(Mark::poll);
            (!obstacles.is_empty()).then(search)?
        })
    }

    fn new_block(
        &self,
        request: Request,
        alignment: usize,
        class: Option<Class>,
    ) -> Result<Box<Block>> {
        let (size, kind) = (class.map_or(request.size, Class::size), request.kind);
        let padded = |padding| {
            let capacity = size.saturating_add(padding);
            if capacity > isize::MAX as usize {
                bail!(OutOfMemory, "{size} bytes are more than any device has");
            }
            // SAFETY: the driver is open, and the size is not 0.
            let base = self
                .driver
                .call(|backend| unsafe { backend.alloc(kind, capacity) });
            let base =
                base.map_err(|error| error.context(format_args!("allocating {size} bytes")))?;
            if base == 0 {
                bail!(Driver, "the driver gave a null block of {size} bytes");
            }
            let (address, fence) = (base.next_multiple_of(alignment), Fence::new());
            Ok(Box::new(Block {
                base,
                address,
                capacity,
                kind,
                class,
                shelf: 0,
                below: None,
                fence,
                request,
                freed_at: 0,
            }))
        };
        let mut block = padded(alignment - self.classes.alignment)?;
        // A driver may align less than it says.
        if block.address - block.base > block.capacity - size {
            self.release(&block);
            block = padded(alignment)?;
        }
        self.misses.fetch_add(1, Relaxed);
        Ok(block)
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        self.arenas()
            .find_map(|arena| arena.0.lock().request_of(address))
    }

    /// Frees a block that the work behind `fence` may still touch.
    #[inline(always)]
    pub fn free(&self, address: Address, fence: &[Mark]) -> Result<()> {
        self.driver.check()?;
        match self.free_into(&self.arenas[own_arena()], address, fence) {
            true => Ok(()),
            false => self.free_elsewhere(address, fence),
        }
    }

    #[inline(never)]
    fn free_elsewhere(&self, address: Address, fence: &[Mark]) -> Result<()> {
        if !(self.arenas()).any(|home| self.free_into(home, address, fence)) {
            bail!(
                NotHeld,
                "{address:#x} is no block of this device, or has been freed already"
            );
        }
        Ok(())
    }

    /// False if the block is not out of that arena.
    #[inline(always)]
    fn free_into(&self, home: &Locked, address: Address, fence: &[Mark]) -> bool {
        let mut arena = home.0.lock();
        let Some(mut block) = arena.take_back(address) else {
            return false;
        };
        if !(fence.is_empty() && block.fence.is_empty()) {
            block.add_fence(fence);
        }
        if let Err(block) = arena.keep(block) {
            drop(arena);
            self.keep_or_release(home, block);
        }
        true
    }

    /// Raises an arena's allowance for a block, at the cost of the oldest ones if need be.
    #[inline(never)]
    fn keep_or_release(&self, home: &Locked, block: Box<Block>) {
        if block.class.is_none() || block.capacity > self.budget {
            return self.release(&block);
        }
        let mut unwanted = Vec::new();
        let mut unallotted = self.unallotted.lock();
        if *unallotted < block.capacity {
            *unallotted += self
                .arenas()
                .map(|arena| arena.0.lock().surrender_allowance())
                .sum::<usize>();
        }
        while *unallotted < block.capacity
            && let Some(evicted) = self.evict(true)
        {
            *unallotted += evicted.capacity;
            unwanted.push(evicted);
        }
        if let Some(left) = unallotted.checked_sub(block.capacity) {
            let mut arena = home.0.lock();
            (*unallotted, arena.allowance) = (left, arena.allowance + block.capacity);
            unwanted.extend(arena.keep(block).err());
        } else {
            unwanted.push(block);
        }
        drop(unallotted);
        unwanted.iter().for_each(|block| self.release(block));
    }

    /// The oldest block of the fullest arena that has one to give.
    fn evict(&self, only_idle: bool) -> Option<Box<Block>> {
        let mut arenas: Vec<&Locked> = self.arenas().collect();
        arenas.sort_by_cached_key(|arena| std::cmp::Reverse(arena.0.lock().cached_bytes));
        arenas
            .iter()
            .find_map(|arena| arena.0.lock().evict(only_idle))
    }

    /// Gives a block back to the driver, once the work that touches it is over.
    fn release(&self, block: &Block) {
        block.fence.iter().for_each(Mark::wait);
        // SAFETY: the block is the driver's and in no arena, and no queued work touches it.
        self.driver
            .dispose(|backend| unsafe { backend.free(block.kind, block.base) });
    }

    pub fn trim(&self, keep: usize) {
        let mut unwanted = Vec::new();
        let mut unallotted = self.unallotted.lock();
        let mut cached = self.stats().bytes_cached;
        while cached > keep
            && let Some(block) = self.evict(true).or_else(|| self.evict(false))
        {
            cached = cached.saturating_sub(block.capacity);
            *unallotted += block.capacity;
            unwanted.push(block);
        }
        drop(unallotted);
        unwanted.iter().for_each(|block| self.release(block));
    }

    pub fn stats(&self) -> MemoryStats {
        let mut stats = MemoryStats {
            budget: self.budget,
            misses: self.misses.load(Relaxed),
            ..MemoryStats::default()
        };
        for arena in self.arenas().map(|arena| arena.0.lock()) {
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
        for arena in self.arenas {
            let books = std::mem::take(&mut *arena.0.lock());
            books.into_blocks().for_each(|block| self.release(&block));
        }
        shortcut::recycle(self.arenas);
    }
}
