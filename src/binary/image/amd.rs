//! What an AMD code object says about itself.

use object::LittleEndian as Le;
use object::read::elf::SectionHeader;
use rmpv::Value;

use crate::binary::elf::Elf;

pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

#[rustfmt::skip]
pub const PROCESSORS: &[(u8, &str)] = &[
    (0x20, "600"), (0x21, "601"), (0x3a, "602"),
    (0x22, "700"), (0x23, "701"), (0x24, "702"), (0x25, "703"), (0x26, "704"), (0x3b, "705"),
    (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x3c, "805"), (0x2b, "810"),
    (0x2c, "900"), (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"),
    (0x3f, "90a"), (0x32, "90c"), (0x40, "940"), (0x4b, "941"), (0x4c, "942"), (0x4f, "950"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x42, "1013"),
    (0x36, "1030"), (0x37, "1031"), (0x38, "1032"), (0x39, "1033"), (0x3e, "1034"),
    (0x3d, "1035"), (0x45, "1036"),
    (0x41, "1100"), (0x46, "1101"), (0x47, "1102"), (0x44, "1103"),
    (0x43, "1150"), (0x4a, "1151"), (0x55, "1152"), (0x58, "1153"), (0x57, "1154"),
    (0x5d, "1170"), (0x5e, "1171"), (0x5c, "1172"),
    (0x48, "1200"), (0x4e, "1201"), (0x49, "1250"), (0x5a, "1251"), (0x50, "1310"),
    (0x51, "9-generic"), (0x5f, "9-4-generic"), (0x52, "10-1-generic"), (0x53, "10-3-generic"),
    (0x54, "11-generic"), (0x62, "11-7-generic"), (0x59, "12-generic"), (0x5b, "12-5-generic"),
    (0x63, "13-generic"),
];

/// `gfx906:sramecc-:xnack+` and the like. A feature is spelled only when it is on or off.
pub fn target_id(elf: &Elf) -> String {
    let flags = elf.flags();
    let number = flags as u8;
    let mut id = match PROCESSORS.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => format!("gfx{name}"),
        None => processor_in_note(elf).unwrap_or_else(|| format!("amdgcn-{number:#04x}")),
    };
    let settings = match elf.abi_version() {
        // Code object 3 has one bit for each, which can only say "on".
        ..=1 => [(flags >> 9 & 1) * 3, (flags >> 8 & 1) * 3],
        _ => [flags >> 10 & 3, flags >> 8 & 3],
    };
    for (feature, setting) in [":sramecc", ":xnack"].into_iter().zip(settings) {
        match setting {
            2 => id.extend([feature, "-"]),
            3 => id.extend([feature, "+"]),
            _ => {}
        }
    }
    id
}

fn processor_in_note(elf: &Elf) -> Option<String> {
    // Decoded, a note takes up to 40 times its size, and any file may be given to the parser.
    const MAX_NOTE: usize = 4 << 20;
    metadata(elf, MAX_NOTE).find_map(|note| {
        let target = note["amdhsa.target"].as_str()?;
        let processor = target[target.find("gfx")?..].split(':').next()?;
        Some(processor.to_owned())
    })
}

/// The metadata of a code object that is about to run, whatever its size.
#[cfg(feature = "hip")]
pub fn metadata_of(image: &[u8]) -> Vec<Value> {
    Elf::parse(image).map_or(Vec::new(), |elf| metadata(&elf, usize::MAX).collect())
}

/// The MessagePack map in each metadata note that is readable and has at most `max_size` bytes.
fn metadata(elf: &Elf, max_size: usize) -> impl Iterator<Item = Value> {
    const METADATA_NOTE: u32 = 32;
    // The sections of a damaged file may all cover the same bytes.
    const MAX_SECTIONS: usize = 8;
    let sections = elf.sections.iter();
    let notes = sections.filter_map(|section| section.notes(Le, elf.data).ok()?);
    let notes = notes
        .take(MAX_SECTIONS)
        .flat_map(|notes| notes.map_while(Result::ok));
    notes
        .filter(|note| note.name() == b"AMDGPU" && note.n_type(Le).0 == METADATA_NOTE)
        .filter(move |note| note.desc().len() <= max_size)
        .filter_map(|note| decode(note.desc()))
}

/// Decodes the MessagePack that AMD's tools leave in ELF files.
pub fn decode(mut bytes: &[u8]) -> Option<Value> {
    const MAX_DEPTH: usize = 32;
    rmpv::decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH).ok()
}
