//! An ELF shared object, loaded from memory.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHT_DYNSYM, STT_FUNC, STT_GNU_IFUNC, STT_OBJECT, Sym64};
use object::read::elf::{FileHeader, Sym};
use rustc_hash::FxHashMap;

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
    library: ManuallyDrop<Library>,
    /// The loader knows the library by this file's path, so the descriptor stays open with it.
    file: ManuallyDrop<File>,
    /// Resolved at the load. A `dlsym` for each lookup would take the loader's lock, and would also
    /// find the symbols of libraries that the image depends on.
    exports: FxHashMap<Box<[u8]>, Export>,
}

impl Module {
    /// # Safety
    ///
    /// The image's constructors run.
    pub unsafe fn load(image: &[u8]) -> Result<Self> {
        let symbols =
            symbols(image).map_err(|why| error!(InvalidBinary, "the image is damaged: {why}"))?;
        let file = memory_file(image).map_err(no_file)?;
        // SAFETY: passed on to the caller.
        let library = unsafe { Library::open(Some(path_of(&file)), RTLD_NOW | RTLD_LOCAL) };
        let library = library.or_else(|why| {
            // The loader needs a descriptor too, and tells of that only in words.
            file.try_clone().map_err(no_file)?;
            let why = cause(&why).replace(&format!("{}: ", path_of(&file)), "");
            bail!(
                InvalidBinary,
                "the system's loader refused the image: {why}"
            )
        })?;
        let exports = symbols.into_iter().filter_map(|(name, size)| {
            // SAFETY: only the symbol's address is taken.
            let address = unsafe { library.get::<*const ()>(name) }.ok()?.into_raw() as Address;
            Some((name.into(), Export { address, size }))
        });
        let (exports, file) = (exports.collect(), ManuallyDrop::new(file));
        Ok(Self {
            library: ManuallyDrop::new(library),
            file,
            exports,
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
