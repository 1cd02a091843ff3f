//! The books of one group of threads: its blocks in use, and its freed ones by class.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Request;
use super::class::Class;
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
    #[inline]
    pub fn add_fence(&mut self, mut fence: Fence) {
        for old in &self.fence {
            if !fence.iter().any(|new| new.stream == old.stream) && !old.is_passed() {
                fence.push(*old);
            }
        }
        self.fence = fence;
    }

    #[inline]
    fn lane(&self) -> LaneKey {
        match *self.fence {
            [] => LaneKey::Idle,
            [only] => LaneKey::Behind(only.stream),
            _ => LaneKey::BehindSeveral,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum LaneKey {
    Idle,
    Behind(Stream),
    BehindSeveral,
}

/// Freed blocks that wait for the same thing, the oldest first. So only the first needs a look.
struct Lane {
    key: LaneKey,
    blocks: VecDeque<Box<Block>>,
}

#[derive(Default)]
pub struct Arena {
    in_use: FxHashMap<Address, Box<Block>>,
    freed: FxHashMap<Class, Vec<Lane>>,
    pub in_use_bytes: usize,
    pub cached_bytes: usize,
    /// Its share of the cache's budget, so that a free need not touch a shared counter.
    pub allowance: usize,
    pub hits: u64,
    frees: u64,
}

impl Arena {
    pub fn blocks_in_use(&self) -> usize {
        self.in_use.len()
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        self.in_use.get(&address).map(|block| block.request)
    }

    #[inline]
    pub fn lend(&mut self, mut block: Box<Block>, request: Request) -> Address {
        let address = block.address;
        block.request = request;
        self.in_use_bytes += request.size;
        self.in_use.insert(address, block);
        address
    }

    #[inline]
    pub fn take_back(&mut self, address: Address) -> Option<Box<Block>> {
        let block = self.in_use.remove(&address)?;
        self.in_use_bytes -= block.request.size;
        Some(block)
    }

    /// Caches a block, or hands it back if it has no class or the allowance is used up.
    #[inline]
    pub fn keep(&mut self, mut block: Box<Block>) -> Result<(), Box<Block>> {
        let Some(class) = block
            .class
            .filter(|_| block.capacity <= self.allowance - self.cached_bytes)
        else {
            return Err(block);
        };
        self.cached_bytes += block.capacity;
        self.frees += 1;
        block.freed_at = self.frees;
        let (lanes, key) = (self.freed.entry(class).or_default(), block.lane());
        let place = lanes.iter().position(|lane| lane.key == key);
        let place = place.or_else(|| lanes.iter().position(|lane| lane.blocks.is_empty()));
        let place = place.unwrap_or_else(|| {
            lanes.push(Lane {
                key,
                blocks: VecDeque::new(),
            });
            lanes.len() - 1
        });
        lanes[place].key = key;
        lanes[place].blocks.push_back(block);
        Ok(())
    }

    /// A cached block that work queued on `stream`, or with `None` anyone, may use at once.
    #[inline]
    pub fn reuse(&mut self, class: Class, stream: Option<Stream>) -> Option<Box<Block>> {
        let lanes = self.freed.get_mut(&class)?;
        let own = stream.map_or(LaneKey::Idle, LaneKey::Behind);
        let mut ready = lanes
            .iter_mut()
            .filter(|lane| lane.key == own || lane.key == LaneKey::Idle);
        let block = ready.find_map(|lane| lane.blocks.pop_back()).or_else(|| {
            let is_ready =
                |lane: &&mut Lane| lane.blocks.front().is_some_and(|block| block.is_idle());
            let mut block = lanes.iter_mut().find(is_ready)?.blocks.pop_front()?;
            block.fence.clear();
            Some(block)
        })?;
        self.cached_bytes -= block.capacity;
        self.hits += 1;
        Some(block)
    }

    /// The work that holds up the oldest blocks of a class.
    pub fn obstacles(&self, class: Class) -> impl Iterator<Item = Mark> {
        let lanes = self.freed.get(&class).into_iter().flatten();
        let oldest = lanes.filter_map(|lane| lane.blocks.front());
        oldest.flat_map(|block| block.fence.iter().copied())
    }

    /// Takes out the block that has been cached longest, with `only_idle` among those that no
    /// queued work touches. Its share of the allowance goes with it.
    pub fn evict(&mut self, only_idle: bool) -> Option<Box<Block>> {
        let age = |lane: &Lane| {
            let oldest = lane
                .blocks
                .front()
                .filter(|block| !only_idle || block.is_idle());
            oldest.map(|block| block.freed_at)
        };
        let lanes = self.freed.values_mut().flatten();
        let aged = lanes.filter_map(|lane| Some((age(lane)?, lane)));
        let block = aged.min_by_key(|(age, _)| *age)?.1.blocks.pop_front()?;
        self.cached_bytes -= block.capacity;
        self.allowance -= block.capacity;
        Some(block)
    }

    /// Gives up the part of the allowance that no block fills.
    pub fn surrender_allowance(&mut self) -> usize {
        std::mem::replace(&mut self.allowance, self.cached_bytes) - self.cached_bytes
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Box<Block>> {
        let cached = self
            .freed
            .into_values()
            .flatten()
            .flat_map(|lane| lane.blocks);
        cached.chain(self.in_use.into_values())
    }
}
