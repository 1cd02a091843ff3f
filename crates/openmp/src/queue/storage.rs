//! The storage of a construct's items: a part of a parcel, or a block of the library's.

use anyhow::Result;
use offload_mapping::{Request, Spent};
use offload_support::span::Span;
use offload_sys::ffi::{OFFLOAD_KIND_ALLOC, OFFLOAD_KIND_FREE};
use offload_sys::profiler::{self, Record};
use offload_sys::{MemoryKind, Users};

use super::parcels::Part;
use super::{Queue, Sequel};
use crate::label::Label;

/// The storage of a mapping or of a private item.
pub enum Block {
    Own(offload_sys::Block),
    Part(Part),
}

impl Block {
    #[inline(always)]
    pub fn allocation(&self) -> usize {
        match self {
            Self::Own(block) => block.address(),
            Self::Part(part) => part.allocation(),
        }
    }
}

impl Queue {
    /// Gives a block, and the device address of the data in it.
    #[inline(always)]
    pub(super) fn alloc_storage(&mut self, request: Request<&Label>) -> Result<(Block, usize)> {
        let Request {
            host,
            alignment,
            padding,
            label,
        } = request;
        let size = host.size.saturating_add(padding);
        if let Some([lasting, passing]) = &mut self.packers {
            let packer = match self.sequel {
                Sequel::Kernel => passing,
                Sequel::Wait | Sequel::OtherWork => lasting,
            };
            let part = packer.add(size, alignment);
            if let Some((part, start)) = part.map_err(|error| failed(error, "allocating", label))? {
                if self.annotation.is_some() {
                    self.report(OFFLOAD_KIND_ALLOC, start + padding, host, label);
                }
                return Ok((Block::Part(part), start + padding));
            }
        }
        let block = self.alloc_own(Span::new(host.start, size), alignment, label)?;
        let address = block.address() + padding;
        Ok((Block::Own(block), address))
    }

    #[inline(always)]
    pub(super) fn free_storage(&mut self, block: Block, spent: Spent<&Label>) -> Result<()> {
        match block {
            Block::Own(block) => self.free_own(block, spent.is_exposed, spent.label),
            Block::Part(part) => {
                if self.annotation.is_some() {
                    self.report(OFFLOAD_KIND_FREE, spent.device, spent.host, spent.label);
                }
                if spent.is_exposed {
                    return self.free_exposed(part, spent.label);
                }
                part.free();
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn alloc_own(
        &mut self,
        host: Span,
        alignment: usize,
        label: &Label,
    ) -> Result<offload_sys::Block> {
        self.annotate(Some(label));
        let block = (self.device.handle()).alloc(MemoryKind::Device, host, alignment);
        block.map_err(|error| failed(error, "allocating", label))
    }

    #[inline(never)]
    fn free_own(
        &mut self,
        block: offload_sys::Block,
        is_exposed: bool,
        label: &Label,
    ) -> Result<()> {
        self.annotate(Some(label));
        let freed = match (is_exposed, self.device.vendor) {
            (true, _) => block.free(Users::AnyStream),
            (false, None) => block.free(Users::OurStreams),
            (false, Some(_)) => {
                (self.streamed()).and_then(|(own, _)| block.free(Users::Stream(own.stream())))
            }
        };
        outcome_of_free(freed, label)
    }

    /// The program's own streams may still use the part. The library waits for those only as it frees
    /// a block, so it gets one to free.
    #[cold]
    fn free_exposed(&mut self, part: Part, label: &Label) -> Result<()> {
        let block = (self.device.handle()).alloc_implicit(MemoryKind::Device, 1, 0);
        let waited = block.and_then(|block| block.free(Users::AnyStream));
        part.free();
        outcome_of_free(waited, label)
    }

    /// Profilers hear of each part as a block. The parcel itself is implicit.
    #[inline(never)]
    fn report(&mut self, kind: u32, device: usize, host: Span, label: &Label) {
        let Some(annotation) = &mut self.annotation else {
            return;
        };
        annotation.name_next(Some(label));
        let record = Record {
            kind,
            address: device as _,
            source: host.start as _,
            size: host.size as u64,
            ..annotation.record()
        };
        // SAFETY: the record's one pointer to follow is the location, which the annotation holds.
        unsafe { profiler::begin_and_end(record) }
    }
}

/// A forked child can use its parent's blocks on the host, but cannot give them back.
fn outcome_of_free(freed: Result<()>, label: &Label) -> Result<()> {
    match freed {
        Err(error) if !offload_sys::is_from_fork(&error) => Err(failed(error, "freeing", label)),
        _ => Ok(()),
    }
}

#[cold]
fn failed(error: anyhow::Error, doing: &str, label: &Label) -> anyhow::Error {
    error.context(format!("{doing} {label}"))
}
