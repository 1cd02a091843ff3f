//! Small copies to and from a GPU are gathered, and travel together through pinned memory.
//!
//! Profilers hear of each piece as a copy of its own. The first piece of a run has the time of the
//! real copy, which is implicit.

use std::ops::Range;
use std::{mem, ptr};

use anyhow::{Context, Result};
use offload_mapping::Transfer;
use offload_support::span::Span;
use offload_sys::ffi::{OFFLOAD_KIND_TRANSFER, OFFLOAD_RECORD_READABLE};
use offload_sys::profiler::Record;
use offload_sys::{Block, Device, Direction, MemoryKind, Stream, Users};

use super::runs::{self, Extent};
use crate::annotation::Annotation;
use crate::label::Label;

/// The most pinned memory that one construct fills before it waits, and takes that memory again.
const BUDGET: usize = 16 << 20;

#[derive(Default)]
pub struct Staging {
    /// Each with the value of a pointer, or none if the bytes are the host's.
    writes: Vec<(Transfer<Label>, Option<usize>)>,
    /// What large copies have written: the device's bytes, and where the host has them.
    direct_writes: Vec<(Span, Option<usize>)>,
    reads: Vec<Read>,
    /// The pointers that reads leave alone.
    kept: Vec<usize>,
    /// The reads that are queued, each with the pinned address of its bytes.
    arriving: Vec<(Read, usize)>,
    /// The runs that hold prefetched bytes, in ascending order.
    prefetched: Vec<Run>,
    buffers: Vec<Block>,
    pinned_bytes: usize,
}

struct Read {
    transfer: Transfer<Label>,
    /// A part of `Staging::kept`. None for a prefetch, which writes nothing on the host.
    kept: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Run {
    device: Span,
    buffer: usize,
}

impl Run {
    fn pinned(&self, device: usize) -> usize {
        self.buffer + (device - self.device.start)
    }
}

pub fn copying(label: &Label, direction: Direction) -> String {
    let side = if direction == Direction::ToHost {
        "host"
    } else {
        "device"
    };
    format!("copying {label} to the {side}")
}

fn device_end(transfer: &Transfer<Label>) -> Span {
    Span::new(transfer.device, transfer.host.first.size)
}

fn extent(transfer: &Transfer<Label>) -> Extent {
    Extent {
        device: device_end(transfer),
        allocation: transfer.allocation,
    }
}

impl Staging {
    #[inline]
    pub fn has_gathered(&self) -> bool {
        !self.writes.is_empty() || !self.reads.is_empty()
    }

    /// # Safety
    ///
    /// The transfer is one row. Its device end, and its host end if there is no `pointer`, are valid
    /// until the next wait.
    #[inline(never)]
    pub unsafe fn write(&mut self, transfer: Transfer<Label>, pointer: Option<usize>) {
        self.writes.push((transfer, pointer));
    }

    /// A run that crosses this copy's bytes must carry them too.
    ///
    /// # Safety
    ///
    /// Both ends are valid until the next wait.
    #[inline(never)]
    pub unsafe fn note_direct_write(&mut self, transfer: Transfer<Label>) {
        let Transfer { host, device, .. } = transfer;
        let source = (host.count == 1).then_some(host.first.start);
        self.direct_writes
            .push((host.moved_to(device).extent(), source));
    }

    /// # Safety
    ///
    /// The transfer is one row, and both ends are valid until the next wait.
    #[inline(never)]
    pub unsafe fn read(&mut self, transfer: Transfer<Label>, kept: &[usize], is_prefetched: bool) {
        let run = runs::find(&self.prefetched, |run| run.device, device_end(&transfer));
        if let Some(run) = run.filter(|_| is_prefetched) {
            // SAFETY: the caller vouches for the host end, and the run's buffer is still ours.
            return unsafe {
                scatter(
                    transfer.host.first,
                    self.prefetched[run].pinned(transfer.device),
                    kept,
                )
            };
        }
        let first = self.kept.len();
        self.kept.extend(kept);
        self.reads.push(Read {
            transfer,
            kept: Some(first..self.kept.len()),
        });
    }

