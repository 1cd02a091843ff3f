//! Allocating, freeing, pinning, and finding the block of an address.

use std::sync::Arc;

use super::cache::{MemoryStats, Request, fast_path};
use super::call;
use super::context::Context;
use super::device::Device;
use super::progress::Mark;
use super::stream::{Stream, StreamState};
use crate::Result;
use crate::backend::{Address, BlockInfo, MemoryKind};
use crate::error::bail;
use crate::process::call_out;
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
            && is_plain(Kind::Alloc, options.stream, options.is_implicit)
            && let Some(block) = fast_path::alloc(self.0, options.request(size), options.alignment)
        {
            return Ok(block);
        }
        self.alloc_in_full(size, *options)
    }

    #[inline(never)]
    fn alloc_in_full(self, size: usize, options: AllocOptions) -> Result<Address> {
        self.with_stream(options.stream, |context, stream| {
            if size == 0 {
                return Ok(0);
            }
            let (request, progress) = (
                options.request(size),
                stream.map(|stream| &*stream.progress),
            );
            let record = || block_record(context, Kind::Alloc, stream, request);
            profiler::observe_if_wanted(Kind::Alloc, request.is_implicit, record, |record| {
                let block = context.cache.alloc(request, options.alignment, progress)?;
                record.into_iter().for_each(|record| record.address = block);
                Ok(block)
            })
        })
    }

    /// Frees a block that work queued on `stream` may still touch, or with `None`, work queued
    /// on any of the device's streams. Address 0 is ignored.
    #[inline(always)]
    pub fn free(self, block: Address, stream: Option<Stream>) -> Result<()> {
        match is_plain(Kind::Free, stream, false) && fast_path::free(self.0, block) {
            true => Ok(()),
            false => self.free_in_full(block, stream),
        }
    }

    #[inline(never)]
    fn free_in_full(self, block: Address, stream: Option<Stream>) -> Result<()> {
        self.with_stream(stream, |context, stream| {
            if block == 0 {
                return Ok(());
            }
            let record = || {
                let request = context.cache.request_of(block).unwrap_or_default();
                let mut record = block_record(context, Kind::Free, stream, request);
                record.address = block;
                record
            };
            profiler::observe_if_wanted(Kind::Free, false, record, |_| match stream {
                Some(stream) => context.cache.free(block, stream.progress.mark().as_slice()),
                None => context.cache.free(block, &context.busy.fence()),
            })
        })
    }

    /// Frees a block that the program may have given to streams that it made with the driver. As
    /// the driver's own free does, it first waits for all of those.
    pub fn free_after_all_work(self, block: Address) -> Result<()> {
        self.with_stream(None, |context, _| match context.cache.request_of(block) {
            Some(_) => {
                context.busy.fence().iter().for_each(Mark::wait);
                // SAFETY: the device is open.
                context.call(|backend| unsafe { backend.synchronize_all() })
            }
            None => Ok(()),
        })?;
        self.free(block, None)
    }

    /// Pins the program's own host memory, so that copies with it are asynchronous.
    ///
    /// # Safety
    ///
    /// The memory stays mapped until it is unpinned, which the last stop also does.
    pub unsafe fn pin_memory(self, start: Address, size: usize) -> Result<()> {
        self.with_stream(None, |context, _| {
            check_range("memory", start, size)?;
            if size == 0 {
                bail!(InvalidArgument, "no bytes are to be pinned");
            }
            context.pinned.claim(start, size)?;
            // SAFETY: the device is open, and the rest is the caller's word.
            let pinned = context.call(|backend| unsafe { backend.pin(start, size) });
            pinned.inspect_err(|_| _ = context.pinned.take(start))
        })
    }

    /// Waits for the device's queued work, and undoes [`Self::pin_memory`].
    pub fn unpin_memory(self, start: Address) -> Result<()> {
        self.with_stream(None, |context, _| {
            let Some(size) = context.pinned.take(start) else {
                bail!(
                    NotHeld,
                    "{start:#x} is not the start of memory that was pinned for this device"
                );
            };
            context.busy.fence().iter().for_each(Mark::wait);
            // SAFETY: it was pinned on this device, and no queued work touches it.
            let unpinned = context.call(|backend| unsafe { backend.unpin(start) });
            unpinned.inspect_err(|_| _ = context.pinned.claim(start, size))
        })
    }

    /// The first of `devices` with a block that holds `address`. What went through this library
    /// comes first, and then what the drivers know.
    pub(super) fn find_block(devices: &[Self], address: Address) -> Result<(Self, BlockInfo)> {
        call::refuse_in_host_function()?;
        let live = || {
            devices
                .iter()
                .filter_map(|&device| Some((device, device.pin().ok()?)))
        };
        let ours = live().find_map(|(device, state)| {
            let context = state.context()?;
            // Only the driver knows where the device sees pinned memory.
            let pinned = || {
                let mut block = context.pinned.find(address)?;
                let seen = call::enter(|| call_out(|| state.backend.find_block(block.address)));
                if let Some(seen) = seen {
                    let offset = block.address.wrapping_sub(seen.address);
                    block.device_address = seen.device_address.wrapping_add(offset);
                }
                Some(Some(block))
            };
            let block = context.cache.find(address).or_else(pinned)?;
            Some(block.map(|block| (device, block)))
        });
        let theirs = || {
            live().find_map(|(device, state)| {
                Some((device, call_out(|| state.backend.find_block(address))?))
            })
        };
        match ours.unwrap_or_else(|| call::enter(theirs)) {
            Some(found) => Ok(found),
            None => bail!(NotFound, "{address:#x} is in no block of any device"),
        }
    }

    /// Gives cached blocks back to the driver until at most `keep` bytes are left. It waits for
    /// queued work that touches them.
    pub fn trim_memory(self, keep: usize) -> Result<()> {
        self.with_stream(None, |context, _| {
            context.cache.trim(keep);
            Ok(())
        })
    }

    /// The cache's counters.
    pub fn memory_stats(self) -> Result<MemoryStats> {
        self.enter(|context| Ok(context.cache.stats()))
    }

    #[inline(always)]
    fn with_stream<T>(
        self,
        stream: Option<Stream>,
        body: impl FnOnce(&Context, Option<&StreamState>) -> Result<T>,
    ) -> Result<T> {
        self.enter(|context| {
            call::refuse_in_host_function()?;
            let stream = stream.map(Stream::pin).transpose()?;
            if stream
                .as_ref()
                .is_some_and(|stream| !Arc::ptr_eq(context, &stream.context))
            {
                bail!(InvalidArgument, "the stream is of another device");
            }
            body(context, stream.as_deref())
        })
    }
}

/// Whether a call may take the fast path, which knows no stream, profiler or host function.
#[inline(always)]
fn is_plain(kind: Kind, stream: Option<Stream>, is_implicit: bool) -> bool {
    stream.is_none() && !call::in_host_function() && profiler::is_unwatched(kind, is_implicit)
}

fn block_record(
    context: &Context,
    kind: Kind,
    stream: Option<&StreamState>,
    request: Request,
) -> Record<'static> {
    let mut record = stream.map_or_else(|| context.record(kind), |stream| stream.record(kind));
    (record.size, record.source) = (request.size as u64, request.host_pointer);
    (record.memory_kind, record.is_implicit) = (request.kind, request.is_implicit);
    record
}

#[inline(always)]
pub(super) fn check_range(what: &str, start: Address, size: usize) -> Result<()> {
    if start == 0 {
        bail!(InvalidArgument, "the {what} is null");
    } else if start.checked_add(size).is_none() || size > isize::MAX as usize {
        bail!(
            InvalidArgument,
            "{size} bytes from the {what} run past the end of memory"
        );
    }
    Ok(())
}
