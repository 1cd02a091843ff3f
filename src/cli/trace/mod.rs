//! `offload trace`: runs a command with the recorder on, and summarises what it wrote.

mod child;
mod files;
mod openmp;

use std::env;
use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use offload::profiler::trace::new_run;

use crate::failure::{Failure, Outcome};
use crate::{report, terminal};
use files::Pattern;

const EXAMPLES: &str = "\
Examples:
  offload trace -o run.json -- ./app
  offload trace -o run.json -- mpirun -n 4 ./app    writes run.rank0.json and so on

The summary goes to standard error. The exit status is the command's; 127 if it was not found,
and 126 if it could not be run.";

/// Run a command, record a timeline of what its devices do, and print a summary
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the trace goes; %r stands for the rank, %p for the process id and %h for the host
    #[arg(short, long, value_name = "FILE", default_value = "offload-trace.json")]
    output: PathBuf,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// A program that uses the library or OpenMP offloading, or that starts such programs
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (pattern, run, tool) = (Pattern::new(&self.output)?, new_run(), openmp::find_tool());
        let mut command = Command::new(&self.command[0]);
        (command.args(&self.command[1..]))
            .env("OFFLOAD_TRACE", pattern.absolute())
            .env("OFFLOAD_TRACE_RUN", &run)
            .env(openmp::TOOLS, openmp::tool_list(tool.as_deref()));
        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => {
                let program = self.command[0].display();
                terminal::note(format_args!("cannot run {program}: {error}"));
                let is_absent = error.kind() == ErrorKind::NotFound;
                return Ok(ExitCode::from(if is_absent { 127 } else { 126 }));
            }
        };
        match &pattern.files_of(&run)[..] {
            [] => self.explain_silence(tool.is_some()),
            _ if self.quiet => {}
            // Whatever goes wrong here, the status stays the command's.
            files => _ = print_summary(files).map_err(Failure::report),
        }
        Ok(child::end_like(status))
    }

    fn explain_silence(&self, has_tool: bool) {
        let tools = env::var_os("OMP_TOOL").unwrap_or_default();
        let cause = if tools.eq_ignore_ascii_case("disabled") {
            "OMP_TOOL=disabled keeps OpenMP programs from being traced".into()
        } else if has_tool {
            "no process wrote a trace; it takes the library, or OpenMP offloading".into()
        } else {
            let tool = openmp::TOOL;
            format!("no process wrote a trace; OpenMP programs need {tool}, which was not found")
        };
        terminal::note(format_args!("nothing was recorded: {cause}"));
        if self.output.is_file() {
            let output = self.output.display();
            terminal::note(format_args!("{output} is not from this run"));
        }
    }
}

fn print_summary(files: &[PathBuf]) -> Outcome<()> {
    let summary = report::summarise(files)?;
    if summary
        .processes
        .iter()
        .all(|process| process.devices.is_empty())
    {
        return Err(Failure::new("nothing was recorded: no device was used"));
    }
    let mut out = BufWriter::new(io::stderr());
    writeln!(out)?;
    summary.print(&mut out)?;
    if let [first, _, ..] = files {
        writeln!(out)?;
        out.flush()?;
        let (count, first) = (files.len(), first.display());
        terminal::note(format_args!("wrote {count} traces, such as {first}"));
    }
    Ok(out.flush()?)
}
