//! What is known of a block's bytes: which were never written, and what host and device held when
//! they last agreed.
//!
//! Most of a kernel's writes go unseen. So the sets here only say where to look, and each verdict
//! rests on the bytes themselves.

use rangemap::RangeSet;

use crate::arena::Arena;
use crate::protocol::{Addresses, PAGE, pages_of, read_own};

/// Fills what nothing has written. It is a NaN as a float and as a double, and no text or address.
const POISON: [u8; 4] = 0x7ff7_a5d3_u32.to_le_bytes();
const POISONED: &[u8] = [POISON; PAGE / POISON.len()].as_flattened();
/// A kernel that changes any byte of such a word is taken to have written the whole word.
const WORD: usize = 8;
/// Bounds the work on a block whose doubtful bytes are scattered.
const MOST_PIECES: usize = 4096;
/// The host's bytes are fetched in pieces of this size.
const CHUNK: usize = 64 << 10;

/// All addresses are the device's.
pub struct Shadow {
    arena: &'static Arena,
    pub data: Addresses,
    /// For a mapping: the host address of the data.
    pub host: Option<usize>,
    /// Whether the margins and the unwritten bytes hold the poison yet.
    is_poisoned: bool,
    unwritten: RangeSet<usize>,
    /// The bytes that have been copied, either way. `agreed` has their values at that time.
    copied: RangeSet<usize>,
    agreed: Vec<u8>,
    /// Copied bytes that a kernel may have written since, if only with the values that they had.
    overwritten: RangeSet<usize>,
    /// Attached pointers, which differ by design, and what the end of the mapping has copied back.
    settled: RangeSet<usize>,
}

impl Shadow {
    /// `spare` is an ended block's buffer, whose pages need not be faulted in again.
    pub fn new(arena: &'static Arena, data: Addresses, spare: Vec<u8>) -> Self {
        Self {
            arena,
            host: None,
            is_poisoned: false,
            unwritten: RangeSet::from_iter([data.clone()]),
            copied: RangeSet::new(),
            agreed: spare,
            overwritten: RangeSet::new(),
            settled: RangeSet::new(),
            data,
        }
    }

