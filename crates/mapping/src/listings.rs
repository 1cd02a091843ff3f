//! Ranges of addresses that do not overlap, in ascending order.
//!
//! Each construct searches these for each of its items, and they are mostly few. For so few a
//! `BTreeMap` takes several times as long as a sorted vector. So this is a sorted vector, cut into
//! chunks so that an insertion moves little.

const CHUNK_LIMIT: usize = 128;
/// Up to this many listings, a scan is faster than a binary search.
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

/// A gap between two listings. It holds until the listings change.
#[derive(Clone, Copy)]
pub struct Position {
    chunk: usize,
    index: usize,
}

impl<T> Listings<T> {
    pub const fn new() -> Self {
        Self {
            chunks: Vec::new(),
            last: Vec::new(),
        }
    }

    /// Just before the first listing that ends after `address`.
    #[inline(always)]
    pub fn position_of(&self, address: usize) -> Position {
        let is_before = |listing: &Listing<T>| listing.end <= address;
        let chunk = (self.chunks).partition_point(|chunk| chunk.last().is_some_and(is_before));
        let listings = self.chunk(chunk);
        let index = match listings.len() <= SCAN_LIMIT {
            true => listings
                .iter()
                .rposition(is_before)
                .map_or(0, |last| last + 1),
            false => listings.partition_point(is_before),
        };
        Position { chunk, index }
    }

    #[inline(always)]
    pub fn after(&self, position: Position) -> Option<&Listing<T>> {
        self.chunk(position.chunk).get(position.index)
    }

    #[inline]
    pub fn before(&self, Position { chunk, index }: Position) -> Option<&Listing<T>> {
        match index.checked_sub(1) {
            Some(index) => self.chunk(chunk).get(index),
            None => self.chunks[chunk.checked_sub(1)?].last(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listing<T>> {
        self.chunks.iter().flatten().chain(&self.last)
    }

    /// `position` is that of the listing's start.
    #[inline(always)]
    pub fn insert(&mut self, position: Position, listing: Listing<T>) {
        let (number, index) = (position.chunk, position.index);
        let chunk = self.chunks.get_mut(number).unwrap_or(&mut self.last);
        match index == chunk.len() {
            true => chunk.push(listing),
            false => chunk.insert(index, listing),
        }
        if chunk.len() == CHUNK_LIMIT {
            self.split(number);
        }
    }

    #[cold]
    fn split(&mut self, number: usize) {
        let chunk = self.chunks.get_mut(number).unwrap_or(&mut self.last);
        let lower_half = chunk.drain(..CHUNK_LIMIT / 2).collect();
        self.chunks.insert(number, lower_half);
    }

    /// Removes the one that has this start, which must be there.
    #[inline(always)]
    pub fn remove(&mut self, start: usize) {
        let Position {
            chunk: number,
            index,
        } = self.position_of(start);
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
                listings.insert(
                    listings.position_of(start),
                    Listing {
                        start,
                        end,
                        base,
                        value,
                    },
                );
            } else if !is_growing && starts.remove(&start) {
                listings.remove(start);
            }
            let address = random.usize(1..4000);
            let start_of = |listing: Option<&Listing<()>>| listing.map(|listing| listing.start);
            let (later, earlier) = (starts.range(address - 1..), starts.range(..address - 1));
            assert_eq!(
                start_of(listings.after(listings.position_of(address))),
                later.clone().next().copied()
            );
            assert_eq!(
                start_of(listings.before(listings.position_of(address))),
                earlier.clone().next_back().copied()
            );
        }
    }
}
