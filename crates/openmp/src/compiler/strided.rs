//! A section of `target update` whose elements are not next to each other.
//!
//! The compiler's description leaves out some of what decides where the section starts. The rest
//! comes from the item's spelling, or from the struct that it is a member of. Where it is to be had
//! from neither, the section is refused.

use anyhow::{Context, Result, bail, ensure};
use offload_support::span::{Rows, Span};

use super::clauses::{Clauses, Component, MapType};
use crate::construct::Construct;
use crate::library;

/// No array has so many.
const MAX_DIMENSIONS: usize = 32;
const MALFORMED: &str = "the compiler's description of a strided section is malformed";

/// As the compiler writes it. The last one describes an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct Dimension {
    offset: usize,
    count: usize,
    /// In bytes.
    stride: usize,
}

/// Runs of bytes, all of one size.
pub struct Section {
    first: Span,
    /// How the first run is repeated, from the outermost dimension inwards.
    dimensions: Vec<Dimension>,
}

impl Section {
    /// `index` is the component's in `clauses`, unless a mapper has made the component.
    pub fn read(
        clauses: &Clauses,
        component: &Component,
        index: Option<usize>,
        construct: &Construct,
    ) -> Result<Self> {
        let Span { start, size } = component.data;
        // SAFETY: the data of a strided component is such records, and no record after the last is read.
        let records = (0..).map(|index| unsafe { (start as *const Dimension).add(index).read() });
        let (dimensions, element) = split(records, size)?;
        let label = construct.label.named(component.name);
        let spelling = label.source().variable.map(|name| name.to_string_lossy());
        // The call has no version. From clang 23 an element is so many steps of one byte, and offsets
        // are in bytes. Before that it is one step of its size, and offsets are indices.
        let has_byte_offsets = match (element.count, element.stride) {
            (1, 1) => library::dialect_at(construct.caller).and_then(|own| own.has_byte_offsets),
            (count, _) => Some(count != 1),
        };
        let element_size = element.count * element.stride;
        let in_bytes = (dimensions.iter().map(|own| own.offset)).fold(0, usize::wrapping_add);
        let by_index = || offset_by_index(&dimensions, element_size, spelling.as_deref());
        let first = || match (component.map_type.parent(), has_byte_offsets) {
            (Some(parent), _) => first_of_member(clauses, parent, index),
            (_, Some(true)) => Ok(component.base.wrapping_add(in_bytes)),
            (_, Some(false)) => Ok(component.base.wrapping_add(by_index()?)),
            (_, None) if by_index()? == in_bytes => Ok(component.base.wrapping_add(in_bytes)),
            (_, None) => bail!(
                "a section of bytes means different things to clang 22 and 23, and its library has code from both"
            ),
        };
        let first = first()
            .with_context(|| format!("cannot tell where the strided section {label} starts"))?;
        Ok(Self::new(Span::new(first, element_size), dimensions))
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

/// Gives the dimensions and the element. `size` is the number of records, but if the innermost length
/// is no constant, clang passes that length in bytes instead.
fn split(
    records: impl Iterator<Item = Dimension>,
    size: usize,
) -> Result<(Vec<Dimension>, Dimension)> {
    let mut dimensions = Vec::<Dimension>::new();
    for record in records.take(MAX_DIMENSIONS) {
        let element_size = record.count.saturating_mul(record.stride);
        let is_element =
            record.offset == 0 && element_size != 0 && (record.count == 1 || record.stride == 1);
        let is_last = |inner: &Dimension| {
            let is_whole = |own: &Dimension| own.stride.is_multiple_of(element_size);
            dimensions.len() + 1 == size
                || inner.count.checked_mul(element_size) == Some(size)
                    && dimensions.iter().all(is_whole)
        };
        if is_element && dimensions.last().is_some_and(is_last) {
            return Ok((dimensions, record));
        }
        dimensions.push(record);
    }
    bail!(MALFORMED)
}

/// A member's offsets count from the member, whose place in its struct is not passed. But the struct's
/// own component starts at the first element that the construct names in the struct.
fn first_of_member(clauses: &Clauses, parent: usize, index: Option<usize>) -> Result<usize> {
    let mut members =
        (clauses.components().enumerate()).filter(|(_, own)| own.map_type.parent() == Some(parent));
    let only = members.next().filter(|_| members.next().is_none());
    let is_in_struct = only.is_some_and(|(at, own)| {
        Some(at) == index && !own.map_type.contains(MapType::POINTER_AND_OBJECT)
    });
    ensure!(
        is_in_struct,
        "the compiler does not say where the member lies; update it in a construct of its own, or through a pointer of its own"
    );
    Ok(clauses
        .components()
        .nth(parent)
        .context(MALFORMED)?
        .data
        .start)
}

/// The bytes before the first element. An outer dimension's stride is its step times the size of a
/// row, and neither is passed.
fn offset_by_index(
    dimensions: &[Dimension],
    element_size: usize,
    spelling: Option<&str>,
) -> Result<usize> {
    let steps = spelling
        .map(|spelling| steps_in(spelling, dimensions.len()))
        .transpose()?;
    let (mut offset, mut reach) = (0_usize, element_size);
    for (at, own) in dimensions.iter().enumerate().rev() {
        let step = steps.as_ref().and_then(|steps| steps[at]);
        // A row holds all that the inner dimensions reach, so a larger step may be out of the question.
        let may_step =
            || (2..=own.stride / reach).any(|step| own.stride.is_multiple_of(step * element_size));
        let row_size = match step {
            _ if at + 1 == dimensions.len() => element_size,
            Some(step) => own.stride / step,
            None if own.offset == 0 || !may_step() => own.stride,
            None if spelling.is_some() => bail!(
                "the compiler does not pass a step that is no literal, and an offset needs it"
            ),
            None => bail!(
                "without -g or -gline-tables-only the compiler does not pass the step that an outer offset needs"
            ),
        };
        offset = offset.wrapping_add(own.offset.wrapping_mul(row_size));
        let skipped = own.offset.saturating_mul(row_size);
        reach = (reach.saturating_add(skipped))
            .saturating_add(own.count.saturating_sub(1).saturating_mul(own.stride));
    }
    Ok(offset)
}

/// The step of each of the last `count` dimensions of an item such as `a[1:n][0:4:2]`, if it is a
/// literal. The compiler drops a plain subscript beside such sections, so one is refused.
fn steps_in(spelling: &str, count: usize) -> Result<Vec<Option<usize>>> {
    let (mut groups, mut depth, mut conditions) = (Vec::<Vec<String>>::new(), 0, 0);
    for letter in spelling.chars().filter(|letter| !letter.is_whitespace()) {
        depth -= i32::from(matches!(letter, ']' | ')'));
        match (depth, letter, groups.last_mut()) {
            (0, '[', _) => groups.push(vec![String::new()]),
            (0, ']', _) => {}
            (0, _, _) => groups.clear(),
            (1, ':', Some(fields)) if conditions == 0 => fields.push(String::new()),
            (_, _, Some(fields)) => {
                conditions +=
                    i32::from(depth == 1) * (i32::from(letter == '?') - i32::from(letter == ':'));
                fields
                    .last_mut()
                    .into_iter()
                    .for_each(|field| field.push(letter));
            }
            _ => {}
        }
        depth += i32::from(matches!(letter, '[' | '('));
    }
    let is_dropped = |fields: &Vec<String>| fields.len() == 1 && fields[0] != "0";
    ensure!(
        groups.len() <= count || !groups.iter().any(is_dropped),
        "the compiler leaves out a plain subscript; write [i:1] for [i]"
    );
    groups.retain(|fields| fields.len() > 1);
    let step = |fields: &Vec<String>| match fields.get(2).map(String::as_str) {
        None | Some("") => Some(1),
        Some(step) => step.parse().ok().filter(|&step| step != 0),
    };
    Ok(match groups.len() == count {
        true => groups.iter().map(step).collect(),
        false => vec![None; count],
    })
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

    fn records(records: &[[usize; 3]]) -> Vec<Dimension> {
        Vec::from_iter(records.iter().map(|&[offset, count, stride]| Dimension {
            offset,
            count,
            stride,
        }))
    }

    #[test]
    fn the_element_is_found_whether_the_size_counts_records_or_bytes() {
        let ranks = |list: &[[usize; 3]], size| {
            split(records(list).into_iter(), size)
                .ok()
                .map(|(own, _)| own.len())
        };
        assert_eq!(ranks(&[[1, 2, 64], [1, 2, 16], [0, 1, 8]], 3), Some(2));
        assert_eq!(ranks(&[[64, 2, 64], [8, 2, 16], [0, 8, 1]], 3), Some(2));
        assert_eq!(ranks(&[[0, 1, 2], [0, 1, 1]], 1), Some(1));
        assert_eq!(ranks(&[[1, 5, 32], [2, 5, 8], [0, 1, 4]], 20), Some(2));
        assert_eq!(ranks(&[[1, 2, 12], [8, 3, 0]], 2), None);
    }

    #[test]
    fn an_outer_offset_needs_its_step() {
        let offset =
            |inner, spelling| offset_by_index(&records(&[[1, 2, 32], inner]), 4, spelling).ok();
        assert_eq!(offset([0, 4, 4], Some("rows[1:2:2][0:4]")), Some(16));
        assert_eq!(
            offset([0, 4, 4], Some("p->rows[n > 0 ? 1 : 0:f(a[1])][:4]")),
            Some(32)
        );
        assert_eq!(offset([0, 4, 4], Some("rows[1:2:n][0:4]")), None);
        assert_eq!(offset([0, 4, 4], Some("cube[i][1:2][0:4]")), None);
        assert_eq!(offset([0, 4, 4], None), None);
        // A row that reaches 20 bytes cannot be one of 16.
        assert_eq!(offset([1, 4, 4], None), Some(36));
    }
}
