//! The constructors and destructors of an image for NVIDIA, whose arrays the CUDA backend has made.

use std::ffi::CString;

use anyhow::Result;

use super::run_alone;
use crate::offload::{Device, Module};

/// Runs the functions that the variables `pointers` lead to. `phase` is `init` or `fini`.
pub fn run_array(_: Device, module: Module, phase: &str, pointers: &[CString]) -> Result<()> {
    match pointers {
        [] => Ok(()),
        _ => run_alone(module, &CString::new(format!("nvptx$device${phase}"))?),
    }
}
