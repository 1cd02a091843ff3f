//! `offload run`: runs an OpenMP program on our runtime, in place of LLVM's libomptarget.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::failure::{Failure, Outcome};
use crate::program::{self, Program, prepend};
use crate::trace::{DEFAULT_OUTPUT, Recording, child};
use crate::{installation, terminal};

/// Under the folder of libraries.
const FOLDER: &str = "offload/omptarget";
const RUNTIME: &str = "liboffload_omp.so";
/// Starts the name of an empty library that has one of libomptarget's sonames.
const PLACEHOLDER: &str = "placeholder-";

const EXAMPLES: &str = "\
Examples:
  clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu app.c -o app
  offload run -- ./app
  offload run --trace run.json -- ./app

The exit status is the command's; 127 if it was not found, and 126 if it could not be run.";

/// Run an OpenMP program on this library's runtime, in place of LLVM's libomptarget
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("recording").multiple(true))]
pub struct Args {
    /// Record a timeline there, and print a summary, as `offload trace` does
    #[arg(long, value_name = "FILE", group = "recording")]
    #[arg(default_value_if("hash", "true", DEFAULT_OUTPUT))]
    trace: Option<PathBuf>,
    /// Hash what is copied, to find bytes that are sent again; it implies a trace
    #[arg(long, group = "recording")]
    hash: bool,
    /// Print no summary of the trace
    #[arg(short, long, requires = "recording")]
    quiet: bool,
    /// Load the runtime into every process, which beats the RPATH of programs and libraries that
    /// the command line does not name
    #[arg(long)]
    preload: bool,
    /// A program from clang 19 to 23 or flang 22, or one that starts such programs
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let folder = find_folder()?;
        let programs = Program::all_in(&self.command);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        prepend(&mut command, "LD_LIBRARY_PATH", folder.as_os_str());
        if self.preload || programs.iter().any(Program::ignores_library_path) {
            prepend(&mut command, "LD_PRELOAD", &preloads(&folder)?);
        }
        // Each process that gets the runtime adds a line. Without the file the program still runs.
        let receipt = NamedTempFile::with_prefix("offload-run-").ok();
        if let Some(receipt) = &receipt {
            command.env("OFFLOAD_RUN_RECEIPT", receipt.path());
        }
        let recording = (self.trace.as_deref())
            .map(|file| Recording::new(file, self.hash))
            .transpose()?;
        if let Some(recording) = &recording {
            recording.arrange(&mut command);
        }

        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => return Ok(child::explain(&self.command[0], &error)),
        };
        let is_empty = |file: NamedTempFile| file.as_file().metadata().is_ok_and(|m| m.len() == 0);
        if receipt.is_some_and(is_empty) {
            let cause = program::why_not_served(&programs, &folder);
            terminal::note(format_args!("the command did not get our runtime: {cause}"));
        }
        if let Some(recording) = recording {
            recording.conclude(status, self.quiet, || "no process used a device".into());
        }
        Ok(child::end_like(status))
    }
}

fn find_folder() -> Outcome<PathBuf> {
    let runtime = Path::new(FOLDER).join(RUNTIME);
    let Some(mut folder) = installation::find_library(&runtime) else {
        let cause = "not in the folder of libraries that was installed with this command";
        return Err(Failure::about(&runtime, cause));
    };
    folder.pop();
    match folder.to_string_lossy().contains([':', ';']) {
        true => Err(Failure::about(&folder, "a library path cannot hold : or ;")),
        false => Ok(folder),
    }
}

/// The runtime, and the placeholders that keep LLVM's from being loaded beside it. They go by bare
/// names, since the loader would split a path at its spaces.
fn preloads(folder: &Path) -> Outcome<OsString> {
    let mut list = OsString::from(RUNTIME);
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name.to_string_lossy().starts_with(PLACEHOLDER) {
            list.extend([":".as_ref(), &*name]);
        }
    }
    Ok(list)
}
