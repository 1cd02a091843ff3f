//! Joins small pieces of device memory into runs, each of which one copy can carry.

use offload_support::span::Span;

/// Carrying so many unwanted bytes costs less than another call of the driver.
const LONGEST_GAP: usize = 16 << 10;
/// Bounds the size of a staging buffer.
const LONGEST_RUN: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Extent {
    pub device: Span,
    /// Pieces with the same number lie in one allocation.
    pub allocation: usize,
}

/// Gives the runs in ascending order; no two overlap. `may_cross` says whether a copy may also carry
/// the gap between the pieces at two indices.
pub fn join(
    pieces: impl Iterator<Item = Extent>,
    may_cross: impl Fn([usize; 2], Span) -> bool,
) -> Vec<Span> {
    let mut pieces = Vec::from_iter(pieces.enumerate());
    pieces.sort_unstable_by_key(|(_, piece)| piece.device.start);
    let (mut runs, mut previous) = (Vec::<Extent>::new(), 0);
    for (index, piece) in pieces {
        let joins = |run: &&mut Extent| {
            let gap = Span::between(run.device.end(), piece.device.start);
            let is_near = run.allocation == piece.allocation
                && run.device.size < LONGEST_RUN
                && gap.size <= LONGEST_GAP;
            piece.device.start < run.device.end()
                || is_near && (gap.is_empty() || may_cross([previous, index], gap))
        };
        match runs.last_mut().filter(joins) {
            Some(run) => {
                run.device =
                    Span::between(run.device.start, run.device.end().max(piece.device.end()))
            }
            None => runs.push(piece),
        }
        previous = index;
    }
    runs.into_iter().map(|run| run.device).collect()
}

/// The index of the run that holds `piece`.
pub fn find<T>(runs: &[T], span_of: impl Fn(&T) -> Span, piece: Span) -> Option<usize> {
    let index = runs.partition_point(|run| span_of(run).end() <= piece.start);
    (span_of(runs.get(index)?).contains(piece)).then_some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(pieces: &[(usize, usize, usize)], may_cross: bool) -> Vec<(usize, usize)> {
        let pieces = pieces.iter().map(|&(start, size, allocation)| Extent {
            device: Span::new(start, size),
            allocation,
        });
        Vec::from_iter(
            join(pieces, |_, _| may_cross)
                .iter()
                .map(|run| (run.start, run.size)),
        )
    }

    #[test]
    fn a_gap_is_crossed_only_where_that_is_allowed() {
        let pieces = [(64, 8, 0), (0, 16, 0), (8, 8, 0), (16, 4, 0)];
        assert_eq!(runs(&pieces, true), [(0, 72)]);
        assert_eq!(runs(&pieces, false), [(0, 20), (64, 8)]);
    }

    #[test]
    fn a_run_stays_within_one_allocation_and_near_its_pieces() {
        let far = 16 + LONGEST_GAP + 1;
        assert_eq!(
            runs(&[(0, 8, 0), (8, 8, 8), (far, 8, 8)], true),
            [(0, 8), (8, 8), (far, 8)]
        );
    }
}
