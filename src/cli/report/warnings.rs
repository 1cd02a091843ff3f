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
    /// How many ranks the processes say that their runs had.
    rank_counts: BTreeSet<u32>,
}

impl Warnings {
    pub fn add_mark(&mut self, name: &str) {
        if self.marked.len() < MAX_WARNINGS {
            self.marked
                .extend(name.strip_prefix(MARK_PREFIX).map(String::from));
        }
    }

    pub fn add_process(&mut self, rank: Option<u32>, rank_count: Option<u32>, run: &str) {
        self.rank_counts.extend(rank_count);
        self.runs.entry(rank).or_default().insert(run.into());
    }

    /// How many runs the processes must come from.
    fn run_count(&self) -> usize {
        let mut ranks_by_run: BTreeMap<&str, usize> = BTreeMap::new();
        for run in self
            .runs
            .iter()
            .filter(|(rank, _)| rank.is_some())
            .flat_map(|(_, runs)| runs)
        {
            *ranks_by_run.entry(run).or_default() += 1;
        }
        // Ranks that no one wrapper started each name a run of their own. Their runs count only if
        // a rank is repeated, or if the ranks disagree about their number.
        let is_wrapped = ranks_by_run.values().any(|&ranks| ranks > 1);
        let named = if is_wrapped { ranks_by_run.len() } else { 0 };
        let repeats = self.runs.values().map(BTreeSet::len);
        repeats.fold(named.max(self.rank_counts.len()), usize::max)
    }

    pub fn describe(self) -> Vec<String> {
        let runs = self.run_count();
        let hint = match self.runs.len() {
            1 => "--compare sets two runs side by side",
            _ => "some files may be left over from an earlier run with more ranks",
        };
        let mixed = (runs > 1).then(|| {
            format!("these processes come from {runs} different runs, and are added up; {hint}")
        });
        mixed.into_iter().chain(self.marked).collect()
    }
}
