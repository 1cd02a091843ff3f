//! The text of a trace, unpacked if the file is gzipped.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::progress::Progress;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BUFFER_BYTES: usize = 256 << 10;

pub type Source<'a> = Box<dyn Read + 'a>;

pub fn open<'a>(path: &Path, progress: &'a mut Progress) -> io::Result<Source<'a>> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, Counted(File::open(path)?, progress));
    Ok(match file.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(Gzipped(MultiGzDecoder::new(file), false)),
        false => Box::new(file),
    })
}

struct Counted<'a>(File, &'a mut Progress);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count))
    }
}

/// A decoder, and whether it has given any text.
struct Gzipped<Decoder>(Decoder, bool);

impl<Decoder: Read> Read for Gzipped<Decoder> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            // The reader takes the text up to a cut, as it does that of a plain file.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && self.1 => Ok(0),
            Err(error) => Err(io::Error::other(format!(
                "its gzip data is damaged: {error}"
            ))),
            Ok(count) => {
                self.1 = true;
                Ok(count)
            }
        }
    }
}
