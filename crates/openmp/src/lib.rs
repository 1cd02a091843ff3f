//! An OpenMP offloading runtime on the C API of `liboffload.so`. It stands in for LLVM's
//! libomptarget, beside the stock libomp. docs/architecture.md has the design.
//!
//! Addresses are plain integers here. Each comes from the program through `exports`, whose callers
//! vouch for it as OpenMP demands, or from the library.

mod annotation;
mod cancellation;
mod compiler;
mod construct;
mod device;
mod diagnostics;
mod exports;
mod gpu;
mod info;
mod interop;
mod kernel;
mod libomp;
mod library;
mod mapping;
mod memory;
mod module;
mod queue;
mod runtime;
mod settings;

use offload_support::span;
use offload_sys as offload;

#[cfg(test)]
use c_api as _;
