//! An ELF shared object, loaded from memory.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHT_DYNSYM, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT};
use object::read::elf::{FileHeader, Sym};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::backend::Address;
use crate::error::{bail, cause, error};

#[derive(Clone, Copy)]
enum Export {
    Function,
    Variable { size: usize },
}

pub struct Module {
    library: ManuallyDrop<Library>,
    /// The loader knows the library by this file's path, so the descriptor stays open with it.
    file: ManuallyDrop<File>,
    /// `dlsym` alone would also find the symbols of libraries that the image depends on.
    exports: FxHashMap<Box<[u8]>, Export>,
}

impl Module {
    /// # Safety
    ///
    /// The image's constructors run.
    pub unsafe fn load(image: &[u8]) -> Result<Self> {
        let exports = exports(image);
        let exports =
            exports.map_err(|why| error!(InvalidBinary, "the image is damaged: {why}"))?;
        let file = memory_file(image);
        let file = file.map_err(|why| error!(Driver, "cannot make a file for the image: {why}"))?;
        // SAFETY: passed on to the caller.
        let library = unsafe { Library::open(Some(path_of(&file)), RTLD_NOW | RTLD_LOCAL) };
        let library = library.map_err(|why| {
            let why = cause(&why).replace(&format!("{}: ", path_of(&file)), "");
            error!(
                InvalidBinary,
                "the system's loader refused the image: {why}"
            )
        })?;
        Ok(Self {
            library: ManuallyDrop::new(library),
            file: ManuallyDrop::new(file),
            exports,
        })
    }

    pub fn function(&self, name: &CStr) -> Result<Address> {
        match self.exports.get(name.to_bytes()) {
            Some(Export::Function) => self.address_of(name),
            _ => bail!(NotFound, "the image exports no such function"),
        }
    }

    pub fn variable(&self, name: &CStr) -> Result<(Address, usize)> {
        match self.exports.get(name.to_bytes()) {
            Some(&Export::Variable { size }) => Ok((self.address_of(name)?, size)),
            _ => bail!(NotFound, "the image exports no such variable"),
        }
    }

    fn address_of(&self, name: &CStr) -> Result<Address> {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { self.library.get::<*const ()>(name) };
        let symbol = symbol.map_err(|why| error!(NotFound, "{}", cause(&why)))?;
        Ok(symbol.into_raw() as Address)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: neither field is used again.
        let file = unsafe {
            ManuallyDrop::drop(&mut self.library);
            ManuallyDrop::take(&mut self.file)
        };
        if is_loaded(&file) {
            // It cannot be unloaded, and whoever got its descriptor next would be given it.
            let _ = file.into_raw_fd();
        }
    }
}

fn exports(image: &[u8]) -> object::Result<FxHashMap<Box<[u8]>, Export>> {
    let sections = FileHeader64::<Le>::parse(image)?.sections(Le, image)?;
    let symbols = sections.symbols(Le, image, SHT_DYNSYM)?;
    let mut exports = FxHashMap::default();
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(Le)) {
        let export = match symbol.st_type() {
            STT_FUNC | STT_GNU_IFUNC => Export::Function,
            STT_OBJECT => Export::Variable {
                size: symbol.st_size(Le) as usize,
            },
            _ => continue,
        };
        exports.insert(symbols.symbol_name(Le, symbol)?.into(), export);
    }
    Ok(exports)
}

fn memory_file(contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string, and a descriptor that comes back is ours.
    let mut file = match unsafe { libc::memfd_create(c"offload image".as_ptr(), libc::MFD_CLOEXEC) }
    {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(contents)?;
    // Other code may have loaded a library through this descriptor's path and then closed it.
    let mut spoiled = Vec::new();
    while is_loaded(&file) {
        let another = file.try_clone()?;
        spoiled.push(std::mem::replace(&mut file, another));
    }
    Ok(file)
}

fn path_of(file: &File) -> String {
    // Not /proc/self, which a debugger would take to mean itself.
    format!("/proc/{}/fd/{}", own_proc_name(), file.as_raw_fd())
}

/// In a PID namespace that shares its parent's /proc, this is not the process id.
fn own_proc_name() -> String {
    let link = std::fs::read_link("/proc/self");
    link.map_or_else(|_| "self".into(), |name| name.display().to_string())
}

fn is_loaded(file: &File) -> bool {
    // SAFETY: with `RTLD_NOLOAD` nothing is loaded, and so nothing runs.
    unsafe { Library::open(Some(path_of(file)), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}
