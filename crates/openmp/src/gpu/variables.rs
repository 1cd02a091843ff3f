//! The variables through which the host talks to an image's own runtime, and that runtime's heap.

use anyhow::{Context, Result};
use offload_support::span::Span;
use offload_sys::{Block, Direction, MemoryKind};

use crate::hardware::Hardware;
use crate::settings;

const HEAP_SIZE: u64 = 512 << 20;

/// Memory for an image's `malloc`, and its size.
pub fn allocate_heap(device: &Hardware) -> Result<(Block, usize)> {
    let default_size = HEAP_SIZE.min(device.info.total_memory / 16);
    let size = settings::gpu().heap_size.unwrap_or(default_size) as usize;
    let heap = (device.handle()).alloc(MemoryKind::Device, Span::new(0, size), 0);
    Ok((
        heap.context("allocating the heap that LIBOMPTARGET_HEAP_SIZE sizes")?,
        size,
    ))
}

/// Fills a variable on the device, which must be of the size that this runtime knows it to have.
pub fn write<T>(device: offload_sys::Device, variable: Span, values: &[T]) -> Result<()> {
    let source = Span::of(values);
    anyhow::ensure!(
        variable.size == source.size,
        "a variable of the image's own runtime has {} bytes, and not the {} that this runtime knows",
        variable.size,
        source.size
    );
    // SAFETY: both ends have that size.
    unsafe { device.copy(variable.start, source, Direction::ToDevice) }
}
