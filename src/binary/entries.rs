//! libomptarget's tables of offload entries, which name the kernels and globals of a program.

use std::borrow::Cow;

use object::LittleEndian as Le;
use object::elf::{self as abi};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::read::{SectionIndex, SymbolIndex};
use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use super::elf::{self, Elf, damaged};
use super::image::{Producer, text};
use crate::Result;
use crate::error::{bail, error};

/// The sections that hold a table, and the producer of entries too old to name their own.
const SECTIONS: [(&[u8], Producer); 4] = [
    (b"llvm_offload_entries", Producer::Unknown),
    (b"omp_offloading_entries", Producer::OpenMp),
    (b"hip_offloading_entries", Producer::Hip),
    (b"cuda_offloading_entries", Producer::Cuda),
];

/// How the entries of a table are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryLayout {
    /// 32 bytes, through LLVM 19.
    Old,
    /// 56 bytes, from LLVM 20.
    New,
}

impl EntryLayout {
    /// The layout of the entry that starts `table`.
    pub fn of(table: &[u8]) -> Self {
        // A new entry has eight zeros and a small version. An old one may have a null address
        // too, and then a name pointer: zero until it is relocated, and never this small.
        let word = |at| {
            Bytes::new(table)
                .u64(at, "entry")
                .map_or(0, |word| word.value)
        };
        let (version, kind) = (word(8) & 0xffff, word(8) >> 16 & 0xffff);
        if word(0) == 0 && (1..16).contains(&version) && kind < 16 {
            Self::New
        } else {
            Self::Old
        }
    }

    /// Bytes in one entry.
    pub fn size(self) -> usize {
        match self {
            Self::Old => 32,
            Self::New => 56,
        }
    }

    fn name_offset(self) -> usize {
        match self {
            Self::Old => 8,
            Self::New => 24,
        }
    }
}

/// One entry of a table, in either layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The layout that it was read from.
    pub layout: EntryLayout,
    /// The language that it belongs to. Only the new layout says.
    pub producer: Producer,
    /// The host address that stands for the kernel or global.
    pub address: u64,
    /// The address of its NUL-terminated name.
    pub name_address: u64,
    /// A global's size in bytes; 0 for a kernel.
    pub size: u64,
    /// The producer's flags.
    pub flags: u32,
    /// The producer's extra word.
    pub data: u64,
}

impl Entry {
    /// Reads the entry that starts `table`.
    pub fn read(table: &[u8]) -> Result<Self> {
        let (bytes, layout) = (Bytes::new(table), EntryLayout::of(table));
        if table.len() < layout.size() {
            let (left, size) = (table.len(), layout.size());
            bail!(
                InvalidBinary,
                "offload entry is cut short: {left} of {size} bytes"
            );
        }
        let word = |at| bytes.u64(at, "entry").map(|field| field.value);
        let name_at = layout.name_offset();
        let (producer, flags, data) = match layout {
            EntryLayout::Old => (Producer::Unknown, word(24)? as u32, word(24)? >> 32),
            EntryLayout::New => {
                let (version, kind) = (word(8)? as u16, (word(8)? >> 16) as u16);
                if version != 1 {
                    bail!(Unsupported, "offload entry version {version} is not read");
                }
                let flags = (word(8)? >> 32) as u32;
                (Producer::from_llvm(kind), flags, word(40)?)
            }
        };
        Ok(Self {
            layout,
            producer,
            address: word(name_at - 8)?,
            name_address: word(name_at)?,
            size: word(name_at + 8)?,
            flags,
            data,
        })
    }
}

/// An entry from a file, with its name looked up.
#[derive(Clone, Debug)]
pub struct NamedEntry<'a> {
    /// The kernel's or global's name.
    pub name: Cow<'a, str>,
    /// The entry. Its addresses are as in the file, before relocation.
    pub entry: Entry,
}

