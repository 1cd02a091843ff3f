//! Clang offload bundles: plain, compressed, and spread over ELF sections.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Listing, sycl};
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::binary::compression::{Compressed, Method};
use crate::binary::image::{Container, Image, ImageKind, Producer, text};
use crate::binary::limits::MAX_BUNDLE_TABLE_SIZE;
use crate::error::bail;

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const HEADER_SIZE: usize = 32;
const ENTRY_FIXED_SIZE: usize = 24;
const MAX_ID_LENGTH: usize = 4096;
/// Enough of a payload to tell its kind, or of a bundle to hold any usual table.
const GLIMPSE: usize = 4096;
/// How far a bundle is inflated only to learn a payload's kind.
const MAX_GLIMPSE_OFFSET: usize = 8 << 20;

struct Entry<'a> {
    id: Id<'a>,
    payload: Range<usize>,
}

/// `<kind>-<triple>-<target id>`, split.
#[derive(Debug, PartialEq)]
struct Id<'a> {
    kind: &'a [u8],
    triple: &'a [u8],
    arch: &'a [u8],
}

impl<'a> Id<'a> {
    fn parse(id: &'a [u8]) -> Self {
        let (kind, target) = split_at_dash(id);
        let mut rest = target;
        for _ in 0..3 {
            rest = split_at_dash(rest).1;
        }
        // Older ids have no environment field, and processors hold dashes of their own.
        let has_environment = ![&b"gfx"[..], b"sm_", b"amdgcnspirv"]
            .iter()
            .any(|processor| rest.starts_with(processor));
        let arch = if has_environment {
            split_at_dash(rest).1
        } else {
            rest
        };
        let mut triple = &target[..target.len() - arch.len()];
        while let [start @ .., b'-'] = triple {
            triple = start;
        }
        Self { kind, triple, arch }
    }

    fn is_host(&self) -> bool {
        self.kind == b"host"
    }

    fn producer(&self) -> Producer {
        match self.kind {
            b"hip" | b"hipv4" => Producer::Hip,
            b"openmp" => Producer::OpenMp,
            b"cuda" => Producer::Cuda,
            b"sycl" => Producer::Sycl,
            _ => Producer::Unknown,
        }
    }

    /// `hipv4` is, by definition, an AMD code object.
    fn implied_kind(&self) -> Option<ImageKind> {
        (self.kind == b"hipv4" && self.arch.starts_with(b"gfx")).then_some(ImageKind::Elf)
    }
}

fn split_at_dash(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'-');
    let mut next = || parts.next().unwrap_or_default();
    (next(), next())
}

/// Reads the table at the start of `head`, of a bundle that has at most `size` bytes.
/// Returns the entries and where the bundle ends.
fn read_table(head: Bytes<'_>, size: usize) -> Result<(Vec<Entry<'_>>, usize)> {
    let head = head.first(MAX_BUNDLE_TABLE_SIZE);
    let room = head.len().saturating_sub(HEADER_SIZE) / ENTRY_FIXED_SIZE;
    let count = head.u64(MAGIC.len(), "entry count")?.within(0, room)?;
    let mut entries = Vec::new();
    let (mut rest, mut end) = (head.skip(HEADER_SIZE), 0);
    for _ in 0..count {
        let offset = rest.u64(0, "payload offset")?.within(0, size)?;
        let length = rest.u64(8, "payload size")?.within(0, size - offset)?;
        let id_length = rest.u64(16, "id length")?;
        let id = rest.skip(ENTRY_FIXED_SIZE).first(MAX_ID_LENGTH);
        let id = id.take(id_length)?.data;
        rest = rest.skip(ENTRY_FIXED_SIZE + id.len());
        end = end.max(offset + length);
        entries.push(Entry {
            id: Id::parse(id),
            payload: offset..offset + length,
        });
    }
    entries.retain(|entry| !entry.id.is_host());
    Ok((entries, end.max(rest.origin - head.origin)))
}

fn plain_image<'a>(id: &Id<'a>, payload: &'a [u8]) -> Image<'a> {
    let mut image = Image::plain(Container::Bundle, payload);
    image.producer = id.producer();
    image.triple = text(id.triple);
    image.arch = text(id.arch);
    image
}

pub fn read_plain<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
    let (entries, end) = read_table(bytes, bytes.len())?;
    for Entry { id, payload } in entries {
        listing.add(plain_image(&id, &bytes.data[payload]))?;
        sycl::open_newest(bytes, listing)?;
    }
    Ok(end)
}

/// An image in a section whose name holds the id. The host's section has none.
pub fn section_image<'a>(id: &'a [u8], payload: &'a [u8]) -> Option<Image<'a>> {
    let id = Id::parse(id);
    (!id.is_host()).then(|| plain_image(&id, payload))
}

