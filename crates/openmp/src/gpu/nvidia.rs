//! NVIDIA's linker makes no arrays of constructors and destructors, so the host makes them.

use std::ffi::CString;

use anyhow::{Context, Result};

use super::{run_alone, write};
use crate::offload::{Device, Direction, MemoryKind, Module, Users};
use crate::span::Span;

/// Runs the functions that the variables `pointers` lead to. `phase` is `init` or `fini`.
pub fn run_array(device: Device, module: Module, phase: &str, pointers: &[CString]) -> Result<()> {
    if pointers.is_empty() {
        return Ok(());
    }
    let global = |name: &CString| {
        module
            .global(name)?
            .with_context(|| format!("{name:?} is missing"))
    };
    // The device reads pinned memory where it is.
    let array = Span::new(0, pointers.len() * size_of::<usize>());
    let block = device.alloc(MemoryKind::Pinned, array, 0)?;
    let array = Span::new(block.address(), array.size);
    for (name, place) in pointers
        .iter()
        .zip((array.start..).step_by(size_of::<usize>()))
    {
        // SAFETY: both ends hold a pointer.
        unsafe {
            device.copy(
                place,
                Span::of_pointer(global(name)?.start),
                Direction::ToHost,
            )
        }?;
    }
    for (bound, address) in [("start", array.start), ("end", array.end())] {
        write(
            device,
            global(&CString::new(format!("__{phase}_array_{bound}"))?)?,
            &[address],
        )?;
    }
    run_alone(module, &CString::new(format!("nvptx$device${phase}"))?)?;
    block.free(Users::OurStreams)
}
