//! A line on the terminal that says how much of the files has been read.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use crate::terminal::byte_size;

/// Less than this is read before anyone starts to wonder.
const BYTES_PER_UPDATE: u64 = 32 << 20;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    verb: &'static str,
    total: u64,
    done: u64,
    shown: u64,
    is_terminal: bool,
}

impl Progress {
    pub fn new(verb: &'static str, files: &[PathBuf]) -> Self {
        let size = |file: &PathBuf| file.metadata().map_or(0, |about| about.len());
        Self {
            verb,
            total: files.iter().map(size).sum(),
            done: 0,
            shown: 0,
            is_terminal: io::stderr().is_terminal(),
        }
    }

    pub fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        if !self.is_terminal || self.done - self.shown < BYTES_PER_UPDATE {
            return;
        }
        self.shown = self.done;
        let mut line = format!("{ERASE_LINE}{} {}", self.verb, byte_size(self.done));
        // A pipe has no size.
        if self.done <= self.total {
            let percent = self.done * 100 / self.total;
            line += &format!(" of {} ({percent}%)", byte_size(self.total));
        }
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown != 0 {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}
