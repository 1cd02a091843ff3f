//! One library's image on one device: loading it, finding its variables, and unloading it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use offload_mapping::Table;
use offload_support::span::Span;
use offload_sys::{Direction, Module};

use super::binding::bind_device_number;
use super::sharing::Sharing;
use crate::annotation::Annotation;
use crate::gpu::{Gpu, Program};
use crate::hardware::Hardware;
use crate::library::{self, Global, Library};
use crate::queue::Queue;

/// The parts of a device that an image is loaded into.
#[derive(Clone, Copy)]
pub struct Site {
    pub hardware: &'static Hardware,
    pub gpu: Option<&'static Gpu>,
    pub table: &'static Table<Queue>,
    pub sharing: &'static Sharing,
}

pub struct Image {
    pub module: Module,
    pub program: Option<Arc<Program>>,
    /// The device address of each of the library's globals.
    pub addresses: Vec<usize>,
}

impl Image {
    /// Loads the library's best image, and runs its constructors. If the driver refuses that image,
    /// the next is tried. None if the library has no image for the device, or has been closed.
    pub fn load(site: Site, library: &Library, device_count: usize) -> Result<Option<Self>> {
        let (hardware, mut refusal) = (site.hardware, None);
        for number in library.images_for(&hardware.info)? {
            let Some((mut bytes, address)) = library.image(number) else {
                return Ok(None);
            };
            let _annotation = Annotation::of_call(hardware, address);
            if hardware.info.is_host() {
                bind_device_number(&mut bytes, hardware.number);
            }
            let program = site
                .gpu
                .map(|gpu| gpu.prepare(&mut bytes, library.dialect))
                .transpose();
            // SAFETY: the image is a part of the program.
            let load = || unsafe { Module::load(hardware.handle(), &bytes) };
            match program.and_then(|program| Ok((load()?, program))) {
                Ok((module, program)) => {
                    let started = Self::start(site, library, module, program, device_count);
                    return started
                        .map(Some)
                        .or_else(|error| module.unload().and(Err(error)));
                }
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        refusal.map_or(Ok(None), Err)
    }

    fn start(
        site: Site,
        library: &Library,
        module: Module,
        mut program: Option<Program>,
        device_count: usize,
    ) -> Result<Self> {
        let (hardware, globals) = (site.hardware, &library.globals);
        let addresses = globals
            .iter()
            .map(|global| address_of(hardware, global, module));
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        // Under unified memory each variable is a pointer to the host's.
        for index in (0..globals.len()).filter(|_| library::requires_unified_memory()) {
            if !globals[index].is_indirect
                && let Some(value) = library.value_of(index)
            {
                // SAFETY: the device's variable is at least as large.
                unsafe {
                    (hardware.handle()).copy(
                        addresses[index],
                        Span::of(&value),
                        Direction::ToDevice,
                    )
                }?;
            }
        }
        if let Some((gpu, program)) = site.gpu.zip(program.as_mut()) {
            let indirect =
                (globals.iter().zip(&addresses)).filter(|(global, _)| global.is_indirect);
            let indirect = indirect.map(|(global, &address)| [global.host.start, address]);
            gpu.start(hardware, device_count, module, program, indirect.collect())?;
        }
        Ok(Self {
            module,
            program: program.map(Into::into),
            addresses,
        })
    }

    /// Runs the image's destructors too.
    pub fn unload(self, site: Site) -> Result<()> {
        let on_gpu = site.gpu.zip(self.program.as_ref());
        let stopped = on_gpu.map_or(Ok(()), |(gpu, program)| gpu.stop(self.module, program));
        stopped.and(self.module.unload())
    }
}

fn address_of(hardware: &Hardware, global: &Global, module: Module) -> Result<usize> {
    let storage = module.global(&global.symbol)?;
    let storage = storage.with_context(|| format!("it lacks the variable {:?}", global.symbol))?;
    if global.is_indirect {
        let mut function = 0_usize;
        let to = std::ptr::from_mut(&mut function).expose_provenance();
        // SAFETY: both ends hold a pointer.
        unsafe {
            (hardware.handle()).copy(to, Span::of_pointer(storage.start), Direction::ToHost)
        }?;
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
