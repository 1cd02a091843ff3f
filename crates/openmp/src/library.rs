//! The executables and shared libraries that have registered device code.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::{Result, bail, ensure};
use offload_support::loaded::Loaded;
use offload_support::span::Span;
use offload_support::sync::Mutex;
use offload_sys::DeviceInfo;
use offload_sys::binary::{self, Entry, Target};
use rustc_hash::FxHashMap;

use crate::dialect::Dialect;
use crate::label::{self, Label, Text};

static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
static GENERATION: AtomicU64 = AtomicU64::new(1);
/// The clauses of `requires`, or 0 until a library has stated them.
static REQUIREMENTS: AtomicU64 = AtomicU64::new(0);

/// The flags of an entry.
mod flag {
    pub const LINK: u32 = 0x1;
    pub const INDIRECT: u32 = 0x8;
    pub const REQUIRES: u32 = 0x10;
}

const UNIFIED_SHARED_MEMORY: u64 = 0x8;

/// The clauses of `requires` on which all parts of a program must agree.
const GLOBAL_REQUIREMENTS: [(u64, &str); 3] = [
    (0x2, "reverse_offload"),
    (0x4, "unified_address"),
    (UNIFIED_SHARED_MEMORY, "unified_shared_memory"),
];

/// A library owns its names, since a device may be loading it just as another thread closes it.
pub struct Library {
    /// The address of the compiler's descriptor.
    pub id: usize,
    /// Where the loader has put the library.
    range: Span,
    pub dialect: Dialect,
    /// What each image is for, and where it lies while the library is open.
    images: Vec<(Target, Span)>,
    /// By the host address that stands for each.
    kernels: FxHashMap<usize, CString>,
    pub globals: Vec<Global>,
    /// Changed only under the lock of the libraries.
    is_open: AtomicBool,
    /// The process is exiting, and the library stays to its end.
    is_kept: AtomicBool,
}

/// A variable or indirect function of `declare target`.
pub struct Global {
    pub symbol: CString,
    pub label: Label,
    pub host: Span,
    /// The device's symbol is a variable that holds the function's address.
    pub is_indirect: bool,
}

