//! The exported C functions. They convert and call, and hold no logic. Their comments are the
//! header's.
//!
//! Each is `unsafe` for one reason: the caller's pointers must be null, or valid as the header
//! says. Every `unsafe` block in these files rests on that.

#![allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod backend;
mod binary;
mod boundary;
mod device;
mod general;
mod memory;
mod module;
mod numbers;
mod pool;
mod profiler;
mod stream;
