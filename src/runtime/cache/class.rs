//! Which freed blocks can serve a request.

use crate::backend::MemoryKind;

const SMALLEST: usize = 256;
/// Up to here sizes are powers of two. Above, there are four to each doubling.
const LARGEST_COARSE: usize = 4096;
/// However large a block is, rounding adds less than this.
const LARGEST_STEP: usize = 2 << 20;

/// What a block's owner asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub size: usize,
    pub host_pointer: usize,
    pub kind: MemoryKind,
    pub is_implicit: bool,
}

/// Blocks of one class are interchangeable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(usize);

impl Class {
    /// `alignment` is a power of two, and `size` at most `isize::MAX`.
    #[inline]
    fn of(kind: MemoryKind, size: usize, alignment: usize) -> Self {
        // Sizes are multiples of 256, which leaves a byte for the rest.
        Self(rounded(size) | (alignment.trailing_zeros() as usize) << 2 | kind as usize)
    }

    #[inline]
    pub fn size(self) -> usize {
        self.0 & !(SMALLEST - 1)
    }
}

/// How one device's requests fall into classes.
#[derive(Clone, Copy)]
pub struct Classes {
    /// At most `isize::MAX`.
    pub largest_cached: usize,
    /// That of every block from the driver.
    pub alignment: usize,
}

impl Classes {
    /// `None` if such a block is not cached.
    #[inline(always)]
    pub fn of(&self, request: &Request, alignment: usize) -> Option<Class> {
        // Managed memory keeps hints and a place of residence that the next owner did not choose.
        if request.size > self.largest_cached
            || request.kind == MemoryKind::Managed
            || !is_alignment(alignment)
        {
            return None;
        }
        Some(Class::of(
            request.kind,
            request.size,
            alignment.max(self.alignment),
        ))
    }
}

/// A power of two, or 0.
#[inline(always)]
pub fn is_alignment(alignment: usize) -> bool {
    alignment & alignment.wrapping_sub(1) == 0
}

#[inline]
fn rounded(size: usize) -> usize {
    match size {
        ..=LARGEST_COARSE => 2 << (size.saturating_sub(1) | (SMALLEST - 1)).ilog2(),
        _ => {
            let step = LARGEST_STEP.min(1 << (size.ilog2() - 2));
            (size + step - 1) & !(step - 1)
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn rounding_wastes_at_most_a_quarter_above_4_kib_and_at_most_2_mib() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let bits = random.u32(13..63);
            let size = random.usize(4097..1 << bits);
            let class = Class::of(MemoryKind::Managed, size, 1 << 62).size();
            assert!(
                (size..=size + (size / 4).min(2 << 20)).contains(&class),
                "{size} -> {class}"
            );
            assert_eq!(rounded(class), class);
        }
    }
}
