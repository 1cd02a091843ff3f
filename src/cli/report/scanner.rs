//! Steps through JSON of any size, one value or punctuation mark at a time.

use std::fmt::Display;
use std::io::{self, Read};

use serde::Deserialize;

/// The longest name that the recorder writes fits, even with every byte escaped.
const MAX_VALUE_BYTES: usize = 1 << 20;
const WINDOW_BYTES: usize = 8 << 20;

/// Why the scan cannot go on.
pub enum Stop {
    EndOfFile,
    /// It is JSON, of another shape than was asked for.
    WrongShape(String),
    Problem(String),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Problem(error.to_string())
    }
}

pub trait Readable<'a>: Deserialize<'a> + Default {
    /// Becomes the value that starts `text`, and gives its length, if that needs no parser.
    fn read_quickly(&mut self, _text: &'a [u8]) -> Option<usize> {
        None
    }
}

impl Readable<'_> for String {}
impl Readable<'_> for serde_json::Value {}
impl Readable<'_> for serde::de::IgnoredAny {}

pub struct Scanner<Source> {
    source: Source,
    window: Vec<u8>,
    at: usize,
    is_at_last_window: bool,
    lines_before: usize,
    bytes_before: usize,
}

impl<Source: Read> Scanner<Source> {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            window: Vec::with_capacity(WINDOW_BYTES),
            at: 0,
            is_at_last_window: false,
            lines_before: 0,
            bytes_before: 0,
        }
    }

    /// What comes after any white space: the rest of the file, or enough for any one value.
    #[inline(always)]
    pub fn ahead(&mut self) -> Result<&[u8], Stop> {
        loop {
            self.at = self.window.len() - self.window[self.at..].trim_ascii_start().len();
            let left = self.window.len() - self.at;
            if left >= MAX_VALUE_BYTES || self.is_at_last_window {
                return Ok(&self.window[self.at..][..left.min(MAX_VALUE_BYTES)]);
            }
            self.refill()?;
        }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.lines_before += count_lines(&self.window[..self.at]);
        self.bytes_before += self.at;
        self.window.drain(..std::mem::take(&mut self.at));
        let room = WINDOW_BYTES - self.window.len();
        let read = (self.source.by_ref().take(room as u64)).read_to_end(&mut self.window)?;
        if read < room {
            self.is_at_last_window = true;
            // A cut may be followed by an editor's line break, or the zeros of a power failure.
            let is_text = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
            let end = self.window.iter().rposition(is_text);
            self.window.truncate(end.map_or(0, |last| last + 1));
        }
        Ok(())
    }

    /// Steps over `text`, if that is next.
    #[inline(always)]
    pub fn accept(&mut self, text: &str) -> Result<bool, Stop> {
        let is_next = self.ahead()?.starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        Ok(is_next)
    }

    #[inline(always)]
    pub fn expect(&mut self, mark: &str) -> Result<(), Stop> {
        if self.accept(mark)? {
            Ok(())
        } else if self.ahead()?.is_empty() {
            Err(Stop::EndOfFile)
        } else {
            let problem = format_args!("invalid JSON: expected `{mark}`");
            Err(Stop::Problem(self.place(self.at, problem)))
        }
    }

    /// Calls `item` at each item of a list that has been opened, and steps over its `closing`.
    pub fn each_until(
        &mut self,
        closing: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut is_first = true;
        while !self.accept(closing)? {
            if !std::mem::take(&mut is_first) {
                self.expect(",")?;
            }
            item(self)?;
        }
        Ok(())
    }

    /// Parses the next value, and steps over it if it has the right shape.
    pub fn value<'s, T: Readable<'s>>(&'s mut self) -> Result<T, Stop> {
        self.with_value(std::mem::take)
    }

    /// As [`Self::value`], but it is only lent, since an event is costly to move.
    #[inline]
    pub fn with_value<'s, T: Readable<'s>, R>(
        &'s mut self,
        take: impl FnOnce(&mut T) -> R,
    ) -> Result<R, Stop> {
        let length = self.ahead()?.len();
        let (text, mut value) = (&self.window[self.at..][..length], T::default());
        self.at += match value.read_quickly(text) {
            Some(length) => length,
            None => {
                let mut values = serde_json::Deserializer::from_slice(text).into_iter();
                let parsed = values.next().ok_or(Stop::EndOfFile)?;
                value = parsed.map_err(|error| self.explain(&error, text))?;
                values.byte_offset()
            }
        };
        Ok(take(&mut value))
    }

    #[cold]
    fn explain(&self, error: &serde_json::Error, text: &[u8]) -> Stop {
        // The parser counts from the start of the value.
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let earlier = lines.take(error.line().saturating_sub(1)).flatten().count();
        let read = (earlier + error.column()).min(text.len());
        let ends_in_number = matches!(text, [.., b'.' | b'-' | b'+' | b'e' | b'E']);
        if error.is_eof() || (read == text.len() && ends_in_number) {
            return match text.len() {
                MAX_VALUE_BYTES => Stop::Problem(self.here("a value is longer than 1 MiB")),
                _ => Stop::EndOfFile,
            };
        }
        let at = self.at + read.saturating_sub(1);
        let error_text = error.to_string();
        let (cause, _) = (error_text.rsplit_once(" at line ")).unwrap_or((&error_text, ""));
        match error.is_data() {
            true => Stop::WrongShape(self.place(at, cause)),
            false => Stop::Problem(self.place(at, format_args!("invalid JSON: {cause}"))),
        }
    }

    /// A message about the place that the scan has reached.
    pub fn here(&self, problem: impl Display) -> String {
        self.place(self.at, problem)
    }

    fn place(&self, at: usize, problem: impl Display) -> String {
        let line = self.lines_before + count_lines(&self.window[..at]) + 1;
        format!("line {line} (byte {}): {problem}", self.bytes_before + at)
    }
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
