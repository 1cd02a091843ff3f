//! Ranges of addresses.

use std::fmt;

/// `size` bytes from `start`. It never runs past the end of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub size: usize,
}

impl Span {
    #[inline]
    pub fn new(start: usize, size: usize) -> Self {
        let size = size.min(usize::MAX - start);
        Self { start, size }
    }

    /// The bytes of the pointer at `address`.
    #[inline]
    pub fn of_pointer(address: usize) -> Self {
        Self::new(address, size_of::<usize>())
    }

    /// The bytes of these values, for the library to read.
    pub fn of<T>(values: &[T]) -> Self {
        Self::new(values.as_ptr().expose_provenance(), size_of_val(values))
    }

    /// # Safety
    ///
    /// The bytes can be read, and nobody writes them, for `'a`.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: passed on to the caller.
        unsafe { array(self.start as *const u8, self.size) }
    }

    #[inline]
    pub fn between(start: usize, end: usize) -> Self {
        let size = end.saturating_sub(start);
        Self { start, size }
    }

    #[inline]
    pub fn end(self) -> usize {
        self.start + self.size
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.size == 0
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self::between(self.start.max(other.start), self.end().min(other.end()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} bytes at {:#x}", self.size, self.start)
    }
}

/// A C array. A null one is empty.
///
/// # Safety
///
/// `first` is null, or points to `count` values that last for `'a`.
#[inline]
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    match first.is_null() {
        true => &[],
        // SAFETY: passed on to the caller.
        false => unsafe { std::slice::from_raw_parts(first, count) },
    }
}

/// Spans of one size, each `pitch` bytes after the one before. There is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub first: Span,
    pub count: usize,
    pub pitch: usize,
}

impl Rows {
    #[inline]
    pub fn moved_to(self, start: usize) -> Self {
        let first = Span {
            start,
            ..self.first
        };
        Self { first, ..self }
    }

    /// From the first byte to the last.
    #[inline]
    pub fn extent(self) -> Span {
        Span::new(
            self.first.start,
            (self.count - 1) * self.pitch + self.first.size,
        )
    }

    pub fn iter(self) -> impl Iterator<Item = Span> {
        (0..self.count).map(move |row| self.moved_to(self.first.start + row * self.pitch).first)
    }
}

impl From<Span> for Rows {
    #[inline]
    fn from(first: Span) -> Self {
        Self {
            first,
            count: 1,
            pitch: 0,
        }
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.count {
            1 => self.first.fmt(out),
            count => write!(out, "{count} rows, the first of {}", self.first),
        }
    }
}
