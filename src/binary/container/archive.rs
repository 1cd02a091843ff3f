//! Static archives, whole and thin.

use object::read::archive::{ArchiveFile, ArchiveMember};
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

fn members(data: &[u8]) -> Result<impl Iterator<Item = Result<ArchiveMember<'_>>>> {
    let members = ArchiveFile::parse(data).map_err(damaged)?.members();
    Ok(members.map(|member| member.map_err(damaged)))
}

/// The files that a thin archive stands for, each once. Any other input has none.
///
/// A path that is not absolute starts from the archive's folder.
pub fn thin_archive_members(data: &[u8]) -> Result<Vec<&[u8]>> {
    let (mut names, mut seen) = (Vec::new(), FxHashSet::default());
    if data.starts_with(THIN_MAGIC) {
        for member in members(data)? {
            let name = member?.name();
            names.extend(seen.insert(name).then_some(name));
        }
    }
    Ok(names)
}

pub(super) fn read<'a>(file: Bytes<'a>, depth: u32, listing: &mut Listing<'a>) -> Result<()> {
    if depth == MAX_NESTING {
        bail!(InvalidBinary, "over the limit of {depth} nested archives");
    }
    if file.data.starts_with(THIN_MAGIC) {
        return read_thin(file, depth, listing);
    }
    for member in members(file.data)? {
        let member = member?;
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
