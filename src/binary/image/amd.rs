//! What an AMD code object says about itself.

use object::LittleEndian as Le;
use object::read::elf::SectionHeader;

use crate::binary::elf::Elf;
use crate::binary::msgpack;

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

/// The processor in the metadata note, a MessagePack map with the key `amdhsa.target`.
fn processor_in_note(elf: &Elf) -> Option<String> {
    let is_note = |section: &&_| SectionHeader::sh_type(*section, Le) == object::elf::SHT_NOTE;
    let mut notes = elf.sections.iter().filter(is_note).take(8);
    notes.find_map(|section| {
        let note = elf.contents_of(section).ok()?;
        let target = *msgpack::strings_at(note, "amdhsa.target").first()?;
        let processor = target[target.find("gfx")?..].split(':').next()?;
        Some(processor.to_owned())
    })
}