    /// # Safety
    ///
    /// The transfer is one row, and its device end is valid until the next wait.
    pub unsafe fn prefetch(&mut self, transfer: Transfer<Label>) -> bool {
        self.reads.push(Read {
            transfer,
            kept: None,
        });
        true
    }

    /// Queues what has been gathered.
    pub fn flush(
        &mut self,
        device: Device,
        stream: &Stream,
        annotation: Option<&mut Annotation>,
    ) -> Result<()> {
        let (writes, reads) = (mem::take(&mut self.writes), mem::take(&mut self.reads));
        let mut trip = Trip {
            device,
            stream,
            annotation,
        };
        self.send(&writes, &mut trip)?;
        self.fetch(reads, &mut trip)
    }

    fn send(&mut self, writes: &[(Transfer<Label>, Option<usize>)], trip: &mut Trip) -> Result<()> {
        let mut direct = mem::take(&mut self.direct_writes);
        direct.sort_unstable_by_key(|(device, _)| (device.start, usize::MAX - device.size));
        direct.dedup_by(|(inner, _), (outer, _)| outer.contains(*inner));
        let overlapping = |span: Span| {
            let first = direct.partition_point(|(device, _)| device.end() <= span.start);
            direct[first..]
                .iter()
                .take_while(move |(device, _)| device.start < span.end())
        };
        let spans = runs::join(
            writes.iter().map(|(transfer, _)| extent(transfer)),
            |ends, gap| {
                let is_known = |&(device, source): &(Span, Option<usize>)| {
                    source.is_some() && device.contains(gap)
                };
                // A gap between two new pieces holds only padding, or this construct's unwritten storage.
                ends.iter().all(|&end| writes[end].0.is_fresh) || overlapping(gap).any(is_known)
            },
        );
        let members = members_of(&spans, writes.iter().map(|(transfer, _)| transfer));
        for (span, members) in spans.into_iter().zip(members) {
            let run = self.new_run(span, trip)?;
            // SAFETY: the run's buffer holds each piece, and those who gathered the pieces vouch for
            // their host ends.
            let put = |device: usize, source: Span| unsafe {
                ptr::copy_nonoverlapping(
                    source.start as *const u8,
                    run.pinned(device) as *mut u8,
                    source.size,
                )
            };
            for &(device, source) in overlapping(span) {
                let shared = device.intersection(span);
                source.inspect(|host| {
                    put(
                        shared.start,
                        Span::new(host + (shared.start - device.start), shared.size),
                    )
                });
            }
            for (transfer, pointer) in members.iter().map(|&index| &writes[index]) {
                put(
                    transfer.device,
                    pointer.as_ref().map_or(transfer.host.first, |word| {
                        Span::of(std::slice::from_ref(word))
                    }),
                );
            }
            trip.copy(
                run,
                Direction::ToDevice,
                members.iter().map(|&index| &writes[index].0),
            )?;
        }
        Ok(())
    }

    fn fetch(&mut self, reads: Vec<Read>, trip: &mut Trip) -> Result<()> {
        let spans = runs::join(reads.iter().map(|read| extent(&read.transfer)), |_, _| true);
        let members = members_of(&spans, reads.iter().map(|read| &read.transfer));
        for (span, members) in spans.into_iter().zip(members) {
            let run = self.new_run(span, trip)?;
            trip.copy(
                run,
                Direction::ToHost,
                members.iter().map(|&index| &reads[index].transfer),
            )?;
            let members = members.iter().map(|&index| &reads[index]);
            if members.clone().any(|read| read.kept.is_none()) {
                self.prefetched.push(run);
            }
            for &Read { transfer, ref kept } in members.filter(|read| read.kept.is_some()) {
                self.arriving.push((
                    Read {
                        transfer,
                        kept: kept.clone(),
                    },
                    run.pinned(transfer.device),
                ));
            }
        }
        Ok(())
    }

