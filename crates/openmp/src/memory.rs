//! Memory that the program manages itself, on a device or on the host.

use std::ptr;

use anyhow::{Result, ensure};
use offload_support::span::{Rows, Span};
use offload_sys::{Direction, MemoryKind, Users};

use crate::annotation::Annotation;
use crate::device::Device;
use crate::devices;
use crate::hardware::InUse;

/// The device of that number, ready and current, or none for the host.
pub fn device_in_use(number: i32) -> Result<Option<&'static Device>> {
    let device = devices::ready(number)?;
    device.map(|device| device.hardware.enter()).transpose()?;
    Ok(device)
}

/// While the result lasts, the exit waits before it lets a GPU's driver end.
fn keep_driver(device: Option<&'static Device>) -> Result<Option<InUse>> {
    let gpu = device.filter(|device| device.gpu.is_some());
    gpu.map(|device| device.hardware.keep_driver()).transpose()
}

/// An address, with the device that it is on; none for the host.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub device: Option<&'static Device>,
    pub address: usize,
}

impl Pointer {
    pub fn new(address: usize, device: i32) -> Result<Self> {
        ensure!(address != 0, "a pointer is null");
        let device = device_in_use(device)?;
        Ok(Self { device, address })
    }

    /// Tells profilers, while it lasts, which call of the program's this thread is serving.
    pub fn annotation(self, caller: usize) -> Option<Box<Annotation>> {
        Annotation::of_call(&self.device?.hardware, caller)
    }

    pub fn offset(self, bytes: usize) -> Self {
        let address = self.address.wrapping_add(bytes);
        Self { address, ..self }
    }
}

/// Null for a size of 0.
pub fn alloc(device: Option<&'static Device>, kind: MemoryKind, size: usize) -> Result<usize> {
    let _in_use = keep_driver(device)?;
    match device {
        _ if size == 0 => Ok(0),
        Some(device) => Ok((device
            .hardware
            .handle()
            .alloc(kind, Span::new(0, size), 0)?)
        .into_address()),
        // SAFETY: any size may be asked for.
        None => Ok(unsafe { libc::malloc(size) } as usize),
    }
}

/// # Safety
///
/// The block is from `alloc`, and is not used again.
pub unsafe fn free(block: Pointer) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe {
        match block.device {
            // The memory has gone with the driver.
            Some(device) if device.hardware.check_driver().is_err() => {}
            Some(device) => match device
                .hardware
                .handle()
                .free(block.address, Users::AnyStream)
            {
                // A forked child can use its parent's blocks on the host, but cannot give them back.
                Err(error) if device.has_forked() && offload_sys::is_foreign_block(&error) => {}
                freed => freed?,
            },
            None => libc::free(block.address as _),
        }
    }
    Ok(())
}

/// # Safety
///
/// Both ends have `size` bytes.
pub unsafe fn copy(to: Pointer, from: Pointer, size: usize) -> Result<()> {
    if size == 0 {
        return Ok(());
    }
    let rows = |end: Pointer| Span::new(end.address, size).into();
    // SAFETY: passed on to the caller.
    unsafe { copy_rows(to.device, rows(to), from.device, rows(from)) }
}

/// # Safety
///
/// Both ends have as many rows, as wide, on their devices.
unsafe fn copy_rows(
    to_device: Option<&'static Device>,
    to: Rows,
    from_device: Option<&'static Device>,
    from: Rows,
) -> Result<()> {
    let _in_use = [keep_driver(to_device)?, keep_driver(from_device)?];
    let pairs = to.iter().map(|row| row.start).zip(from.iter());
    let (device, direction) = match [to_device, from_device].map(|end| Some(end?.hardware.handle()))
    {
        [None, None] => {
            // SAFETY: passed on to the caller.
            pairs.for_each(|(to, from)| unsafe {
                ptr::copy(from.start as *const u8, to as *mut u8, from.size)
            });
            return Ok(());
        }
        [Some(device), Some(peer)] if device != peer => {
            let stream = device.stream()?;
            for (to, from) in pairs {
                // SAFETY: passed on to the caller.
                unsafe { stream.copy_peer(to, peer, from) }?;
            }
            return stream.synchronize();
        }
        [Some(device), Some(_)] => (device, Direction::OnDevice),
        [Some(device), None] => (device, Direction::ToDevice),
        [None, Some(device)] => (device, Direction::ToHost),
    };
    if from.count == 1 {
        // SAFETY: passed on to the caller.
        return unsafe { device.copy(to.first.start, from.first, direction) };
    }
    let stream = device.stream()?;
    // SAFETY: passed on to the caller.
    unsafe { stream.copy(to, from, direction) }?;
    stream.synchronize()
}

