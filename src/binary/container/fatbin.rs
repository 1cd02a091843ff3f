//! NVIDIA fatbins. The layout is undocumented; this one holds for CUDA 12.0 to 13.5.

use std::ops::Range;
use std::sync::Arc;

use super::Listing;
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::binary::compression::{Compressed, Method};
use crate::binary::image::{Container, Image, ImageKind, Producer, nvidia};
use crate::error::bail;

pub const MAGIC: &[u8] = b"\x50\xed\x55\xba";
const HEADER_SIZE: usize = 16;
const ENTRY_HEADER_SIZE: usize = 64;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const KIND_LTO_IR: u64 = 8;
const KIND_GROUP: u64 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_SUFFIX_A: u64 = 0x10_0000;
const FLAG_SUFFIX_F: u64 = 0x20_0000;

/// An entry's data: one image, or all the members of a group.
enum Data<'a> {
    Plain(&'a [u8]),
    Compressed(Arc<Compressed<'a>>),
}

impl Data<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Plain(data) => data.len(),
            Self::Compressed(stream) => stream.plain_size,
        }
    }
}

pub fn read<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
    let version = bytes.u16(4, "version")?.value;
    if version != 1 {
        let offset = bytes.origin + 4;
        bail!(
            Unsupported,
            "version at offset {offset} is {version}; only version 1 is read"
        );
    }
    let entries_size = bytes.u64(8, "size of the entries")?;
    let header_size = bytes.u16(6, "header size")?;
    let header_size = header_size.within(HEADER_SIZE, bytes.len())?;
    let entries = bytes.skip(header_size).take(entries_size)?;
    let mut rest = entries;
    while !rest.is_empty() {
        rest = rest.skip(read_entry(rest, listing)?);
    }
    Ok(header_size + entries.len())
}

fn read_entry<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<usize> {
    let header_size = bytes.u32(4, "entry header size")?;
    let header = bytes.first(header_size.within(ENTRY_HEADER_SIZE, bytes.len())?);
    let stored = bytes.skip(header.len());
    let stored = stored.first(header.u64(8, "stored size")?.within(1, stored.len())?);
    match header.u16(0, "entry kind")?.value {
        KIND_GROUP => read_group(header, &entry_data(header, stored)?, listing)?,
        KIND_PTX | KIND_CUBIN => {
            let data = entry_data(header, stored)?;
            add_image(header, &data, 0..data.len(), listing)?;
        }
        kind => note_unread(kind, listing),
    }
    Ok(header.len() + stored.len())
}

fn note_unread(kind: u64, listing: &mut Listing) {
    listing.note_unread(&match kind {
        KIND_LTO_IR => "a fatbin has LTO IR, which only NVIDIA's linker reads".into(),
        _ => format!("a fatbin has an entry of the unknown kind {kind}"),
    });
}

fn entry_data<'a>(header: Bytes<'a>, stored: Bytes<'a>) -> Result<Data<'a>> {
    let method = match header.u64(40, "entry flags")?.value {
        flags if flags & FLAG_ZSTD != 0 => Method::Zstd,
        flags if flags & FLAG_LZ4 != 0 => Method::Lz4,
        _ => return Ok(Data::Plain(stored.data)),
    };
    let stream = stored.take(header.u32(16, "compressed size")?)?;
    let stream = Compressed::new(method, stream, header.u64(56, "plain size")?)?;
    Ok(Data::Compressed(Arc::new(stream)))
}

fn read_group<'a>(header: Bytes<'a>, data: &Data<'a>, listing: &mut Listing<'a>) -> Result<()> {
    let table = header.at(header.u32(20, "group table offset")?)?;
    let mut rest = table.take(table.u32(4, "group table size")?)?.skip(8);
    let count = table.u32(0, "group member count")?;
    for _ in 0..count.within(0, rest.len() / ENTRY_HEADER_SIZE)? {
        let offset = rest.u32(4, "member offset")?.within(0, data.len())?;
        let size = rest.u64(8, "member size")?.within(0, data.len() - offset)?;
        add_image(rest, data, offset..offset + size, listing)?;
        rest = rest.skip(member_header_size(rest)?);
    }
    Ok(())
}

/// A member's header does not store its length: it ends after the last thing that it points to.
fn member_header_size(header: Bytes) -> Result<usize> {
    let string_end = |record: Bytes, name| -> Result<usize> {
        let string = header.at(record.u32(0, name)?)?;
        let string = string.take(record.u32(4, "string length")?)?;
        Ok(string.origin - header.origin + string.len() + 1)
    };
    let mut end = ENTRY_HEADER_SIZE.max(string_end(header.skip(32), "name offset")?);
    let options = header.u32(20, "options record offset")?;
    if options.value != 0 {
        end = end
            .max(string_end(header.at(options)?, "options offset")?)
            .max(options.value as usize + 8);
    }
    Ok(end.next_multiple_of(8))
}

fn add_image<'a>(
    header: Bytes<'a>,
    data: &Data<'a>,
    range: Range<usize>,
    listing: &mut Listing<'a>,
) -> Result<()> {
    let kind = match header.u16(0, "entry kind")?.value {
        KIND_PTX => ImageKind::Ptx,
        KIND_CUBIN => ImageKind::Cubin,
        kind => {
            note_unread(kind, listing);
            return Ok(());
        }
    };
    let suffix = match header.u64(40, "entry flags")?.value {
        flags if flags & FLAG_SUFFIX_A != 0 => "a",
        flags if flags & FLAG_SUFFIX_F != 0 => "f",
        _ => "",
    };
    let mut image = match data {
        Data::Plain(data) => {
            let payload = nvidia::without_padding(kind, &data[range]);
            Image::plain_of_kind(Container::Fatbin, kind, payload)
        }
        Data::Compressed(stream) => Image::compressed(Container::Fatbin, kind, stream, range),
    };
    image.producer = Producer::Cuda;
    image.triple = nvidia::TRIPLE.into();
    image.arch = format!("sm_{}{suffix}", header.u32(28, "SM number")?.value).into();
    listing.add(image)
}
