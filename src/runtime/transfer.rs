//! Copies and fills.

use std::sync::Arc;

use super::call;
use super::context::Context;
use super::device::Device;
use super::flags::Flags;
use super::memory::AllocOptions;
use super::stream::{Stream, StreamState};
use super::submit::submit;
use crate::Result;
use crate::backend::{Address, CopySpan, Direction, MemoryKind, Pattern};
use crate::error::bail;
use crate::profiler::{self, Kind, Record};

/// A copy through the host goes in pieces of this size.
const STAGING_SIZE: usize = 16 << 20;

impl Stream {
    /// Queues a copy of `size` bytes.
    ///
    /// # Safety
    ///
    /// Both ends are where `direction` says, and stay valid and untouched until it is over.
    #[inline]
    pub unsafe fn copy(
        self,
        to: Address,
        from: Address,
        size: usize,
        direction: Direction,
        flags: Flags,
    ) -> Result<()> {
        let span = CopySpan { to, from, size };
        // SAFETY: passed on to the caller.
        self.enter(|stream| unsafe { copy(&stream.context, Some(stream), span, direction, flags) })
    }

    /// Queues a copy to this stream's device from the memory of `source`.
    ///
    /// Where the driver has no such copy it goes through the host, and is over on return.
    ///
    /// # Safety
    ///
    /// Both ends stay valid and untouched until it is over.
    pub unsafe fn copy_peer(
        self,
        to: Address,
        source: Device,
        from: Address,
        size: usize,
    ) -> Result<()> {
        self.enter(|stream| {
            let (device, span) = (source.pin()?, CopySpan { to, from, size });
            let (own, peer) = (&stream.context, &device.open()?.context);
            let describe = |record: &mut Record| {
                describe_copy(record, span, Direction::OnDevice);
                record.peer_device = Some(peer.info.number);
            };
            // SAFETY: the stream and both devices are pinned, and the rest is the caller's word.
            unsafe {
                if size == 0 || Arc::ptr_eq(peer, own) {
                    copy(own, Some(stream), span, Direction::OnDevice, Flags::NONE)
                } else if own.has_same_backend(peer) && !own.driver.quirks.no_peer_copies {
                    peer.driver.check()?;
                    stream.submit(Kind::Transfer, Flags::NONE, describe, |backend, raw| {
                        check_span(span)
                            .and_then(|()| backend.copy_peer(raw, span, &*peer.driver.backend))
                    })
                } else {
                    let mut record = stream.record(Kind::Transfer);
                    describe(&mut record);
                    profiler::observe(record, |_| self.copy_through_host(source, span))
                }
            }
        })
    }

    unsafe fn copy_through_host(self, source: Device, span: CopySpan) -> Result<()> {
        check_span(span)?;
        // The source may be written by work that this stream waits for.
        self.pin()?.enqueue(Flags::BLOCKING, |_, _| Ok(()))?;
        let flags = Flags::IMPLICIT | Flags::BLOCKING;
        let options = AllocOptions {
            kind: MemoryKind::Pinned,
            is_implicit: true,
            ..AllocOptions::default()
        };
        let staging = source.alloc(span.size.min(STAGING_SIZE), &options)?;
        let copied = (0..span.size).step_by(STAGING_SIZE).try_for_each(|done| {
            let size = STAGING_SIZE.min(span.size - done);
            // SAFETY: the staging block has this size, and the ends are the caller's word.
            unsafe {
                source.copy(staging, span.from + done, size, Direction::ToHost, flags)?;
                self.copy(span.to + done, staging, size, Direction::ToDevice, flags)
            }
        });
        if copied.is_err() {
            // The other device's cache cannot know of this stream's work on the block.
            let _ = self.pin().map(|stream| stream.drain());
        }
        let freed = source.free(staging, None);
        copied.and(freed)
    }

    /// Queues filling `size` bytes with a pattern of 1, 2 or 4 bytes, to which `to` is aligned.
    ///
    /// # Safety
    ///
    /// The bytes are the device's, and stay valid until it is over.
    pub unsafe fn fill(self, to: Address, pattern: &[u8], size: usize) -> Result<()> {
        self.pin()?;
        let width = pattern.len();
        let pattern = match *pattern {
            [a] => Pattern::U8(a),
            [a, b] => Pattern::U16(u16::from_ne_bytes([a, b])),
            [a, b, c, d] => Pattern::U32(u32::from_ne_bytes([a, b, c, d])),
            _ => bail!(
                InvalidArgument,
                "a pattern has 1, 2 or 4 bytes, not {width}"
            ),
        };
        let describe = |record: &mut Record| (record.address, record.size) = (to, size as u64);
        self.enter(|stream| match size {
            0 => stream.context.driver.check(),
            _ => stream.submit(Kind::Fill, Flags::NONE, describe, |backend, raw| {
                check_range("destination", to, size)?;
                if !(to | size).is_multiple_of(width) {
                    bail!(
                        InvalidArgument,
                        "a fill's address and size must be multiples of {width}"
                    );
                }
                // SAFETY: the stream is pinned, and the address is the caller's word.
                unsafe { backend.fill(raw, to, pattern, size / width) }
            }),
        })
    }
}

impl Device {
    /// Copies `size` bytes and waits for that, unordered with any stream.
    ///
    /// # Safety
    ///
    /// Both ends are valid, and where `direction` says.
    #[inline]
    pub unsafe fn copy(
        self,
        to: Address,
        from: Address,
        size: usize,
        direction: Direction,
        flags: Flags,
    ) -> Result<()> {
        let span = CopySpan { to, from, size };
        // SAFETY: passed on to the caller.
        self.enter(|context| unsafe { copy(context, None, span, direction, flags) })
    }
}

#[inline(always)]
unsafe fn copy(
    context: &Arc<Context>,
    stream: Option<&StreamState>,
    span: CopySpan,
    direction: Direction,
    flags: Flags,
) -> Result<()> {
    if span.size == 0 {
        call::refuse_in_host_function()?;
        return stream.map_or(context.driver.check(), |stream| {
            stream.enqueue(flags, |_, _| Ok(()))
        });
    }
    let describe = |record: &mut Record| describe_copy(record, span, direction);
    // SAFETY: the stream or device is pinned, and the addresses are the caller's word.
    submit(
        context,
        stream,
        (Kind::Transfer, flags),
        describe,
        |backend, stream| unsafe {
            check_span(span)?;
            match stream {
                Some(stream) => backend.copy(stream, span, direction),
                None => backend.copy_in_place(span, direction),
            }
        },
    )
}

fn describe_copy(record: &mut Record, span: CopySpan, direction: Direction) {
    (record.address, record.source) = (span.to, span.from);
    (record.size, record.direction) = (span.size as u64, Some(direction));
}

#[inline]
fn check_span(span: CopySpan) -> Result<()> {
    check_range("destination", span.to, span.size)?;
    check_range("source", span.from, span.size)
}

#[inline]
fn check_range(what: &str, start: Address, size: usize) -> Result<()> {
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
