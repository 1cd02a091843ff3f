//! Allocating and freeing.

use std::sync::Arc;

use super::cache::{MemoryStats, Request, shortcut};
use super::context::Context;
use super::stream::{self, StreamState, is_plain};
use super::{Address, Device, MemoryKind, Stream};
use crate::Result;
use crate::error::bail;
use crate::lockfree::Pinned;
use crate::profiler::{self, Kind, Record};

/// How to allocate.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocOptions {
    /// Where the block lives.
    pub kind: MemoryKind,
    /// A power of two, or 0 for the device's own.
    pub alignment: usize,
    /// The block will be touched only by work queued on this stream, or after that stream is
    /// synchronised. It may then be one that was freed on the stream and is still in use there.
    pub stream: Option<Stream>,
    /// The host data that the block stands for, to tell profilers.
    pub host_pointer: usize,
    /// A runtime needs it for itself, so it is hidden from profilers unless they ask.
    pub is_implicit: bool,
}

impl AllocOptions {
    #[inline(always)]
    fn request(&self, size: usize) -> Request {
        Request {
            size,
            host_pointer: self.host_pointer,
            kind: self.kind,
            is_implicit: self.is_implicit,
        }
    }
}

impl Device {
    /// Allocates a block, from the cache if it can. A size of 0 gives address 0.
    #[inline(always)]
    pub fn alloc(self, size: usize, options: &AllocOptions) -> Result<Address> {
        if size != 0
            && options.stream.is_none()
            && is_plain(Kind::Alloc, options.is_implicit)
            && let Some(block) = shortcut::alloc(self, options.request(size), options.alignment)
        {
            return Ok(block);
        }
        self.alloc_in_full(size, *options)
    }

    #[cold]
    #[inline(never)]
    fn alloc_in_full(self, size: usize, options: AllocOptions) -> Result<Address> {
        let device = self.pin()?;
        let context = &device.open()?.context;
        let stream = own_stream(context, options.stream)?;
        if size == 0 {
            return Ok(0);
        }
        let request = options.request(size);
        if profiler::wanted_implicit(Kind::Alloc, options.is_implicit) {
            return alloc_observed(context, request, options.alignment, stream.as_deref());
        }
        context
            .cache
            .alloc(request, options.alignment, options.stream)
    }

    /// Frees a block that work queued on `stream` may still touch, or with `None`, work queued
    /// on any of the device's streams. Address 0 is ignored.
    #[inline(always)]
    pub fn free(self, block: Address, stream: Option<Stream>) -> Result<()> {
        match stream.is_none() && is_plain(Kind::Free, false) && shortcut::free(self, block) {
            true => Ok(()),
            false => self.free_in_full(block, stream),
        }
    }

    #[cold]
    #[inline(never)]
    fn free_in_full(self, block: Address, stream: Option<Stream>) -> Result<()> {
        let device = self.pin()?;
        let context = &device.open()?.context;
        let stream = own_stream(context, stream)?;
        if block == 0 {
            return Ok(());
        }
        match profiler::wanted(Kind::Free) {
            true => free_observed(context, block, stream.as_deref()),
            false => free(context, block, stream.as_deref()),
        }
    }

    /// Gives cached blocks back to the driver until at most `keep` bytes are left. It waits for
    /// queued work that touches them.
    pub fn trim_memory(self, keep: usize) -> Result<()> {
        stream::refuse_in_host_function()?;
        self.pin()?.open()?.context.cache.trim(keep);
        Ok(())
    }

    /// The cache's counters.
    pub fn memory_stats(self) -> Result<MemoryStats> {
        Ok(self.pin()?.open()?.context.cache.stats())
    }
}

#[inline(never)]
fn alloc_observed(
    context: &Context,
    request: Request,
    alignment: usize,
    stream: Option<&StreamState>,
) -> Result<Address> {
    let mut record = block_record(context, Kind::Alloc, stream, &request);
    Context::observe(&mut record, |record| {
        let block = context
            .cache
            .alloc(request, alignment, stream.map(|stream| stream.handle));
        block.inspect(|&block| record.address = block)
    })
}

#[inline(always)]
fn free(context: &Context, block: Address, stream: Option<&StreamState>) -> Result<()> {
    let (own, all);
    let fence = match stream {
        Some(stream) => {
            own = stream.mark();
            own.as_slice()
        }
        None if context.busy.is_empty() => &[],
        None => {
            all = context.busy.fence();
            &all
        }
    };
    context.cache.free(block, fence)
}

#[inline(never)]
fn free_observed(context: &Context, block: Address, stream: Option<&StreamState>) -> Result<()> {
    let request = context.cache.request_of(block).unwrap_or_default();
    let mut record = block_record(context, Kind::Free, stream, &request);
    record.address = block;
    Context::observe(&mut record, |_| free(context, block, stream))
}

#[inline(always)]
fn own_stream(
    context: &Arc<Context>,
    stream: Option<Stream>,
) -> Result<Option<Pinned<'static, StreamState>>> {
    stream::refuse_in_host_function()?;
    let Some(stream) = stream else {
        return Ok(None);
    };
    let stream = stream.pin()?;
    if !Arc::ptr_eq(context, &stream.context) {
        bail!(InvalidArgument, "the stream is of another device");
    }
    Ok(Some(stream))
}

fn block_record(
    context: &Context,
    kind: Kind,
    stream: Option<&StreamState>,
    request: &Request,
) -> Record<'static> {
    let mut record = stream.map_or_else(|| context.record(kind), |stream| stream.record(kind));
    (record.size, record.source) = (request.size as u64, request.host_pointer);
    (record.memory_kind, record.is_implicit) = (request.kind, request.is_implicit);
    record
}
