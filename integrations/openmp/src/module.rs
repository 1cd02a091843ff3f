//! The libraries' images on one device.
//!
//! Loading takes the dynamic linker's lock, and a library that comes or goes calls us with that
//! lock held. So nothing that such a call needs is locked while we load or look up a symbol.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::compiler::Site;
use crate::device::Device;
use crate::library::{self, Global, Library};
use crate::offload::{Direction, Kernel, Module};
use crate::queue::Queue;
use crate::span::Span;

#[derive(Default)]
pub struct Modules {
    loaded: Mutex<Vec<Loaded>>,
    /// Held while loading, so that an image's constructors run once.
    loading: Mutex<()>,
    /// All libraries of this generation are loaded.
    generation: AtomicU64,
}

impl Modules {
    /// Whether the device has been used.
    pub fn were_ever_loaded(&self) -> bool {
        self.generation.load(Acquire) != 0
    }
}

struct Loaded {
    library: Arc<Library>,
    module: Module,
    /// The host data of the mappings that it added.
    declared: Vec<Span>,
}

/// The kernels that a thread has used, by device and host address. It spares launches a lock.
#[derive(Default)]
struct KnownKernels {
    generation: u64,
    kernels: FxHashMap<(i32, usize), Kernel>,
}

thread_local!(static KNOWN_KERNELS: RefCell<KnownKernels> = RefCell::default());

impl Device {
    /// Loads the libraries that have come since the last call.
    #[inline]
    pub fn load_libraries(&self) -> Result<()> {
        match self.modules.generation.load(Acquire) == library::generation() {
            true => Ok(()),
            false => self.load_new_libraries(),
        }
    }

    #[cold]
    fn load_new_libraries(&self) -> Result<()> {
        let _loading = self.modules.loading.lock();
        let generation = library::generation();
        for library in library::all() {
            let is_it = |loaded: &Loaded| Arc::ptr_eq(&loaded.library, &library);
            if !self.modules.loaded.lock().iter().any(is_it) {
                (self.load(&library))
                    .with_context(|| format!("loading an image on device {}", self.number))?;
            }
        }
        self.modules.generation.store(generation, Release);
        Ok(())
    }

    fn load(&self, library: &Arc<Library>) -> Result<()> {
        let Some(image) = library.host_image() else {
            return Ok(());
        };
        // SAFETY: the image is a part of the program.
        let module = unsafe { Module::load(self.handle, &image) }?;
        let addresses = library
            .globals
            .iter()
            .map(|global| self.address_of(global, module));
        let installed = addresses.collect::<Result<Vec<_>>>().and_then(|addresses| {
            let install = || self.install(library, module, &addresses);
            library.while_registered(install).transpose()
        });
        match installed {
            Ok(Some(())) => Ok(()),
            Ok(None) => module.unload(),
            Err(error) => module.unload().and(Err(error)),
        }
    }

    fn address_of(&self, global: &Global, module: Module) -> Result<usize> {
        let storage = module.global(&global.symbol)?;
        if global.is_indirect {
            let mut function = 0_usize;
            let to = std::ptr::from_mut(&mut function).expose_provenance();
            // SAFETY: both ends hold a pointer.
            unsafe { (self.handle).copy(to, Span::of_pointer(storage.start), Direction::ToHost) }?;
            return Ok(function);
        }
        ensure!(
            storage.size >= global.host.size,
            "{:?} has {} bytes on the host, and {} on the device",
            global.symbol,
            global.host.size,
            storage.size
        );
        Ok(storage.start)
    }

    fn install(&self, library: &Arc<Library>, module: Module, addresses: &[usize]) -> Result<()> {
        let globals = || library.globals.iter().zip(addresses.iter().copied());
        // Under unified memory each variable is a pointer to the host's.
        if library::requires_unified_memory() {
            let queue = Queue::new(self, Site::default());
            for (global, address) in globals().filter(|(global, _)| !global.is_indirect) {
                queue.copy_to_device(address, global.host, global.name)?;
            }
        }
        let declared = globals()
            .filter(|(global, address)| self.table.declare(global.host, *address, global.name))
            .map(|(global, _)| global.host)
            .collect();
        self.modules.loaded.lock().push(Loaded {
            library: library.clone(),
            module,
            declared,
        });
        Ok(())
    }

    /// Unloads a library, if it is loaded. Its destructors run.
    pub fn unload(&self, library: &Arc<Library>) -> Result<()> {
        let is_it = |loaded: &mut Loaded| Arc::ptr_eq(&loaded.library, library);
        let Some(loaded) = self.modules.loaded.lock().extract_if(.., is_it).next() else {
            return Ok(());
        };
        library::invalidate();
        for &host in &loaded.declared {
            self.table.undeclare(host);
        }
        loaded.module.unload()
    }

    /// The kernel that a host address stands for.
    #[inline]
    pub fn kernel(&self, address: usize) -> Result<Kernel> {
        let remembered = KNOWN_KERNELS.try_with(|known| {
            let (known, generation) = (&mut *known.borrow_mut(), library::generation());
            if std::mem::replace(&mut known.generation, generation) != generation {
                known.kernels.clear();
            }
            if let Some(&kernel) = known.kernels.get(&(self.number, address)) {
                return Ok(kernel);
            }
            let kernel = self.find_kernel(address)?;
            known.kernels.insert((self.number, address), kernel);
            Ok(kernel)
        });
        // A destructor's region comes after the thread's own data is gone.
        remembered.unwrap_or_else(|_| self.find_kernel(address))
    }

    #[cold]
    fn find_kernel(&self, address: usize) -> Result<Kernel> {
        let owner = |loaded: &Loaded| {
            let name = loaded.library.kernel(address)?;
            Some((loaded.module, name.to_owned()))
        };
        let Some((module, name)) = self.modules.loaded.lock().iter().find_map(owner) else {
            bail!(
                "no image for the host has this region's kernel; its file was built for another \
                 target, or compiled by clang 19 and linked by a later one"
            );
        };
        module.kernel(&name)
    }
}