impl Library {
    fn add_entry(&mut self, entry: Entry) -> Result<()> {
        match entry.flags {
            flag::REQUIRES => require(entry.data)?,
            0 if entry.size == 0 => _ = self.kernels.insert(entry.address, entry.name.into()),
            0 | flag::LINK | flag::INDIRECT => {
                let is_indirect = entry.flags == flag::INDIRECT;
                self.globals.push(Global {
                    symbol: entry.name.into(),
                    // SAFETY: the entry is this library's.
                    label: Label::of(None).named(unsafe { Text::new(entry.name) }),
                    host: Span::new(entry.address, if is_indirect { 1 } else { entry.size }),
                    is_indirect,
                });
            }
            flags => bail!(
                "the entry {:?} has flags {flags:#x}, which this runtime does not know",
                entry.name
            ),
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.images.iter().map(|(target, _)| target)
    }

    /// The numbers of the images that a device can run, the best first.
    pub fn images_for(&self, device: &DeviceInfo) -> Result<Vec<usize>> {
        let mut numbers = Vec::new();
        for (number, (target, image)) in self.images.iter().enumerate() {
            // SAFETY: the image lies in this library. The parser calls no foreign code.
            let runs = || unsafe { self.read(*image, |image| binary::runs_on(image, device)) };
            if !target.is_bitcode && runs().transpose()? == Some(true) {
                numbers.push(number);
            }
        }
        numbers.sort_by_key(|&number| {
            let arch = &self.images[number].0.arch;
            std::cmp::Reverse((!arch.is_empty() && device.arch.starts_with(arch), arch))
        });
        Ok(numbers)
    }

    /// A copy of an image, and the image's address in the program. None if the library is closed.
    pub fn image(&self, number: usize) -> Option<(Vec<u8>, usize)> {
        let image = self.images[number].1;
        // SAFETY: the image lies in this library.
        unsafe { self.read(image, |bytes| (bytes.to_vec(), image.start)) }
    }

    /// A variable's value on the host. None if the library is closed.
    pub fn value_of(&self, global: usize) -> Option<Vec<u8>> {
        // SAFETY: the library is bound to the variable, so the loader keeps the variable as long.
        unsafe { self.read(self.globals[global].host, <[u8]>::to_vec) }
    }

    /// # Safety
    ///
    /// `bytes` can be read while the library is open.
    unsafe fn read<T>(&self, bytes: Span, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let _libraries = LIBRARIES.lock();
        // SAFETY: passed on to the caller; closing waits for the lock.
        (self.is_open()).then(|| read(unsafe { bytes.bytes() }))
    }

    pub fn kernel(&self, address: usize) -> Option<&CStr> {
        self.kernels.get(&address).map(CString::as_c_str)
    }
}

/// `entries` is the table that names the kernels and variables.
///
/// # Safety
///
/// The images and the table are the compiler's. They lie in the same file as the address `id`, and
/// that stays in memory until it is unregistered.
pub unsafe fn register(id: usize, images: &[&[u8]], entries: &[u8]) -> Result<Arc<Library>> {
    // SAFETY: passed on to the caller.
    let entries = unsafe { binary::openmp_entries(entries) }?;
    let has_long_entries = entries.iter().any(|entry| entry.is_long);
    let described = images
        .iter()
        .map(|&image| Ok((binary::target_of(image)?, Span::of(image))));
    let mut library = Library {
        id,
        range: Loaded::holding(id)
            .map(|loaded| loaded.extent())
            .unwrap_or_default(),
        dialect: Dialect::of(images.iter().copied(), has_long_entries)?,
        images: described.collect::<Result<_>>()?,
        kernels: FxHashMap::default(),
        globals: Vec::new(),
        is_open: AtomicBool::new(true),
        is_kept: AtomicBool::new(false),
    };
    entries
        .into_iter()
        .try_for_each(|entry| library.add_entry(entry))?;
    let library = Arc::new(library);
    LIBRARIES.lock().push(library.clone());
    invalidate();
    Ok(library)
}

/// From now on no library that is registered is taken off the list. `keep` is called with the id of each.
pub fn keep_all(keep: impl Fn(usize)) {
    for library in all() {
        library.is_kept.store(true, Relaxed);
        keep(library.id);
    }
}

/// Closes a library and takes it off the list, unless the library is kept.
pub fn unregister(id: usize) -> Option<Arc<Library>> {
    let mut libraries = LIBRARIES.lock();
    let index = libraries.iter().rposition(|own| own.id == id)?;
    if libraries[index].is_kept.load(Relaxed) {
        return Some(libraries[index].clone());
    }
    let library = libraries.remove(index);
    library.is_open.store(false, Relaxed);
    drop(libraries);
    label::forget_strings_in(library.range);
    invalidate();
    Some(library)
}

pub fn all() -> Vec<Arc<Library>> {
    LIBRARIES.lock().clone()
}

/// The dialect of the library that holds an address.
pub fn dialect_at(address: usize) -> Option<Dialect> {
    let libraries = LIBRARIES.lock();
    let holder = libraries
        .iter()
        .find(|own| own.range.contains(Span::new(address, 1)));
    holder.map(|library| library.dialect)
}

/// A number that changes whenever what was learnt from the libraries may be out of date.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Acquire)
}

pub fn invalidate() {
    GENERATION.fetch_add(1, AcqRel);
}

/// Takes note of the `requires` clauses of one compilation unit.
pub fn require(clauses: u64) -> Result<()> {
    let Err(earlier) = REQUIREMENTS.compare_exchange(0, clauses, Relaxed, Relaxed) else {
        return Ok(());
    };
    for (bit, clause) in GLOBAL_REQUIREMENTS {
        ensure!(
            clauses == 0 || clauses & bit == earlier & bit,
            "only some parts of the program have `requires {clause}`"
        );
    }
    Ok(())
}

#[inline]
pub fn requires_unified_memory() -> bool {
    REQUIREMENTS.load(Relaxed) & UNIFIED_SHARED_MEMORY != 0
}

pub fn lock_for_fork() -> impl Sized {
    LIBRARIES.lock_for_fork()
}