/// # Safety
///
/// `to` has `size` bytes.
pub unsafe fn fill(to: Pointer, byte: u8, size: usize) -> Result<()> {
    let Some(device) = to.device else {
        // SAFETY: passed on to the caller.
        unsafe { ptr::write_bytes(to.address as *mut u8, byte, size) };
        return Ok(());
    };
    let _in_use = keep_driver(to.device)?;
    let stream = device.hardware.handle().stream()?;
    // SAFETY: passed on to the caller.
    unsafe { stream.fill(Span::new(to.address, size), byte) }?;
    stream.synchronize()
}

/// One end of `omp_target_memcpy_rect`: an array, and the corner of the part that is copied.
pub struct Array<'a> {
    pub start: Pointer,
    pub offsets: &'a [usize],
    pub dimensions: &'a [usize],
}

/// A copy of a rectangular part of one array into another, as rows of bytes.
pub struct RectangularCopy {
    to: Pointer,
    from: Pointer,
    row_size: usize,
    /// From the outermost dimension inwards, but for those that the rows take in.
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    count: usize,
    to_stride: usize,
    from_stride: usize,
}

impl RectangularCopy {
    /// `volume` counts elements along each dimension.
    pub fn new(to: Array, from: Array, element_size: usize, volume: &[usize]) -> Result<Self> {
        let (mut to_start, mut from_start) = (to.start, from.start);
        let (mut to_stride, mut from_stride) = (element_size, element_size);
        let (mut row_size, mut steps) = (element_size, Vec::new());
        for (at, &count) in volume.iter().enumerate().rev() {
            let fits =
                |array: &Array| array.offsets[at].saturating_add(count) <= array.dimensions[at];
            ensure!(
                fits(&to) && fits(&from),
                "the part sticks out of dimension {at}"
            );
            to_start = to_start.offset(to.offsets[at] * to_stride);
            from_start = from_start.offset(from.offsets[at] * from_stride);
            if steps.is_empty() && row_size == to_stride && row_size == from_stride {
                row_size *= count;
            } else {
                steps.insert(
                    0,
                    Step {
                        count,
                        to_stride,
                        from_stride,
                    },
                );
            }
            to_stride *= to.dimensions[at];
            from_stride *= from.dimensions[at];
        }
        Ok(Self {
            to: to_start,
            from: from_start,
            row_size,
            steps,
        })
    }

    /// # Safety
    ///
    /// Both arrays are as they were described.
    pub unsafe fn run(&self) -> Result<()> {
        let one_row = Step {
            count: 1,
            to_stride: 0,
            from_stride: 0,
        };
        let (inner, outer) = self.steps.split_last().unwrap_or((&one_row, &[]));
        if inner.count == 0 || self.row_size == 0 {
            return Ok(());
        }
        let rows = |end: Pointer, pitch| Rows {
            first: Span::new(end.address, self.row_size),
            count: inner.count,
            pitch,
        };
        for mut index in 0..outer.iter().map(|step| step.count).product() {
            let (mut to, mut from) = (self.to, self.from);
            for step in outer.iter().rev() {
                to = to.offset(index % step.count * step.to_stride);
                from = from.offset(index % step.count * step.from_stride);
                index /= step.count;
            }
            let (to_rows, from_rows) = (rows(to, inner.to_stride), rows(from, inner.from_stride));
            // SAFETY: the rows lie within both arrays.
            unsafe { copy_rows(to.device, to_rows, from.device, from_rows) }?;
        }
        Ok(())
    }
}
