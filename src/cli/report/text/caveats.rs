//! What makes the figures less than the whole truth.

use std::io;

use super::page::Page;
use crate::report::summary::{Process, Summary};
use crate::terminal::count_of;

const MAX_SHOWN: usize = 20;

impl Summary {
    pub(super) fn print_caveats(&self, title: &str, page: &mut Page) -> io::Result<()> {
        let mut caveats = self.left_out.clone();
        for pair in self.ranks.windows(2) {
            caveats.push(match (pair[0].rank + 1, pair[1].rank - 1) {
                (first, last) if first == last => format!("rank {first}: no trace was given"),
                (first, last) if first < last => {
                    format!("ranks {first} to {last}: no trace was given")
                }
                _ => continue,
            });
        }
        for process in &self.processes {
            let label = self.label(process);
            let colon = if label.is_empty() { "" } else { ": " };
            caveats.extend(
                process
                    .caveats()
                    .map(|caveat| format!("{label}{colon}{caveat}")),
            );
        }
        if !caveats.is_empty() {
            page.title(title)?;
        }
        let shown = if page.detail.all {
            usize::MAX
        } else {
            MAX_SHOWN
        };
        for caveat in caveats.iter().take(shown) {
            page.paragraph("  ", caveat)?;
        }
        page.more(caveats.len().saturating_sub(shown))
    }
}

impl Process {
    fn caveats(&self) -> impl Iterator<Item = String> {
        let ending = match (self.cut_short, self.exited) {
            (true, _) => Some("the file is cut short; this is what it holds up to there"),
            (_, false) => {
                Some("the trace ends before the process's exit, so the last work may be missing")
            }
            _ => None,
        };
        let counts = [
            (
                self.dropped,
                "record",
                "dropped; the figures leave them out, and some findings are not judged",
            ),
            (
                self.failed,
                "operation",
                "failed; the figures leave them out",
            ),
            (
                self.untimed,
                "operation",
                "could not be timed; they are counted, and add no time",
            ),
        ];
        let counts = counts.into_iter().filter(|&(count, ..)| count != 0);
        let counts =
            counts.map(|(count, noun, what)| format!("{} {what}", count_of(count as usize, noun)));
        ending.map(String::from).into_iter().chain(counts)
    }
}