pub fn read_compressed<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
    let version = bytes.u16(4, "version")?.value;
    let (total_size, plain_size, header_size) = match version {
        1 => (None, bytes.u32(8, "plain size")?, 20),
        2 => {
            let total_size = bytes.u32(8, "total size")?;
            (Some(total_size), bytes.u32(12, "plain size")?, 24)
        }
        3 => {
            let total_size = bytes.u64(8, "total size")?;
            (Some(total_size), bytes.u64(16, "plain size")?, 32)
        }
        _ => {
            let offset = bytes.origin + 4;
            bail!(
                Unsupported,
                "version at offset {offset} is {version}; only versions 1 to 3 are read"
            )
        }
    };
    let method = bytes.u16(6, "compression method")?;
    let method = match method.value {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return Err(method.invalid("which is neither zlib (0) nor zstd (1)")),
    };
    let length = match total_size {
        Some(total_size) => total_size.within(header_size, bytes.len())?,
        None => {
            let unbounded = Compressed::new(method, bytes.skip(header_size), plain_size)?;
            header_size + unbounded.stream_length()?
        }
    };
    let stream = bytes.first(length).skip(header_size);
    let stream = Arc::new(Compressed::new(method, stream, plain_size)?);
    list_compressed(&stream, listing).map(|()| length)
}

fn list_compressed<'a>(stream: &Arc<Compressed<'a>>, listing: &mut Listing<'a>) -> Result<()> {
    let head = inflate_table(stream, listing)?;
    let (entries, _) = read_table(Bytes::new(&head), stream.plain_size)?;
    let unknown = (entries.iter())
        .filter(|entry| entry.id.implied_kind().is_none())
        .map(|entry| entry.payload.start + GLIMPSE)
        .filter(|&end| end <= MAX_GLIMPSE_OFFSET);
    let seen = match unknown.max() {
        Some(end) if end.min(stream.plain_size) > head.len() => {
            listing.charge(end)?;
            Cow::Owned(stream.prefix(end)?)
        }
        _ => Cow::Borrowed(&head),
    };
    for Entry { id, payload } in entries {
        let start = seen.get(payload.start..payload.end.min(seen.len()));
        let kind = match start {
            Some(start) if start.len() >= GLIMPSE.min(payload.len()) => ImageKind::of(start),
            _ => id.implied_kind().unwrap_or(ImageKind::Unknown),
        };
        let mut image = Image::compressed(Container::Bundle, kind, stream, payload);
        image.producer = id.producer();
        image.triple = text(id.triple).into_owned().into();
        image.arch = text(id.arch).into_owned().into();
        listing.charge(64 * (id.triple.len() + id.arch.len()))?;
        listing.add(image)?;
    }
    Ok(())
}

/// Inflates more and more of a bundle until its table is whole.
fn inflate_table(stream: &Compressed, listing: &mut Listing) -> Result<Vec<u8>> {
    let mut wanted = GLIMPSE;
    loop {
        let head = stream.prefix(wanted)?;
        listing.charge(head.len())?;
        if !head.starts_with(MAGIC) {
            bail!(InvalidBinary, "the stream does not inflate to a bundle");
        }
        match read_table(Bytes::new(&head), stream.plain_size) {
            Ok(_) => return Ok(head),
            Err(error) if head.len() >= stream.plain_size.min(MAX_BUNDLE_TABLE_SIZE) => {
                return Err(error.context("once inflated"));
            }
            Err(_) => wanted = (head.len() * 8).min(MAX_BUNDLE_TABLE_SIZE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Id;

    #[test]
    fn ids_split_with_and_without_an_environment() {
        let amd = "amdgcn-amd-amdhsa";
        for (id, triple, arch) in [
            (
                "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-",
                amd,
                "gfx90a:xnack-",
            ),
            (
                "hip-amdgcn-amd-amdhsa-gfx10-3-generic",
                amd,
                "gfx10-3-generic",
            ),
            ("hip-amdgcn-amd-amdhsa--", amd, ""),
            ("hip-amdgcn-amd-amdhsa", amd, ""),
            (
                "hip-amdgcn-amd-amdhsa-unknown-gfx942",
                "amdgcn-amd-amdhsa-unknown",
                "gfx942",
            ),
            (
                "openmp-nvptx64-nvidia-cuda-sm_70",
                "nvptx64-nvidia-cuda",
                "sm_70",
            ),
            ("openmp-x86_64-pc-linux-gnu", "x86_64-pc-linux-gnu", ""),
            (
                "openmp-x86_64-pc-linux-gnu-znver4",
                "x86_64-pc-linux-gnu",
                "znver4",
            ),
        ] {
            let parsed = Id::parse(id.as_bytes());
            assert_eq!(parsed.triple, triple.as_bytes(), "{id}");
            assert_eq!(parsed.arch, arch.as_bytes(), "{id}");
        }
    }
}
