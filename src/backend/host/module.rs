//! An ELF shared object, loaded from memory.

use std::ffi::CStr;
use std::fs::File;
use std::io;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHT_DYNSYM, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT, Sym64};
use object::read::elf::{FileHeader, Sym};
use rustc_hash::FxHashMap;

use super::image_file::ImageFile;
use super::tools::ImageFiles;
use crate::backend::Address;
use crate::error::{bail, cause, error};
use crate::{Error, Result, Status};

#[derive(Clone, Copy)]
struct Export {
    address: Address,
    /// `None` for a function.
    size: Option<usize>,
}

pub struct Module {
    _library: Library,
    /// It is dropped after the library.
    _file: ImageFile,
    /// Resolved at the load. A `dlsym` for each lookup would take the loader's lock, and would also
    /// find the symbols of libraries that the image depends on.
    exports: FxHashMap<Box<[u8]>, Export>,
}

impl Module {
    /// # Safety
    ///
    /// The image's constructors run.
    pub unsafe fn load(image: &[u8], files: ImageFiles) -> Result<Self> {
        let symbols =
            symbols(image).map_err(|why| error!(InvalidBinary, "the image is damaged: {why}"))?;
        // SAFETY: passed on to the caller.
        let open = |file: io::Result<ImageFile>| unsafe { open(file.map_err(no_file)?) };
        // The temporary folder may be full, or mounted `noexec`. That only costs the tool its names.
        let named = (files != ImageFiles::Never).then(|| open(ImageFile::named(image, files)).ok());
        let (library, file) = named
            .flatten()
            .map_or_else(|| open(ImageFile::in_memory(image)), Ok)?;
        let exports = symbols.into_iter().filter_map(|(name, size)| {
            // SAFETY: only the symbol's address is taken.
            let address = unsafe { library.get::<*const ()>(name) }.ok()?.into_raw() as Address;
            Some((name.into(), Export { address, size }))
        });
        Ok(Self {
            exports: exports.collect(),
            _library: library,
            _file: file,
        })
    }

    pub fn function(&self, name: &CStr) -> Result<Address> {
        match self.exports.get(name.to_bytes()) {
            Some(&Export {
                address,
                size: None,
            }) => Ok(address),
            _ => bail!(NotFound, "the image exports no such function"),
        }
    }

    pub fn variable(&self, name: &CStr) -> Result<(Address, usize)> {
        match self.exports.get(name.to_bytes()) {
            Some(&Export {
                address,
                size: Some(size),
            }) => Ok((address, size)),
            _ => bail!(NotFound, "the image exports no such variable"),
        }
    }
}

unsafe fn open(file: ImageFile) -> Result<(Library, ImageFile)> {
    // SAFETY: passed on to the caller.
    match unsafe { Library::open(Some(file.path()), RTLD_NOW | RTLD_LOCAL) } {
        Ok(library) => Ok((library, file)),
        Err(why) => {
            // The loader needs a descriptor too, and tells of that only in words.
            File::open(file.path()).map_err(no_file)?;
            let why = cause(&why).replace(&format!("{}: ", file.path().display()), "");
            bail!(
                InvalidBinary,
                "the system's loader refused the image: {why}"
            )
        }
    }
}

fn no_file(why: io::Error) -> Error {
    let status = match why.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE) => Status::Exhausted,
        Some(libc::ENOMEM | libc::ENOSPC) => Status::OutOfMemory,
        _ => Status::Driver,
    };
    Error::new(
        status,
        format_args!("cannot make a file for the image: {why}"),
    )
}

/// The functions and variables that the image defines, the variables with their sizes.
fn symbols(image: &[u8]) -> object::Result<Vec<(&[u8], Option<usize>)>> {
    let sections = FileHeader64::<Le>::parse(image)?.sections(Le, image)?;
    let table = sections.symbols(Le, image, SHT_DYNSYM)?;
    let defined = table.iter().filter(|symbol| {
        !symbol.is_undefined(Le)
            && matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC | STT_OBJECT)
    });
    let size =
        |symbol: &Sym64<Le>| (symbol.st_type() == STT_OBJECT).then(|| symbol.st_size(Le) as usize);
    defined
        .map(|symbol| Ok((table.symbol_name(Le, symbol)?, size(symbol))))
        .collect()
}
