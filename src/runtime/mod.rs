//! Devices, streams, memory and modules.
//!
//! Devices, streams, events, modules and kernels are `Copy` handles. Once its object is gone a
//! handle gives [`Status::InvalidHandle`](crate::Status::InvalidHandle), so they are safe in any
//! order of teardown. Only calls that take raw addresses or run foreign code are `unsafe`.
//!
//! ```
//! use offload::runtime::{AllocOptions, Direction, Flags, Runtime};
//!
//! let runtime = Runtime::start()?;
//! let device = runtime.devices()[0];
//! let stream = device.stream()?;
//! let block = device.alloc(4, &AllocOptions::default())?;
//! let mut seen = [0_u8; 4];
//! // SAFETY: the block and `seen` have four bytes each, and outlive the work.
//! unsafe {
//!     stream.fill(block, &[7], 4)?;
//!     stream.copy(seen.as_mut_ptr() as usize, block, 4, Direction::ToHost, Flags::BLOCKING)?;
//! }
//! assert_eq!(seen, [7; 4]);
//! device.free(block, None)?;
//! # Ok::<(), offload::Error>(())
//! ```

mod cache;
mod call;
mod context;
mod device;
mod device_clock;
mod discovery;
mod driver;
mod event;
mod faults;
mod fill;
mod flags;
mod kernel;
mod lease;
mod lifetime;
mod memory;
#[cfg(all(test, loom))]
mod models;
mod module;
mod pinned;
mod pools;
mod progress;
mod stream;
mod submit;
mod timing;
mod transfer;

pub use cache::MemoryStats;
pub use context::DeviceInfo;
pub use device::Device;
pub use discovery::BackendInfo;
pub use event::Event;
pub use flags::Flags;
pub use kernel::{Kernel, KernelInfo, LaunchOptions};
pub use lease::Lease;
pub use lifetime::Runtime;
#[cfg(feature = "capi")]
pub(crate) use lifetime::{
    backends, devices, find_block, register, select, start, start_backends, stop,
};
pub use memory::AllocOptions;
pub use module::Module;
pub use stream::Stream;

pub use crate::backend::{
    Address, BlockInfo, Direction, MemoryKind, Properties, Property, Rows, StridedCopy,
};
