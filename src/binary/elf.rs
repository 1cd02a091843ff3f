//! The little that we need from an ELF file, over the `object` crate.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian as Le, read};

use super::bytes::Bytes;
use crate::error::{bail, error};
use crate::{Error, Result};

pub const MAGIC: &[u8] = b"\x7fELF";

pub type Header = FileHeader64<Le>;
pub type Section = SectionHeader64<Le>;

/// A 64-bit little-endian ELF file whose section table lies in bounds.
pub struct Elf<'a> {
    pub data: &'a [u8],
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header>,
}

/// Puts the ELF reader's complaint in our terms.
pub fn damaged(cause: read::Error) -> Error {
    error!(InvalidBinary, "damaged ELF file: {cause}")
}

/// `e_machine` of something that starts like a little-endian ELF file.
pub fn machine(data: &[u8]) -> Option<elf::Machine> {
    let field = Bytes::new(data).u16(18, "machine").ok()?;
    data.starts_with(MAGIC)
        .then_some(elf::Machine(field.value as u16))
}

/// Whether this is an object file, which must be linked before it can run.
pub fn is_relocatable(data: &[u8]) -> bool {
    data.starts_with(MAGIC) && data.get(16..18) == Some(&[1, 0])
}

/// The ABI version, which for AMD is that of the code object, and whether it is relocatable.
pub fn form(data: &[u8]) -> Option<(u8, bool)> {
    let abi_version = *data.strip_prefix(MAGIC)?.get(4)?;
    Some((abi_version, is_relocatable(data)))
}

impl<'a> Elf<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        match data.get(4..6) {
            Some([1, _]) => bail!(Unsupported, "32-bit ELF files are not read"),
            Some([_, 2]) => bail!(Unsupported, "big-endian ELF files are not read"),
            _ => {}
        }
        let bytes = Bytes::new(data);
        let table = bytes.at(bytes.u64(40, "ELF section table offset")?)?;
        bytes.u16(62, "ELF section name table index")?;
        if table.origin != 0 {
            let count = bytes.u16(60, "ELF section count")?;
            count.within(0, table.len() / size_of::<Section>())?;
        }
        let header = Header::parse(data).map_err(damaged)?;
        let sections = header.sections(Le, data).map_err(damaged)?;
        Ok(Self {
            data,
            header,
            sections,
        })
    }

    pub fn flags(&self) -> u32 {
        self.header.e_flags(Le).0
    }

    pub fn abi_version(&self) -> u8 {
        self.header.e_ident.abi_version
    }

    pub fn name_of(&self, section: &Section) -> Result<&'a [u8]> {
        self.sections.section_name(Le, section).map_err(damaged)
    }

    pub fn contents_of(&self, section: &Section) -> Result<&'a [u8]> {
        if section.file_range(Le).is_none() {
            return Ok(&[]);
        }
        let file = Bytes::new(self.data);
        let header = file.locate(object::bytes_of(section));
        let start = file.at(header.u64(24, "ELF section offset")?)?;
        Ok(start.take(header.u64(32, "ELF section size")?)?.data)
    }

    pub fn section_named(&self, name: &str) -> Option<&'a Section> {
        let found = self.sections.section_by_name(Le, name.as_bytes());
        found.map(|(_, section)| section)
    }

    /// Where the file's own data ends. Fails if any table, segment or section runs past the bytes.
    pub fn extent(&self) -> Result<usize> {
        let segments = self.header.program_headers(Le, self.data);
        let segments = segments.map_err(damaged)?;
        let section_table_size = self.sections.len() * size_of::<Section>();
        let tables = [
            (0, size_of::<Header>() as u64),
            (self.header.e_phoff(Le), size_of_val(segments) as u64),
            (self.header.e_shoff(Le), section_table_size as u64),
        ];
        // NVIDIA's own section types for shared and global memory have a size and no bytes.
        let is_vendors = |section: &Section| section.sh_type(Le).0 >= elf::SHT_LOPROC;
        let size = self.data.len() as u64;
        let sections = self.sections.iter().filter_map(|section| {
            let (offset, length) = section.file_range(Le)?;
            let in_file = offset.saturating_add(length) <= size;
            (in_file || !is_vendors(section)).then_some((offset, length))
        });
        let end = (tables.into_iter().chain(sections))
            .chain(segments.iter().map(|segment| segment.file_range(Le)))
            .filter(|&(_, length)| length != 0)
            .map(|(offset, length)| offset.saturating_add(length))
            .max()
            .unwrap_or(0);
        if end > size {
            bail!(
                InvalidBinary,
                "ELF file is cut short: its data runs to offset {end}, and it has {size} bytes"
            );
        }
        Ok(end as usize)
    }
}
