//! Runs the command so that whoever started us cannot tell us from it.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use nix::sys::prctl::{set_dumpable, set_pdeathsig};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid, getsid};

use crate::terminal;

/// Those that users and batch systems send to a job.
const PASSED_ON: [Signal; 9] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGABRT, SIGURG,
];

pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let awaited: SigSet = PASSED_ON.into_iter().chain([SIGCHLD]).collect();
    let callers_mask = awaited.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&awaited, SfdFlags::SFD_CLOEXEC)?;
    // Were it ignored, the kernel would throw the command's status away.
    restore_default(SIGCHLD);
    // SAFETY: the closure makes two system calls, and takes no lock or memory.
    unsafe {
        command.pre_exec(move || {
            // The one signal that we cannot catch and pass on.
            set_pdeathsig(SIGKILL)?;
            Ok(callers_mask.thread_set_mask()?)
        });
    }
    let mut child = command.spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if let Some(received) = signals.read_signal()? {
            let signal = Signal::try_from(received.ssi_signo as i32)?;
            let is_from_terminal = received.ssi_code == libc::SI_KERNEL;
            if signal != SIGCHLD && !(is_from_terminal && reaches_whole_job(signal)) {
                let _ = kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
    };
    // The Ctrl-C that ended the command must not end the summary, while the next one should.
    let pending = SignalFd::with_flags(&awaited, SfdFlags::SFD_NONBLOCK)?;
    pending.for_each(drop);
    callers_mask.thread_set_mask()?;
    Ok(status)
}

/// Says why `run` failed, and gives the status that a shell would.
pub fn explain(program: &OsStr, error: &io::Error) -> ExitCode {
    terminal::note(format_args!("cannot run {}: {error}", program.display()));
    let is_absent = error.kind() == ErrorKind::NotFound;
    ExitCode::from(if is_absent { 127 } else { 126 })
}

/// Whether the command has had this signal of the terminal's already.
fn reaches_whole_job(signal: Signal) -> bool {
    match signal {
        SIGHUP => getsid(None) != Ok(getpid()),
        _ => matches!(signal, SIGINT | SIGQUIT),
    }
}

/// Dies of the command's signal, or else gives its exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    if let Ok(signal) = Signal::try_from(number) {
        // Our core dump would replace the command's.
        let _ = set_dumpable(false);
        restore_default(signal);
        let _ = raise(signal);
    }
    ExitCode::from(128 + number as u8)
}

fn restore_default(which: Signal) {
    // SAFETY: the default action runs no code of ours.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}
