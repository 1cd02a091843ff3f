//! How a subcommand ends: an exit status, or a message for standard error.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use crate::terminal;

/// What a subcommand returns.
pub type Outcome<T = ExitCode> = Result<T, Failure>;

/// Why a subcommand stopped early. `?` makes one from the usual errors.
#[derive(Debug)]
pub enum Failure {
    /// The work failed, for this reason.
    Message(String),
    /// Whoever read our output has seen enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    /// A failure with this reason: lower case, no full stop.
    pub fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }

    /// A failure that concerns one file.
    pub fn about(path: &Path, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()))
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        match self {
            Self::ClosedPipe => ExitCode::SUCCESS,
            Self::Message(message) => {
                terminal::note(message);
                ExitCode::FAILURE
            }
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(error),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        io::Error::from(error).into()
    }
}

impl From<offload::Error> for Failure {
    fn from(error: offload::Error) -> Self {
        Self::new(error)
    }
}
