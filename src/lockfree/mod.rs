//! The lock-free footing of handles, pools and profilers.

mod hazard;
#[cfg(all(test, loom))]
pub mod models;
mod segments;
mod table;

pub use segments::Segments;
pub use table::{Handle, HandleKind, Pinned, Removed, Table};
