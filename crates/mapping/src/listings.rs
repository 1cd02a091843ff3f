//! Ranges of addresses that do not overlap, in ascending order.
//!
//! Each construct searches these for each of its items, and they are mostly few. For so few a
//! `BTreeMap` takes several times as long as a sorted vector. So this is a sorted vector, cut into
//! chunks so that an insertion moves little.

const CHUNK_LIMIT: usize = 128;
/// So few are searched faster in turn than by halves.
const SCAN_LIMIT: usize = 6;

#[derive(Clone, Copy)]
pub struct Listing<T> {
    pub start: usize,
    pub end: usize,
    /// The base address of its list item, which may lie outside it.
    pub base: usize,
    pub value: T,
}

pub struct Listings<T> {
    /// None of these is empty.
    chunks: Vec<Vec<Listing<T>>>,
    /// The chunk after those. It stays when it is empty, so that it is not allocated anew.
    last: Vec<Listing<T>>,
}

/// A chunk's number, and an index in it.
type Position = (usize, usize);

impl<T> Listings<T> {
    pub const fn new() -> Self {
        Self {
            chunks: Vec::new(),
            last: Vec::new(),
        }
    }

    #[inline]
    pub fn first_ending_after(&self, address: usize) -> Option<&Listing<T>> {
        let (chunk, index) = self.position_after(address);
        self.chunk(chunk).get(index)
    }

    #[inline]
    pub fn last_ending_by(&self, address: usize) -> Option<&Listing<T>> {
        match self.position_after(address) {
            (0, 0) => None,
            (chunk, 0) => self.chunks[chunk - 1].last(),
            (chunk, index) => self.chunk(chunk).get(index - 1),
        }
    }

    #[inline]
    pub fn insert(&mut self, listing: Listing<T>) {
        let (number, index) = self.position_after(listing.start);
        let chunk = self.chunks.get_mut(number).unwrap_or(&mut self.last);
        match index == chunk.len() {
            true => chunk.push(listing),
            false => chunk.insert(index, listing),
        }
        if chunk.len() == CHUNK_LIMIT {
            let lower_half = chunk.drain(..CHUNK_LIMIT / 2).collect();
            self.chunks.insert(number, lower_half);
        }
    }

    /// Removes the one that has this start, which must be there.
    #[inline]
    pub fn remove(&mut self, start: usize) {
        let (number, index) = self.position_after(start);
        let chunk = self.chunks.get_mut(number).unwrap_or(&mut self.last);
        match index + 1 == chunk.len() {
            true => _ = chunk.pop(),
            false => _ = chunk.remove(index),
        }
        if chunk.is_empty() && number < self.chunks.len() {
            self.chunks.remove(number);
        }
    }

    #[inline]
    fn chunk(&self, number: usize) -> &[Listing<T>] {
        self.chunks.get(number).unwrap_or(&self.last)
    }

    #[inline]
    fn position_after(&self, address: usize) -> Position {
        let is_before = |listing: &Listing<T>| listing.end <= address;
        let number = (self.chunks).partition_point(|chunk| chunk.last().is_some_and(is_before));
        let chunk = self.chunk(number);
        match chunk.len() <= SCAN_LIMIT {
            true => (
                number,
                chunk
                    .iter()
                    .take_while(|listing| is_before(listing))
                    .count(),
            ),
            false => (number, chunk.partition_point(is_before)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn they_agree_with_a_tree_as_chunks_split_and_empty() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut listings, mut starts) = (Listings::new(), BTreeSet::new());
        for step in 0..60_000 {
            let (start, is_growing) = (random.usize(..1000) * 4, step / 10_000 % 2 == 0);
            if is_growing && starts.insert(start) {
                let (end, base, value) = (start + 2, start, ());
                listings.insert(Listing {
                    start,
                    end,
                    base,
                    value,
                });
            } else if !is_growing && starts.remove(&start) {
                listings.remove(start);
            }
            let address = random.usize(1..4000);
            let start_of = |listing: Option<&Listing<()>>| listing.map(|listing| listing.start);
            let (later, earlier) = (starts.range(address - 1..), starts.range(..address - 1));
            assert_eq!(
                start_of(listings.first_ending_after(address)),
                later.clone().next().copied()
            );
            assert_eq!(
                start_of(listings.last_ending_by(address)),
                earlier.clone().next_back().copied()
            );
        }
    }
}
