//! The blocks of one group of threads: those in use, and the freed ones by class.

use std::collections::VecDeque;
use std::ptr;

use rustc_hash::FxHashMap;

use super::class::{Class, Request};
use crate::backend::Address;
use crate::runtime::progress::{Fence, Mark, Progress};

/// One allocation of the driver's.
#[derive(Default)]
pub struct Block {
    /// What the driver gave.
    pub base: Address,
    /// What the caller gets: `base`, aligned.
    pub address: Address,
    /// Bytes from `base`.
    pub capacity: usize,
    /// `None` if it is not to be cached.
    pub class: Option<Class>,
    /// Queued work of earlier owners that may still touch it.
    pub fence: Fence,
    /// What its latest owner asked for.
    pub request: Request,
    /// When it was freed, by the arena's count; 0 while it is in use.
    pub freed_at: u64,
}

impl Block {
    fn is_idle(&self) -> bool {
        self.fence.iter().all(Mark::is_passed)
    }

    /// Adds to the work that may touch it. Of two marks on one stream, the new is the later.
    #[inline(never)]
    pub fn add_fence(&mut self, fence: &[Mark]) {
        let is_renewed = |old: &Mark| {
            fence
                .iter()
                .any(|new| ptr::eq(&*new.progress, &*old.progress))
        };
        self.fence
            .retain(|old| !is_renewed(old) && !old.is_passed());
        self.fence.extend(fence.iter().cloned());
    }
}

/// The freed blocks of one class. In each queue the oldest is first, so only that needs a look.
#[derive(Default)]
struct FreeList {
    idle: VecDeque<Address>,
    /// Those that wait for one stream, by the address of its progress; or at 0, for several.
    waiting: Vec<(usize, VecDeque<Address>)>,
}

impl FreeList {
    #[inline(never)]
    fn put_waiting(&mut self, block: &Block) {
        let stream = match &*block.fence {
            [only] => ptr::from_ref(&*only.progress).addr(),
            _ => 0,
        };
        if !self.waiting.iter().any(|(other, _)| *other == stream) {
            self.waiting.retain(|(_, blocks)| !blocks.is_empty());
            self.waiting.push((stream, VecDeque::new()));
        }
        let own = self
            .waiting
            .iter_mut()
            .filter(|(other, _)| *other == stream);
        own.for_each(|(_, blocks)| blocks.push_back(block.address));
    }

    #[inline(never)]
    fn take_waiting(
        &mut self,
        stream: Option<&Progress>,
        all: &mut FxHashMap<Address, Block>,
    ) -> Option<Address> {
        let stream = stream.map(|stream| ptr::from_ref(stream).addr());
        let own = self
            .waiting
            .iter_mut()
            .find(|(other, _)| Some(*other) == stream);
        own.and_then(|(_, blocks)| blocks.pop_back()).or_else(|| {
            self.waiting.iter_mut().find_map(|(_, blocks)| {
                all.get_mut(blocks.front()?)
                    .filter(|block| block.is_idle())?
                    .fence
                    .clear();
                blocks.pop_front()
            })
        })
    }
}

#[derive(Default)]
pub struct Arena {
    blocks: FxHashMap<Address, Block>,
    free_lists: FxHashMap<Class, FreeList>,
    pub in_use_bytes: usize,
    pub cached_bytes: usize,
    cached_blocks: usize,
    /// Its share of the cache's budget, so that a free need not touch a shared counter.
    pub allowance: usize,
    pub hits: u64,
    frees: u64,
}

impl Arena {
    pub fn blocks_in_use(&self) -> usize {
        self.blocks.len() - self.cached_blocks
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        let block = self
            .blocks
            .get(&address)
            .filter(|block| block.freed_at == 0)?;
        Some(block.request)
    }

    /// Adds a block that is in use.
    pub fn insert(&mut self, block: Block) {
        self.in_use_bytes += block.request.size;
        self.blocks.insert(block.address, block);
    }

    /// Takes out a block that is in use.
    pub fn remove(&mut self, address: Address) -> Option<Block> {
        self.in_use_bytes -= self.request_of(address)?.size;
        self.blocks.remove(&address)
    }

    /// Caches a block that is in use. False if it is not here, has no class, or is beyond the
    /// allowance.
    #[inline(always)]
    pub fn keep(&mut self, address: Address, fence: &[Mark]) -> bool {
        let room = self.allowance - self.cached_bytes;
        let block = self.blocks.get_mut(&address);
        let block = block.filter(|block| block.freed_at == 0 && block.capacity <= room);
        let Some((class, block)) = block.and_then(|block| Some((block.class?, block))) else {
            return false;
        };
        if !(fence.is_empty() && block.fence.is_empty()) {
            block.add_fence(fence);
        }
        let list = self.free_lists.entry(class).or_default();
        match block.fence.is_empty() {
            true => list.idle.push_back(address),
            false => list.put_waiting(block),
        }
        self.in_use_bytes -= block.request.size;
        self.cached_bytes += block.capacity;
        self.cached_blocks += 1;
        self.frees += 1;
        block.freed_at = self.frees;
        true
    }

    /// Lends a cached block that work queued on `stream`, or with `None` anyone, may use at once.
    #[inline(always)]
    pub fn reuse(
        &mut self,
        class: Class,
        request: Request,
        stream: Option<&Progress>,
    ) -> Option<Address> {
        let list = self.free_lists.get_mut(&class)?;
        let address = list
            .idle
            .pop_back()
            .or_else(|| list.take_waiting(stream, &mut self.blocks))?;
        let block = self.blocks.get_mut(&address)?;
        (block.request, block.freed_at) = (request, 0);
        self.in_use_bytes += request.size;
        self.cached_bytes -= block.capacity;
        self.cached_blocks -= 1;
        self.hits += 1;
        Some(address)
    }

    /// The work that holds up the oldest blocks of a class.
    pub fn obstacles(&self, class: Class) -> Vec<Mark> {
        let waiting = self
            .free_lists
            .get(&class)
            .into_iter()
            .flat_map(|list| &list.waiting);
        let oldest = waiting.filter_map(|(_, blocks)| self.blocks.get(blocks.front()?));
        oldest
            .flat_map(|block| block.fence.iter().cloned())
            .collect()
    }

    /// Takes out the block that has been cached longest, with `only_idle` among those that no
    /// queued work touches. Its share of the allowance goes with it.
    pub fn evict(&mut self, only_idle: bool) -> Option<Block> {
        let queues = self
            .free_lists
            .values_mut()
            .flat_map(|FreeList { idle, waiting }| {
                std::iter::once(idle).chain(waiting.iter_mut().map(|(_, blocks)| blocks))
            });
        let aged = queues.filter_map(|queue| {
            let oldest = self
                .blocks
                .get(queue.front()?)
                .filter(|block| !only_idle || block.is_idle());
            Some((oldest?.freed_at, queue))
        });
        let address = aged.min_by_key(|(age, _)| *age)?.1.pop_front()?;
        let block = self.blocks.remove(&address)?;
        self.cached_bytes -= block.capacity;
        self.cached_blocks -= 1;
        self.allowance -= block.capacity;
        Some(block)
    }

    /// Gives up the part of the allowance that no block fills.
    pub fn surrender_allowance(&mut self) -> usize {
        std::mem::replace(&mut self.allowance, self.cached_bytes) - self.cached_bytes
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.blocks.into_values()
    }
}