/// The offload entries of an ELF object, program or shared library. Any other file has none.
pub fn entries_in_file(data: &[u8]) -> Result<Vec<NamedEntry<'_>>> {
    let mut entries = Vec::new();
    if !data.starts_with(elf::MAGIC) {
        return Ok(entries);
    }
    let elf = Elf::parse(data)?;
    for (name, producer) in SECTIONS {
        let Some((index, section)) = elf.sections.section_by_name(Le, name) else {
            continue;
        };
        let table = elf.contents_of(section)?;
        let pointers = relocated_pointers(&elf, index)?;
        let mut at = 0;
        while at < table.len() {
            let mut entry = Entry::read(&table[at..])?;
            if entry.producer == Producer::Unknown {
                entry.producer = producer;
            }
            let place = pointers.get(&((at + entry.layout.name_offset()) as u64));
            let place = place.copied().unwrap_or(Place::Address(entry.name_address));
            let name = text(place.string(&elf)?);
            at += entry.layout.size();
            entries.push(NamedEntry { name, entry });
        }
    }
    Ok(entries)
}

/// Where a pointer points.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Address(u64),
    InSection(SectionIndex, u64),
}

impl Place {
    fn string<'a>(self, elf: &Elf<'a>) -> Result<&'a [u8]> {
        const MAX_NAME_LENGTH: usize = 1 << 16;
        let found = match self {
            Self::Address(0) => return Ok(b""),
            Self::InSection(index, offset) => elf.sections.section(index).ok().zip(Some(offset)),
            Self::Address(address) => elf.sections.iter().find_map(|section| {
                let offset = address.checked_sub(section.sh_addr(Le))?;
                let is_loaded = section.sh_addr(Le) != 0;
                (is_loaded && offset < section.file_range(Le)?.1).then_some((section, offset))
            }),
        };
        let lost = || error!(InvalidBinary, "an offload entry's name is not in the file");
        let (section, offset) = found.ok_or_else(lost)?;
        let rest = elf.contents_of(section)?.get(offset as usize..);
        let rest = rest.ok_or_else(lost)?;
        let length = rest
            .iter()
            .take(MAX_NAME_LENGTH)
            .position(|&byte| byte == 0);
        Ok(&rest[..length.ok_or_else(lost)?])
    }
}

/// What the linker or the loader will write into a section, by offset.
pub(super) fn relocated_pointers(elf: &Elf, target: SectionIndex) -> Result<FxHashMap<u64, Place>> {
    let is_object = elf::is_relocatable(elf.data);
    let table = elf.sections.section(target).map_err(damaged)?;
    let symbols = elf.sections.symbols(Le, elf.data, abi::SHT_SYMTAB);
    let symbols = symbols.map_err(damaged)?;
    let mut pointers = FxHashMap::default();
    let applies = |section: &&elf::Section| {
        section.sh_type(Le) == abi::SHT_RELA && (!is_object || section.info_link(Le) == target)
    };
    for section in elf.sections.iter().filter(applies).take(16) {
        let relocations = section.rela(Le, elf.data).map_err(damaged)?;
        for relocation in relocations.map_or(&[][..], |(all, _)| all) {
            let offset = relocation.r_offset(Le).wrapping_sub(table.sh_addr(Le));
            if offset >= table.sh_size(Le) {
                continue;
            }
            let addend = relocation.r_addend(Le) as u64;
            let index = SymbolIndex(relocation.r_sym(Le, false) as usize);
            if index.0 == 0 {
                pointers.insert(offset, Place::Address(addend));
            } else if is_object {
                let symbol = symbols.symbol(index).map_err(damaged)?;
                let home = symbols.symbol_section(Le, symbol, index).map_err(damaged)?;
                let within = symbol.st_value(Le).wrapping_add(addend);
                pointers.extend(home.map(|home| (offset, Place::InSection(home, within))));
            }
        }
    }
    Ok(pointers)
}
