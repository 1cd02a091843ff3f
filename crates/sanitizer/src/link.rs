//! Starting a worker, and talking to it.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use offload_support::loaded::Loaded;
use serde::de::DeserializeOwned;

use crate::protocol::{Access, Channel, Report, Request, Ruling, Setup, Statement};

/// It lies beside the runtime.
const WORKER: &str = "sanitizer-worker";

/// The worker program, with none of the tools and settings that are meant for the program.
pub fn worker_command() -> Command {
    let runtime = Loaded::holding(worker_command as *const () as usize);
    let mut command = Command::new(
        runtime
            .map(|own| own.path)
            .unwrap_or_default()
            .with_file_name(WORKER),
    );
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"OFFLOAD_") {
            command.env_remove(name);
        }
    }
    command.env_remove("LD_PRELOAD").env("OMP_TOOL", "disabled");
    command
}

/// Answers a worker's questions while it serves a request. An error ends the worker.
pub trait Judge {
    fn fault(&mut self, address: usize, access: Access) -> Result<Ruling>;
    fn call(&mut self, address: usize, statement: Option<Statement>) -> Result<Ruling>;
    fn doubt(&mut self, access: Access, is_overwritten: bool) -> Ruling;
    fn exit(&mut self, status: i32) -> anyhow::Error;
    fn crash(&mut self, signal: i32, statement: Option<Statement>) -> anyhow::Error;
}

/// A worker ends as soon as the program's end of the channel is closed.
pub struct Link(Channel);

impl Link {
    pub fn start(setup: &Setup) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = worker_command();
        let starting = format!("starting {}", command.get_program().display());
        // The worker leaves its first process at once, so that the program's `wait` never meets it.
        let _ = command
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .context(starting.clone())?
            .wait();
        drop(command);
        let channel = Channel(ours);
        channel.send(setup).context(starting.clone())?;
        match channel.receive().context(starting.clone())? {
            Report::<()>::Failed(why) => bail!("{starting}: {why}"),
            _ => Ok(Self(channel)),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.0.as_raw_fd()
    }

    pub fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        judge: &mut impl Judge,
    ) -> Result<T> {
        let died = |_| {
            anyhow!(
                "the device's worker process has ended: it was killed, or a kernel has overflowed its stack"
            )
        };
        self.0.send(request).map_err(died)?;
        loop {
            let ruling = match self.0.receive().map_err(died)? {
                Report::Done(result) => return Ok(result),
                Report::Failed(why) => bail!(why),
                Report::Fault { address, access } => judge.fault(address, access),
                Report::Call { address, statement } => judge.call(address, statement),
                Report::Doubt {
                    access,
                    is_overwritten,
                } => Ok(judge.doubt(access, is_overwritten)),
                Report::Exited(status) => Err(judge.exit(status)),
                Report::Crash { signal, statement } => Err(judge.crash(signal, statement)),
            };
            let ruling = ruling.inspect_err(|_| _ = self.0.0.shutdown(std::net::Shutdown::Both))?;
            self.0.send(&ruling).map_err(died)?;
        }
    }
}
