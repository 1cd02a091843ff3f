//! A device image that a worker has loaded, as the program sees it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use object::elf::DT_NEEDED;
use object::read::elf::Dyn;
use object::{NativeEndian, Object, ObjectSymbol};
use offload_support::loaded::{Elf, Loaded};
use offload_support::process::call_loader;
use offload_support::source;

use crate::allowance::Allowance;
use crate::arena::memory_file;
use crate::place::Source;

pub struct Image {
    /// The worker loads this, and a finding reads its lines from it.
    pub file: File,
    /// The size of each symbol that it exports.
    sizes: HashMap<Box<[u8]>, usize>,
    /// The program's libraries that the image would be bound to in the program's own process.
    pub libraries: Vec<PathBuf>,
}

impl Image {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let (elf, mut file) = (Elf::parse(bytes)?, memory_file(c"offload-image")?);
        file.write_all(bytes)?;
        let (mut sizes, mut providers) = (HashMap::new(), BTreeSet::new());
        for symbol in elf.dynamic_symbols() {
            let name = symbol.name_bytes()?;
            if symbol.is_undefined() {
                providers.extend(provider_of(&CString::new(name)?));
            } else {
                sizes.insert(name.into(), symbol.size() as usize);
            }
        }
        let is_called =
            |name| Loaded::find(&|loaded| loaded.path.file_name() == Some(OsStr::from_bytes(name)));
        let needed = needed_by(&elf, bytes)?
            .into_iter()
            .filter_map(is_called)
            .map(|loaded| loaded.path);
        Ok(Self {
            file,
            sizes,
            libraries: needed.chain(providers).collect(),
        })
    }

    pub fn size_of(&self, symbol: &CStr) -> Option<usize> {
        self.sizes.get(symbol.to_bytes()).copied()
    }
}

/// The library that defines a symbol for the program. The program itself cannot be loaded again.
fn provider_of(symbol: &CStr) -> Option<PathBuf> {
    // SAFETY: the name is a C string, and only the address is taken.
    let address = call_loader(|| unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) });
    Some(Loaded::holding(address.addr())?.path).filter(|path| path.is_file())
}

fn needed_by<'a>(elf: &Elf<'a>, bytes: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let sections = elf.elf_section_table();
    let Some((entries, link)) = sections.dynamic(NativeEndian, bytes)? else {
        return Ok(Vec::new());
    };
    let strings = sections.strings(NativeEndian, bytes, link)?;
    let needs = entries
        .iter()
        .filter(|entry| entry.d_tag(NativeEndian) == DT_NEEDED);
    Ok(needs
        .map(|entry| entry.string(NativeEndian, strings))
        .collect::<Result<_, _>>()?)
}

pub struct Kernel {
    /// In the worker.
    pub address: usize,
    /// What its symbol says of its region, for a program that was built without `-g`.
    pub source: Source,
    pub allowance: Allowance,
}

impl Kernel {
    pub fn new(address: usize, symbol: &CStr) -> Self {
        let place = source::Place::of_kernel(symbol.to_bytes()).unwrap_or_default();
        let function =
            (place.function).map(|name| &*String::from_utf8_lossy(name).into_owned().leak());
        let source = Source {
            function,
            line: place.line.unwrap_or(0),
            ..Source::default()
        };
        Self {
            address,
            source,
            allowance: Allowance::new(),
        }
    }
}
