//! A record as it lies in a chunk: a fixed head, then its name.
//!
//! The words are atomics because the writer reads a chunk while its thread goes on filling it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Status;
use crate::profiler::{Direction, Kind, MemoryKind, Record, Timing, now};

const HEAD_WORDS: usize = 11;
/// A longer name is cut.
const MAX_NAME_BYTES: usize = 32 << 10;
pub const MAX_WORDS: usize = HEAD_WORDS + MAX_NAME_BYTES / 8 + 1;

/// Writes an entry at the start of `room` and returns its length, if it fits.
#[inline(always)]
pub fn store(record: &Record, room: &[AtomicU64]) -> Option<usize> {
    let name = record.name.to_bytes();
    let name = &name[..name.len().min(MAX_NAME_BYTES)];
    let (whole_words, _) = name.as_chunks();
    let (head, room) = room.split_first_chunk::<HEAD_WORDS>()?;
    let (last, room) = room.get(..=whole_words.len())?.split_last()?;

    let (grid, block) = (record.grid, record.block);
    let details = match record.kind {
        Kind::Kernel => [
            pair(grid[0], grid[1]),
            pair(block[0], block[1]),
            pair(grid[2], block[2]),
        ],
        _ => [
            record.address as u64,
            record.source as u64,
            (record.peer_device).map_or(0, |peer| pair(peer as u32, 1)),
        ],
    };
    let codes = [
        record.timing as u8,
        record.direction.map_or(0, |direction| direction as u8),
        record.memory_kind as u8,
        record.failure.map_or(0, |status| status as u8),
    ];
    let words = [
        order_of(record),
        // The thread was stored a moment ago, and to read it along with the device would stall.
        pair(
            record.kind as u32 | (name.len() as u32) << 16,
            record.thread,
        ),
        pair(record.device as u32, u32::from_le_bytes(codes)),
        record.stream,
        record.queued_ns,
        record.start_ns,
        record.end_ns,
        record.size,
        details[0],
        details[1],
        details[2],
    ];
    for (slot, word) in head.iter().zip(words) {
        slot.store(word, Relaxed);
    }
    for (slot, &bytes) in room.iter().zip(whole_words) {
        slot.store(u64::from_le_bytes(bytes), Relaxed);
    }
    last.store(last_word(name), Relaxed);
    Some(HEAD_WORDS + whole_words.len() + 1)
}

/// The bytes of `name` after its whole words, by overlapping reads in place of a loop.
#[inline(always)]
fn last_word(name: &[u8]) -> u64 {
    let bits = 8 * (name.len() % 8) as u32;
    if let Some(&end) = name.last_chunk() {
        u64::from_le_bytes(end).unbounded_shr(64 - bits)
    } else if let (Some(&start), Some(&end)) = (name.first_chunk(), name.last_chunk()) {
        u64::from(u32::from_le_bytes(start)) | u64::from(u32::from_le_bytes(end)) << (bits - 32)
    } else {
        (name.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

/// The time by which the entries of all threads are merged.
#[inline(always)]
fn order_of(record: &Record) -> u64 {
    match (record.timing, record.kind) {
        // Another thread may be given the block again before this call returns.
        (Timing::Host, Kind::Free) => record.start_ns,
        (Timing::Host, _) => record.end_ns,
        _ => now(),
    }
}

#[inline(always)]
fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    head: &'a [AtomicU64; HEAD_WORDS],
    rest: &'a [AtomicU64],
}

impl<'a> Entry<'a> {
    pub fn at(words: &'a [AtomicU64]) -> Option<Self> {
        let (head, rest) = words.split_first_chunk()?;
        Some(Self { head, rest })
    }

    pub fn order(self) -> u64 {
        self.head[0].load(Relaxed)
    }

    fn name_length(self) -> usize {
        halves(self.head[1].load(Relaxed)).0 as usize >> 16
    }

    /// In words.
    pub fn length(self) -> usize {
        HEAD_WORDS + self.name_length() / 8 + 1
    }

    /// The record, whose name goes into `name`.
    pub fn load(self, name: &mut Vec<u8>) -> Option<Record<'static>> {
        name.clear();
        for word in &self.rest[..self.length() - HEAD_WORDS] {
            name.extend_from_slice(&word.load(Relaxed).to_le_bytes());
        }
        name.truncate(self.name_length());

        let words = self.head.each_ref().map(|word| word.load(Relaxed));
        let [_, what, how, stream, queued, start, end, size, details @ ..] = words;
        let ((kind, thread), (device, codes)) = (halves(what), halves(how));
        let [timing, direction, memory_kind, failure] = codes.to_le_bytes();
        let mut record = Record::new(Kind::from_bit(kind & 0xffff)?, device as i32);
        (record.thread, record.stream, record.size) = (thread, stream, size);
        (record.queued_ns, record.start_ns, record.end_ns) = (queued, start, end);
        record.failure = Status::from_code(failure.into());
        record.timing = match timing {
            0 => Timing::Host,
            1 => Timing::Device,
            _ => Timing::Bounds,
        };
        record.direction = match direction {
            0 => None,
            1 => Some(Direction::ToDevice),
            2 => Some(Direction::ToHost),
            _ => Some(Direction::OnDevice),
        };
        record.memory_kind = match memory_kind {
            0 => MemoryKind::Device,
            1 => MemoryKind::Pinned,
            _ => MemoryKind::Managed,
        };
        if record.kind == Kind::Kernel {
            let [grid, block, depths] = details.map(halves);
            record.grid = [grid.0, grid.1, depths.0];
            record.block = [block.0, block.1, depths.1];
        } else {
            (record.address, record.source) = (details[0] as usize, details[1] as usize);
            record.peer_device = (details[2] != 0).then_some(details[2] as i32);
        }
        Some(record)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::ffi::CString;

    use super::*;

    #[test]
    fn names_of_each_length_come_back() {
        let room: Vec<_> = (0..MAX_WORDS).map(|_| AtomicU64::new(!0)).collect();
        for length in (0..40).chain([MAX_NAME_BYTES, MAX_NAME_BYTES + 9]) {
            let bytes: Vec<u8> = (1..=255).cycle().take(length).collect();
            let (name, mut loaded) = (CString::new(bytes.clone()).unwrap(), Vec::new());
            let mut record = Record::new(Kind::Kernel, 0);
            record.name = &name;
            let words = store(&record, &room).unwrap();
            assert_eq!(store(&record, &room[..words - 1]), None);
            let entry = Entry::at(&room).unwrap();
            entry.load(&mut loaded).unwrap();
            assert_eq!(entry.length(), words);
            assert_eq!(loaded, bytes[..length.min(MAX_NAME_BYTES)]);
        }
    }
}
