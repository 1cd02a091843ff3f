//! The chunks of memory that threads fill and the writer empties.
//!
//! A thread owns one open chunk, and takes a lock only to swap it for another. The writer reads
//! open chunks too, so the records of a thread that has gone quiet still reach the file.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use smallvec::SmallVec;

use super::entry::{self, Entry};
use crate::profiler::Record;
use crate::sync::Mutex;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNK_WORDS: usize = CHUNK_BYTES / 8;
const _: () = assert!(entry::MAX_WORDS <= CHUNK_WORDS);

/// Entries, one after another. A chunk is used again and again, and never freed.
#[repr(align(128))]
pub struct Chunk {
    words: Box<[AtomicU64]>,
    filled: AtomicUsize,
}

impl Chunk {
    fn new() -> &'static Self {
        Box::leak(Box::new(Self {
            words: (0..CHUNK_WORDS).map(|_| AtomicU64::new(0)).collect(),
            filled: AtomicUsize::new(0),
        }))
    }

    /// For the owning thread alone. False if there is no room.
    #[inline(always)]
    pub fn push(&self, record: &Record) -> bool {
        let filled = self.filled.load(Relaxed);
        let length = entry::store(record, &self.words[filled..]);
        length
            .inspect(|length| self.filled.store(filled + length, Release))
            .is_some()
    }
}

/// The part of a chunk that the writer has yet to read.
#[derive(Clone, Copy)]
pub struct Unread {
    chunk: &'static Chunk,
    from: usize,
    to: usize,
    is_closed: bool,
}

impl Unread {
    pub fn first(&self) -> Option<Entry<'static>> {
        Entry::at(&self.chunk.words[self.from..self.to])
    }

    pub fn skip(&mut self, entry: Entry) {
        self.from += entry.length();
    }
}

#[derive(Default)]
struct State {
    /// Oldest first.
    in_use: Vec<Unread>,
    closed: usize,
    spare: Vec<&'static Chunk>,
    /// Inline, so that the writer frees no memory of another thread's; see `run_writer`.
    thread_names: Vec<(u32, SmallVec<[u8; 64]>)>,
}

impl State {
    fn place_of(&self, chunk: &Chunk) -> Option<usize> {
        (self.in_use.iter()).rposition(|unread| std::ptr::eq(unread.chunk, chunk))
    }
}

pub struct Buffers {
    state: Mutex<State>,
    /// Open chunks do not count, or idle threads could starve the others.
    max_closed: usize,
}

impl Buffers {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            state: Mutex::default(),
            max_closed: (budget_bytes / CHUNK_BYTES).max(1),
        }
    }

    /// An empty chunk, unless the writer is too far behind.
    pub fn open(&self) -> Option<&'static Chunk> {
        let mut state = self.state.lock();
        if state.closed >= self.max_closed {
            return None;
        }
        let chunk = state.spare.pop().unwrap_or_else(Chunk::new);
        chunk.filled.store(0, Relaxed);
        state.in_use.push(Unread {
            chunk,
            from: 0,
            to: 0,
            is_closed: false,
        });
        Some(chunk)
    }

    pub fn close(&self, chunk: &Chunk) {
        let mut state = self.state.lock();
        if let Some(place) = state.place_of(chunk) {
            state.in_use[place].is_closed = true;
            state.closed += 1;
        }
    }

    /// Whether the writer should start before its time.
    pub fn is_filling(&self) -> bool {
        self.state.lock().closed > self.max_closed / 8
    }

    pub fn is_unused(&self) -> bool {
        self.state.lock().in_use.is_empty()
    }

    /// All that there is to read. The writer gives each back to [`Self::mark_read`].
    pub fn unread(&self) -> Vec<Unread> {
        let now_filled = |unread: &Unread| Unread {
            to: unread.chunk.filled.load(Acquire),
            ..*unread
        };
        let state = self.state.lock();
        let all = state.in_use.iter().map(now_filled);
        all.filter(|unread| unread.is_closed || unread.from != unread.to)
            .collect()
    }

    pub fn mark_read(&self, rest: &Unread) {
        let mut state = self.state.lock();
        let Some(place) = state.place_of(rest.chunk) else {
            return;
        };
        if rest.is_closed && rest.from == rest.to {
            state.in_use.remove(place);
            state.closed -= 1;
            state.spare.push(rest.chunk);
        } else {
            state.in_use[place].from = rest.from;
        }
    }

    pub fn name_thread(&self, thread: u32, name: String) {
        let name = SmallVec::from_slice(name.as_bytes());
        self.state.lock().thread_names.push((thread, name));
    }

    pub fn take_thread_names(&self) -> Vec<(u32, String)> {
        let mut state = self.state.lock();
        let names = state.thread_names.drain(..);
        names
            .map(|(thread, name)| (thread, String::from_utf8_lossy(&name).into()))
            .collect()
    }
}
