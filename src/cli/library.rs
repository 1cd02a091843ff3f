//! A file with device code, and the members of a thin archive, in a bounded amount of memory.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use offload::binary::{self, Binary, Container, ImageKind, Source};

use crate::failure::{Failure, Outcome};
use crate::input::Input;

/// How much of the file may be in memory before all of it is dropped.
const MAX_RESIDENT_BYTES: usize = 16 << 20;
/// The kernel maps the pages around one that is touched, and an image is touched at both ends.
const BYTES_AROUND_IMAGE: usize = 128 << 10;

pub struct Library<'a> {
    path: &'a Path,
    input: Input,
    members: HashMap<Vec<u8>, Input>,
    resident_bytes: AtomicUsize,
}

impl<'a> Library<'a> {
    pub fn open(path: &'a Path) -> Outcome<Self> {
        let input = Input::open(path)?;
        let names = binary::thin_archive_members(&input);
        let names = names.map_err(|error| Failure::about(path, error))?;
        let members = (names.into_iter()).map(|name| Ok((name.into(), open_member(path, name)?)));
        Ok(Self {
            path,
            members: members.collect::<Outcome<_>>()?,
            input,
            resident_bytes: AtomicUsize::new(0),
        })
    }

    pub fn parse(&self) -> Outcome<Binary<'_>> {
        Binary::parse_source(self).map_err(|error| Failure::about(self.path, error))
    }

    /// To be called after an image has been looked at, with how many of its bytes were read.
    pub fn note_read(&self, bytes: usize) {
        let bytes = bytes + BYTES_AROUND_IMAGE;
        if self.resident_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes >= MAX_RESIDENT_BYTES {
            self.resident_bytes.store(0, Ordering::Relaxed);
            (self.members.values().chain([&self.input])).for_each(Input::drop_pages);
        }
    }
}

impl Source for Library<'_> {
    fn bytes(&self) -> &[u8] {
        &self.input
    }

    fn member(&self, name: &[u8]) -> Option<&[u8]> {
        self.members.get(name).map(|input| &input[..])
    }

    fn image_visited(&self) {
        self.note_read(0);
    }
}

fn open_member(archive: &Path, name: &[u8]) -> Outcome<Input> {
    // A link to an archive does not move its members.
    let real = archive.canonicalize().unwrap_or(archive.into());
    let folder = real.parent().filter(|_| real.is_file());
    let path = folder
        .unwrap_or(Path::new("."))
        .join(OsStr::from_bytes(name));
    let problem = match path.metadata() {
        Ok(about) if about.is_file() => return Input::open(&path),
        Ok(_) => "it is not a plain file".into(),
        Err(error) => error.to_string(),
    };
    let problem = format_args!("thin archive: member {}: {problem}", path.display());
    Err(Failure::about(archive, problem))
}

/// A host program or library with no offload section is one bare image to the parser.
pub fn is_ordinary_program(binary: &Binary) -> bool {
    matches!(binary.images(), [image] if image.container() == Container::None
        && image.kind() == ImageKind::Elf
        && image.arch().is_empty())
}
