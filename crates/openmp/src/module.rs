//! The libraries' images on one device.
//!
//! Loading takes the dynamic linker's lock, and a library that comes or goes calls us with that
//! lock held. So nothing that such a call needs is locked while we load or look up a symbol.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::annotation::Annotation;
use crate::compiler::Site;
use crate::device::Device;
use crate::gpu::Program;
use crate::kernel::Kernel;
use crate::library::{self, Global, Library};
use crate::offload::{Direction, Module};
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
    program: Option<Arc<Program>>,
    /// The host data of the mappings that it added.
    declared: Vec<Span>,
}

/// The kernels that a thread has used, by device and host address. It spares launches a lock.
#[derive(Default)]
struct KnownKernels {
    generation: u64,
    kernels: FxHashMap<(i32, usize), Rc<Kernel>>,
}

thread_local!(static KNOWN_KERNELS: RefCell<KnownKernels> = RefCell::default());

impl Device {
    /// Loads the libraries that have come since the last call.
    #[inline]
    pub fn load_libraries(&'static self) -> Result<()> {
        match self.modules.generation.load(Acquire) == library::generation() {
            true => Ok(()),
            false => self.load_new_libraries(),
        }
    }

    #[cold]
    fn load_new_libraries(&'static self) -> Result<()> {
        crate::runtime::connect_tool();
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

    /// If the driver refuses the best image, the next is tried.
    fn load(&'static self, library: &Arc<Library>) -> Result<()> {
        let mut refusal = None;
        for number in library.images_for(&self.info)? {
            let Some((mut image, address)) = library.image(number) else {
                return Ok(());
            };
            let _annotation = Annotation::of_call(self, address);
            let program = self.gpu.as_ref().map(|gpu| gpu.prepare(&mut image));
            let loaded = program.transpose().and_then(|program| {
                // SAFETY: the image is a part of the program.
                let module = unsafe { Module::load(self.handle, &image) }?;
                Ok((module, program))
            });
            match loaded {
                Ok((module, program)) => {
                    return match self.start(library, module, &image, program) {
                        Ok(true) => Ok(()),
                        Ok(false) => module.unload(),
                        Err(error) => module.unload().and(Err(error)),
                    };
                }
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    /// False if the library has been closed meanwhile.
    fn start(
        &'static self,
        library: &Arc<Library>,
        module: Module,
        image: &[u8],
        mut program: Option<Program>,
    ) -> Result<bool> {
        let addresses = library
            .globals
            .iter()
            .map(|global| self.address_of(global, module));
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        let globals = || library.globals.iter().zip(addresses.iter().copied());
        // Under unified memory each variable is a pointer to the host's.
        if library::requires_unified_memory() {
            let mut queue = Queue::new(self, Site::default(), None);
            let copied = library.while_registered(|| {
                for (global, address) in globals().filter(|(global, _)| !global.is_indirect) {
                    queue.copy_to_device(address, global.host.into(), global.name)?;
                }
                queue.wait()
            });
            copied.transpose()?;
        }
        if let Some((gpu, program)) = self.gpu.as_ref().zip(program.as_mut()) {
            let indirect = globals().filter(|(global, _)| global.is_indirect);
            let indirect = indirect.map(|(global, address)| [global.host.start, address]);
            gpu.start(self, module, image, program, indirect.collect())?;
        }
        let installed = library.while_registered(|| {
            let declared = globals()
                .filter(|(global, address)| self.table.declare(global.host, *address, global.name))
                .map(|(global, _)| global.host)
                .collect();
            let (library, program) = (library.clone(), program.map(Arc::new));
            self.modules.loaded.lock().push(Loaded {
                library,
                module,
                program,
                declared,
            });
        });
        Ok(installed.is_some())
    }

    fn address_of(&self, global: &Global, module: Module) -> Result<usize> {
        let storage = module.global(&global.symbol)?;
        let storage =
            storage.with_context(|| format!("it lacks the variable {:?}", global.symbol))?;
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
        let on_gpu = self.gpu.as_ref().zip(loaded.program.as_ref());
        let stopped = on_gpu.map_or(Ok(()), |(gpu, program)| {
            gpu.stop(self, loaded.module, program)
        });
        stopped.and(loaded.module.unload())
    }

    /// The kernel that a host address stands for.
    #[inline]
    pub fn kernel(&self, address: usize) -> Result<Rc<Kernel>> {
        let remembered = KNOWN_KERNELS.try_with(|known| {
            let (known, generation) = (&mut *known.borrow_mut(), library::generation());
            if std::mem::replace(&mut known.generation, generation) != generation {
                known.kernels.clear();
            }
            if let Some(kernel) = known.kernels.get(&(self.number, address)) {
                return Ok(kernel.clone());
            }
            let kernel = self.find_kernel(address)?;
            known.kernels.insert((self.number, address), kernel.clone());
            Ok(kernel)
        });
        // A destructor's region comes after the thread's own data is gone.
        remembered.unwrap_or_else(|_| self.find_kernel(address))
    }

    #[cold]
    fn find_kernel(&self, address: usize) -> Result<Rc<Kernel>> {
        let owner = |loaded: &Loaded| {
            let name = loaded.library.kernel(address)?;
            Some((loaded.module, loaded.program.clone(), name.to_owned()))
        };
        let Some((module, program, name)) = self.modules.loaded.lock().iter().find_map(owner)
        else {
            bail!(
                "no image for this device has this region's kernel; its file was built for another \
                 target, or compiled by clang 19 and linked by a later one"
            );
        };
        let handle = (module.kernel(&name)?)
            .with_context(|| format!("its image lacks the kernel {name:?}"))?;
        let profile = program
            .map(|program| program.profile(handle, &name))
            .transpose()?;
        Ok(Rc::new(Kernel { handle, profile }))
    }
}
