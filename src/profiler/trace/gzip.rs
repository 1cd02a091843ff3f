//! A gzip file that is whole after each batch of text.
//!
//! It is one deflate stream, as every reader takes. Each batch is flushed to a byte boundary, and
//! is followed by an ending, which the next batch overwrites.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::file::check_size_limit;

/// Deflate, with no name and no time, from Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

/// Whether a trace of this name is written with gzip.
pub fn is_gzip_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub struct Gzip {
    encoder: DeflateEncoder<Vec<u8>>,
    checksum: Crc,
    ending: Vec<u8>,
    ending_at: usize,
}

impl Gzip {
    pub fn new() -> Self {
        Self {
            encoder: DeflateEncoder::new(HEADER.into(), Compression::fast()),
            checksum: Crc::new(),
            ending: Vec::new(),
            ending_at: 0,
        }
    }

    /// Adds `text`, and `closing` after it. A failure leaves the file as it was.
    pub fn append(&mut self, file: &File, text: &[u8], closing: &[u8]) -> io::Result<()> {
        self.encoder.write_all(text)?;
        self.encoder.flush()?;
        self.checksum.update(text);
        let (mut bytes, ending) = (std::mem::take(self.encoder.get_mut()), self.ending(closing));
        let (start, ending_at) = (self.ending_at as u64, self.ending_at + bytes.len());
        bytes.extend(&ending);
        check_size_limit(ending_at + ending.len())?;
        file.write_all_at(&bytes, start).inspect_err(|_| {
            let _ = file.write_all_at(&self.ending, start);
            let _ = file.set_len(start + self.ending.len() as u64);
        })?;
        (self.ending, self.ending_at) = (ending, ending_at);
        Ok(())
    }

    /// A last block that holds `closing` as it is, and the checksum and size of all.
    fn ending(&self, closing: &[u8]) -> Vec<u8> {
        const LAST_STORED_BLOCK: u8 = 1;
        let (mut all, length) = (Crc::new(), closing.len() as u16);
        all.combine(&self.checksum);
        all.update(closing);
        let parts = [
            &[LAST_STORED_BLOCK][..],
            &length.to_le_bytes(),
            &(!length).to_le_bytes(),
            closing,
            &all.sum().to_le_bytes(),
            &all.amount().to_le_bytes(),
        ];
        parts.concat()
    }
}
