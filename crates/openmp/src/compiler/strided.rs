//! A section of `target update` whose elements are not next to each other.

use anyhow::{Context, Result, ensure};

use super::{Component, array, versions};
use crate::span::{Rows, Span};

/// No array has so many. Given a length that is no constant, clang 22 passes a size in bytes where
/// the number of dimensions belongs.
const MAX_DIMENSIONS: usize = 32;

/// As the compiler writes it. The last one describes an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dimension {
    pub offset: usize,
    pub count: usize,
    /// In bytes.
    pub stride: usize,
}

/// Runs of bytes, all of one size.
pub struct Section {
    first: Span,
    /// How the first run is repeated, from the outermost dimension inwards.
    dimensions: Vec<Dimension>,
}

impl Section {
    /// `release` gives that of the compiler, where the section itself does not tell.
    pub fn read(component: &Component, release: impl FnOnce() -> Option<u32>) -> Result<Self> {
        let Span { start, size: count } = component.data;
        ensure!(count <= MAX_DIMENSIONS, versions::MALFORMED_SECTION);
        // SAFETY: that is what the data of a strided component is.
        let records = unsafe { array(start as *const Dimension, count) };
        let (element, dimensions) = records.split_last().context(versions::MALFORMED_SECTION)?;
        let first = versions::first_element(dimensions, element, release)?;
        let first = Span::new(component.base.wrapping_add(first.start), first.size);
        Ok(Self::new(first, dimensions.to_vec()))
    }

    fn new(mut first: Span, mut dimensions: Vec<Dimension>) -> Self {
        while let Some(dense) = dimensions.pop_if(|inner| inner.stride == first.size) {
            first = Span::new(first.start, first.size.saturating_mul(dense.count));
        }
        if dimensions.iter().any(|dimension| dimension.count == 0) {
            first.size = 0;
        }
        Self { first, dimensions }
    }

    /// From the first byte to the last.
    pub fn extent(&self) -> Span {
        if self.first.is_empty() {
            return self.first;
        }
        let reach = |dimension: &Dimension| (dimension.count - 1).saturating_mul(dimension.stride);
        let reaches = self.dimensions.iter().map(reach);
        let size = reaches.fold(self.first.size, usize::saturating_add);
        Span::new(self.first.start, size)
    }

    /// The innermost dimension makes the rows of each.
    pub fn planes(&self) -> impl Iterator<Item = Rows> {
        let (rows, outer) = match self.dimensions.split_last() {
            Some((inner, outer)) if !self.first.is_empty() => {
                let (first, count, pitch) = (self.first, inner.count, inner.stride);
                (
                    Rows {
                        first,
                        count,
                        pitch,
                    },
                    outer,
                )
            }
            _ => (self.first.into(), &[][..]),
        };
        (0..outer.iter().map(|dimension| dimension.count).product()).map(move |mut index: usize| {
            let mut start = rows.first.start;
            for dimension in outer.iter().rev() {
                start += index % dimension.count * dimension.stride;
                index /= dimension.count;
            }
            rows.moved_to(start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn section(dimensions: &[(usize, usize)]) -> Section {
        let dimensions = dimensions.iter().map(|&(count, stride)| Dimension {
            offset: 0,
            count,
            stride,
        });
        Section::new(Span::new(1000, 4), dimensions.collect())
    }

    #[test]
    fn dense_dimensions_become_one_run() {
        let rows = section(&[(2, 100), (3, 20), (5, 4)]);
        let runs = Vec::from_iter(rows.planes().flat_map(Rows::iter));
        assert_eq!(runs, [Span::new(1000, 60), Span::new(1100, 60)]);
        assert_eq!(rows.extent(), Span::new(1000, 160));
    }

    #[test]
    fn sparse_dimensions_are_walked_in_order() {
        let section = section(&[(2, 100), (2, 8)]);
        let starts = Vec::from_iter(section.planes().flat_map(Rows::iter).map(|run| run.start));
        assert_eq!(starts, [1000, 1008, 1100, 1108]);
    }

    #[test]
    fn a_count_of_zero_empties_the_section() {
        assert!(section(&[(0, 100), (2, 8)]).extent().is_empty());
        assert!(section(&[(2, 100), (0, 4)]).extent().is_empty());
    }
}
