//! An OpenMP offloading runtime on the C API of `liboffload.so`. It stands in for LLVM's
//! libomptarget, beside the stock libomp. docs/architecture.md has the design.
//!
//! Addresses are plain integers here. Each comes from the program through `exports`, whose callers
//! vouch for it as OpenMP demands, or from the library. A function that follows one is `unsafe`.

mod annotation;
mod compiler;
mod construct;
mod device;
mod devices;
mod diagnostics;
mod dialect;
mod exit;
mod exports;
mod fitness;
mod gpu;
mod hardware;
mod info;
mod interop;
mod label;
mod libomp;
mod library;
mod lifetime;
mod listeners;
mod memory;
mod queue;
mod sanitizer;
mod settings;
mod workspace;

#[cfg(test)]
use c_api as _;
