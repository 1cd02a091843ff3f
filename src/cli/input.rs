//! The bytes of a file, mapped where it can be so that a large library costs no memory.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

use crate::failure::{Failure, Outcome};

pub enum Input {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Outcome<Self> {
        let opened = if path == Path::new("-") {
            Self::read(io::stdin())
        } else {
            File::open(path).and_then(Self::map)
        };
        opened.map_err(|error| Failure::about(path, error))
    }

    fn map(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() != 0 {
            // SAFETY: as with every binary tool, the file must not be changed while we read it.
            if let Ok(map) = unsafe { Mmap::map(&file) } {
                return Ok(Self::Mapped(map));
            }
        }
        Self::read(file)
    }

    fn read(mut source: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes)?;
        Ok(Self::Read(bytes))
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}