    fn new_run(&mut self, device: Span, trip: &Trip) -> Result<Run> {
        if self.pinned_bytes > BUDGET {
            let waited = trip.stream.synchronize();
            self.settle(waited.is_ok());
            waited?;
            self.free_buffers(trip.stream);
        }
        let block = trip
            .device
            .alloc_implicit(MemoryKind::Pinned, device.size, 0)?;
        let run = Run {
            device,
            buffer: block.address(),
        };
        self.buffers.push(block);
        self.pinned_bytes += device.size;
        Ok(run)
    }

    /// The stream's work is over, or waiting for it has failed.
    pub fn settle(&mut self, has_arrived: bool) {
        if !has_arrived {
            self.prefetched.clear();
        }
        for (Read { transfer, kept }, pinned) in self.arriving.drain(..).filter(|_| has_arrived) {
            // SAFETY: the caller of `read` vouches for the host end, and the buffer is still ours.
            unsafe {
                scatter(
                    transfer.host.first,
                    pinned,
                    &self.kept[kept.unwrap_or_default()],
                )
            };
        }
    }

    /// The library keeps each buffer from other use until the work on `stream` is over.
    pub fn free_buffers(&mut self, stream: &Stream) {
        self.prefetched.clear();
        self.pinned_bytes = 0;
        for buffer in self.buffers.drain(..) {
            let _ = buffer.free(Users::Stream(stream));
        }
    }
}

/// For each run, the indices of its pieces in their order.
fn members_of<'a>(
    runs: &[Span],
    pieces: impl Iterator<Item = &'a Transfer<Label>>,
) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); runs.len()];
    for (index, piece) in pieces.enumerate() {
        let run = runs::find(runs, |&run| run, device_end(piece));
        members[run.expect("the runs were made of these pieces")].push(index);
    }
    members
}

/// Copies from `pinned` to `host`, but for the pointers at the ascending addresses `kept`.
///
/// # Safety
///
/// Both ends have the size of `host`.
unsafe fn scatter(host: Span, pinned: usize, kept: &[usize]) {
    let mut start = host.start;
    for pointer in
        (kept.iter().map(|&address| Span::of_pointer(address))).chain([Span::new(host.end(), 0)])
    {
        let part = Span::between(start, pointer.start).intersection(host);
        // SAFETY: the part lies within `host`.
        unsafe {
            ptr::copy_nonoverlapping(
                (pinned + (part.start - host.start)) as *const u8,
                part.start as *mut u8,
                part.size,
            )
        };
        start = start.max(pointer.end());
    }
}

/// Where runs are queued, and who hears of them.
struct Trip<'a> {
    device: Device,
    stream: &'a Stream,
    annotation: Option<&'a mut Annotation>,
}

impl Trip<'_> {
    fn copy<'a>(
        &mut self,
        run: Run,
        direction: Direction,
        pieces: impl Iterator<Item = &'a Transfer<Label>>,
    ) -> Result<()> {
        let ordered = |device: usize, host: usize| match direction {
            Direction::ToHost => (host, device),
            _ => (device, host),
        };
        let (to, from) = ordered(run.device.start, run.buffer);
        // SAFETY: the run lies in one allocation with its pieces, and its buffer lasts until the wait.
        let mut copy = Some(|| unsafe {
            self.stream
                .copy_implicit(to, Span::new(from, run.device.size), direction)
        });
        for piece in pieces {
            let mut work = || copy.take().map_or(Ok(()), |copy| copy());
            let Some(annotation) = &mut self.annotation else {
                return work().with_context(|| copying(&piece.label, direction));
            };
            annotation.name_next(Some(&piece.label));
            let (to, from) = ordered(piece.device, piece.host.first.start);
            let record = Record {
                kind: OFFLOAD_KIND_TRANSFER,
                flags: OFFLOAD_RECORD_READABLE,
                direction: direction as u32,
                address: to as _,
                source: from as _,
                size: piece.host.first.size as u64,
                contents: run.pinned(piece.device) as _,
                ..annotation.record()
            };
            // SAFETY: the annotation holds the location, and the contents last until the wait.
            unsafe { self.stream.submit(&record, &mut work) }
                .with_context(|| copying(&piece.label, direction))?;
        }
        Ok(())
    }
}
