//! The parameters of an AMD code object's kernels. HIP reads as many arguments as these say, and
//! has no call that tells how many that is.

use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use rmpv::ValueRef;
use rmpv::decode::read_value_ref_with_max_depth;

use super::vendor::Parameters;

const METADATA_NOTE: u32 = 32;
const MAX_DEPTH: usize = 32;

/// `None` if the metadata cannot be read, which is then for the driver to judge.
pub fn parameters(image: &[u8]) -> Option<Parameters> {
    let header = FileHeader64::<Endianness>::parse(image).ok()?;
    let (order, mut found) = (header.endian().ok()?, Parameters::new());
    for section in header.section_headers(order, image).ok()? {
        for note in section.notes(order, image).ok()?.into_iter().flatten() {
            let note = note.ok()?;
            if note.name() == b"AMDGPU" && note.n_type(order).0 == METADATA_NOTE {
                let metadata = read_value_ref_with_max_depth(&mut note.desc(), MAX_DEPTH).ok()?;
                found.extend(list(&metadata, "amdhsa.kernels").filter_map(kernel));
            }
        }
    }
    Some(found)
}

fn kernel(kernel: &ValueRef) -> Option<(Vec<u8>, Vec<usize>)> {
    let is_explicit = |parameter: &&ValueRef| {
        !text(parameter, ".value_kind").is_some_and(|kind| kind.starts_with(b"hidden_"))
    };
    let size = |parameter| Some(field(parameter, ".size")?.as_u64()? as usize);
    let sizes = list(kernel, ".args").filter(is_explicit).map(size);
    Some((text(kernel, ".name")?.into(), sizes.collect::<Option<_>>()?))
}

fn field<'a>(map: &'a ValueRef<'a>, name: &str) -> Option<&'a ValueRef<'a>> {
    let ValueRef::Map(fields) = map else {
        return None;
    };
    let is_named =
        |key: &ValueRef| matches!(key, ValueRef::String(key) if key.as_str() == Some(name));
    fields
        .iter()
        .find_map(|(key, value)| is_named(key).then_some(value))
}

fn text<'a>(map: &'a ValueRef<'a>, name: &str) -> Option<&'a [u8]> {
    match field(map, name)? {
        ValueRef::String(text) => Some(text.as_bytes()),
        _ => None,
    }
}

fn list<'a>(map: &'a ValueRef<'a>, name: &str) -> impl Iterator<Item = &'a ValueRef<'a>> + use<'a> {
    field(map, name)
        .and_then(ValueRef::as_array)
        .into_iter()
        .flatten()
}
