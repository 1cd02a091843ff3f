//! For how long at least one of many spans was running, in little memory.
//!
//! Spans come roughly in order of time. Old ones are folded into blocks that know how much of
//! them is covered, but not where. Only a span that ends inside such a block makes for an estimate.

const MAX_RECENT: usize = 1 << 16;
const SPANS_PER_BLOCK: usize = 512;

struct Block {
    start: u64,
    end: u64,
    covered: u64,
}

#[derive(Default)]
pub struct Busy {
    /// In order, each ending where the next starts, and all before the recent spans.
    blocks: Vec<Block>,
    recent: Vec<(u64, u64)>,
    pub is_estimate: bool,
}

impl Busy {
    pub fn add(&mut self, start: u64, end: u64) {
        let first = self.blocks.partition_point(|block| block.end <= start);
        let later = self.blocks[first..].iter_mut();
        for block in later.take_while(|block| block.start < end) {
            let overlap = end.min(block.end) - start.max(block.start);
            let length = block.end - block.start;
            let idle = length - block.covered;
            self.is_estimate |= ![0, length].contains(&overlap) && ![0, length].contains(&idle);
            block.covered += (u128::from(idle) * u128::from(overlap) / u128::from(length)) as u64;
        }
        let start = start.max(self.horizon());
        if start < end {
            self.recent.push((start, end));
        }
        if self.recent.len() >= MAX_RECENT {
            self.fold_all_but(MAX_RECENT / 2);
        }
    }

    /// Gives back the memory of the recent spans, and returns the busy time so far.
    pub fn settle(&mut self) -> u64 {
        self.fold_all_but(0);
        self.recent = Vec::new();
        self.blocks.iter().map(|block| block.covered).sum()
    }

    fn horizon(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.end)
    }

    fn fold_all_but(&mut self, kept: usize) {
        self.recent.sort();
        self.recent.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps {
                earlier.1 = earlier.1.max(later.1);
            }
            overlaps
        });
        let count = self.recent.len().saturating_sub(kept);
        for spans in self.recent[..count].chunks(SPANS_PER_BLOCK) {
            let mut add = |end, covered| {
                let start = self.blocks.last().map_or(0, |block| block.end);
                self.blocks.extend((start < end).then_some(Block {
                    start,
                    end,
                    covered,
                }));
            };
            add(spans[0].0, 0);
            let covered = spans.iter().map(|(start, end)| end - start).sum();
            add(spans[spans.len() - 1].1, covered);
        }
        self.recent.drain(..count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_marking_each_instant() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut busy, mut instants) = (Busy::default(), vec![false; 3_100_000]);
        let mut add = |start: u64, length: u64| {
            busy.add(start, start + length);
            instants[start as usize..][..length as usize].fill(true);
        };
        for step in 0..300_000 {
            add(step * 10 + random.u64(..5000), random.u64(..12));
        }
        // A long kernel, reported when the work beside it has been folded.
        add(0, 2_900_000);
        let marked = instants.iter().filter(|&&is_busy| is_busy).count();
        assert_eq!(busy.settle(), marked as u64);
        assert!(!busy.is_estimate);
    }

    #[test]
    fn a_very_late_span_is_an_estimate() {
        let mut busy = Busy::default();
        (0..200_000).for_each(|step| busy.add(step * 10, step * 10 + 5));
        busy.add(100, 300);
        assert!(busy.settle().abs_diff(1_000_100) <= 1);
        assert!(busy.is_estimate);
    }
}
