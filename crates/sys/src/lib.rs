//! The library's C API, with Rust's types and errors.
//!
//! Handles are numbers that the library checks, so a call that takes only handles is safe. Addresses
//! are integers, and a call that follows an address is `unsafe`.

pub mod binary;
mod device;
/// Written by `scripts/header.sh`. The header has the comments.
#[allow(non_camel_case_types, clippy::missing_safety_doc)]
pub mod ffi;
mod module;
pub mod profiler;
mod status;
mod stream;

pub use device::*;
pub use module::{Geometry, Kernel, Module};
pub use status::{is_foreign_block, is_from_fork};
pub use stream::{Event, Stream};
