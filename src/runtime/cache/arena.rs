//! The blocks of one group of threads: those in use, and the freed ones by class.

use std::collections::VecDeque;
use std::ptr;

use rustc_hash::FxHashMap;
use slab::Slab;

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

/// A block's place in its arena.
type Slot = usize;

struct Resident {
    block: Block,
    /// Which of the arena's free lists is its class's.
    list: Option<usize>,
}

/// The freed blocks of one class. In each queue the oldest is first, so only that needs a look.
#[derive(Default)]
struct FreeList {
    idle: VecDeque<Slot>,
    /// Those that wait for one stream, by the address of its progress; or at 0, for several.
    waiting: Vec<(usize, VecDeque<Slot>)>,
}

impl FreeList {
    #[inline(never)]
    fn put_waiting(&mut self, slot: Slot, block: &Block) {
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
        own.for_each(|(_, blocks)| blocks.push_back(slot));
    }

    #[inline(never)]
    fn take_waiting(
        &mut self,
        stream: Option<&Progress>,
        all: &mut Slab<Resident>,
    ) -> Option<Slot> {
        let stream = stream.map(|stream| ptr::from_ref(stream).addr());
        let own = self
            .waiting
            .iter_mut()
            .find(|(other, _)| Some(*other) == stream);
        own.and_then(|(_, blocks)| blocks.pop_back()).or_else(|| {
            self.waiting.iter_mut().find_map(|(_, blocks)| {
                let oldest = &mut all[*blocks.front()?].block;
                oldest.is_idle().then(|| oldest.fence.clear())?;
                blocks.pop_front()
            })
        })
    }
}

/// Blocks and lists name each other by index, so an allocation or a free hashes only once.
#[derive(Default)]
pub struct Arena {
    blocks: Slab<Resident>,
    slot_of: FxHashMap<Address, Slot>,
    free_lists: Vec<FreeList>,
    list_of: FxHashMap<Class, usize>,
    pub in_use_bytes: usize,
    pub cached_bytes: usize,
    cached_blocks: usize,
    /// The capacity of all its blocks.
    capacity: usize,
    /// Its share of the cache's budget, so that a free need not touch a shared counter.
    pub allowance: usize,
    pub hits: u64,
    frees: u64,
}

impl Arena {
    pub fn blocks_in_use(&self) -> usize {
        self.blocks.len() - self.cached_blocks
    }

    pub fn capacity_in_use(&self) -> usize {
        self.capacity - self.cached_bytes
    }

    pub fn request_of(&self, address: Address) -> Option<Request> {
        let block = &self.blocks[*self.slot_of.get(&address)?].block;
        (block.freed_at == 0).then_some(block.request)
    }

    /// Adds a block that is in use.
    pub fn insert(&mut self, block: Block) {
        self.in_use_bytes += block.request.size;
        self.capacity += block.capacity;
        let new_list = || {
            self.free_lists.push(FreeList::default());
            self.free_lists.len() - 1
        };
        let list = (block.class).map(|class| *self.list_of.entry(class).or_insert_with(new_list));
        let address = block.address;
        (self.slot_of).insert(address, self.blocks.insert(Resident { block, list }));
    }

    /// Takes out a block that is in use.
    pub fn remove(&mut self, address: Address) -> Option<Block> {
        self.in_use_bytes -= self.request_of(address)?.size;
        let block = self.blocks.remove(self.slot_of.remove(&address)?).block;
        self.capacity -= block.capacity;
        Some(block)
    }

    /// Caches a block that is in use. False if it is not here, has no class, or is beyond the
    /// allowance.
    #[inline(always)]
    pub fn keep(&mut self, address: Address, fence: &[Mark]) -> bool {
        let Some(&slot) = self.slot_of.get(&address) else {
            return false;
        };
        let Resident { block, list } = &mut self.blocks[slot];
        let room = self.allowance - self.cached_bytes;
        let Some(list) = list.filter(|_| block.freed_at == 0 && block.capacity <= room) else {
            return false;
        };
        if !(fence.is_empty() && block.fence.is_empty()) {
            block.add_fence(fence);
        }
        match block.fence.is_empty() {
            true => self.free_lists[list].idle.push_back(slot),
            false => self.free_lists[list].put_waiting(slot, block),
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
        let list = &mut self.free_lists[*self.list_of.get(&class)?];
        let slot = match list.idle.pop_back() {
            Some(slot) => slot,
            None => list.take_waiting(stream, &mut self.blocks)?,
        };
        let block = &mut self.blocks[slot].block;
        (block.request, block.freed_at) = (request, 0);
        self.in_use_bytes += request.size;
        self.cached_bytes -= block.capacity;
        self.cached_blocks -= 1;
        self.hits += 1;
        Some(block.address)
    }

    /// The work that holds up the oldest blocks of a class.
    pub fn obstacles(&self, class: Class) -> Vec<Mark> {
        let list = self.list_of.get(&class).map(|&list| &self.free_lists[list]);
        let waiting = list.into_iter().flat_map(|list| &list.waiting);
        let oldest = waiting.filter_map(|(_, slots)| slots.front());
        oldest
            .flat_map(|&slot| self.blocks[slot].block.fence.iter().cloned())
            .collect()
    }

    /// Takes out the block that has been cached longest, with `only_idle` among those that no
    /// queued work touches. Its share of the allowance goes with it.
    pub fn evict(&mut self, only_idle: bool) -> Option<Block> {
        let queues = self
            .free_lists
            .iter_mut()
            .flat_map(|FreeList { idle, waiting }| {
                std::iter::once(idle).chain(waiting.iter_mut().map(|(_, slots)| slots))
            });
        let aged = queues.filter_map(|queue| {
            let oldest = &self.blocks[*queue.front()?].block;
            (!only_idle || oldest.is_idle()).then_some((oldest.freed_at, queue))
        });
        let slot = aged.min_by_key(|(age, _)| *age)?.1.pop_front()?;
        let block = self.blocks.remove(slot).block;
        self.slot_of.remove(&block.address);
        self.cached_bytes -= block.capacity;
        self.cached_blocks -= 1;
        self.allowance -= block.capacity;
        self.capacity -= block.capacity;
        Some(block)
    }

    /// Gives up the part of the allowance that no block fills.
    pub fn surrender_allowance(&mut self) -> usize {
        std::mem::replace(&mut self.allowance, self.cached_bytes) - self.cached_bytes
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.blocks.into_iter().map(|(_, resident)| resident.block)
    }
}
