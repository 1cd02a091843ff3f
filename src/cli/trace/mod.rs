//! `offload trace`: runs a command with the recorder on, and summarises what it wrote.

pub mod child;
mod files;
mod openmp;
mod relay;
mod witness;

use std::env;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use offload::profiler::trace::new_run;

use crate::failure::{Failure, Outcome};
use crate::report::{Detail, Page, Selection};
use crate::{installation, report, terminal};
use files::Pattern;

const NVTX_TOOL: &str = "NVTX_INJECTION64_PATH";
const NVTX_LIBRARY: &str = "liboffload_nvtx.so";

pub const DEFAULT_OUTPUT: &str = "offload-trace.json";

const EXAMPLES: &str = "\
Examples:
  offload trace -o run.json -- ./app
  offload trace --hash -o run.json.gz -- ./app
  offload trace -o run.json -- mpirun -n 4 ./app    writes run.rank0.json and so on

The summary goes to standard error. The exit status is the command's; 127 if it was not found,
and 126 if it could not be run.";

/// Run a command, record a timeline of what its devices do, and print a summary
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the trace goes, gzipped if it ends in .gz; %r stands for the rank, %p for the process id and %h for the host
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_OUTPUT)]
    output: PathBuf,
    /// Hash what is copied, to find bytes that are sent again
    #[arg(long)]
    hash: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// A program that uses the library or OpenMP offloading, or that starts such programs
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let recording = Recording::new(&self.output, self.hash)?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        openmp::arrange(&mut command);
        recording.arrange(&mut command);
        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => return Ok(child::explain(&self.command[0], &error)),
        };
        recording.conclude(status, self.quiet, || {
            openmp::cause_of_silence(&self.command)
        });
        Ok(child::end_like(status))
    }
}

/// The traces of one run of a command.
pub struct Recording<'a> {
    output: &'a Path,
    pattern: Pattern<'a>,
    run: String,
    hashes: bool,
}

impl<'a> Recording<'a> {
    pub fn new(output: &'a Path, hashes: bool) -> Outcome<Self> {
        Ok(Self {
            output,
            pattern: Pattern::new(output)?,
            run: new_run(),
            hashes,
        })
    }

    /// Turns the recorder on in the command's processes.
    pub fn arrange(&self, command: &mut Command) {
        (command.env("OFFLOAD_TRACE", self.pattern.absolute())).env("OFFLOAD_TRACE_RUN", &self.run);
        if self.hashes {
            command.env("OFFLOAD_TRACE_HASH", "1");
        }
        // NVTX takes one tool, and the user's own comes first.
        if env::var_os(NVTX_TOOL).is_none() {
            command.envs(installation::find_library(NVTX_LIBRARY).map(|ours| (NVTX_TOOL, ours)));
        }
    }

    /// After the command: prints the summary, or why there is none.
    pub fn conclude(
        &self,
        status: ExitStatus,
        is_quiet: bool,
        cause_of_silence: impl FnOnce() -> String,
    ) {
        match &self.pattern.files_of(&self.run)[..] {
            [] => {
                let cause = (self.pattern.why_unwritable().or_else(|| early_end(status)))
                    .unwrap_or_else(cause_of_silence);
                terminal::note(format_args!("nothing was recorded: {cause}"));
                if self.output.is_file() {
                    let output = self.output.display();
                    terminal::note(format_args!("{output} is not from this run"));
                }
            }
            _ if is_quiet => {}
            // Whatever goes wrong here, the status stays the command's.
            files => _ = print_summary(files, status).map_err(Failure::report),
        }
    }
}

fn early_end(status: ExitStatus) -> Option<String> {
    let cause = "before any record was written, which may take a tenth of a second";
    status
        .signal()
        .map(|_| format!("the command ended with {status} {cause}"))
}

fn print_summary(files: &[PathBuf], status: ExitStatus) -> Outcome<()> {
    let mut summary = report::summarise(files, &Selection::default(), Detail::default())?;
    if summary
        .processes
        .iter()
        .all(|process| process.devices.is_empty())
    {
        let cause = match summary.processes.iter().all(|process| process.exited) {
            true => "no device was used".into(),
            false => early_end(status).unwrap_or(
                "a process crashed, or left by _exit, before any record was written".into(),
            ),
        };
        return Err(Failure::new(format!("nothing was recorded: {cause}")));
    }
    let mut out = BufWriter::new(io::stderr());
    writeln!(out)?;
    summary.keep_top_findings();
    summary.print(&mut Page::new(&mut out, io::stderr(), Detail::default()))?;
    if let [first, _, ..] = files {
        writeln!(out)?;
        out.flush()?;
        let (count, first) = (files.len(), first.display());
        terminal::note(format_args!("wrote {count} traces, such as {first}"));
    }
    Ok(out.flush()?)
}
