//! SAXPY through the Rust API, on the best device that a binary has a kernel for.
//!
//! Usage: `cargo run --example saxpy BINARY`

use std::error::Error;

use offload::binary::Binary;
use offload::runtime::{AllocOptions, Direction, Flags, LaunchOptions, Runtime};

fn main() -> Result<(), Box<dyn Error>> {
    let bytes = std::fs::read(std::env::args().nth(1).ok_or("usage: saxpy BINARY")?)?;
    let runtime = Runtime::start()?;
    let (device, _) = runtime.select(&Binary::parse(&bytes)?)?;
    // SAFETY: the user vouches for the code in the file.
    let kernel = unsafe { device.load(&bytes) }?.kernel(c"saxpy")?;

    let (length, a, mut values) = (4_u32, 2_f32, [1_f32, 2.0, 3.0, 4.0]);
    let (host, size) = (values.as_mut_ptr() as usize, size_of_val(&values));
    let block = device.alloc(size, &AllocOptions::default())?;
    let array = (&raw const block).cast();
    let launch = LaunchOptions {
        block: [length, 1, 1],
        arguments: &[
            (&raw const length).cast(),
            (&raw const a).cast(),
            array,
            array,
        ],
        argument_sizes: Some(&[4, 4, 8, 8]),
        ..LaunchOptions::default()
    };
    let stream = device.stream()?;
    // SAFETY: both ends have `size` bytes and outlast the work, and these are SAXPY's arguments.
    unsafe {
        stream.copy(block, host, size, Direction::ToDevice, Flags::NONE)?;
        kernel.launch(*stream, &launch)?;
        stream.copy(host, block, size, Direction::ToHost, Flags::BLOCKING)?;
    }
    println!("{values:?}");
    Ok(())
}
