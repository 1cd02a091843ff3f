//! `offload run`: runs an OpenMP program on our runtime, in place of LLVM's libomptarget.

mod preloads;
mod receipt;
mod sanitize;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::failure::{Failure, Outcome};
use crate::program::{self, Program, prepend};
use crate::trace::{DEFAULT_OUTPUT, Recording, child};
use crate::{installation, terminal};
use preloads::{Preloads, RUNTIME};
use receipt::Receipt;

/// Under the folder of libraries.
const FOLDER: &str = "offload/omptarget";

/// crates/openmp/allocators.c, in that folder.
const ALLOCATORS: &str = "liboffload_allocators.so";

const EXAMPLES: &str = "\
Examples:
  clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu app.c -o app
  offload run -- ./app
  offload run --sanitize -- ./app
  offload run --trace run.json -- ./app

The exit status is the command's; 127 if it was not found, and 126 if it could not be run.
If the command succeeds but the sanitizer fails it, the status is 1.";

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
    /// A program from clang 18 to 23 or flang 22, or one that starts such programs
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    sanitize: sanitize::Options,
}

impl Args {
    pub fn run(self) -> Outcome {
        let folder = find_folder()?;
        let mut programs = Program::all_in(&self.command);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        prepend(&mut command, "LD_LIBRARY_PATH", folder.as_os_str());
        // Such a command may start libomp from one module, and load the runtime with a later one.
        if !programs.iter().any(Program::needs_libomptarget) {
            prepend(
                &mut command,
                "OMP_TOOL_LIBRARIES",
                folder.join(ALLOCATORS).as_os_str(),
            );
        }
        let wants_preloads = self.preload || programs.iter().any(Program::ignores_library_path);
        if wants_preloads {
            programs.iter_mut().for_each(Program::add_indirect_needs);
        }
        // A preloaded runtime would take the calls that are meant for any other libomptarget too.
        let unserved = programs
            .iter()
            .find_map(|program| program.why_unserved(&folder));
        let is_preloaded = wants_preloads && unserved.is_none();
        let preloads = is_preloaded
            .then(|| Preloads::give_to(&mut command, &folder))
            .transpose()?;
        let receipt = Receipt::give_to(&mut command);
        let recording = (self.trace.as_deref())
            .map(|file| Recording::new(file, self.hash))
            .transpose()?;
        if let Some(recording) = &recording {
            recording.arrange(&mut command);
        }
        let sanitizer = self.sanitize.arrange(&mut command)?;

        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => return Ok(child::explain(&self.command[0], &error)),
        };
        // Dying of the command's signal would leave the preloads' link behind.
        drop(preloads);
        let is_unserved = receipt.ends_unsigned();
        if is_unserved {
            let cause = unserved
                .unwrap_or_else(|| program::why_not_served(&programs, &folder, is_preloaded));
            terminal::note(format_args!("the command did not get our runtime: {cause}"));
        } else if let Some(cause) = unserved {
            terminal::note(format_args!("{cause}"));
        }
        if let Some(recording) = recording {
            recording.conclude(status, self.quiet, || "no process used a device".into());
        }
        let has_passed = match sanitizer {
            // A run that was not checked must not pass for a clean one.
            Some(_) if is_unserved => false,
            Some(sanitizer) => sanitizer.conclude(status.success())?,
            None => true,
        };
        Ok(match status.success() && !has_passed {
            true => ExitCode::FAILURE,
            false => child::end_like(status),
        })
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
