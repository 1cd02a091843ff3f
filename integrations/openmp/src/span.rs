//! Ranges of addresses.

use std::fmt;

/// `size` bytes from `start`. It never runs past the end of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub size: usize,
}

impl Span {
    pub fn new(start: usize, size: usize) -> Self {
        let size = size.min(usize::MAX - start);
        Self { start, size }
    }

    /// The bytes of the pointer at `address`.
    pub fn of_pointer(address: usize) -> Self {
        Self::new(address, size_of::<usize>())
    }

    pub fn between(start: usize, end: usize) -> Self {
        Self::new(start, end.saturating_sub(start))
    }

    pub fn end(self) -> usize {
        self.start + self.size
    }

    pub fn is_empty(self) -> bool {
        self.size == 0
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    pub fn intersection(self, other: Self) -> Self {
        Self::between(self.start.max(other.start), self.end().min(other.end()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} bytes at {:#x}", self.size, self.start)
    }
}
