//! What a reader must know before trusting any figure.

use std::collections::{BTreeMap, BTreeSet};

/// Starts the name of a mark by which the recorder warns of something.
const MARK_PREFIX: &str = "offload: ";
const MAX_WARNINGS: usize = 16;

#[derive(Default)]
pub struct Warnings {
    marked: BTreeSet<String>,
    /// The runs that have a process of each rank.
    runs: BTreeMap<Option<u32>, BTreeSet<String>>,
}

impl Warnings {
    pub fn add_mark(&mut self, name: &str) {
        if self.marked.len() < MAX_WARNINGS {
            self.marked
                .extend(name.strip_prefix(MARK_PREFIX).map(String::from));
        }
    }

    pub fn add_process(&mut self, rank: Option<u32>, run: &str) {
        self.runs.entry(rank).or_default().insert(run.into());
    }

    pub fn describe(self) -> Vec<String> {
        // Ranks that no wrapper started are each a run of their own, so only a repeat tells.
        let runs = self
            .runs
            .values()
            .map(BTreeSet::len)
            .max()
            .filter(|&runs| runs > 1);
        let mixed = runs.map(|runs| {
            format!("these processes come from {runs} different runs, and are added up; --compare sets two runs side by side")
        });
        mixed.into_iter().chain(self.marked).collect()
    }
}
