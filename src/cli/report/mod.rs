//! `offload report`: what the devices did, from the traces of one or many processes.

mod busy;
mod device;
mod event;
mod merge;
mod progress;
mod ranks;
mod reader;
mod scanner;
mod summary;
mod tally;
mod text;
mod totals;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::failure::Outcome;
use crate::{output, terminal};
use progress::Progress;
use summary::Summary;
use tally::Tally;

const EXAMPLES: &str = "\
Examples:
  offload report run.json
  offload report --json run.json
  offload report --merge all.json run.rank*.json";

/// Summarise traces: kernels, copies, memory, how busy each device was, and imbalance between ranks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces from `offload trace` or OFFLOAD_TRACE
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    /// Also write one timeline of all the traces, on wall-clock time
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,
    /// Let --merge replace a file
    #[arg(long, requires = "merge")]
    force: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        if let Some(merged) = &self.merge {
            merge::check(&self.files, merged)?;
            if !self.force {
                output::refuse_existing(merged)?;
            }
        }
        let summary = summarise(&self.files)?;
        if let Some(merged) = &self.merge {
            merge::write(&self.files, &summary.processes, merged)?;
        }
        if self.json {
            terminal::print_json(&summary)?;
        } else {
            let mut out = terminal::stdout();
            summary.print(&mut out)?;
            out.flush()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn summarise(files: &[PathBuf]) -> Outcome<Summary> {
    let (mut tally, mut progress) = (Tally::default(), Progress::new("reading", files));
    for file in files {
        let ending = reader::read(file, &mut tally, &mut progress)?;
        tally.end_file(file, ending)?;
    }
    Ok(tally.into_summary())
}
