//! The exported functions, which convert and call. `exports.map` has their versions, and
//! `entries.c` the real names of those that start with `from_`.
//!
//! Each is called by the compiler's code, by libomp or by the program, and its arguments are what
//! the compiler or the OpenMP specification says. That is the one safety rule of all of them.

mod constructs;
mod devices;
mod interop;
mod memory;
mod registration;
mod unserved;

use anyhow::Result;
use offload_support::process::uncancellable;

use crate::devices::InvalidDevice;
use crate::diagnostics::{say, terminate};
use crate::lifetime;

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

/// Runs a routine that can return its failure, which the user is also told the cause of. Only
/// `omp_invalid_device` ends the program, as OpenMP demands.
fn routine<T>(name: &'static str, work: impl FnOnce() -> Result<T>) -> Option<T> {
    lifetime::start();
    match uncancellable(work) {
        Ok(result) => Some(result),
        Err(error) if error.is::<InvalidDevice>() => terminate(error.context(name)),
        Err(error) => {
            say(error.context(name));
            None
        }
    }
}

fn status(outcome: Option<()>) -> i32 {
    outcome.map_or(FAILURE, |()| SUCCESS)
}
