//! Copies.

use std::sync::Arc;

use super::call;
use super::context::Context;
use super::device::Device;
use super::flags::Flags;
use super::memory::{AllocOptions, check_range};
use super::stream::{Stream, StreamState};
use super::submit::submit;
use crate::backend::{Address, CopySpan, Direction, MemoryKind, Rows, StridedCopy};
use crate::error::bail;
use crate::profiler::{self, Kind, Record};
use crate::{Result, Status};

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

    /// Queues a copy of rows that lie apart. Profilers hear of it as one transfer.
    ///
    /// # Safety
    ///
    /// As for [`Self::copy`], for each row.
    pub unsafe fn copy_strided(self, copy: &StridedCopy, flags: Flags) -> Result<()> {
        self.enter(|stream| {
            let copy = with_pitches(*copy)?;
            let (to, from) = (copy.to.address, copy.from.address);
            let size = copy.width * copy.height * copy.depth;
            let span = CopySpan { to, from, size };
            let is_dense = |end: Rows| extent(end, &copy) == Some(size);
            if size == 0 || is_dense(copy.to) && is_dense(copy.from) {
                // SAFETY: passed on to the caller.
                return unsafe {
                    self::copy(&stream.context, Some(stream), span, copy.direction, flags)
                };
            }
            let describe = |record: &mut Record| {
                describe_copy(record, span, copy.direction);
                record.is_strided = true;
            };
            // SAFETY: the stream is pinned, and the rows are the caller's word.
            stream.submit(
                Kind::Transfer,
                flags | Flags::COMPOUND,
                describe,
                |backend, raw| unsafe {
                    match backend.copy_strided(raw, &copy) {
                        Err(error) if error.status() == Status::Unsupported => copy
                            .rows()
                            .try_for_each(|row| backend.copy(raw, row, copy.direction)),
                        queued => queued,
                    }
                },
            )
        })
    }
}

/// Fills in the pitches that are 0 or play no part, and checks the rest.
fn with_pitches(mut copy: StridedCopy) -> Result<StridedCopy> {
    (copy.height, copy.depth) = (copy.height.max(1), copy.depth.max(1));
    let shape @ StridedCopy {
        width,
        height,
        depth,
        ..
    } = copy;
    let or_least = |pitch, count, least| {
        if pitch == 0 || count == 1 {
            least
        } else {
            pitch
        }
    };
    for (what, end) in [("destination", &mut copy.to), ("source", &mut copy.from)] {
        end.row_pitch = or_least(end.row_pitch, height, width);
        let slice = end.row_pitch.saturating_mul(height);
        end.slice_pitch = or_least(end.slice_pitch, depth, slice);
        if end.row_pitch < width {
            bail!(
                InvalidArgument,
                "the {what}'s row pitch, {}, is less than the width, {width}",
                end.row_pitch
            );
        } else if end.slice_pitch < (slice - end.row_pitch).saturating_add(width) {
            bail!(
                InvalidArgument,
                "the {what}'s slice pitch, {}, is less than {height} rows",
                end.slice_pitch
            );
        } else if width != 0 {
            check_range(
                what,
                end.address,
                extent(*end, &shape).unwrap_or(usize::MAX),
            )?;
        }
    }
    Ok(copy)
}

/// Bytes from the start of the first row to the end of the last.
fn extent(end: Rows, copy: &StridedCopy) -> Option<usize> {
    let slices = end.slice_pitch.checked_mul(copy.depth - 1)?;
    let rows = end.row_pitch.checked_mul(copy.height - 1)?;
    slices.checked_add(rows)?.checked_add(copy.width)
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
        #[inline(always)]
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
    record.is_readable = profiler::contents::is_wanted();
}

#[inline(always)]
fn check_span(span: CopySpan) -> Result<()> {
    check_range("destination", span.to, span.size)?;
    check_range("source", span.from, span.size)
}
