//! The books of one group of threads: its blocks in use, and its freed ones by class.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Request;
use super::class::Class;
use super::in_use::InUse;
use super::latest::Latest;
use super::shortcut::Owner;
use crate::backend::{Address, MemoryKind};
use crate::runtime::Stream;
use crate::runtime::progress::{Fence, Mark};

/// One allocation of the driver's.
pub struct Block {
    /// What the driver gave.
    pub base: Address,
    /// What the caller gets: `base`, aligned.
    pub address: Address,
    /// Bytes from `base`.
    pub capacity: usize,
    pub kind: MemoryKind,
    /// `None` if it is not to be cached.
    pub class: Option<Class>,
    /// The place of its class in the arena that holds or lent it, which saves a free the lookup.
    pub shelf: usize,
    /// The next block down, while it is in a stack of [`Latest`].
    pub below: Option<Box<Block>>,
    /// Queued work of earlier owners that may still touch it.
    pub fence: Fence,
    /// What its present owner asked for.
    pub request: Request,
    /// When it was freed, by the arena's count.
    pub freed_at: u64,
}

impl Block {
    #[inline]
    fn is_idle(&self) -> bool {
        self.fence.iter().all(Mark::is_passed)
    }

    /// Adds to the work that may touch it. Of two marks on one stream, the new is the later.
    #[inline(never)]
    pub fn add_fence(&mut self, fence: &[Mark]) {
        let is_renewed = |old: &Mark| fence.iter().any(|new| new.stream == old.stream);
        self.fence
            .retain(|old| !is_renewed(old) && !old.is_passed());
        self.fence.extend_from_slice(fence);
    }

    /// The stream that it waits for, if that is only one.
    fn only_stream(&self) -> Option<Stream> {
        match *self.fence {
            [only] => Some(only.stream),
            _ => None,
        }
    }
}

/// Freed blocks that wait for one stream, or with `None` for several. The oldest is first, so only
/// that needs a look.
struct Lane {
    behind: Option<Stream>,
    blocks: VecDeque<Box<Block>>,
}

/// The freed blocks of one class.
#[derive(Default)]
struct Shelf {
    idle: VecDeque<Box<Block>>,
    lanes: Vec<Lane>,
}

impl Shelf {
    #[inline(never)]
    fn put_waiting(&mut self, block: Box<Block>) {
        let (lanes, behind) = (&mut self.lanes, block.only_stream());
        let place = lanes.iter().position(|lane| lane.behind == behind);
        let place = place.or_else(|| lanes.iter().position(|lane| lane.blocks.is_empty()));
        let place = place.unwrap_or_else(|| {
            let blocks = VecDeque::new();
            lanes.push(Lane { behind, blocks });
            lanes.len() - 1
        });
        lanes[place].behind = behind;
        lanes[place].blocks.push_back(block);
    }

    #[inline(never)]
    fn take_waiting(&mut self, stream: Option<Stream>) -> Option<Box<Block>> {
        let is_own = |lane: &&mut Lane| stream.is_some() && lane.behind == stream;
        let own = self.lanes.iter_mut().find(is_own);
        own.and_then(|lane| lane.blocks.pop_back()).or_else(|| {
            let is_ready =
                |lane: &&mut Lane| lane.blocks.front().is_some_and(|block| block.is_idle());
            let mut block = self.lanes.iter_mut().find(is_ready)?.blocks.pop_front()?;
            block.fence.clear();
            Some(block)
        })
    }

    fn queues(&mut self) -> impl Iterator<Item = &mut VecDeque<Box<Block>>> {
        let waiting = self.lanes.iter_mut().map(|lane| &mut lane.blocks);
        std::iter::once(&mut self.idle).chain(waiting)
    }
}

#[derive(Default)]
pub struct Arena {
    pub owner: Option<Owner>,
    in_use: InUse,
    latest: Latest,
    shelves: Vec<Shelf>,
    shelf_of: FxHashMap<Class, usize>,
    pub in_use_bytes: usize,
    pub cached_bytes: usize,
    /// Its share of the cache's budget, so that a free need not touch a shared counter.
    pub allowance: usize,
    pub hits: u64,
    frees: u64,
}

impl Arena {
    pub fn blocks_in_use(&self) -> usize {
        self.in_use.count()
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        self.in_use.get(address).map(|block| block.request)
    }

    /// Readies a block that is new, or from another arena, for [`Self::lend`].
    pub fn adopt(&mut self, block: &mut Block) {
        if let Some(class) = block.class {
            block.shelf = *self.shelf_of.entry(class).or_insert_with(|| {
                self.shelves.push(Shelf::default());
                self.shelves.len() - 1
            });
        }
    }

    #[inline(always)]
    pub fn lend(&mut self, mut block: Box<Block>, request: Request) -> Address {
        let address = block.address;
        block.request = request;
        self.in_use_bytes += request.size;
        self.in_use.insert(block);
        address
    }

