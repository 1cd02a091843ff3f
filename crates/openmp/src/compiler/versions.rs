//! All that differs between clang 19, 22 and 23. The library reads both layouts of their entries.

use anyhow::{Result, bail};
use smallvec::SmallVec;

use super::strided::Dimension;
use crate::span::Span;

/// How a kernel takes its arguments.
#[derive(Clone, Copy)]
pub enum Convention {
    /// Clang 19 and 22: a launch environment, and then each value.
    ByValue,
    /// Clang 23: one array of pointers to the values, which already end with the environment.
    ByReference,
}

impl Convention {
    #[inline]
    pub fn of_version(version: u32) -> Result<Self> {
        match version {
            3 => Ok(Self::ByValue),
            5 => Ok(Self::ByReference),
            _ => bail!(
                "kernel arguments of version {version} are not known to this runtime, which reads \
                 version 3 (clang 19 and 22) and version 5 (clang 23)"
            ),
        }
    }

    /// The launch environment of clang 23's GPU code is laid out in a way that we have not seen.
    pub fn check_for_gpu(self) -> Result<()> {
        match self {
            Self::ByValue => Ok(()),
            Self::ByReference => bail!(
                "kernel arguments of version 5 (clang 23) run only on the host's devices; on a GPU \
                 they need LLVM's runtime"
            ),
        }
    }

    /// Calls `launch` with a pointer to each of the kernel's arguments.
    #[inline]
    pub fn pass<'a, T>(
        self,
        environment: &usize,
        values: impl Iterator<Item = &'a usize>,
        launch: impl FnOnce(&[*const usize]) -> T,
    ) -> T {
        let mut pointers = SmallVec::<[*const usize; 16]>::new();
        pointers.push(environment);
        values.for_each(|value| pointers.push(value));
        match self {
            Self::ByValue => launch(&pointers),
            Self::ByReference => launch(&[&(pointers[1..].as_ptr() as usize)]),
        }
    }
}

pub const MALFORMED_SECTION: &str = "the compiler's description of a strided section is malformed, \
    as clang 22's is for one dimension with a length that is no constant";

/// The first element of a strided section, counted from the start of its array.
///
/// The call has no version. Up to clang 22 an element is one step of its size, and offsets are
/// indices. From 23 it is so many steps of one byte, and offsets are in bytes.
pub fn first_element(
    dimensions: &[Dimension],
    element: &Dimension,
    release: impl FnOnce() -> Option<u32>,
) -> Result<Span> {
    let in_bytes = dimensions.iter().map(|dimension| dimension.offset);
    let in_bytes = in_bytes.fold(0, usize::wrapping_add);
    let by_index = offset_by_index(dimensions, element.stride);
    Ok(match (element.offset, element.count, element.stride) {
        (0, 1, 1) if in_bytes != by_index => match release() {
            Some(..23) => Span::new(by_index, 1),
            Some(23..) => Span::new(in_bytes, 1),
            None => bail!(
                "a strided section of bytes means different things to clang 22 and 23, and the \
                 program's images do not show that one of them built it"
            ),
        },
        (0, size, 1) => Span::new(in_bytes, size),
        (0, 1, size) => Span::new(by_index, size),
        _ => bail!(MALFORMED_SECTION),
    })
}

/// The size of a row is not passed, so an outer index is scaled by the stride, as in LLVM's
/// runtime. The two are equal unless that dimension has a step.
fn offset_by_index(dimensions: &[Dimension], element_size: usize) -> usize {
    let Some((inner, outer)) = dimensions.split_last() else {
        return 0;
    };
    let rows = outer.iter().map(|row| row.offset.wrapping_mul(row.stride));
    rows.fold(inner.offset.wrapping_mul(element_size), usize::wrapping_add)
}

/// The major releases that an image names in its `.comment` section.
pub fn releases_in(image: &[u8]) -> impl Iterator<Item = u32> {
    const PREFIX: &str = "clang version ";
    memchr::memmem::find_iter(image, PREFIX).filter_map(|at| {
        let mut numbers = image[at + PREFIX.len()..].split(|byte| !byte.is_ascii_digit());
        str::from_utf8(numbers.next()?).ok()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(records: &[[usize; 3]], release: Option<u32>) -> Result<Span> {
        let records = Vec::from_iter(records.iter().map(|&[offset, count, stride]| Dimension {
            offset,
            count,
            stride,
        }));
        let (element, dimensions) = records.split_last().unwrap();
        first_element(dimensions, element, || release)
    }

    #[test]
    fn both_spellings_of_a_section_agree() {
        // double b[8][8], and b[1:2][1:2:2]
        let older = first(&[[1, 2, 64], [1, 2, 16], [0, 1, 8]], None);
        let newer = first(&[[64, 2, 64], [8, 2, 16], [0, 8, 1]], None);
        assert_eq!([older.unwrap(), newer.unwrap()], [Span::new(72, 8); 2]);
    }

    #[test]
    fn rows_of_bytes_need_the_release() {
        let rows = [[8, 2, 8], [1, 2, 2], [0, 1, 1]];
        assert_eq!(first(&rows, Some(22)).unwrap().start, 65);
        assert_eq!(first(&rows, Some(23)).unwrap().start, 9);
        assert!(first(&rows, None).is_err());
        assert_eq!(first(&rows[1..], None).unwrap().start, 1);
    }

    #[test]
    fn an_unknown_element_is_refused() {
        assert!(first(&[[1, 2, 12], [8, 3, 0]], Some(22)).is_err());
    }

    #[test]
    fn releases_are_read_from_comments() {
        let image = b"\0Debian clang version 19.1.7 (3)\0clang version x\0clang version 23.1.3";
        assert_eq!(Vec::from_iter(releases_in(image)), [19, 23]);
    }
}
