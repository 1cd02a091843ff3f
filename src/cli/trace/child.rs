//! Runs the command so that whoever started us cannot tell us from it.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGPIPE};
use nix::sys::prctl::{set_dumpable, set_pdeathsig};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::relay::Relay;
use crate::terminal;

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main`, so only a constructor can see what our caller chose.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        WAS_SIGPIPE_IGNORED.store(set_ignored(SIGPIPE, true), Relaxed);
    }
    note
};

pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let callers_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // Were SIGCHLD ignored, the kernel would throw the command's status away.
    let was_sigchld_ignored = set_ignored(SIGCHLD, false);
    // SAFETY: the closure makes only system calls, and takes no lock or memory.
    unsafe {
        command.pre_exec(move || {
            // SIGKILL cannot be caught and passed on.
            set_pdeathsig(Signal::SIGKILL)?;
            set_ignored(SIGCHLD, was_sigchld_ignored);
            set_ignored(SIGPIPE, WAS_SIGPIPE_IGNORED.load(Relaxed));
            Ok(callers_mask.thread_set_mask()?)
        });
    }
    let status = Relay::new().and_then(|relay| relay.serve(&mut command.spawn()?));
    callers_mask.thread_set_mask()?;
    status
}

/// Says why `run` failed, and gives the status that a shell would.
pub fn explain(program: &OsStr, error: &io::Error) -> ExitCode {
    terminal::note(format_args!("cannot run {}: {error}", program.display()));
    let is_absent = error.kind() == ErrorKind::NotFound;
    ExitCode::from(if is_absent { 127 } else { 126 })
}

/// Dies of the command's signal, or else gives its exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Our core dump would replace the command's.
    let _ = set_dumpable(false);
    set_ignored(signal, false);
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::raise(signal) };
    ExitCode::from(128 + signal as u8)
}

/// Has a signal ignored, or else given its default action. True if it was ignored before.
fn set_ignored(signal: i32, is_ignored: bool) -> bool {
    // SAFETY: neither action runs code of ours.
    unsafe { libc::signal(signal, if is_ignored { SIG_IGN } else { SIG_DFL }) == SIG_IGN }
}
