//! Static archives, whole and thin.

use object::archive::Header;
use object::read::archive::ArchiveFile;
use rustc_hash::FxHashSet;

use super::{Listing, unread};
use crate::binary::bytes::Bytes;
use crate::binary::limits::MAX_NESTING;
use crate::binary::{image, target};
use crate::error::{bail, error};
use crate::{Error, Result};

const MAGIC: &[u8] = b"!<arch>\n";
const THIN_MAGIC: &[u8] = b"!<thin>\n";

pub fn is_archive(data: &[u8]) -> bool {
    data.starts_with(MAGIC) || data.starts_with(THIN_MAGIC)
}

fn damaged(cause: object::Error) -> Error {
    error!(InvalidBinary, "damaged archive: {cause}")
}

/// The files that a thin archive stands for, each once. Any other input has none.
///
/// A path that is not absolute starts from the archive's folder.
pub fn thin_archive_members(data: &[u8]) -> Result<Vec<&[u8]>> {
    let names = match data.starts_with(THIN_MAGIC) {
        true => name_table(Bytes::new(data).skip(THIN_MAGIC.len()))?,
        false => &[],
    };
    let mut seen = FxHashSet::default();
    let names = names
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_suffix(b"/"));
    Ok(names.filter(|name| seen.insert(*name)).collect())
}

/// A thin archive has all its paths in its table of long names. Its members will not do: GNU's
/// `ar` refers to those of an inner archive in a way that the archive reader does not know.
fn name_table(mut rest: Bytes<'_>) -> Result<&[u8]> {
    while !rest.is_empty() {
        let offset = rest.origin;
        let damaged = || {
            error!(
                InvalidBinary,
                "damaged thin archive: no table at offset {offset}"
            )
        };
        let (header, _) = object::from_bytes::<Header>(rest.data).map_err(|()| damaged())?;
        let size = str::from_utf8(&header.size)
            .ok()
            .and_then(|size| size.trim().parse().ok());
        let body = rest.skip(size_of::<Header>());
        let table = size
            .and_then(|size: usize| body.data.get(..size))
            .ok_or_else(damaged)?;
        match header.name.trim_ascii_end() {
            b"//" => return Ok(table),
            b"/" | b"/SYM64/" => rest = body.skip(table.len().next_multiple_of(2)),
            _ => return Err(damaged()),
        }
    }
    Ok(&[])
}

pub(super) fn read<'a>(file: Bytes<'a>, depth: u32, listing: &mut Listing<'a>) -> Result<()> {
    if depth == MAX_NESTING {
        bail!(InvalidBinary, "over the limit of {depth} nested archives");
    }
    if file.data.starts_with(THIN_MAGIC) {
        return read_thin(file, depth, listing);
    }
    for member in ArchiveFile::parse(file.data).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let contents = file.locate(member.data(file.data).map_err(damaged)?);
        read_member(member.name(), contents, depth, listing)?;
    }
    Ok(())
}

fn read_thin<'a>(file: Bytes<'a>, depth: u32, listing: &mut Listing<'a>) -> Result<()> {
    let unread = || {
        error!(
            Unsupported,
            "cannot read a thin archive (give its members instead)"
        )
    };
    let source = listing.source.filter(|_| depth == 0).ok_or_else(unread)?;
    for name in thin_archive_members(file.data)? {
        let contents = source.member(name).ok_or_else(unread)?;
        listing.allow_work_for(contents.len());
        read_member(name, Bytes::new(contents), depth, listing)?;
    }
    Ok(())
}

fn read_member<'a>(
    name: &'a [u8],
    contents: Bytes<'a>,
    depth: u32,
    listing: &mut Listing<'a>,
) -> Result<()> {
    listing.member = Some(name);
    listing.charge(name.len())?;
    list_member(contents, depth, listing)
        .map_err(|error| error.context(format_args!("member {}", name.escape_ascii())))
}

fn list_member<'a>(contents: Bytes<'a>, depth: u32, listing: &mut Listing<'a>) -> Result<()> {
    // To skip a foreign object would be to say that it has no device code.
    if let Some(error) = unread::foreign_object(contents.data) {
        return Err(error);
    }
    if super::open(contents, depth + 1, listing)? {
        return Ok(());
    }
    // A library for the GPU alone has bare images as its members.
    let image = image::bare(contents.data)?;
    if target::is_for_accelerator(&image) {
        listing.begin_unit();
        listing.add(image)?;
    }
    Ok(())
}
