//! Finds an OpenMP program's mapping mistakes, with no GPU and no instrumentation.
//!
//! The sanitizer is a backend, and a listener to the data environment. Each of its devices runs
//! kernels in a worker process, where the program's memory does not exist. Device memory is one
//! file that both processes map: the worker at the device addresses, and the program elsewhere.
//!
//! The worker starts with every block closed. A kernel's first touch of a block faults, and the
//! program then says which of the block's bytes are in doubt. The worker steps through the accesses
//! to the pages that hold those bytes, and asks the program to judge each access that meets them.
//! So all knowledge of mappings stays in the program, and a kernel pays only for what it touches.

mod allowance;
mod arena;
mod backend;
mod block;
mod context;
mod device;
mod diagnosis;
mod finding;
mod heap;
mod image;
mod launch;
mod link;
mod listener;
mod memory;
mod place;
mod process;
pub mod protocol;
mod shadow;
pub mod signal;
mod watchpoint;

pub use backend::NAME;
pub use context::{enter_region, enter_routine, lend};
pub use launch::exit_status;
pub use listener::hear;
pub use place::Source;
pub use process::{Runtime, finish, is_on, start};
