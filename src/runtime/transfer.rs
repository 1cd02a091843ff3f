//! Copies and fills.

use std::sync::Arc;

use super::context::Context;
use super::device::Opened;
use super::owned::OwnedStream;
use super::{Address, AllocOptions, Device, Direction, Flags, MemoryKind, Stream};
use crate::Result;
use crate::backend::{CopySpan, Pattern, host};
use crate::error::bail;
use crate::profiler::{Kind, Record};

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
        let (stream, span) = (self.pin()?, CopySpan { to, from, size });
        if size == 0 {
            return stream.enqueue(flags, |owned| owned.driver.check());
        }
        let describe = move |record: &mut Record| describe_copy(record, span, direction);
        stream.submit(Kind::Transfer, flags, describe, move |owned| {
            check_span(span)?;
            // SAFETY: the stream is pinned, and the addresses are the caller's word.
            owned
                .driver
                .call(|backend| unsafe { backend.copy(owned.raw, span, direction) })
        })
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
        let (stream, device) = (self.pin()?, source.pin()?);
        let (peer, span) = (&device.open()?.context, CopySpan { to, from, size });
        if size == 0 || Arc::ptr_eq(peer, &stream.context) {
            // SAFETY: passed on to the caller.
            return unsafe { self.copy(to, from, size, Direction::OnDevice, Flags::NONE) };
        }
        let describe = |record: &mut Record| {
            describe_copy(record, span, Direction::OnDevice);
            record.peer_device = Some(peer.info.number);
        };
        let driver = &stream.context.driver;
        if driver.has_same_backend(&peer.driver) && !driver.quirks.no_peer_copies {
            return stream.submit(
                Kind::Transfer,
                Flags::NONE,
                describe,
                |owned: &OwnedStream| {
                    // SAFETY: passed on to the caller.
                    check_span(span).and_then(|()| unsafe { owned.copy_peer(span, &peer.driver) })
                },
            );
        }
        let mut record = stream.record(Kind::Transfer);
        describe(&mut record);
        // SAFETY: passed on to the caller.
        Context::observe(&mut record, |_| unsafe {
            self.copy_through_host(source, span)
        })
    }

    unsafe fn copy_through_host(self, source: Device, span: CopySpan) -> Result<()> {
        check_span(span)?;
        // The source may be written by work that this stream waits for.
        self.pin()?.enqueue(Flags::BLOCKING, |_| Ok(()))?;
        let (reader, flags) = (source.stream()?, Flags::IMPLICIT | Flags::BLOCKING);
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
                reader.copy(staging, span.from + done, size, Direction::ToHost, flags)?;
                self.copy(span.to + done, staging, size, Direction::ToDevice, flags)
            }
        });
        if copied.is_err() {
            // The other device's cache cannot know of this stream's work on the block.
            let _ = self.pin().map(|stream| stream.drain());
        }
        let freed = source.free(staging, Some(*reader));
        copied.and(freed)
    }

    /// Queues filling `size` bytes with a pattern of 1, 2 or 4 bytes, to which `to` is aligned.
    ///
    /// # Safety
    ///
    /// The bytes are the device's, and stay valid until it is over.
    pub unsafe fn fill(self, to: Address, pattern: &[u8], size: usize) -> Result<()> {
        let (stream, width) = (self.pin()?, pattern.len());
        let pattern = match *pattern {
            [a] => Pattern::U8(a),
            [a, b] => Pattern::U16(u16::from_ne_bytes([a, b])),
            [a, b, c, d] => Pattern::U32(u32::from_ne_bytes([a, b, c, d])),
            _ => bail!(
                InvalidArgument,
                "a pattern has 1, 2 or 4 bytes, not {width}"
            ),
        };
        if size == 0 {
            return stream.context.driver.check();
        }
        let describe = |record: &mut Record| (record.address, record.size) = (to, size as u64);
        stream.submit(Kind::Fill, Flags::NONE, describe, |owned| {
            check_range("destination", to, size)?;
            if !(to | size).is_multiple_of(width) {
                bail!(
                    InvalidArgument,
                    "a fill's address and size must be multiples of {width}"
                );
            }
            // SAFETY: the stream is pinned, and the address is the caller's word.
            owned
                .driver
                .call(|backend| unsafe { backend.fill(owned.raw, to, pattern, size / width) })
        })
    }
}

impl Device {
    /// Copies `size` bytes and waits for that, unordered with any stream.
    ///
    /// # Safety
    ///
    /// Both ends are valid, and where `direction` says.
    #[inline(always)]
    pub unsafe fn copy(
        self,
        to: Address,
        from: Address,
        size: usize,
        direction: Direction,
        flags: Flags,
    ) -> Result<()> {
        let span = CopySpan { to, from, size };
        if is_plainly_valid(span)
            && let Some(device) = self.try_pin()
            && let Some(Opened { context, .. }) = device.announced()
            && context.works_in_place(Kind::Transfer, flags)
        {
            // SAFETY: the device is pinned and the host, and the addresses are the caller's word.
            unsafe { host::copy_bytes(span) };
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe { self.copy_on_stream(to, from, size, direction, flags) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn copy_on_stream(
        self,
        to: Address,
        from: Address,
        size: usize,
        direction: Direction,
        flags: Flags,
    ) -> Result<()> {
        let device = self.pin()?;
        let context = &device.open()?.context;
        // SAFETY: passed on to the caller.
        context.on_borrowed_stream(flags, |stream, flags| unsafe {
            stream.copy(to, from, size, direction, flags)
        })
    }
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

/// A quick test that implies [`check_span`]: neither end is null, and nothing is near overflow.
#[inline(always)]
fn is_plainly_valid(CopySpan { to, from, size }: CopySpan) -> bool {
    to.wrapping_sub(1) | from.wrapping_sub(1) | size <= isize::MAX as usize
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
