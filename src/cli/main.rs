//! The `offload` command. Each subcommand is a module with an `Args` and its `run`.

mod check;
mod coverage;
mod devices;
mod extract;
mod failure;
mod input;
mod inspect;
mod installation;
mod library;
mod manual;
mod output;
mod pack;
mod program;
mod report;
mod run;
mod table;
mod terminal;
mod trace;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Outcome;

const EXAMPLES: &str = "\
Examples:
  offload inspect libkernels.so               list the device images in a file
  offload inspect --for sm_90 libkernels.so   say whether it runs on an sm_90 device
  offload extract -o images libkernels.so     write each image to a file
  offload pack -o saxpy.bin --image saxpy.ptx
  offload devices                             list the devices, and why a backend has none
  offload check                               run the conformance checks on each device
  offload run -- ./app                        run an OpenMP program on our own runtime
  offload trace -o run.json -- ./app          record a timeline, and print a summary
  offload report run.json                     print the summary of a trace

Exit status: 0 done, 1 failed, 2 wrong usage; `run` and `trace` pass on their command's.";

/// Look into device binaries, devices and traces of offloading programs
#[derive(Parser)]
#[command(name = "offload", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// A subcommand's help is the comment on its `Args`.
#[derive(Subcommand)]
enum Command {
    Inspect(inspect::Args),
    Extract(extract::Args),
    Pack(pack::Args),
    Devices(devices::Args),
    Check(check::Args),
    Run(run::Args),
    Trace(trace::Args),
    Report(report::Args),
    Completions(manual::Completions),
    Man(manual::Man),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Inspect(args) => args.run(),
            Self::Extract(args) => args.run(),
            Self::Pack(args) => args.run(),
            Self::Devices(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Trace(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
    }
}

fn main() -> ExitCode {
    let outcome = Cli::parse().command.run();
    outcome.unwrap_or_else(failure::Failure::report)
}
