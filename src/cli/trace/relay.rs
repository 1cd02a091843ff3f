//! Passes the wrapper's signals on to the command, unless the command has had them too.

use std::io;
use std::os::fd::AsFd;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use libc::signalfd_siginfo as Received;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::witness::{Signals, Witness};

/// A batch system may signal a job's processes one by one, and has this long to reach the witness.
const SPREAD: Duration = Duration::from_millis(20);
/// A signal that only the witness got is forgotten within this many milliseconds.
const TIDY_PERIOD: u16 = 1000;

pub struct Relay {
    signals: SignalFd,
    witness: Witness,
    /// The signals that came before there was a command to get them.
    early: Vec<Received>,
    /// The job was asked to stop with this signal, and the wrapper does so when the command has.
    stop: Option<Signal>,
}

impl Relay {
    /// For a caller that has all signals blocked, and starts the command next.
    pub fn new() -> io::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let mut relay = Self {
            signals: SignalFd::with_flags(&SigSet::all(), flags)?,
            witness: Witness::start(),
            early: Vec::new(),
            stop: None,
        };
        relay.early = relay.receive();
        Ok(relay)
    }

    /// Passes signals on until the command ends.
    pub fn serve(mut self, command: &mut Child) -> io::Result<ExitStatus> {
        let pid = Pid::from_raw(command.id() as i32);
        self.early.iter().for_each(|signal| send(pid, signal));
        loop {
            self.pass_on(pid);
            if let Some(status) = command.try_wait()? {
                // The Ctrl-C that ended the command must not end the summary, while the next one should.
                drop(self.witness);
                self.signals.for_each(drop);
                return Ok(status);
            }
            self.stop_with(pid)?;
            let mut readable = [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut readable, TIDY_PERIOD);
        }
    }

    /// The signals that are waiting, less the kernel's news of our own children.
    fn receive(&mut self) -> Vec<Received> {
        let is_news = |signal: &Received| number(signal) == libc::SIGCHLD && signal.ssi_code > 0;
        (&mut self.signals)
            .filter(|signal| !is_news(signal))
            .collect()
    }

    fn pass_on(&mut self, command: Pid) {
        let (mut received, mut seen) = (self.receive(), Signals::default());
        if received
            .iter()
            .any(|signal| !self.witness.pending().contains(number(signal)))
        {
            std::thread::sleep(SPREAD);
        }
        while self.witness.take_pending(&mut seen) {
            received.extend(self.receive());
        }
        let shares_group = getpgid(Some(command)) == Ok(getpgrp());
        for signal in &received {
            if !(shares_group && seen.contains(number(signal))) {
                send(command, signal);
            }
            match Signal::try_from(number(signal)) {
                Ok(stop @ (Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU)) => {
                    self.stop = Some(stop)
                }
                Ok(Signal::SIGCONT) => self.stop = None,
                _ => {}
            }
        }
    }

    /// Stops if the command has, since the wrapper is all that a shell watches.
    fn stop_with(&mut self, command: Pid) -> io::Result<()> {
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let has_stopped = || matches!(waitid(Id::Pid(command), flags), Ok(WaitStatus::Stopped(..)));
        if let Some(signal) = self.stop.take_if(|_| has_stopped()) {
            raise(signal)?;
            SigSet::from(signal).thread_unblock()?;
            SigSet::from(signal).thread_block()?;
        }
        Ok(())
    }
}

/// A plain number, since nix has no names for real-time signals.
fn number(signal: &Received) -> i32 {
    signal.ssi_signo as i32
}

fn send(to: Pid, signal: &Received) {
    let sival_ptr = std::ptr::without_provenance_mut(signal.ssi_ptr as usize);
    // SAFETY: neither call follows a pointer; the value only travels with the signal.
    unsafe {
        match signal.ssi_code {
            libc::SI_QUEUE => {
                libc::sigqueue(to.as_raw(), number(signal), libc::sigval { sival_ptr })
            }
            _ => libc::kill(to.as_raw(), number(signal)),
        }
    };
}
