//! A record as it lies in a chunk: a fixed head, its name, and a tail for what few records have.
//!
//! The words are atomics because the writer reads a chunk while its thread goes on filling it.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Status;
use crate::profiler::contents::Digest;
use crate::profiler::{Construct, Direction, Kind, MemoryKind, Record, Timing, now};

const HEAD_WORDS: usize = 11;
/// A longer name is cut, and so is each string of a location.
const MAX_NAME_BYTES: usize = 32 << 10;
const MAX_SOURCE_BYTES: usize = 4 << 10;
const TAIL_WORDS: usize = 6;
const MAX_TAIL_WORDS: usize = TAIL_WORDS + 3 * words_for(MAX_SOURCE_BYTES);
pub const MAX_WORDS: usize = HEAD_WORDS + words_for(MAX_NAME_BYTES) + MAX_TAIL_WORDS;

/// Sixteen bits of the head hold the number of the kind's bit, and then the tail's length.
const KIND_BITS: u32 = 5;
const _: () = assert!(MAX_TAIL_WORDS < 1 << (16 - KIND_BITS));
/// Flags that share a byte with the timing.
const STREAMLESS: u8 = 1 << 5;
const DETACHED: u8 = 1 << 6;
const STRIDED: u8 = 1 << 7;

/// A record's strings, which may be any bytes.
#[derive(Default)]
pub struct Texts {
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    pub function: Vec<u8>,
    pub variable: Vec<u8>,
    pub line: u32,
}

const fn words_for(bytes: usize) -> usize {
    bytes / 8 + 1
}

#[inline(always)]
fn cut(text: &CStr, most: usize) -> &[u8] {
    &text.to_bytes()[..text.count_bytes().min(most)]
}

/// Writes an entry at the start of `room` and returns its length, if it fits.
#[inline(always)]
pub fn store(record: &Record, room: &[AtomicU64]) -> Option<usize> {
    let name = cut(record.name, MAX_NAME_BYTES);
    let (head, room) = room.split_first_chunk::<HEAD_WORDS>()?;
    let room = store_text(name, room)?;
    let rare = record.range | record.uncertainty_ns | record.digest.hash;
    let tail = match rare != 0 || record.location.is_some() {
        true => store_tail(record, room)?,
        false => 0,
    };

    let (grid, block) = (record.grid, record.block);
    let details = match record.kind {
        Kind::Kernel => [
            pair(grid[0], grid[1]),
            pair(block[0], block[1]),
            pair(grid[2], block[2]),
        ],
        Kind::Range => [
            record.correlation,
            record.construct.map_or(0, |construct| construct as u64),
            record.is_nowait.into(),
        ],
        _ => [
            record.address as u64,
            record.source as u64,
            (record.peer_device).map_or(0, |peer| pair(peer as u32, 1)),
        ],
    };
    let codes = [
        record.timing as u8
            | (STREAMLESS * u8::from(record.is_streamless))
            | (DETACHED * u8::from(record.is_detached))
            | (STRIDED * u8::from(record.is_strided)),
        record.direction.map_or(0, |direction| direction as u8),
        record.memory_kind as u8,
        record.failure.map_or(0, |status| status as u8),
    ];
    let words = [
        order_of(record),
        // The thread was stored a moment ago, and to read it along with the device would stall.
        pair(
            (record.kind as u32).trailing_zeros() | (tail << KIND_BITS | name.len() << 16) as u32,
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
    Some(HEAD_WORDS + words_for(name.len()) + tail)
}

/// Returns the room that is left.
#[inline(always)]
fn store_text<'a>(text: &[u8], room: &'a [AtomicU64]) -> Option<&'a [AtomicU64]> {
    let (whole_words, _) = text.as_chunks();
    let (own, rest) = room.split_at_checked(whole_words.len() + 1)?;
    for (slot, &bytes) in own.iter().zip(whole_words) {
        slot.store(u64::from_le_bytes(bytes), Relaxed);
    }
    own.last()?.store(last_word(text), Relaxed);
    Some(rest)
}

/// Returns its length.
#[inline(never)]
fn store_tail(record: &Record, room: &[AtomicU64]) -> Option<usize> {
    let texts = (record.location).map_or([c""; 3], |at| [at.file(), at.function(), at.variable()]);
    let texts = texts.map(|text| cut(text, MAX_SOURCE_BYTES));
    let [file, function, variable] = texts.map(|text| text.len() as u32);
    let line = record.location.map_or(0, |location| location.line());
    let (fixed, rest) = room.split_first_chunk::<TAIL_WORDS>()?;
    let words = [
        record.range,
        record.uncertainty_ns,
        record.digest.hash,
        record.digest.ns,
        pair(line, file),
        pair(function, variable),
    ];
    for (slot, word) in fixed.iter().zip(words) {
        slot.store(word, Relaxed);
    }
    let rest = texts
        .iter()
        .try_fold(rest, |rest, text| store_text(text, rest))?;
    Some(room.len() - rest.len())
}

