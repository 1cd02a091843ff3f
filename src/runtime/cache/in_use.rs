//! The blocks that are out, by address.

use rustc_hash::FxHashMap;

use super::arena::Block;
use super::place_of;
use crate::backend::Address;

const RECENT: usize = 32;

/// Most blocks come back soon, and so never reach the hash map.
#[derive(Default)]
pub struct InUse {
    recent: [Option<Box<Block>>; RECENT],
    older: FxHashMap<Address, Box<Block>>,
}

impl InUse {
    #[inline(always)]
    pub fn insert(&mut self, block: Box<Block>) {
        if let Some(displaced) = self.recent[place_of::<RECENT>(block.address)].replace(block) {
            self.insert_older(displaced);
        }
    }

    #[cold]
    fn insert_older(&mut self, block: Box<Block>) {
        self.older.insert(block.address, block);
    }

    #[inline(always)]
    pub fn remove(&mut self, address: Address) -> Option<Box<Block>> {
        let recent =
            self.recent[place_of::<RECENT>(address)].take_if(|block| block.address == address);
        recent.or_else(|| self.remove_older(address))
    }

    /// Removes a block that never reached the hash map, if `accept` has an answer for it.
    #[inline(always)]
    pub fn remove_recent_with<T>(
        &mut self,
        address: Address,
        accept: impl FnOnce(&Block) -> Option<T>,
    ) -> Option<(T, Box<Block>)> {
        let place = &mut self.recent[place_of::<RECENT>(address)];
        let answer = accept(place.as_ref().filter(|block| block.address == address)?)?;
        Some((answer, place.take()?))
    }

    #[inline(never)]
    fn remove_older(&mut self, address: Address) -> Option<Box<Block>> {
        self.older.remove(&address)
    }

    pub fn get(&self, address: Address) -> Option<&Block> {
        let recent = self.recent[place_of::<RECENT>(address)].as_ref();
        let recent = recent.filter(|block| block.address == address);
        recent.or_else(|| self.older.get(&address)).map(Box::as_ref)
    }

    pub fn count(&self) -> usize {
        self.recent.iter().flatten().count() + self.older.len()
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Box<Block>> {
        (self.recent.into_iter().flatten()).chain(self.older.into_values())
    }
}
