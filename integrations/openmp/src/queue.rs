//! The work that one construct gives a device, in order.
//!
//! Mapping code never reads what it has asked for here, and lends no buffer of its own. So it does
//! not depend on when the work is done. On the host that is at once, on the caller's thread.

use anyhow::{Context, Result};
use smallvec::SmallVec;

use crate::compiler::{Convention, Name, Site};
use crate::device::Device;
use crate::info::info;
use crate::offload::{Block, Direction, Kernel, MemoryKind};
use crate::span::Span;

pub struct Queue<'a> {
    pub device: &'a Device,
    pub site: Site,
}

impl<'a> Queue<'a> {
    #[inline]
    pub fn new(device: &'a Device, site: Site) -> Self {
        Self { device, site }
    }

    #[inline]
    pub fn alloc(&self, host: Span, alignment: usize, name: Name) -> Result<Block> {
        let block = (self.device.handle).alloc(MemoryKind::Device, host, alignment);
        block.with_context(|| format!("allocating {name}"))
    }

    #[inline]
    pub fn free(&self, block: Block, name: Name) -> Result<()> {
        block.free().with_context(|| format!("freeing {name}"))
    }

    #[inline]
    pub fn copy_to_device(&self, device: usize, host: Span, name: Name) -> Result<()> {
        self.copy(device, host, Direction::ToDevice, name)
    }

    /// Sets a pointer on the device.
    pub fn write_pointer(&self, device: usize, value: usize, name: Name) -> Result<()> {
        let source = std::ptr::from_ref(&value).expose_provenance();
        self.copy(device, Span::of_pointer(source), Direction::ToDevice, name)
    }

    /// The host's pointers at the addresses `kept` have the same values afterwards.
    #[inline]
    pub fn copy_to_host(
        &self,
        host: Span,
        device: usize,
        kept: impl Iterator<Item = usize>,
        name: Name,
    ) -> Result<()> {
        let mut saved = SmallVec::<[(*mut usize, usize); 4]>::new();
        for pointer in kept.map(|address| address as *mut usize) {
            // SAFETY: the pointer lies in mapped host data.
            saved.push((pointer, unsafe { pointer.read_unaligned() }));
        }
        let copied = self.copy(
            host.start,
            Span::new(device, host.size),
            Direction::ToHost,
            name,
        );
        for &(pointer, value) in &saved {
            // SAFETY: as above.
            unsafe { pointer.write_unaligned(value) };
        }
        copied
    }

    #[inline]
    fn copy(&self, to: usize, from: Span, direction: Direction, name: Name) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        let side = || match direction {
            Direction::ToHost => "host",
            _ => "device",
        };
        info!(
            Copies,
            self.device.number,
            "copying {name} ({from}) to the {}",
            side()
        );
        // SAFETY: one end is the program's data, and the other its storage on the device.
        let copied = unsafe { self.device.handle.copy(to, from, direction) };
        copied.with_context(|| format!("copying {name} to the {}", side()))
    }

    /// A kernel on the host is one call, which starts its own teams and threads through libomp.
    #[inline]
    pub fn launch<'v>(
        &self,
        kernel: Kernel,
        convention: Convention,
        values: impl Iterator<Item = &'v usize>,
    ) -> Result<()> {
        // SAFETY: the compiler listed these values for this kernel.
        convention.pass(values, |arguments| unsafe { kernel.run(arguments) })
    }
}
