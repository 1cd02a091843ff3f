//! The sections of a host object that hold device code, in ELF or, under `-flto`, in bitcode.

use std::collections::VecDeque;

use object::LittleEndian as Le;
use object::elf::SHT_NOBITS;

use super::{Listing, bundle, read_containers, sycl, unread};
use crate::binary::bytes::Bytes;
use crate::binary::elf::{self, Elf};
use crate::binary::image::{Image, bitcode};
use crate::error::error;
use crate::{Error, Result};

const HIP_SECTION: &[u8] = b".hip_fatbin";
const CUDA_LINK_INPUT_SECTION: &[u8] = b"__nv_relfatbin";
const CONTAINER_SECTIONS: [&[u8]; 5] = [
    b".llvm.offloading",
    HIP_SECTION,
    b".nv_fatbin",
    CUDA_LINK_INPUT_SECTION,
    // Written by `offload_embed_images` in CMake.
    b".offload.images",
];
const LLVM_OFFLOADING_SECTION_TYPE: u32 = 0x6fff_4c0b;

fn in_section(name: &[u8]) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("section {}", name.escape_ascii()))
}

/// False if the file has no section for device code.
pub fn read_elf<'a>(file: Bytes<'a>, listing: &mut Listing<'a>) -> Result<bool> {
    let elf = Elf::parse(file.data)?;
    let kpack = unread::kpack(&elf);
    let (mut found, count_before) = (kpack.is_some(), listing.image_count());
    let mut contents_left = file.len();
    let mut bundle_sections = Vec::new();
    for (index, section) in elf.sections.enumerate() {
        let name = elf.name_of(section)?;
        listing.charge(name.len())?;
        let bundle_id = name.strip_prefix(bundle::MAGIC);
        let holds_containers = CONTAINER_SECTIONS.contains(&name)
            || section.sh_type.get(Le).0 == LLVM_OFFLOADING_SECTION_TYPE;
        // kpack empties whole pages only, and leaves scraps around them.
        if bundle_id.is_none() && !holds_containers || kpack.is_some() && name == HIP_SECTION {
            continue;
        }
        found = true;
        if section.sh_type.get(Le) == SHT_NOBITS {
            listing.note_unread(unread::SECTION_WITHOUT_BYTES);
        }
        let contents = file.locate(elf.contents_of(section)?);
        contents_left = (contents_left.checked_sub(contents.len()))
            .ok_or_else(|| error!(InvalidBinary, "the ELF file's offload sections overlap"))?;
        if let Some(id) = bundle_id {
            let parts =
                sycl::split(&elf, index, id, contents, listing).map_err(in_section(name))?;
            let images = parts
                .into_iter()
                .filter_map(|part| bundle::section_image(id, part));
            bundle_sections.push(images.collect());
        } else {
            listing.is_link_input =
                name == CUDA_LINK_INPUT_SECTION && !elf::is_relocatable(elf.data);
            read_containers(contents, listing).map_err(in_section(name))?;
            listing.is_link_input = false;
        }
    }
    add_bundle_sections(bundle_sections, file, listing)?;
    let has_images = listing.image_count() != count_before;
    if let Some(reason) = kpack.or_else(|| unread::in_elf(&elf, has_images)) {
        listing.note_unread(&reason);
    }
    Ok(found)
}

/// Each section is for one target, so the n-th images of all are one unit.
fn add_bundle_sections<'a>(
    mut sections: Vec<VecDeque<Image<'a>>>,
    file: Bytes<'a>,
    listing: &mut Listing<'a>,
) -> Result<()> {
    while !sections.is_empty() {
        listing.begin_unit();
        for image in sections.iter_mut().filter_map(VecDeque::pop_front) {
            listing.add(image)?;
            sycl::open_newest(file, listing)?;
        }
        sections.retain(|images| !images.is_empty());
    }
    Ok(())
}

/// False if the file has no section for device code.
pub fn read_bitcode(data: &[u8], listing: &mut Listing) -> Result<bool> {
    let sections = bitcode::section_contents(data, &CONTAINER_SECTIONS)?;
    for (name, contents) in &sections {
        (listing.add_copies(|inner| read_containers(Bytes::new(contents), inner)))
            .map_err(|error| in_section(name)(error).context("bitcode"))?;
    }
    if sections.is_empty()
        && let Some(reason) = unread::registration_in(data)
    {
        listing.note_unread(&reason);
    }
    Ok(!sections.is_empty())
}
