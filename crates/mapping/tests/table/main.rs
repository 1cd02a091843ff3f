//! The data environment on a device of plain memory, with no compiler.

mod device;
mod model;
mod search;
mod threads;
