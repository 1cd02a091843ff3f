//! Tells a signal that was sent to the whole job from one that was sent to the wrapper alone.
//!
//! The kernel does not say which it was. So an idle process in our process group keeps every signal
//! blocked, and a signal that is pending there has reached the command too. That process is `cat`,
//! and not a copy of this program, since `pkill offload` must not hit it.

use std::fs;
use std::process::{Child, Command, Stdio};

/// A set of signals, as the kernel prints one.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Signals(u64);

impl Signals {
    pub fn contains(self, signal: i32) -> bool {
        self.0 >> (signal - 1) & 1 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Where no process can be started, the witness sees nothing, and every signal is passed on.
pub struct Witness(Option<Child>);

impl Witness {
    /// The caller has all signals blocked, and the process inherits that. It ends when its input does.
    pub fn start() -> Self {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self(cat.spawn().ok())
    }

    pub fn pending(&self) -> Signals {
        let read = |process: &Child| {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
            let mask = status
                .lines()
                .find_map(|line| line.strip_prefix("ShdPnd:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        };
        Signals(self.0.as_ref().and_then(read).unwrap_or(0))
    }

    /// Moves the pending signals into `seen`. False if there were none.
    pub fn take_pending(&mut self, seen: &mut Signals) -> bool {
        if self.pending().is_empty() {
            return false;
        }
        // Only a new process has none pending. It starts first, so that no signal goes unseen.
        let old = std::mem::replace(self, Self::start());
        seen.0 |= old.pending().0;
        true
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(process) = &mut self.0 {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
