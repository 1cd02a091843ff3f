//! The kernels and globals of an image.

use std::borrow::Cow;

use object::LittleEndian as Le;
use object::elf::{self as abi, Sym64};
use object::read::elf::Sym;

use super::{ImageKind, ptx, text};
use crate::Result;
use crate::binary::elf::{Elf, damaged};
use crate::error::bail;

/// Something that a module made from the image can be asked for by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Its name, mangled as in the image.
    pub name: Cow<'a, str>,
    /// What it is.
    pub kind: SymbolKind,
    /// A global's size in bytes; 0 for a kernel.
    pub size: u64,
}

/// What a symbol names. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function that can be launched.
    Kernel = 1,
    /// A variable in device memory.
    Global = 2,
}

impl<'a> Symbol<'a> {
    /// The kernels and globals in the bytes of an image. Bitcode and SPIR-V are not looked into.
    pub fn all_in(data: &'a [u8]) -> Result<Vec<Self>> {
        match ImageKind::of(data) {
            ImageKind::Elf | ImageKind::Cubin => elf_symbols(&Elf::parse(data)?),
            ImageKind::Ptx => Ok(ptx::symbols(data)),
            kind => bail!(
                Unsupported,
                "symbols are listed for ELF, cubin and PTX images, and this one is {}",
                kind.name()
            ),
        }
    }
}

fn elf_symbols<'a>(elf: &Elf<'a>) -> Result<Vec<Symbol<'a>>> {
    let table_of = |kind| elf.sections.symbols(Le, elf.data, kind).map_err(damaged);
    let mut table = table_of(abi::SHT_DYNSYM)?;
    if table.is_empty() {
        table = table_of(abi::SHT_SYMTAB)?;
    }
    let machine = elf.header.e_machine.get(Le);
    let mut symbols = Vec::new();
    // Symbols can share one long name; real ones share a suffix at most.
    let mut name_bytes_left = elf.data.len().saturating_mul(16);
    for symbol in table.iter().filter(|symbol| !symbol.is_undefined(Le)) {
        let name = table.symbol_name(Le, symbol).map_err(damaged)?;
        let Some(left) = name_bytes_left.checked_sub(name.len()) else {
            bail!(InvalidBinary, "the ELF file's symbol names overlap");
        };
        name_bytes_left = left;
        if let Some((kind, name)) = classify(machine, symbol, name) {
            let size = match kind {
                SymbolKind::Kernel => 0,
                SymbolKind::Global => symbol.st_size(Le),
            };
            let name = text(name);
            symbols.push(Symbol { name, kind, size });
        }
    }
    Ok(symbols)
}

fn classify<'a>(
    machine: abi::Machine,
    symbol: &Sym64<Le>,
    name: &'a [u8],
) -> Option<(SymbolKind, &'a [u8])> {
    const CUDA_ENTRY: u8 = 0x10;
    const CUDA_OBJECT: u8 = 13;
    let is_function = symbol.st_type() == abi::STT_FUNC;
    let is_object = symbol.st_type() == abi::STT_OBJECT;
    let (is_kernel, is_global) = match machine {
        abi::EM_CUDA => (
            is_function && symbol.st_other().0 & CUDA_ENTRY != 0,
            (is_object || symbol.st_type().0 == CUDA_OBJECT) && !name.starts_with(b"."),
        ),
        // A kernel is the function that has a descriptor.
        abi::EM_AMDGPU => match name.strip_suffix(b".kd") {
            Some(kernel) => return Some((SymbolKind::Kernel, kernel)),
            None => (false, is_object && !symbol.is_local()),
        },
        _ if symbol.is_local() => return None,
        _ => (is_function, is_object),
    };
    let kind = is_kernel.then_some(SymbolKind::Kernel);
    Some((kind.or(is_global.then_some(SymbolKind::Global))?, name))
}
