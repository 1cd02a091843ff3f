//! The layer under an accelerator offloading runtime.

pub mod backend;
pub mod binary;
mod error;

pub use error::{Error, Result, Status};
