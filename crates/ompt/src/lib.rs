//! OpenMP's tool interface (OMPT) for devices. It has two users: our runtime, through the functions
//! that are exported here, and the observer of LLVM's runtime, through the modules.

pub mod abi;
mod buffers;
pub mod callbacks;
mod connection;
pub mod device;
mod exit;
pub mod libomp;
pub mod once;
pub mod region;
pub mod tool;
mod trace;
mod translator;

pub use callbacks::has_tool;
pub use connection::{connect, prepare};
pub use device::finalize_devices;
pub use region::MapFlags;
pub use translator::{DeviceFacts, Runtime, tell_association, tell_map};
