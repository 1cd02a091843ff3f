//! `offload check`: the one conformance suite, which every backend runs.

mod bench;
mod images;
mod kernels;
mod memory;
mod profiling;
mod streams;

use std::ffi::CStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::devices::Backends;
use crate::failure::{Failure, Outcome};
use crate::table::Table;
use crate::terminal::{self, Escaped};
use bench::{Bench, Problem, Verdict};

const EXAMPLES: &str = "\
The kernels are built in for NVIDIA, and compiled on the spot for the host (cc) and AMD (clang).
A device whose triple ends in -opencl gets them as OpenCL C.

A check is skipped if it needs something that a device may lack, and the device says UNSUPPORTED.
A backend of your own that has no device counts as one skipped check.

Examples:
  offload check                            every device
  offload check --device 0 --only fills
  offload check --backend ./libmine.so --kernels mine.bin";

const BUILT_IN_BACKENDS: [&CStr; 3] = [c"cuda", c"hip", c"host"];

type Check = (&'static str, fn(&Bench) -> Verdict);

/// Run the conformance checks on each device
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the device with this number in `offload devices`
    #[arg(long, value_name = "NUMBER")]
    device: Option<i32>,
    /// Only the checks whose names hold this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Take the kernels from this binary, in place of compiling them
    #[arg(long, value_name = "FILE")]
    kernels: Option<PathBuf>,
    /// Print the kernels' source, to compile for --kernels
    #[arg(long, exclusive = true)]
    print_kernels: bool,
    /// Count a skipped check as a failure
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    backends: Backends,
}

#[derive(Default)]
struct Score {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut out = terminal::stdout();
        if self.print_kernels {
            out.write_all(images::SOURCE.as_bytes())?;
            return Ok(out.flush().map(|()| ExitCode::SUCCESS)?);
        }
        let only = self.only.as_deref().unwrap_or_default();
        let checks = Vec::from_iter(all_checks().filter(|(name, _)| name.contains(only)));
        if checks.is_empty() {
            return Err(Failure::new(format!("no check's name holds {only:?}")));
        }
        let read =
            |path: &PathBuf| std::fs::read(path).map_err(|error| Failure::about(path, error));
        let given = self.kernels.as_ref().map(read).transpose()?;
        let runtime = self.backends.start()?;
        let (mut score, mut has_device) = (Score::default(), false);
        for backend in runtime.backends() {
            let is_added = !BUILT_IN_BACKENDS.contains(&&*backend.name);
            if let Some(reason) = backend.reason.as_ref().filter(|_| is_added) {
                let (name, reason) = (backend.name.to_string_lossy(), reason.to_string_lossy());
                writeln!(out, "backend {name}: SKIPPED: {}", Escaped(&reason))?;
                score.skipped += 1;
            }
        }
        for device in runtime.devices() {
            let info = device.info()?;
            if self.device.is_some_and(|number| number != info.number) {
                continue;
            }
            has_device = true;
            let (number, own) = (info.number, &info.properties);
            writeln!(
                out,
                "device {number}: {} ({})",
                Escaped(&own.name),
                own.backend
            )?;
            // So that it is known which device it was, should the driver bring us down.
            out.flush()?;
            let image = given.clone().map_or_else(|| images::for_device(own), Ok);
            let bench = Bench {
                device,
                all_devices: runtime.devices(),
                info,
                image,
            };
            run_checks(&checks, &bench, &mut score).print(&mut out)?;
        }
        let Score {
            passed,
            failed,
            skipped,
        } = score;
        if !has_device {
            out.flush()?;
            return Err(Failure::new(
                "there is no such device; see `offload devices`",
            ));
        }
        writeln!(out, "{passed} passed, {failed} failed, {skipped} skipped")?;
        out.flush()?;
        Ok(ExitCode::from(u8::from(
            failed > 0 || self.strict && skipped > 0,
        )))
    }
}

fn all_checks() -> impl Iterator<Item = &'static Check> {
    let groups = [
        streams::CHECKS,
        memory::CHECKS,
        kernels::CHECKS,
        profiling::CHECKS,
    ];
    groups.into_iter().flatten()
}

fn run_checks(checks: &[&Check], bench: &Bench, score: &mut Score) -> Table<3> {
    let mut table = Table::new(["check", "result", "why"]);
    for (name, check) in checks {
        let (count, result, why) = match check(bench) {
            Ok(()) => (&mut score.passed, "ok", String::new()),
            Err(Problem::DoesNotApply) => continue,
            Err(Problem::Skipped(why)) => (&mut score.skipped, "SKIPPED", why),
            Err(Problem::Failed(why)) => (&mut score.failed, "FAILED", why),
        };
        *count += 1;
        table.row([name.to_string(), result.into(), why]);
    }
    table
}
