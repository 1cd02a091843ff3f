//! Living in someone else's process: its threads, its loader, its forks and its exit.
//!
//! crates/support compiles this folder too, so it imports nothing of the library but `sync`.

mod callout;
mod exit;
mod fork;
mod thread;

pub use callout::{call_loader, call_out, keep_mapped, uncancellable};
pub use exit::{at_exit, is_interrupted};
pub use fork::{ForkHandlers, Origin, PerProcess};
#[allow(unused_imports, reason = "only the other crates use `this_thread`")]
pub use thread::{ThreadKey, spawn, this_thread, thread_id};
