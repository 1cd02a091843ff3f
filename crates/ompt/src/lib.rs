//! OpenMP's tool interface (OMPT) for devices. It has two users: our runtime, through the functions
//! that are exported here, and the observer of LLVM's runtime, through the modules.

pub mod abi;
mod buffers;
pub mod callbacks;
pub mod device;
mod exit;
pub mod libomp;
pub mod loaded;
pub mod once;
pub mod region;
mod runtime;
pub mod tool;
pub mod trace;

pub use callbacks::has_tool;
pub use device::finalize_devices;
pub use region::MapFlags;
pub use runtime::{DeviceFacts, Runtime, connect, prepare, tell_association, tell_map};
