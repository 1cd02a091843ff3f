//! The libraries' images on one device.
//!
//! Loading takes the dynamic linker's lock, and a library that comes or goes calls us with that lock
//! held. So an image is loaded with nothing held. Other threads wait for the first that loads it, so
//! that its constructors run once, but only for the grace period: a waiter may be a constructor, and
//! so be what the first is waiting for. The waiter then loads its own copy, and one copy is dropped.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use offload_support::process::{keep_mapped, this_thread};
use offload_support::sync::{Mutex, poll_within_grace, rank};
use offload_sys::Module;
use rustc_hash::FxHashMap;

use super::image::{Image, Site};
use super::kernel::Kernel;
use super::league::League;
use crate::exit;
use crate::gpu::Program;
use crate::library::{self, Library};

#[derive(Default)]
pub struct Images(Mutex<Vec<Slot>, { rank::OPENMP_IMAGES }>);

struct Slot {
    library: Arc<Library>,
    state: State,
    kernels: FxHashMap<usize, Kernel>,
}

enum State {
    /// By the thread with this number.
    Loading(usize),
    /// None if the library has no image for the device.
    Loaded(Option<Image>),
}

impl Images {
    /// Loads a library, unless it is loaded. False if this thread is in the middle of that, and has
    /// come here again from a constructor or a callback.
    pub fn load(&self, site: Site, library: &Arc<Library>, device_count: usize) -> Result<bool> {
        let mut loader = self.claim(library);
        if loader.is_some_and(|thread| thread != NOBODY && thread != this_thread()) {
            let mut is_over = || {
                loader = self.claim(library);
                loader.is_none_or(|thread| thread == NOBODY)
            };
            if !poll_within_grace(&mut is_over) {
                // This waits for constructors that are merely slow, unless we hold the linker's lock.
                keep_mapped(keep_mapped as *const () as usize);
                poll_within_grace(&mut is_over);
            }
        }
        match loader {
            None => return Ok(true),
            // An exit handler never returns to the load that its thread has left.
            Some(thread) if thread == this_thread() && !exit::is_this_threads() => {
                return Ok(false);
            }
            Some(_) => {}
        }
        let image = Image::load(site, library, device_count).and_then(|image| {
            let shared = image.as_ref().map(|image| {
                site.sharing
                    .examine(site.hardware, site.table, library, &image.addresses)
            });
            match (shared.transpose(), image) {
                (Err(error), Some(image)) => image.unload(site).and(Err(error)),
                (shared, image) => Ok((image, shared?.unwrap_or_default())),
            }
        });
        let mut slots = self.0.lock();
        let index = (slots.iter()).position(|slot| {
            Arc::ptr_eq(&slot.library, library) && matches!(slot.state, State::Loading(_))
        });
        match (image, index.filter(|_| library.is_open())) {
            (Ok((image, values)), Some(index)) => {
                if let Some(image) = &image {
                    site.sharing
                        .declare(site.table, library, &image.addresses, values);
                }
                slots[index].state = State::Loaded(image);
                Ok(true)
            }
            (unwanted, _) => {
                let slot = index.map(|index| slots.remove(index));
                drop((slots, slot));
                unwanted?
                    .0
                    .map_or(Ok(()), |image| image.unload(site))
                    .map(|()| true)
            }
        }
    }

    /// Gives the thread that is loading the library, or `NOBODY` if the caller is now to load it.
    /// None if the library is loaded.
    fn claim(&self, library: &Arc<Library>) -> Option<usize> {
        let mut slots = self.0.lock();
        match (slots
            .iter()
            .find(|slot| Arc::ptr_eq(&slot.library, library)))
        .map(|slot| &slot.state)
        {
            Some(State::Loaded(_)) => None,
            Some(&State::Loading(thread)) => Some(thread),
            None => {
                let (library, state) = (library.clone(), State::Loading(this_thread()));
                slots.push(Slot {
                    library,
                    state,
                    kernels: FxHashMap::default(),
                });
                Some(NOBODY)
            }
        }
    }

    /// Unloads a library, if it is loaded. Unless `may_call`, the driver is not told.
    pub fn unload(&self, site: Site, library: &Library, may_call: bool) -> Result<()> {
        let is_it = |slot: &mut Slot| {
            std::ptr::eq(&*slot.library, library) && matches!(slot.state, State::Loaded(_))
        };
        let slot = self.0.lock().extract_if(.., is_it).next();
        library::invalidate();
        let Some(Slot {
            state: State::Loaded(Some(image)),
            ..
        }) = slot
        else {
            return Ok(());
        };
        let handed_over = site.sharing.undeclare(
            site.hardware,
            site.table,
            library,
            &image.addresses,
            may_call,
        );
        if !may_call {
            std::mem::forget(image);
            return Ok(());
        }
        handed_over.and(image.unload(site))
    }

    pub fn program(&self, library: &Library) -> Option<(Module, Arc<Program>)> {
        self.0.lock().iter().find_map(|slot| match &slot.state {
            State::Loaded(Some(image)) if std::ptr::eq(&*slot.library, library) => {
                Some((image.module, image.program.clone()?))
            }
            _ => None,
        })
    }

    pub fn kernel(&self, address: usize) -> Result<Kernel> {
        let slots = self.0.lock();
        let owner = slots.iter().find_map(|slot| match &slot.state {
            State::Loaded(Some(image)) => Some((slot, image, slot.library.kernel(address)?)),
            _ => None,
        });
        let Some((slot, image, name)) = owner else {
            bail!(
                "no image for this device has this region's kernel; its file was built for another \
                 target, or compiled by clang 19 and linked by a later one"
            );
        };
        if let Some(kernel) = slot.kernels.get(&address) {
            return Ok(kernel.clone());
        }
        let (module, program, library, name) = (
            image.module,
            image.program.clone(),
            slot.library.clone(),
            name.to_owned(),
        );
        drop(slots);
        let handle = (module.kernel(&name)?)
            .with_context(|| format!("its image lacks the kernel {name:?}"))?;
        let kernel = Kernel {
            handle,
            league: match program {
                Some(_) => None,
                None => League::of(module, &name)?,
            },
            profile: (program.map(|program| program.profile(handle, &name))).transpose()?,
            name: name.into(),
            library: library.id,
            dialect: library.dialect,
            shares_variables: false,
        };
        let mut slots = self.0.lock();
        let has_module = |slot: &&mut Slot| matches!(&slot.state, State::Loaded(Some(image)) if image.module == module);
        if let Some(slot) = slots.iter_mut().find(has_module) {
            slot.kernels.insert(address, kernel.clone());
        }
        Ok(kernel)
    }

    /// In a forked child: gets the child's own handles for the parent's modules.
    pub fn inherit(&self, device: offload_sys::Device) -> Result<()> {
        let module_of = |slot: &Slot| match &slot.state {
            State::Loaded(Some(image)) => Some(image.module),
            _ => None,
        };
        let modules = Vec::from_iter(self.0.lock().iter().filter_map(module_of));
        for parents in modules {
            let own = parents.inherit(device)?;
            for slot in self.0.lock().iter_mut() {
                if let State::Loaded(Some(image)) = &mut slot.state
                    && image.module == parents
                {
                    image.module = own;
                    slot.kernels.clear();
                }
            }
        }
        Ok(())
    }

    pub fn lock_for_fork(&self) -> impl FnOnce(bool) {
        let mut slots = self.0.lock_for_fork();
        move |is_child| {
            slots.retain(|slot| {
                !is_child
                    || !matches!(slot.state, State::Loading(thread) if thread != this_thread())
            })
        }
    }
}

const NOBODY: usize = 0;
