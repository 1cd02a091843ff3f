//! The layer under an accelerator offloading runtime.

pub mod backend;
mod error;

pub use error::{Error, Result, Status};
