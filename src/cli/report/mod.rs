//! `offload report`: what to fix and what the devices did, from the traces of one or many processes.
//!
//! The reader streams events into a tally. That keeps sums, and hands each span to the analysis,
//! which puts spans in order for the findings. Text, JSON and CSV are made from the summary.

mod analysis;
mod busy;
mod compact;
mod compare;
mod csv;
mod device;
mod draft;
mod event;
mod findings;
mod limits;
mod merge;
mod names;
mod operation;
mod places;
mod process;
mod progress;
mod ranks;
mod reader;
mod runs;
mod scanner;
mod selection;
mod sites;
mod source;
mod summary;
mod tally;
mod text;
mod totals;
mod warnings;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use crate::failure::Outcome;
use crate::{output, terminal};
use compare::Comparison;
use limits::Omissions;
use progress::Progress;
pub use selection::Selection;
use summary::Summary;
use tally::Tally;
pub use text::{Detail, Page};

const EXAMPLES: &str = "\
Examples:
  offload report run.json
  offload report --range solve --all run.json.gz
  offload report --from 1.5s --to 2s --csv=lines run.json
  offload report --compare before.json after.json
  offload report --merge all.json run.rank*.json";

/// Summarise traces: what to fix, and the time by kernel, range, source line, stream and rank
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces from `offload trace`, `offload run` or OFFLOAD_TRACE, plain or gzipped
    #[arg(required_unless_present = "compare", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    /// Print one whole table as CSV: that of kernels, unless another is named
    #[arg(long, value_name = "TABLE", conflicts_with = "json")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "kernels")]
    csv: Option<csv::TableName>,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    selection: Selection,
    /// Show what changed between two traces
    #[arg(long, num_args = 2, value_names = ["BEFORE", "AFTER"], action = clap::ArgAction::Set)]
    #[arg(conflicts_with_all = ["files", "merge"])]
    compare: Vec<PathBuf>,
    /// Also write one timeline of all the traces, on wall-clock time; gzipped if it ends in .gz
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,
    /// Let --merge replace a file
    #[arg(long, requires = "merge")]
    force: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut out = terminal::stdout();
        match &self.compare[..] {
            [before, after] => self.print_comparison(before, after, &mut out)?,
            _ => self.print_summary(&mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn print_summary(&self, out: &mut impl Write) -> Outcome<()> {
        if self.csv.is_some() {
            csv::refuse_table_as_file(&self.files)?;
        }
        if let Some(merged) = &self.merge {
            merge::check(&self.files, merged)?;
            if !self.force {
                output::refuse_existing(merged)?;
            }
        }
        let mut summary = summarise(&self.files, &self.selection, self.detail)?;
        if let Some(merged) = &self.merge {
            merge::write(&self.files, &summary.processes, merged)?;
        }
        if let Some(table) = self.csv {
            note_warnings("", &summary);
            return summary.print_csv(table, out);
        } else if !self.detail.all {
            summary.keep_top_findings();
        }
        match self.json {
            true => terminal::print_json(&summary),
            false => Ok(summary.print(&mut Page::new(out, io::stdout(), self.detail))?),
        }
    }

    fn print_comparison(
        &self,
        before: &PathBuf,
        after: &PathBuf,
        out: &mut impl Write,
    ) -> Outcome<()> {
        let summary = |file| summarise(slice::from_ref(file), &self.selection, self.detail);
        let comparison = Comparison::new(summary(before)?, summary(after)?);
        match (self.json, self.csv) {
            (true, _) => terminal::print_json(&comparison),
            (_, Some(_)) => {
                note_warnings("before: ", &comparison.before);
                note_warnings("after: ", &comparison.after);
                csv::print(&comparison.changes, out)
            }
            _ => Ok(comparison.print(&mut Page::new(out, io::stdout(), self.detail))?),
        }
    }
}

/// CSV has no place for warnings, so they go to standard error.
fn note_warnings(prefix: &str, summary: &Summary) {
    for warning in summary.warnings.iter().chain(&summary.left_out) {
        terminal::note(format_args!("{prefix}{warning}"));
    }
}

pub fn summarise(files: &[PathBuf], selection: &Selection, detail: Detail) -> Outcome<Summary> {
    let mut omissions = Omissions::default();
    let scopes = selection.survey(files, &mut omissions)?;
    let (mut tally, mut progress) = (
        Tally::new(scopes, omissions, detail.all),
        Progress::new("reading", files),
    );
    for file in files {
        let ending = reader::read(file, &mut tally, &mut progress)?;
        tally.end_file(file, ending)?;
    }
    Ok(tally.into_summary())
}
