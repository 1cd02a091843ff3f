//! Which freed blocks can serve a request.

use crate::backend::MemoryKind;

const SMALLEST: usize = 256;
/// Up to here sizes are powers of two. Above, there are four to each doubling.
const LARGEST_COARSE: usize = 4096;

/// Blocks of one class are interchangeable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(usize);

impl Class {
    /// `alignment` is a power of two, and `size` at most `isize::MAX`.
    #[inline]
    pub fn of(kind: MemoryKind, size: usize, alignment: usize) -> Self {
        // Sizes are multiples of 256, which leaves a byte for the rest.
        Self(rounded(size) | (alignment.trailing_zeros() as usize) << 2 | kind as usize)
    }

    #[inline]
    pub fn size(self) -> usize {
        self.0 & !(SMALLEST - 1)
    }
}

#[inline]
fn rounded(size: usize) -> usize {
    match size {
        ..=LARGEST_COARSE => size.max(SMALLEST).next_power_of_two(),
        _ => {
            let step = 1 << (size.ilog2() - 2);
            (size + step - 1) & !(step - 1)
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn rounding_wastes_at_most_a_quarter_above_4_kib() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let bits = random.u32(13..63);
            let size = random.usize(4097..1 << bits);
            let class = Class::of(MemoryKind::Managed, size, 1 << 62).size();
            assert!(
                (size..=size + size / 4).contains(&class),
                "{size} -> {class}"
            );
            assert_eq!(rounded(class), class);
        }
    }
}
