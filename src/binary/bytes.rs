//! Bounds-checked reading, with errors that name the field and its offset in the file.

use std::fmt::Display;

use crate::error::error;
use crate::{Error, Result};

/// A stretch of the input that knows where it lies.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a> {
    pub data: &'a [u8],
    /// The offset of `data` in the file.
    pub origin: usize,
}

/// A number from the input, not yet trusted.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub value: u64,
    name: &'static str,
    offset: usize,
}

impl Field {
    pub fn new(value: u64, name: &'static str, offset: usize) -> Self {
        Self {
            value,
            name,
            offset,
        }
    }

    /// The error for a value that cannot be right.
    #[cold]
    pub fn invalid(self, why: impl Display) -> Error {
        let Self {
            value,
            name,
            offset,
        } = self;
        error!(InvalidBinary, "{name} at offset {offset} is {value}, {why}")
    }

    /// The value, if it lies in `least..=most`.
    #[inline(always)]
    pub fn within(self, least: usize, most: usize) -> Result<usize> {
        // In parts, since a whole `Field` would be put in memory before the test.
        #[cold]
        fn refuse(
            value: u64,
            name: &'static str,
            offset: usize,
            least: usize,
            most: usize,
        ) -> Error {
            Field::new(value, name, offset).out_of_range(least, most)
        }
        if (least as u64..=most as u64).contains(&self.value) {
            Ok(self.value as usize)
        } else {
            Err(refuse(self.value, self.name, self.offset, least, most))
        }
    }

    #[cold]
    fn out_of_range(self, least: usize, most: usize) -> Error {
        if self.value < least as u64 {
            self.invalid(format_args!("but must be at least {least}"))
        } else {
            self.invalid(format_args!("but there is room for {most} at most"))
        }
    }
}

impl<'a> Bytes<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { data, origin: 0 }
    }

    pub fn len(self) -> usize {
        self.data.len()
    }

    pub fn is_empty(self) -> bool {
        self.data.is_empty()
    }

    #[inline(always)]
    pub fn u16(self, at: usize, name: &'static str) -> Result<Field> {
        self.field::<2>(at, name)
    }

    #[inline(always)]
    pub fn u32(self, at: usize, name: &'static str) -> Result<Field> {
        self.field::<4>(at, name)
    }

    #[inline(always)]
    pub fn u64(self, at: usize, name: &'static str) -> Result<Field> {
        self.field::<8>(at, name)
    }

    #[inline(always)]
    fn field<const SIZE: usize>(self, at: usize, name: &'static str) -> Result<Field> {
        let offset = self.origin.wrapping_add(at);
        let Some(raw) = self.data.get(at..).and_then(<[u8]>::first_chunk::<SIZE>) else {
            return Err(cut_short(name, offset));
        };
        let mut value = [0; 8];
        value[..SIZE].copy_from_slice(raw);
        Ok(Field::new(u64::from_le_bytes(value), name, offset))
    }

    /// What follows the first `count` bytes, if anything does.
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        let count = count.min(self.len());
        Self {
            data: &self.data[count..],
            origin: self.origin + count,
        }
    }

    /// The first `count` bytes, or all if there are fewer.
    #[inline(always)]
    pub fn first(self, count: usize) -> Self {
        let data = &self.data[..count.min(self.len())];
        Self { data, ..self }
    }

    /// Everything from an offset that the input gave.
    #[inline(always)]
    pub fn at(self, offset: Field) -> Result<Self> {
        Ok(self.skip(offset.within(0, self.len())?))
    }

    /// As many bytes as the input asked for.
    #[inline(always)]
    pub fn take(self, size: Field) -> Result<Self> {
        Ok(self.first(size.within(0, self.len())?))
    }

    /// The `count` records of `size` bytes that start here.
    #[inline(always)]
    pub fn records(self, count: Field, size: usize) -> Result<impl Iterator<Item = Self>> {
        let count = count.within(0, self.len() / size)?;
        Ok((0..count).map(move |index| self.skip(index * size).first(size)))
    }

    /// The NUL-terminated string at an offset that the input gave.
    #[inline(always)]
    pub fn string_at(self, offset: Field) -> Result<&'a [u8]> {
        let rest = self.at(offset)?.data;
        match memchr::memchr(0, rest) {
            Some(length) => Ok(&rest[..length]),
            None => Err(offset.invalid("and the string there has no end")),
        }
    }

    /// Skips the zeros that linkers put between containers.
    #[inline]
    pub fn skip_padding(self) -> Self {
        self.skip(self.data.iter().take_while(|&&byte| byte == 0).count())
    }

    /// `part`, which lies within these bytes, with its own origin.
    pub fn locate(self, part: &'a [u8]) -> Self {
        let distance = part.as_ptr().addr().wrapping_sub(self.data.as_ptr().addr());
        Self {
            data: part,
            origin: self.origin + distance.min(self.len()),
        }
    }
}

#[cold]
fn cut_short(name: &str, offset: usize) -> Error {
    error!(InvalidBinary, "{name} at offset {offset} is cut short")
}
