//! The layer under an accelerator offloading runtime.
//!
//! Three parts stand alone: [`pool`], [`profiler`] and [`binary`]. [`runtime`] joins them over
//! the devices of a [`backend`].

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("offload needs 64-bit Linux");

mod abi;
pub mod backend;
pub mod binary;
#[cfg(feature = "capi")]
mod capi;
mod clock;
mod error;
mod kinds;
mod lockfree;
mod plugin;
pub mod pool;
mod process;
pub mod profiler;
pub mod runtime;
mod settings;
mod sync;

pub use error::{Error, Result, Status};