    pub fn take_buffer(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.agreed)
    }

    /// Leaves out the padding that the data was allocated with.
    pub fn narrow(&mut self, data: Addresses) {
        self.unwritten = RangeSet::from_iter(within(&self.unwritten, &data));
        self.data = data;
    }

    pub fn note_write(&mut self, bytes: Addresses) {
        self.unwritten.remove(bytes);
    }

    /// Host and device have just been made to agree on these bytes.
    pub fn note_copy(&mut self, bytes: Addresses) {
        if self.agreed.len() < self.data.len() {
            self.agreed = vec![0; self.data.len()];
        }
        let offsets = self.offsets(&bytes);
        self.agreed[offsets].copy_from_slice(self.arena.bytes(&bytes));
        self.overwritten.remove(bytes.clone());
        self.copied.insert(bytes);
    }

    pub fn note_overwritten(&mut self, bytes: Addresses) {
        self.overwritten.insert(bytes);
    }

    pub fn settle(&mut self, bytes: Addresses) {
        self.settled.insert(bytes);
    }

    /// Comes before anything reads the block. Until then a copy may spare us the work.
    pub fn poison(&mut self) {
        if !std::mem::replace(&mut self.is_poisoned, true) {
            (self.unwritten.iter().cloned().chain(self.margins()))
                .for_each(|bytes| self.fill(bytes));
        }
    }

    /// The first byte beside the data that a kernel has changed. The margins are then as new.
    pub fn take_damage(&mut self) -> Option<usize> {
        let is_damaged = |margin: &Addresses| self.is_poisoned && !self.holds_poison(margin);
        let mut margin = self.margins().into_iter().rfind(is_damaged)?;
        let damage = margin.find(|&byte| !self.holds_poison(&(byte..byte + 1)));
        self.margins()
            .into_iter()
            .for_each(|margin| self.fill(margin));
        damage
    }

    /// The bytes that a kernel should perhaps not read.
    pub fn doubts(&mut self) -> RangeSet<usize> {
        if self.is_poisoned {
            self.forget_written();
        }
        let mut doubts = self.unwritten.clone();
        let unchanged = self
            .copied
            .iter()
            .flat_map(|bytes| self.overwritten.gaps(bytes));
        for (chunk, host) in unchanged.flat_map(|bytes| self.host_chunks(bytes)) {
            if doubts.len() < MOST_PIECES && host != self.agreed(&chunk) {
                let is_stale = |word: &Addresses| {
                    let agreed = self.agreed(word);
                    host[word.start - chunk.start..][..word.len()] != *agreed
                        && self.arena.bytes(word) == agreed
                };
                doubts.extend(runs(pieces(chunk.clone(), WORD).filter(is_stale)));
            }
        }
        doubts
    }

    pub fn is_unwritten(&self, bytes: &Addresses) -> bool {
        self.unwritten.gaps(bytes).next().is_none() && self.holds_poison(bytes)
    }

    /// Whether the host has changed one of the bytes since they were copied, and no kernel has.
    pub fn is_stale(&self, bytes: &Addresses) -> bool {
        let is_stale = |(bytes, host): (Addresses, Vec<u8>)| {
            let words = bytes.start / WORD * WORD..bytes.end.next_multiple_of(WORD);
            host != self.agreed(&bytes)
                && within(&self.copied, &words)
                    .all(|part| self.arena.bytes(&part) == self.agreed(&part))
        };
        let is_excused = self.overwritten.overlaps(bytes);
        !is_excused
            && within(&self.copied, bytes)
                .flat_map(|part| self.host_chunks(part))
                .any(is_stale)
    }

    /// The first byte that a kernel has written and the host lacks, and the host's old value of it.
    pub fn first_lost(&self) -> Option<(usize, u8)> {
        self.host_chunks(self.data.clone())
            .find_map(|(chunk, host)| {
                let device = self.arena.bytes(&chunk);
                let is_lost = |&(byte, old): &(usize, u8)| {
                    let word = byte / POISON.len() * POISON.len();
                    old != device[byte - chunk.start]
                        && match self.copied.contains(&byte) {
                            true => old == self.agreed[byte - self.data.start],
                            false => !self.holds_poison(&intersection(
                                &(word..word + POISON.len()),
                                &self.data,
                            )),
                        }
                };
                (host != device && !self.holds_poison(&chunk))
                    .then(|| chunk.clone().zip(host).find(is_lost))?
            })
    }

    /// Keeps as unwritten only what still holds the poison, and more of it than chance explains.
    fn forget_written(&mut self) {
        let remaining = self.unwritten.iter().flat_map(|bytes| {
            if bytes.len() >= POISON.len() && self.holds_poison(bytes) {
                return vec![bytes.clone()];
            }
            let is_intact =
                |word: &Addresses| word.len() == POISON.len() && self.arena.bytes(word) == POISON;
            let intact = runs(pieces(bytes.clone(), POISON.len()).filter(is_intact));
            Vec::from_iter(intact.filter(|run| run.len() >= WORD).take(MOST_PIECES))
        });
        self.unwritten = remaining.take(MOST_PIECES).collect();
    }

    /// The host's values of the bytes that are not settled. The program may have freed its data.
    fn host_chunks(&self, bytes: Addresses) -> impl Iterator<Item = (Addresses, Vec<u8>)> {
        let unsettled = Vec::from_iter(self.settled.gaps(&bytes));
        (unsettled.into_iter().flat_map(|part| pieces(part, CHUNK))).map_while(|chunk| {
            let mut values = vec![0; chunk.len()];
            read_own(self.host? + self.offsets(&chunk).start, &mut values)
                .then_some((chunk, values))
        })
    }

    /// What the data leaves of its first and last pages.
    fn margins(&self) -> [Addresses; 2] {
        let pages = pages_of(&self.data);
        [pages.start..self.data.start, self.data.end..pages.end]
    }

    fn fill(&self, bytes: Addresses) {
        pieces(bytes, PAGE).for_each(|piece| self.arena.write(piece.start, poison_for(&piece)));
    }

    fn holds_poison(&self, bytes: &Addresses) -> bool {
        pieces(bytes.clone(), PAGE).all(|piece| self.arena.bytes(&piece) == poison_for(&piece))
    }

    fn agreed(&self, bytes: &Addresses) -> &[u8] {
        &self.agreed[self.offsets(bytes)]
    }

    fn offsets(&self, bytes: &Addresses) -> Addresses {
        bytes.start - self.data.start..bytes.end - self.data.start
    }
}

/// The piece lies within one page.
fn poison_for(piece: &Addresses) -> &'static [u8] {
    &POISONED[piece.start % PAGE..][..piece.len()]
}

pub fn intersection(one: &Addresses, other: &Addresses) -> Addresses {
    one.start.max(other.start)..one.end.min(other.end)
}

pub fn within<'a>(
    set: &'a RangeSet<usize>,
    bounds: &'a Addresses,
) -> impl Iterator<Item = Addresses> {
    set.overlapping(bounds)
        .map(|part| intersection(part, bounds))
}

/// Cuts a range at each multiple of `size`.
fn pieces(mut rest: Addresses, size: usize) -> impl Iterator<Item = Addresses> {
    std::iter::from_fn(move || {
        let piece = rest.start..rest.end.min((rest.start / size + 1) * size);
        rest.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// Joins ascending pieces that touch.
fn runs(pieces: impl Iterator<Item = Addresses>) -> impl Iterator<Item = Addresses> {
    let mut pieces = pieces.peekable();
    std::iter::from_fn(move || {
        let mut run = pieces.next()?;
        while let Some(next) = pieces.next_if(|next| next.start == run.end) {
            run.end = next.end;
        }
        Some(run)
    })
}
