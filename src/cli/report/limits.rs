//! What bounds the report's memory, and what is said when a trace goes past it.
//!
//! Hash tables double when they are seven eighths full, so their limits stay just below that.

use std::collections::BTreeSet;

pub const MAX_NAME_BYTES: usize = 24 << 20;
pub const MAX_SITE_BYTES: usize = 12 << 20;
pub const MAX_DURATION_CLASSES: usize = 110_000;
pub const MAX_LISTED_BLOCKS: usize = 100_000;
pub const MAX_STREAMS: usize = 28_000;
pub const MAX_FINDING_PLACES: usize = 28_000;
pub const MAX_SURVEYED_RANGES: usize = 1 << 21;

/// These are shared by the processes whose events are mixed in a file.
#[derive(Clone, Copy)]
pub struct Room {
    /// Operations that wait to be put in order.
    pub reordered: usize,
    /// Entries in each table of blocks, copies or ranges.
    pub entries: usize,
}

impl Room {
    pub fn for_one_of(processes: usize) -> Self {
        Self {
            reordered: ((1 << 17) / processes).max(16),
            entries: (57_000 / processes).max(16),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    Names,
    Sites,
    Medians,
    ListedBlocks,
    Streams,
    Ranges,
    SurveyedRanges,
    Blocks,
    History,
    Findings,
    LateOperations,
}

#[derive(Default)]
pub struct Omissions(BTreeSet<LeftOut>);

impl Omissions {
    #[cold]
    pub fn note(&mut self, what: LeftOut) {
        self.0.insert(what);
    }

    pub fn describe(&self) -> Vec<String> {
        let describe = |what: &LeftOut| match what {
            LeftOut::Names => "too many kernel names: the later ones are added up as one",
            LeftOut::Sites => "too many source lines and range names: the later ones have no place",
            LeftOut::Medians => "too many different durations: some kernels have no median",
            LeftOut::ListedBlocks => {
                "too many live blocks to list: the later ones are in the totals only"
            }
            LeftOut::Streams => {
                "too many streams, or too much on them at once: their table is partial"
            }
            LeftOut::Ranges => "too many ranges at once: some lack their work",
            LeftOut::SurveyedRanges => {
                "too many ranges: --range missed the work in some inner ones"
            }
            LeftOut::Blocks => "too many live blocks: findings about the later ones may be missed",
            LeftOut::History => "too much different data: repeats that lie far apart may be missed",
            LeftOut::Findings => "findings in too many places: the later places are missed",
            LeftOut::LateOperations => {
                "some work was recorded very late: overlap is partial, and unused copies, idle \
                 gaps and lack of overlap are not judged"
            }
        };
        self.0.iter().map(|what| describe(what).into()).collect()
    }
}
