//! Names what we do not read: kinds of file, and device code that is in no known container.

use std::fmt::{self, Display};

use object::LittleEndian as Le;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::Sym;

use crate::Error;
use crate::binary::elf::Elf;
use crate::binary::image::amd;
use crate::error::error;

pub const SECTION_WITHOUT_BYTES: &str =
    "its section of device code has no bytes, as in a file of debug information";

/// The functions by which a program gives device code to its runtime.
const REGISTRATIONS: [&str; 5] = [
    "__tgt_register_lib",
    "__cudaRegisterFatBinary",
    "__hipRegisterFatBinary",
    "__sycl_register_lib",
    "GOMP_offload_register",
];

/// Device code that a file has or refers to, and that cannot be listed.
#[derive(Clone, Debug)]
pub struct Unread {
    reason: String,
    /// The first and the latest of the archive members that it holds for.
    members: Option<[Vec<u8>; 2]>,
    more_members: usize,
}

impl Unread {
    pub(super) fn new(reason: &str, member: Option<&[u8]>) -> Self {
        Self {
            reason: reason.into(),
            members: member.map(|name| [name.into(), name.into()]),
            more_members: 0,
        }
    }

    pub(super) fn add_member(&mut self, member: Option<&[u8]>) {
        if let (Some([_, latest]), Some(member)) = (&mut self.members, member)
            && latest != member
        {
            *latest = member.into();
            self.more_members += 1;
        }
    }

    /// What the code is, or where.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl Display for Unread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some([first, _]) = &self.members {
            write!(out, "member {}", String::from_utf8_lossy(first))?;
            match self.more_members {
                0 => write!(out, ": ")?,
                more => write!(out, " and {more} more: ")?,
            }
        }
        out.write_str(&self.reason)
    }
}

/// Where the device code has gone, if ROCm's kpack has taken it out of this file.
pub fn kpack(elf: &Elf) -> Option<String> {
    const MAX_PATHS: usize = 8;
    const MAX_REFERENCE: usize = 1 << 20;
    let bytes = elf.contents_of(elf.section_named(".rocm_kpack_ref")?).ok();
    let reference = bytes
        .filter(|bytes| bytes.len() <= MAX_REFERENCE)
        .and_then(amd::decode);
    let listed = reference
        .iter()
        .filter_map(|map| map["kpack_search_paths"].as_array());
    let mut paths: Vec<_> = listed.flatten().filter_map(|path| path.as_str()).collect();
    if paths.len() > MAX_PATHS {
        paths.splice(MAX_PATHS.., ["and more"]);
    }
    let reason = "its device code is elsewhere, in ROCm kpack archives";
    Some(match paths.is_empty() {
        true => reason.into(),
        false => format!("{reason}: {}", paths.join(", ")),
    })
}

/// Any sign that an ELF file has device code beyond the images that were found in it.
pub fn in_elf(elf: &Elf, has_images: bool) -> Option<String> {
    let sections_from = |prefix: &'static [u8]| {
        let sections = elf.sections.iter();
        sections.filter(move |section| {
            elf.name_of(section)
                .is_ok_and(|name| name.starts_with(prefix))
        })
    };
    if sections_from(b".gnu.offload_lto_").next().is_some() {
        return Some("it has device code in GCC's intermediate form".into());
    } else if has_images {
        return None;
    } else if elf.sections.is_empty() {
        return Some("it has no section table, by which device code is found".into());
    }
    match sections_from(b".gnu.lto_.symtab").next() {
        Some(symbols) => registration_in(elf.contents_of(symbols).ok()?),
        None => imported_registration(elf),
    }
}

fn imported_registration(elf: &Elf) -> Option<String> {
    let table_of = |kind| elf.sections.symbols(Le, elf.data, kind).ok();
    let table = table_of(SHT_DYNSYM).filter(|table| !table.is_empty());
    let table = table.or_else(|| table_of(SHT_SYMTAB))?;
    let names = elf.contents_of(elf.sections.section(table.string_section()).ok()?);
    let names = names.ok()?;
    let imports = table.iter().filter(|symbol| symbol.is_undefined(Le));
    let mut names = imports.filter_map(|symbol| names.get(symbol.st_name(Le) as usize..));
    let registration = |name: &[u8]| {
        (REGISTRATIONS.into_iter()).find(|function| name.starts_with(function.as_bytes()))
    };
    names.find_map(registration).map(registers_elsewhere)
}

/// The same, for an object of link-time optimisation, which has these symbol names in it.
pub fn registration_in(names: &[u8]) -> Option<String> {
    let is_named = |function: &&str| memchr::memmem::find(names, function.as_bytes()).is_some();
    REGISTRATIONS
        .into_iter()
        .find(is_named)
        .map(registers_elsewhere)
}

fn registers_elsewhere(function: &str) -> String {
    format!("it calls {function} for device code that is in no known section")
}

/// The error for an object file or archive of another platform, if this is one.
pub fn foreign_object(data: &[u8]) -> Option<Error> {
    let kind = match data {
        [b'M', b'Z', ..] => "a Windows (PE/COFF) program",
        [0x64, 0x86 | 0xaa, ..] | [0x4c, 0x01, ..] | [0, 0, 0xff, 0xff, ..] => "a COFF object",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            "a Mach-O file"
        }
        [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => "a universal Mach-O file",
        [b'K', b'P', b'A', b'K', ..] => "a ROCm kpack archive",
        _ => return None,
    };
    Some(unsupported(kind))
}

/// Why `data`, which is no container or image that we know, cannot be read.
pub fn explain(data: &[u8]) -> Error {
    const TEXT_BUNDLE_MARK: &[u8] = b"__CLANG_OFFLOAD_BUNDLE____START__";
    let head = &data[..data.len().min(256)];
    let is_text_bundle = (head.windows(TEXT_BUNDLE_MARK.len())).any(|at| at == TEXT_BUNDLE_MARK);
    let kind = match data {
        [] => return error!(InvalidBinary, "the input is empty"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text (save PTX as UTF-8)",
        [0x1f, 0x8b, ..] => "a gzip file (unpack it first)",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file (unpack it first)",
        [b'P', b'K', 3, 4, ..] => "a zip file (unpack it first)",
        _ if is_text_bundle => "a text offload bundle",
        _ => {
            return foreign_object(data).unwrap_or_else(|| {
                let magic = &data[..data.len().min(4)];
                error!(
                    InvalidBinary,
                    "no known container or device image: magic number at offset 0 is {magic:02x?}"
                )
            });
        }
    };
    unsupported(kind)
}

fn unsupported(kind: &str) -> Error {
    error!(Unsupported, "cannot read {kind}")
}
