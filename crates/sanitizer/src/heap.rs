//! The blocks in one region of the arena.
//!
//! Addresses are plentiful, so each block has a slot with wide guards, and any stray access near the
//! block can be blamed on it. An ended block keeps its slot for a while, and can still be named.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::arena::Arena;
use crate::block::Block;
use crate::place::Site;
use crate::protocol::{Addresses, PAGE};
use crate::shadow::Shadow;

/// Every block has this, and ends as close before a closed page as this lets it.
pub const ALIGNMENT: usize = 64;
const LEAST_GUARD: usize = 8 * PAGE;
/// A slot is used again once blocks of so many bytes have ended, counting its own.
const QUARANTINE: usize = 16 << 20;

pub struct Heap {
    arena: &'static Arena,
    unused: Addresses,
    /// By the start of their slots.
    blocks: BTreeMap<usize, Block>,
    /// For each capacity: the slots of ended blocks, oldest first, with `ended_bytes` before each.
    ended: HashMap<usize, VecDeque<(usize, usize)>>,
    ended_bytes: usize,
    /// The ended blocks that still have memory: their slots and sizes, by `ended_bytes` before each.
    resident: BTreeMap<usize, (usize, usize)>,
    resident_bytes: usize,
    /// The pages of ended blocks that the worker may still have open.
    pub to_close: Vec<Addresses>,
}

impl Heap {
    pub fn new(arena: &'static Arena, region: Addresses) -> Self {
        let (blocks, ended, resident, to_close) = Default::default();
        Self {
            arena,
            unused: region,
            blocks,
            ended,
            ended_bytes: 0,
            resident,
            resident_bytes: 0,
            to_close,
        }
    }

    pub fn alloc(&mut self, size: usize, made: Site) -> Option<usize> {
        let capacity = size.max(PAGE).checked_next_power_of_two()?;
        let guard = LEAST_GUARD.max(capacity / 2);
        let (slot, spare) = match self.recycle(capacity) {
            Some(mut ended) => (ended.slot, ended.shadow.take_buffer()),
            None => (self.carve(capacity.checked_add(2 * guard)?)?, Vec::new()),
        };
        let start = (slot.end - guard - size) / ALIGNMENT * ALIGNMENT;
        let shadow = Shadow::new(self.arena, start..start + size, spare);
        self.blocks
            .insert(slot.start, Block::new(slot, shadow, made));
        Some(start)
    }

    pub fn free(&mut self, address: usize) {
        let Some(block) = self.live(address) else {
            return;
        };
        block.has_ended = true;
        let (slot, pages, was_opened) = (block.slot.clone(), block.pages(), block.was_opened);
        self.ended
            .entry(capacity_of(&slot))
            .or_default()
            .push_back((slot.start, self.ended_bytes));
        self.resident
            .insert(self.ended_bytes, (slot.start, pages.len()));
        self.ended_bytes += pages.len();
        self.resident_bytes += pages.len();
        self.discard_down_to(4 * QUARANTINE.max(pages.len()));
        self.to_close.extend(was_opened.then_some(pages));
    }

    /// The block whose slot has the address, whether or not it has ended.
    pub fn near(&mut self, address: usize) -> Option<&mut Block> {
        let (_, block) = self.blocks.range_mut(..=address).next_back()?;
        block.slot.contains(&address).then_some(block)
    }

    pub fn live(&mut self, address: usize) -> Option<&mut Block> {
        self.near(address).filter(|block| !block.has_ended)
    }

    pub fn all_live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| !block.has_ended)
    }

    fn carve(&mut self, size: usize) -> Option<Addresses> {
        let start = self.unused.start;
        self.unused.start += (size <= self.unused.len()).then_some(size)?;
        Some(start..self.unused.start)
    }

    fn recycle(&mut self, capacity: usize) -> Option<Block> {
        let queue = self.ended.get_mut(&capacity)?;
        let (slot, age) = *queue
            .front()
            .filter(|(_, age)| self.ended_bytes - age >= QUARANTINE)?;
        queue.pop_front();
        self.resident_bytes -= self.resident.remove(&age).map_or(0, |(_, size)| size);
        self.blocks.remove(&slot)
    }

    fn discard_down_to(&mut self, limit: usize) {
        while self.resident_bytes > limit
            && let Some((_, (slot, size))) = self.resident.pop_first()
            && let Some(block) = self.blocks.get_mut(&slot)
        {
            self.resident_bytes -= size;
            self.arena.discard(&block.slot);
            block.shadow.take_buffer();
        }
    }
}

fn capacity_of(slot: &Addresses) -> usize {
    (slot.len() - 2 * LEAST_GUARD).min(slot.len() / 2)
}
