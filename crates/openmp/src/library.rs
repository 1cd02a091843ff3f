//! The executables and shared libraries that have registered device code.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::compiler::{self, Descriptor, Name};
use crate::offload::DeviceInfo;
use crate::offload::binary::{self, Entry, Target};
use crate::span::Span;

static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
static GENERATION: AtomicU64 = AtomicU64::new(1);
static UNREGISTRATIONS: AtomicU64 = AtomicU64::new(0);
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

/// It owns its names, since a device may be loading it just as another thread closes it.
pub struct Library {
    /// Taken away when the library is unregistered.
    descriptor: Mutex<Option<&'static Descriptor>>,
    /// What each of its images is for.
    pub targets: Vec<Target>,
    /// By the host address that stands for each.
    kernels: FxHashMap<usize, CString>,
    pub globals: Vec<Global>,
}

/// A variable or indirect function of `declare target`.
pub struct Global {
    pub symbol: CString,
    pub name: Name,
    pub host: Span,
    /// The device's symbol is a variable that holds the function's address.
    pub is_indirect: bool,
}

impl Library {
    fn read(descriptor: &'static Descriptor) -> Result<Self> {
        let mut library = Self {
            descriptor: Mutex::new(Some(descriptor)),
            targets: descriptor
                .images()
                .map(binary::target_of)
                .collect::<Result<_>>()?,
            kernels: FxHashMap::default(),
            globals: Vec::new(),
        };
        // SAFETY: only the compiler makes descriptors.
        for entry in unsafe { binary::openmp_entries(descriptor.entries()) }? {
            library.add_entry(entry)?;
        }
        Ok(library)
    }

    fn add_entry(&mut self, entry: Entry) -> Result<()> {
        match entry.flags {
            flag::REQUIRES => require(entry.data)?,
            0 if entry.size == 0 => _ = self.kernels.insert(entry.address, entry.name.into()),
            0 | flag::LINK | flag::INDIRECT => {
                let is_indirect = entry.flags == flag::INDIRECT;
                self.globals.push(Global {
                    symbol: entry.name.into(),
                    // SAFETY: the entry is this library's.
                    name: unsafe { Name::of_symbol(entry.name) },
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

    /// Runs `work` unless the library has been unregistered, and keeps it in memory meanwhile.
    pub fn while_registered<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let descriptor = self.descriptor.lock();
        descriptor.is_some().then(work)
    }

    /// The numbers of the images that a device can run, the best first.
    pub fn images_for(&self, device: &DeviceInfo) -> Result<Vec<usize>> {
        let (descriptor, mut numbers) = (self.descriptor.lock(), Vec::new());
        let images = descriptor.iter().flat_map(|descriptor| descriptor.images());
        for (number, image) in images.enumerate() {
            if self.targets[number].backend() == Some(&device.backend)
                && binary::runs_on(image, device)?
            {
                numbers.push(number);
            }
        }
        numbers.sort_by_key(|&number| {
            let arch = &self.targets[number].arch;
            std::cmp::Reverse((!arch.is_empty() && device.arch.starts_with(arch), arch))
        });
        Ok(numbers)
    }

    /// A copy of an image, and its address in the program.
    pub fn image(&self, number: usize) -> Option<(Vec<u8>, usize)> {
        let descriptor = self.descriptor.lock();
        let image = (*descriptor)?.images().nth(number)?;
        Some((image.to_vec(), image.as_ptr().addr()))
    }

    pub fn kernel(&self, address: usize) -> Option<&CStr> {
        self.kernels.get(&address).map(CString::as_c_str)
    }
}

/// # Safety
///
/// The descriptor is the compiler's, and stays in memory until it is unregistered.
pub unsafe fn register(descriptor: *const Descriptor) -> Result<Arc<Library>> {
    // SAFETY: passed on to the caller.
    let library = Arc::new(Library::read(unsafe { &*descriptor })?);
    LIBRARIES.lock().push(library.clone());
    invalidate();
    Ok(library)
}

pub fn unregister(descriptor: *const Descriptor) -> Option<Arc<Library>> {
    let is_it = |own: &mut &Descriptor| std::ptr::eq(*own, descriptor);
    let is_taken = |library: &Arc<Library>| library.descriptor.lock().take_if(is_it).is_some();
    let library = all().into_iter().find(is_taken)?;
    LIBRARIES
        .lock()
        .retain(|other| !Arc::ptr_eq(other, &library));
    UNREGISTRATIONS.fetch_add(1, Relaxed);
    Some(library)
}

pub fn all() -> Vec<Arc<Library>> {
    LIBRARIES.lock().clone()
}

/// A number that changes whenever what was learnt from the libraries may be out of date.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Acquire)
}

pub fn invalidate() {
    GENERATION.fetch_add(1, AcqRel);
}

/// While this number stays the same, so do all strings of the program.
#[inline]
pub fn unregistrations() -> u64 {
    UNREGISTRATIONS.load(Relaxed)
}

/// The symbol of the kernel that a host address stands for.
pub fn kernel_name(address: usize) -> String {
    let name = |library: &Arc<Library>| Some(library.kernel(address)?.to_string_lossy().into());
    all().iter().find_map(name).unwrap_or_default()
}

/// The major release of clang, if the images all name the same.
pub fn compiler_release() -> Option<u32> {
    let images = Vec::from_iter(all().iter().filter_map(|library| library.image(0)));
    let mut releases = images
        .iter()
        .flat_map(|(image, _)| compiler::releases_in(image));
    let first = releases.next()?;
    releases.all(|other| other == first).then_some(first)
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