    #[inline(always)]
    pub fn take_back(&mut self, address: Address) -> Option<Box<Block>> {
        let block = self.in_use.remove(address)?;
        self.in_use_bytes -= block.request.size;
        Some(block)
    }

    /// Caches a block, or hands it back if it has no class or the allowance is used up.
    #[inline(always)]
    pub fn keep(&mut self, mut block: Box<Block>) -> Result<(), Box<Block>> {
        let Some(class) = block.class.filter(|_| block.capacity <= self.room()) else {
            return Err(block);
        };
        self.count_in(&mut block);
        match block.fence.is_empty() {
            true => self.latest.push(class, block),
            false => self.shelves[block.shelf].put_waiting(block),
        }
        Ok(())
    }

    /// The usual case of [`Self::take_back`] and [`Self::keep`]. False if nothing was done.
    #[inline(always)]
    pub fn keep_recent(&mut self, address: Address) -> bool {
        let room = self.room();
        let class_if_it_fits = |block: &Block| {
            block
                .class
                .filter(|_| block.capacity <= room && block.fence.is_empty())
        };
        let Some((class, mut block)) = self.in_use.remove_recent_with(address, class_if_it_fits)
        else {
            return false;
        };
        self.in_use_bytes -= block.request.size;
        self.count_in(&mut block);
        self.latest.push(class, block);
        true
    }

    /// A cached block that work queued on `stream`, or with `None` anyone, may use at once.
    #[inline(always)]
    pub fn reuse(&mut self, class: Class, stream: Option<Stream>) -> Option<Box<Block>> {
        let block = self.latest.pop(class).or_else(|| {
            let buried = self.latest.drain_stack(class);
            self.shelve(buried);
            let shelf = &mut self.shelves[*self.shelf_of.get(&class)?];
            (shelf.idle.pop_back()).or_else(|| shelf.take_waiting(stream))
        })?;
        self.count_out(&block);
        Some(block)
    }

    /// The usual case of [`Self::reuse`] and [`Self::lend`].
    #[inline(always)]
    pub fn lend_latest(&mut self, class: Class, request: Request) -> Option<Address> {
        let block = self.latest.pop(class)?;
        self.count_out(&block);
        Some(self.lend(block, request))
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.allowance - self.cached_bytes
    }

    #[inline(always)]
    fn count_in(&mut self, block: &mut Block) {
        self.cached_bytes += block.capacity;
        self.frees += 1;
        block.freed_at = self.frees;
    }

    #[inline(always)]
    fn count_out(&mut self, block: &Block) {
        self.cached_bytes -= block.capacity;
        self.hits += 1;
    }

    fn shelve(&mut self, idle: impl Iterator<Item = Box<Block>>) {
        idle.for_each(|block| self.shelves[block.shelf].idle.push_back(block));
    }

    fn shelve_all(&mut self) {
        let idle = self.latest.drain();
        self.shelve(idle);
    }

    /// The work that holds up the oldest blocks of a class.
    pub fn obstacles(&self, class: Class) -> impl Iterator<Item = Mark> {
        let shelf = self.shelf_of.get(&class).into_iter();
        let lanes = shelf.flat_map(|&shelf| &self.shelves[shelf].lanes);
        let oldest = lanes.filter_map(|lane| lane.blocks.front());
        oldest.flat_map(|block| block.fence.iter().copied())
    }

    /// Takes out the block that has been cached longest, with `only_idle` among those that no
    /// queued work touches. Its share of the allowance goes with it.
    pub fn evict(&mut self, only_idle: bool) -> Option<Box<Block>> {
        self.shelve_all();
        let age = |queue: &VecDeque<Box<Block>>| {
            let oldest = queue.front().filter(|block| !only_idle || block.is_idle());
            oldest.map(|block| block.freed_at)
        };
        let queues = self.shelves.iter_mut().flat_map(Shelf::queues);
        let aged = queues.filter_map(|queue| Some((age(queue)?, queue)));
        let block = aged.min_by_key(|(age, _)| *age)?.1.pop_front()?;
        self.cached_bytes -= block.capacity;
        self.allowance -= block.capacity;
        Some(block)
    }

    /// Gives up the part of the allowance that no block fills.
    pub fn surrender_allowance(&mut self) -> usize {
        std::mem::replace(&mut self.allowance, self.cached_bytes) - self.cached_bytes
    }

    pub fn into_blocks(mut self) -> impl Iterator<Item = Box<Block>> {
        self.shelve_all();
        let queues = self.shelves.iter_mut().flat_map(Shelf::queues);
        let cached: Vec<_> = queues.map(std::mem::take).collect();
        cached
            .into_iter()
            .flatten()
            .chain(self.in_use.into_blocks())
    }
}
