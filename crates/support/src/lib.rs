//! What the crates on the C API share. None of it calls the library.
//!
//! The first three modules are the core's own files, compiled again. So the rules for locks, foreign
//! code and settings are written once, while the core stays a crate that can be packaged alone.

#[allow(
    clippy::new_without_default,
    clippy::not_unsafe_ptr_arg_deref,
    reason = "these are statics"
)]
#[path = "../../../src/process/mod.rs"]
pub mod process;
#[path = "../../../src/settings/environment.rs"]
pub mod settings;
#[allow(
    unused,
    reason = "some of its macros serve only the core's loom models"
)]
#[path = "../../../src/sync/mod.rs"]
pub mod sync;

pub mod loaded;
pub mod source;
pub mod span;
