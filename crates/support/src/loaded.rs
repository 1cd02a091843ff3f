//! A program or library: as the loader has mapped it, and its file.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;

use libc::{Elf64_Phdr, PF_R, PF_W, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol};

use crate::process::{call_loader, uncancellable};
use crate::span::Span;

pub type Elf<'a> = ElfFile64<'a, NativeEndian>;

#[derive(Clone)]
pub struct Loaded {
    /// What is added to the file's addresses.
    pub base: usize,
    /// Empty for the program.
    pub path: PathBuf,
    headers: Vec<Elf64_Phdr>,
}

impl Loaded {
    pub fn holding(address: usize) -> Option<Self> {
        Self::find(&|loaded| loaded.has(address, 1))
    }

    pub fn all() -> Vec<Self> {
        let all = RefCell::new(Vec::new());
        Self::find(&|loaded| {
            all.borrow_mut().push(loaded.clone());
            false
        });
        all.into_inner()
    }

    pub fn is_program(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// Whether its file asks the loader for one of these functions.
    pub fn imports_any(&self, names: &[&str]) -> bool {
        let found = self.with_file(|file| {
            let mut imports = file
                .dynamic_symbols()
                .filter(|symbol| symbol.is_undefined());
            Some(imports.any(|symbol| symbol.name().is_ok_and(|name| names.contains(&name))))
        });
        found == Some(true)
    }

    /// `matches` runs under the loader's lock.
    pub fn find(matches: &dyn Fn(&Self) -> bool) -> Option<Self> {
        type Search<'a> = (&'a dyn Fn(&Loaded) -> bool, Option<Loaded>);
        unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, user: *mut c_void) -> c_int {
            // SAFETY: `user` is the search below, and the rest is valid during the visit.
            let ((matches, found), info) = unsafe { (&mut *user.cast::<Search>(), &*info) };
            // SAFETY: as above.
            let (name, headers) = unsafe {
                let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                (CStr::from_ptr(info.dlpi_name), headers)
            };
            let loaded = Loaded {
                base: info.dlpi_addr as usize,
                path: OsStr::from_bytes(name.to_bytes()).into(),
                headers: headers.into(),
            };
            *found = Some(loaded).filter(matches);
            found.is_some().into()
        }
        let mut search: Search = (matches, None);
        // SAFETY: the search outlasts the call.
        call_loader(|| unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) });
        search.1
    }

    /// The readable segments of one type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let headers = self.headers.iter();
        let headers = headers.filter(move |own| own.p_type == kind && own.p_flags & PF_R != 0);
        headers.map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    pub fn has(&self, address: usize, size: usize) -> bool {
        (self.segments(PT_LOAD)).any(|own| own.contains(&address) && size <= own.end - address)
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> Span {
        let [starts, ends] = [self.segments(PT_LOAD), self.segments(PT_LOAD)];
        Span::between(
            starts.map(|own| own.start).min().unwrap_or(0),
            ends.map(|own| own.end).max().unwrap_or(0),
        )
    }

    /// Whether a byte can be written, now that the loader is done with the file.
    pub fn is_writable(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.base) as u64;
        let holders = || {
            (self.headers.iter()).filter(move |own| offset.wrapping_sub(own.p_vaddr) < own.p_memsz)
        };
        holders().any(|own| own.p_type == PT_LOAD && own.p_flags & PF_W != 0)
            && !holders().any(|own| own.p_type == PT_GNU_RELRO)
    }

    /// Gives `read` the file, unless that is gone or has been replaced since it was loaded.
    pub fn with_file<T>(&self, read: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
        let path = match self.is_program() {
            true => Path::new("/proc/self/exe"),
            false => &self.path,
        };
        // SAFETY: whoever changes a loaded file in place breaks the program anyway.
        let bytes = uncancellable(|| unsafe { Mmap::map(&File::open(path).ok()?) }.ok())?;
        let file = Elf::parse(&*bytes).ok()?;
        // SAFETY: a header is made of integers, with no padding.
        let loaded = unsafe {
            slice::from_raw_parts(self.headers.as_ptr().cast(), size_of_val(&*self.headers))
        };
        (object::bytes_of_slice(file.elf_program_headers()) == loaded).then(|| read(&file))?
    }
}
