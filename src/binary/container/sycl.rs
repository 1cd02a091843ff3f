//! SYCL images as Intel's compiler stores them: many to a section, each perhaps a zstd frame.

use std::sync::Arc;

use object::LittleEndian as Le;
use object::read::SectionIndex;
use object::read::elf::SectionHeader;
use rustc_hash::FxHashMap;

use super::Listing;
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::binary::compression::{Compressed, ZSTD_MAGIC, ZSTD_MAX_BLOCK_SIZE, zstd_frame_length};
use crate::binary::elf::Elf;
use crate::binary::entries::{Place, relocated_pointers};
use crate::binary::image::{Image, ImageKind, Producer};

/// The images in the bundle section with this id. Any but SYCL's has one.
pub fn split<'a>(
    elf: &Elf<'a>,
    section: SectionIndex,
    id: &[u8],
    contents: Bytes<'a>,
    listing: &mut Listing,
) -> Result<Vec<&'a [u8]>> {
    if !id.starts_with(b"sycl-") {
        return Ok(vec![contents.data]);
    }
    listing.charge(elf.data.len())?;
    let sizes = image_sizes(elf, section)?;
    let (mut images, mut rest) = (Vec::new(), contents);
    while !rest.is_empty() {
        // The table has the size of a compressed image as it will be once inflated.
        let size = match sizes.get(&((rest.origin - contents.origin) as u64)) {
            _ if rest.data.starts_with(ZSTD_MAGIC) => zstd_frame_length(rest)?,
            Some(&size) if size != 0 => size as usize,
            _ => rest.len(),
        };
        listing.hold(size_of::<Image>())?;
        images.push(rest.first(size).data);
        rest = rest.skip(size).skip_padding();
    }
    Ok(images)
}

/// By offset in `section`. They come from `.tgtimg`, which has an address and a size for each.
fn image_sizes(elf: &Elf, section: SectionIndex) -> Result<FxHashMap<u64, u64>> {
    const RECORD_SIZE: usize = 16;
    let mut sizes = FxHashMap::default();
    let Some((index, table)) = elf.sections.section_by_name(Le, b".tgtimg") else {
        return Ok(sizes);
    };
    let start = (elf.sections.section(section)).map_or(0, |header| header.sh_addr(Le));
    let (table, pointers) = (elf.contents_of(table)?, relocated_pointers(elf, index)?);
    for (number, record) in table.chunks_exact(RECORD_SIZE).map(Bytes::new).enumerate() {
        let stored = Place::Address(record.u64(0, "image address")?.value);
        let offset = match *pointers
            .get(&((number * RECORD_SIZE) as u64))
            .unwrap_or(&stored)
        {
            Place::Address(address) => address.wrapping_sub(start),
            Place::InSection(home, offset) if home == section => offset,
            Place::InSection(..) => continue,
        };
        sizes.insert(offset, record.u64(8, "image size")?.value);
    }
    Ok(sizes)
}

/// If the newest image is a SYCL payload in a zstd frame, makes it the image in that frame.
#[inline]
pub fn open_newest<'a>(within: Bytes<'a>, listing: &mut Listing<'a>) -> Result<()> {
    let image = listing.newest();
    match image.plain_data() {
        Some(data) if image.producer == Producer::Sycl && data.starts_with(ZSTD_MAGIC) => {
            open_frame(within.locate(data), listing)
        }
        _ => Ok(()),
    }
}

fn open_frame<'a>(frame: Bytes<'a>, listing: &mut Listing<'a>) -> Result<()> {
    const GLIMPSE: usize = 4096;
    let Some(stream) = Compressed::zstd_frame(frame)? else {
        listing
            .note_unread("a SYCL image is a zstd frame that states no size, and is listed packed");
        return Ok(());
    };
    listing.charge(stream.plain_size.min(ZSTD_MAX_BLOCK_SIZE))?;
    listing.hold(size_of::<Compressed>())?;
    let kind = ImageKind::of(&stream.prefix(GLIMPSE)?);
    listing.newest().set_stream(kind, Arc::new(stream));
    Ok(())
}
