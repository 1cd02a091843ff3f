//! Walks a file from the outside in: archive, host ELF, section, container, image.

mod bundle;
mod fatbin;
pub mod offload_binary;
mod unread;

use object::read::archive::ArchiveFile;

use super::bytes::Bytes;
use super::elf::{self, Elf};
use super::image::{self, Image, ImageKind};
use super::limits::{MAX_IMAGES, MAX_NESTING, WORK_ALLOWANCE, WORK_PER_BYTE};
use crate::Result;
use crate::error::{bail, error};

pub use fatbin::MAGIC as FATBIN_MAGIC;

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
const CONTAINER_SECTIONS: [&[u8]; 4] = [
    b".llvm.offloading",
    b".hip_fatbin",
    b".nv_fatbin",
    b"__nv_relfatbin",
];
const LLVM_OFFLOADING_SECTION_TYPE: u32 = 0x6fff_4c0b;

/// Reads the container at the start of some bytes, and returns its length.
type Reader = for<'a> fn(Bytes<'a>, &mut Listing<'a>) -> Result<usize>;

#[inline(always)]
fn reader_for(data: &[u8]) -> Option<(&'static str, Reader)> {
    const READERS: [(&[u8], &str, Reader); 4] = [
        (
            offload_binary::MAGIC,
            "offload binary",
            offload_binary::read,
        ),
        (fatbin::MAGIC, "fatbin", fatbin::read),
        (bundle::MAGIC, "offload bundle", bundle::read_plain),
        (b"CCOB", "compressed bundle", bundle::read_compressed),
    ];
    let mut readers = READERS.iter();
    readers.find_map(|&(magic, name, read)| data.starts_with(magic).then_some((name, read)))
}

#[inline]
pub fn list_images(data: &[u8]) -> Result<Vec<Image<'_>>> {
    let file = Bytes::new(data);
    let mut listing = Listing {
        images: Vec::with_capacity(1),
        member: None,
        work_left: WORK_ALLOWANCE.saturating_add(data.len().saturating_mul(WORK_PER_BYTE)),
    };
    if !listing.open(file, 0)? {
        if ImageKind::of(data) == ImageKind::Unknown {
            return Err(unread::explain(data));
        }
        listing.add(image::bare(data)?)?;
    }
    Ok(listing.images)
}

/// The images found so far.
pub struct Listing<'a> {
    images: Vec<Image<'a>>,
    /// The archive member being read.
    member: Option<&'a [u8]>,
    work_left: usize,
}

impl<'a> Listing<'a> {
    #[inline(always)]
    fn add(&mut self, mut image: Image<'a>) -> Result<()> {
        if self.images.len() == MAX_IMAGES {
            bail!(InvalidBinary, "over the limit of {MAX_IMAGES} images");
        }
        if self.images.try_reserve(1).is_err() {
            bail!(OutOfMemory, "no memory to list more images");
        }
        if image.compression().is_none() {
            self.charge(image.size())?;
        }
        image.member = self.member;
        self.images.push(image);
        Ok(())
    }

    /// The image that has just been added.
    #[inline(always)]
    fn newest(&mut self) -> &mut Image<'a> {
        let last = self.images.len() - 1;
        &mut self.images[last]
    }

    /// Accounts for `bytes` of reading or inflating.
    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.work_left = self.work_left.checked_sub(bytes).ok_or_else(|| {
            error!(
                InvalidBinary,
                "over the limit on tables: they overlap or inflate beyond all reason"
            )
        })?;
        Ok(())
    }

    /// Lists what is inside `file`. False if it is no kind of container.
    fn open(&mut self, file: Bytes<'a>, depth: u32) -> Result<bool> {
        if reader_for(file.skip_padding().data).is_some() {
            self.containers(file).map(|()| true)
        } else if file.data.starts_with(elf::MAGIC) {
            self.host_sections(file)
        } else if file.data.starts_with(ARCHIVE_MAGIC) {
            self.archive(file, depth).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// Containers end to end. Each says where it ends: payloads hold magic numbers by chance.
    fn containers(&mut self, bytes: Bytes<'a>) -> Result<()> {
        let mut rest = bytes.skip_padding();
        while !rest.is_empty() {
            let Some((name, read)) = reader_for(rest.data) else {
                let offset = rest.origin;
                bail!(InvalidBinary, "no known magic number at offset {offset}");
            };
            let length = read(rest, self).map_err(|error| error.context(name))?;
            let after = rest.skip(length);
            rest = after.skip_padding();
            self.charge(64 + after.len() - rest.len())?;
        }
        Ok(())
    }

    fn host_sections(&mut self, file: Bytes<'a>) -> Result<bool> {
        let elf = Elf::parse(file.data)?;
        let mut found = false;
        let mut contents_left = file.len();
        for section in elf.sections.iter() {
            let name = elf.name_of(section)?;
            self.charge(name.len())?;
            let bundle_id = name.strip_prefix(bundle::MAGIC);
            let holds_containers = CONTAINER_SECTIONS.contains(&name)
                || section.sh_type.get(object::LittleEndian).0 == LLVM_OFFLOADING_SECTION_TYPE;
            if bundle_id.is_none() && !holds_containers {
                continue;
            }
            found = true;
            let contents = file.locate(elf.contents_of(section)?);
            contents_left = (contents_left.checked_sub(contents.len()))
                .ok_or_else(|| error!(InvalidBinary, "the ELF file's offload sections overlap"))?;
            match bundle_id {
                Some(id) => bundle::read_section(id, contents.data, self),
                None => self.containers(contents),
            }
            .map_err(|error| error.context(format_args!("section {}", name.escape_ascii())))?;
        }
        Ok(found)
    }

    fn archive(&mut self, file: Bytes<'a>, depth: u32) -> Result<()> {
        if depth == MAX_NESTING {
            bail!(InvalidBinary, "over the limit of {depth} nested archives");
        }
        let damaged = |cause| error!(InvalidBinary, "damaged archive: {cause}");
        for member in ArchiveFile::parse(file.data).map_err(damaged)?.members() {
            let member = member.map_err(damaged)?;
            let contents = file.locate(member.data(file.data).map_err(damaged)?);
            self.member = Some(member.name());
            self.charge(member.name().len())?;
            self.archive_member(contents, depth).map_err(|error| {
                error.context(format_args!("member {}", member.name().escape_ascii()))
            })?;
        }
        Ok(())
    }

    fn archive_member(&mut self, contents: Bytes<'a>, depth: u32) -> Result<()> {
        // To skip a foreign object would be to say that it has no device code.
        match unread::foreign_object(contents.data) {
            Some(error) => Err(error),
            None => self.open(contents, depth + 1).map(drop),
        }
    }
}
