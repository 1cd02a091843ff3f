//! The device memory that kernels get from `malloc`. It is reserved before any of them runs.

use std::ops::Range;

use range_alloc::RangeAllocator;
use rustc_hash::FxHashMap;

const ALIGNMENT: usize = 16;
/// Later releases of the libc cut their own blocks from slabs, which they find by this alignment.
const SLAB: usize = 2 << 20;

pub struct Heap {
    free: RangeAllocator<usize>,
    /// The end of each block, by its start.
    blocks: FxHashMap<usize, usize>,
}

impl Heap {
    pub fn new(addresses: Range<usize>) -> Self {
        Self {
            free: RangeAllocator::new(addresses),
            blocks: FxHashMap::default(),
        }
    }

    pub fn allocate(&mut self, size: usize) -> Option<usize> {
        (size <= self.free.initial_range().len()).then_some(())?;
        let size = size.max(1).next_multiple_of(ALIGNMENT);
        let alignment = if size.is_multiple_of(SLAB) {
            SLAB
        } else {
            ALIGNMENT
        };
        let block = self.free.allocate_range_aligned(size, alignment).ok()?;
        self.blocks.insert(block.start, block.end);
        Some(block.start)
    }

    /// An address that is no block's start is ignored.
    pub fn release(&mut self, start: usize) {
        if let Some(end) = self.blocks.remove(&start) {
            self.free.free_range(start..end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_are_aligned_and_freed_memory_is_used_again() {
        let mut heap = Heap::new(256..256 + 2 * SLAB);
        assert_eq!(
            [1, SLAB, SLAB, usize::MAX].map(|size| heap.allocate(size)),
            [Some(256), Some(SLAB), None, None]
        );
        for address in [0, SLAB + 16, SLAB, SLAB] {
            heap.release(address);
        }
        assert_eq!(
            [SLAB, SLAB].map(|size| heap.allocate(size)),
            [Some(SLAB), None]
        );
        assert_eq!(Heap::new(0..0).allocate(0), None);
    }
}
