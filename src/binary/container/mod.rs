//! Walks a file from the outside in: archive, host object, section, container, image.

pub mod archive;
mod bundle;
mod fatbin;
mod host;
mod listing;
pub mod offload_binary;
mod sycl;
pub mod unread;

use super::bytes::Bytes;
use super::image::{self, ImageKind};
use super::{Binary, Source, elf};
use crate::Result;
use crate::error::bail;
use listing::Listing;

pub use fatbin::MAGIC as FATBIN_MAGIC;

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
pub fn list_images<'a>(data: &'a [u8], source: Option<&'a dyn Source>) -> Result<Binary<'a>> {
    let mut listing = Listing::new(data.len(), source);
    if !open(Bytes::new(data), 0, &mut listing)? {
        if ImageKind::of(data) == ImageKind::Unknown {
            return Err(unread::explain(data));
        }
        listing.add(image::bare(data)?)?;
    }
    Ok(listing.finish())
}

/// Lists what is inside `file`. False if it is no kind of container.
fn open<'a>(file: Bytes<'a>, depth: u32, listing: &mut Listing<'a>) -> Result<bool> {
    if reader_for(file.skip_padding().data).is_some() {
        read_containers(file, listing).map(|()| true)
    } else if file.data.starts_with(elf::MAGIC) {
        host::read_elf(file, listing)
    } else if archive::is_archive(file.data) {
        archive::read(file, depth, listing).map(|()| true)
    } else if ImageKind::of(file.data) == ImageKind::Bitcode {
        host::read_bitcode(file.data, listing)
    } else {
        Ok(false)
    }
}

/// Containers end to end. Each says where it ends: payloads hold magic numbers by chance.
///
/// A container is a unit. Only offload binaries, most of which hold one image, form one together.
fn read_containers<'a>(bytes: Bytes<'a>, listing: &mut Listing<'a>) -> Result<()> {
    let mut rest = bytes.skip_padding();
    let mut follows_single_image = false;
    while !rest.is_empty() {
        let Some((name, read)) = reader_for(rest.data) else {
            let offset = rest.origin;
            bail!(InvalidBinary, "no known magic number at offset {offset}");
        };
        let is_single_image = offload_binary::has_one_entry(rest);
        if !(is_single_image && follows_single_image) {
            listing.begin_unit();
        }
        follows_single_image = is_single_image;
        let length = read(rest, listing).map_err(|error| error.context(name))?;
        let after = rest.skip(length);
        rest = after.skip_padding();
        listing.charge(64 + after.len() - rest.len())?;
    }
    Ok(())
}
