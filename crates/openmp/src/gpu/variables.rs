//! The variables through which the host talks to an image's own runtime.

use anyhow::Result;
use offload_support::span::Span;
use offload_sys::Direction;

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
