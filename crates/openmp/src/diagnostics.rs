//! What the runtime says to the user, and how it ends a program that cannot go on.

use std::fmt::Display;
use std::io::{self, Write};

use crate::cancellation::Uncancellable;

/// Prints a message in one write, so that threads do not mix their lines.
#[cold]
pub fn say(message: impl Display) {
    let _uncancellable = Uncancellable::begin();
    let _ = io::stderr().write_all(format!("offload: {message:#}\n").as_bytes());
}

/// OpenMP's runtime error termination. It aborts, so that a debugger stops at the construct.
#[cold]
pub fn terminate(error: anyhow::Error) -> ! {
    say(format_args!("error: {error:#}"));
    std::process::abort()
}
