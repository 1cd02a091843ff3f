//! LLVM's offload binary, versions 1 and 2. Offsets count from the container's own magic.

use super::listing::{Listing, names_size};
use super::sycl;
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::binary::image::{Container, Image, Producer, text};
use crate::error::bail;

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub const HEADER_SIZE: usize = 32;
pub const ENTRY_SIZE: usize = 40;
/// Version 2: the entry has strings and no image.
const FLAG_METADATA_ONLY: u32 = 1;
/// Entries can share strings, so each is charged well above the memory that it takes.
const STRING_COST: usize = 4096;

/// Whether these bytes start with an offload binary that has a single image.
#[inline]
pub fn has_one_entry(bytes: Bytes) -> bool {
    const ONE: &[u8] = &1_u64.to_le_bytes();
    let data = bytes.data;
    data.starts_with(MAGIC) && (data.get(4) == Some(&1) || data.get(24..32) == Some(ONE))
}

pub(super) fn read<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
    let version = bytes.u32(4, "version")?.value;
    if !matches!(version, 1 | 2) {
        let offset = bytes.origin + 4;
        bail!(
            Unsupported,
            "version at offset {offset} is {version}; only versions 1 and 2 are read"
        );
    }
    let size = bytes.u64(8, "total size")?;
    let container = bytes.first(size.within(HEADER_SIZE, bytes.len())?);
    let table = container.at(container.u64(16, "entry table offset")?)?;
    if version == 1 {
        let entry_size = container.u64(24, "entry size")?;
        entry_size.within(ENTRY_SIZE, table.len())?;
        read_entry::<1>(container, table, listing)?;
    } else {
        for entry in table.records(container.u64(24, "entry count")?, ENTRY_SIZE)? {
            read_entry::<2>(container, entry, listing)?;
        }
    }
    Ok(container.len())
}

#[inline(always)]
fn read_entry<'a, const VERSION: u64>(
    container: Bytes<'a>,
    entry: Bytes<'a>,
    listing: &mut Listing<'a>,
) -> Result<()> {
    let flags = entry.u32(4, "flags")?.value as u32;
    if VERSION == 2 && flags & FLAG_METADATA_ONLY != 0 {
        return Ok(());
    }
    let payload = container.at(entry.u64(24, "payload offset")?)?;
    let payload = payload.take(entry.u64(32, "payload size")?)?;
    let producer = Producer::from_llvm(entry.u16(2, "offload kind")?.value as u16);
    // It is filled in where it will stay, since moving it costs as much as reading it.
    listing.add(Image::plain(Container::OffloadBinary, payload.data))?;
    let (mut triple, mut arch) = (None, None);
    let table = container.at(entry.u64(8, "string table offset")?)?;
    let record_size = if VERSION == 1 { 16 } else { 24 };
    for record in table.records(entry.u64(16, "string count")?, record_size)? {
        let (key, value) = read_string::<VERSION>(container, record)?;
        listing.charge(STRING_COST + 64 * (key.len() + value.len()))?;
        match key {
            b"triple" => triple = triple.or(Some(value)),
            b"arch" => arch = arch.or(Some(value)),
            _ => {}
        }
        let strings = &mut listing.newest().strings;
        let capacity = strings.capacity();
        strings.push((key, value));
        if strings.capacity() != capacity {
            let size = strings.capacity() * size_of_val(&strings[0]);
            listing.hold(size)?;
        }
    }
    let image = listing.newest();
    (image.flags, image.producer) = (flags, producer);
    image.triple = text(triple.unwrap_or_default());
    image.arch = text(arch.unwrap_or_default());
    let size = names_size(image);
    listing.hold(size)?;
    sycl::open_newest(container, listing)?;
    listing.begin_unit_at_repeat();
    Ok(())
}

#[inline(always)]
fn read_string<'a, const VERSION: u64>(
    container: Bytes<'a>,
    record: Bytes<'a>,
) -> Result<(&'a [u8], &'a [u8])> {
    let key = container.string_at(record.u64(0, "key offset")?)?;
    let value_offset = record.u64(8, "value offset")?;
    let value = if VERSION == 1 {
        container.string_at(value_offset)?
    } else {
        let length = record.u64(16, "value length")?;
        container.at(value_offset)?.take(length)?.data
    };
    Ok((key, value))
}
