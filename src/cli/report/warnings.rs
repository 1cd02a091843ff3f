//! What a reader must know before trusting any figure.

use std::collections::BTreeSet;

use super::runs;
use super::summary::Process;

/// Starts the name of a mark by which the recorder warns of something.
const MARK_PREFIX: &str = "offload: ";
const MAX_WARNINGS: usize = 16;

#[derive(Default)]
pub struct Warnings {
    marked: BTreeSet<String>,
}

impl Warnings {
    pub fn add_mark(&mut self, name: &str) {
        if self.marked.len() < MAX_WARNINGS {
            self.marked
                .extend(name.strip_prefix(MARK_PREFIX).map(String::from));
        }
    }

    pub fn describe(self, processes: &[Process]) -> Vec<String> {
        let mixed = runs::warning(processes);
        mixed.into_iter().chain(self.marked).collect()
    }
}
