//! The memory of all devices.

use std::sync::OnceLock;

use anyhow::Result;
use offload_support::sync::{Mutex, MutexGuard};

use crate::arena::Arena;
use crate::block::Block;
use crate::heap::Heap;

/// Gives a device's address for the host's, if that belongs to something in `declare target`.
pub type FindDeclared = fn(device: usize, host: usize) -> Option<usize>;

pub struct Memory {
    pub arena: &'static Arena,
    heaps: Vec<Mutex<Heap>>,
    /// Pinned and managed memory, in which nothing is checked.
    pub shared: Mutex<Heap>,
    pub find_declared: FindDeclared,
}

static MEMORY: OnceLock<Memory> = OnceLock::new();

pub fn start(device_count: usize, find_declared: FindDeclared) -> Result<&'static Memory> {
    let arena = &*Box::leak(Box::new(Arena::new(device_count)?));
    let heap = |region| Mutex::new(Heap::new(arena, region));
    let heaps = (0..device_count)
        .map(|device| heap(arena.region(device)))
        .collect();
    Ok(MEMORY.get_or_init(|| Memory {
        arena,
        heaps,
        shared: heap(arena.shared()),
        find_declared,
    }))
}

pub fn get() -> Option<&'static Memory> {
    MEMORY.get()
}

impl Memory {
    pub fn device_count(&self) -> usize {
        self.heaps.len()
    }

    pub fn heap(&self, device: usize) -> MutexGuard<'_, Heap> {
        self.heaps[device].lock()
    }

    /// Gives `visit` the block whose slot has the address, and the number of its device.
    pub fn with_block_near<T>(
        &self,
        address: usize,
        visit: impl FnOnce(&mut Block, usize) -> T,
    ) -> Option<T> {
        let device = self.arena.device_of(address)?;
        self.heap(device)
            .near(address)
            .map(|block| visit(block, device))
    }
}
