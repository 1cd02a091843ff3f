//! The bytes of a file, mapped where it can be so that a large library costs no memory.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, UncheckedAdvice};

use crate::failure::{Failure, Outcome};

/// Linux gives a process about 65,000 mappings, and the allocator needs some. Later files are read.
const MAX_MAPPINGS: usize = 16_000;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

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
        if metadata.is_file()
            && metadata.len() != 0
            && MAPPINGS.load(Ordering::Relaxed) < MAX_MAPPINGS
        {
            // SAFETY: as with every binary tool, the file must not be changed while we read it.
            if let Ok(map) = unsafe { Mmap::map(&file) } {
                MAPPINGS.fetch_add(1, Ordering::Relaxed);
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

    /// Takes the pages of a mapped file out of this process. They come back when they are read.
    pub fn drop_pages(&self) {
        if let Self::Mapped(map) = self {
            // SAFETY: the mapping is a file's and read-only, so its contents stay the same.
            let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Self::Mapped(_) = self {
            MAPPINGS.fetch_sub(1, Ordering::Relaxed);
        }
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
