//! Memory is cut into stripes, which are dealt out to a table's shards. So threads with their own
//! stacks or heaps seldom share a lock.

use std::ops::{BitOrAssign, Range};

const STRIPE_SIZE: usize = 4 << 20;
pub const SHARDS: usize = u32::BITS as usize;

/// Threads' stacks and heaps lie a power of two apart, which the golden ratio spreads best.
#[inline]
pub fn shard_of(address: usize) -> u32 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    ((address / STRIPE_SIZE) as u32).wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - SHARDS.ilog2())
}

#[inline]
pub fn is_one_stripe(first: usize, last: usize) -> bool {
    first ^ last < STRIPE_SIZE
}

/// A bit for each shard. As an iterator it gives their numbers in ascending order.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShardSet(u32);

impl ShardSet {
    pub const ALL: Self = Self(u32::MAX);

    #[inline]
    pub fn of_number(number: u32) -> Self {
        Self(1 << number)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn has(self, number: u32) -> bool {
        self.0.wrapping_shr(number) & 1 != 0
    }

    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The shards of the set whose numbers are below `number`.
    pub fn below(self, number: u32) -> Self {
        Self(self.0 & ((1 << number) - 1))
    }

    #[inline]
    pub fn of_address(address: usize) -> Self {
        Self::of_number(shard_of(address))
    }

    /// The shards of the bytes from `first` to `last`.
    #[inline]
    pub fn of(first: usize, last: usize) -> Self {
        match is_one_stripe(first, last) {
            true => Self::of_address(first),
            false => Self::of_stripes(first / STRIPE_SIZE..last / STRIPE_SIZE + 1),
        }
    }

    #[inline(never)]
    fn of_stripes(stripes: Range<usize>) -> Self {
        match stripes.len() > SHARDS {
            true => Self::ALL,
            false => {
                Self(stripes.fold(0, |bits, stripe| bits | 1 << shard_of(stripe * STRIPE_SIZE)))
            }
        }
    }
}

impl BitOrAssign for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Iterator for ShardSet {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}