/// Returns the words that follow it.
fn load_text<'a>(words: &'a [AtomicU64], length: usize, text: &mut Vec<u8>) -> &'a [AtomicU64] {
    let (own, rest) = words.split_at(words_for(length));
    text.clear();
    text.extend(own.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()));
    text.truncate(length);
    rest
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

    /// The length of its name in bytes, and that of its tail in words.
    fn lengths(self) -> (usize, usize) {
        let what = halves(self.head[1].load(Relaxed)).0 as usize;
        (what >> 16, (what & 0xffff) >> KIND_BITS)
    }

    /// In words.
    pub fn length(self) -> usize {
        let (name, tail) = self.lengths();
        HEAD_WORDS + words_for(name) + tail
    }

    /// The record, whose name and location go into `texts`.
    pub fn load(self, texts: &mut Texts) -> Option<Record<'static>> {
        let words = self.head.each_ref().map(|word| word.load(Relaxed));
        let [_, what, how, stream, queued, start, end, size, details @ ..] = words;
        let ((kind, thread), (device, codes)) = (halves(what), halves(how));
        let [timing, direction, memory_kind, failure] = codes.to_le_bytes();
        let mut record = Record::new(
            Kind::from_bit(1 << (kind % (1 << KIND_BITS)))?,
            device as i32,
        );
        (record.thread, record.stream, record.size) = (thread, stream, size);
        (record.queued_ns, record.start_ns, record.end_ns) = (queued, start, end);
        record.failure = Status::from_code(failure.into());
        (record.is_detached, record.is_strided) = (timing & DETACHED != 0, timing & STRIDED != 0);
        record.is_streamless = timing & STREAMLESS != 0;
        record.timing = match timing & !(STREAMLESS | DETACHED | STRIDED) {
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
        } else if record.kind == Kind::Range {
            (record.correlation, record.is_nowait) = (details[0], details[2] != 0);
            record.construct = match details[1] {
                0 => None,
                1 => Some(Construct::Target),
                2 => Some(Construct::EnterData),
                3 => Some(Construct::ExitData),
                _ => Some(Construct::Update),
            };
        } else {
            (record.address, record.source) = (details[0] as usize, details[1] as usize);
            record.peer_device = (details[2] != 0).then_some(details[2] as i32);
        }
        let (name, tail) = self.lengths();
        let tail = &load_text(self.rest, name, &mut texts.name)[..tail];
        load_tail(tail, &mut record, texts);
        Some(record)
    }
}

fn load_tail(tail: &[AtomicU64], record: &mut Record, texts: &mut Texts) {
    let strings = [&mut texts.file, &mut texts.function, &mut texts.variable];
    let Some((fixed, mut rest)) = tail.split_first_chunk::<TAIL_WORDS>() else {
        texts.line = 0;
        return strings.into_iter().for_each(Vec::clear);
    };
    let [range, uncertainty, hash, ns, first, second] =
        fixed.each_ref().map(|word| word.load(Relaxed));
    let ((line, file), (function, variable)) = (halves(first), halves(second));
    (record.range, record.uncertainty_ns, texts.line) = (range, uncertainty, line);
    record.digest = Digest { hash, ns };
    for (text, length) in strings.into_iter().zip([file, function, variable]) {
        rest = load_text(rest, length as usize, text);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::ffi::CString;

    use super::*;
    use crate::profiler::Location;

    #[test]
    fn names_of_each_length_come_back() {
        let room: Vec<_> = (0..MAX_WORDS).map(|_| AtomicU64::new(!0)).collect();
        for length in (0..40).chain([MAX_NAME_BYTES, MAX_NAME_BYTES + 9]) {
            let bytes: Vec<u8> = (1..=255).cycle().take(length).collect();
            let (name, mut loaded) = (CString::new(bytes.clone()).unwrap(), Texts::default());
            let mut record = Record::new(Kind::Kernel, 0);
            let location = Location::new(&name, 7).with_variable(c"v");
            (record.name, record.location) = (&name, (length % 2 == 1).then_some(&location));
            let words = store(&record, &room).unwrap();
            assert_eq!(store(&record, &room[..words - 1]), None);
            let entry = Entry::at(&room).unwrap();
            entry.load(&mut loaded).unwrap();
            assert_eq!(entry.length(), words);
            assert_eq!(loaded.name, bytes[..length.min(MAX_NAME_BYTES)]);
            let file = &bytes[..length.min(MAX_SOURCE_BYTES) * (length % 2)];
            assert_eq!((&*loaded.file, loaded.variable.len()), (file, length % 2));
        }
    }
}
