//! LLVM's offload binary, versions 1 and 2. Offsets count from the container's own magic.

use super::Listing;
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::binary::image::{Container, Image, Producer, Strings, text};
use crate::error::bail;

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub const HEADER_SIZE: usize = 32;
pub const ENTRY_SIZE: usize = 40;
/// Version 2: the entry has strings and no image.
const FLAG_METADATA_ONLY: u32 = 1;

pub fn read<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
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
        read_entry(container, table, version, listing)?;
    } else {
        for entry in table.records(container.u64(24, "entry count")?, ENTRY_SIZE)? {
            read_entry(container, entry, version, listing)?;
        }
    }
    Ok(container.len())
}

fn read_entry<'a>(
    container: Bytes<'a>,
    entry: Bytes<'a>,
    version: u64,
    listing: &mut Listing<'a>,
) -> Result<()> {
    let flags = entry.u32(4, "flags")?.value as u32;
    if version == 2 && flags & FLAG_METADATA_ONLY != 0 {
        return Ok(());
    }
    let payload = container.at(entry.u64(24, "payload offset")?)?;
    let payload = payload.take(entry.u64(32, "payload size")?)?;
    let mut image = Image::plain(Container::OffloadBinary, payload.data);
    image.flags = flags;
    image.producer = Producer::from_llvm(entry.u16(2, "offload kind")?.value as u16);
    image.strings = read_strings(container, entry, version, listing)?;
    image.triple = text(image.string(b"triple").unwrap_or_default());
    image.arch = text(image.string(b"arch").unwrap_or_default());
    listing.add(image)
}

fn read_strings<'a>(
    container: Bytes<'a>,
    entry: Bytes<'a>,
    version: u64,
    listing: &mut Listing<'a>,
) -> Result<Strings<'a>> {
    // Entries can share records, so each is charged well above the memory that it takes.
    const RECORD_COST: usize = 4096;
    let table = container.at(entry.u64(8, "string table offset")?)?;
    let record_size = if version == 1 { 16 } else { 24 };
    let mut strings = Strings::new();
    for record in table.records(entry.u64(16, "string count")?, record_size)? {
        let key = container.string_at(record.u64(0, "key offset")?)?;
        let value_offset = record.u64(8, "value offset")?;
        let value = if version == 1 {
            container.string_at(value_offset)?
        } else {
            let length = record.u64(16, "value length")?;
            container.at(value_offset)?.take(length)?.data
        };
        listing.charge(RECORD_COST + 64 * (key.len() + value.len()))?;
        strings.push((key, value));
    }
    Ok(strings)
}
