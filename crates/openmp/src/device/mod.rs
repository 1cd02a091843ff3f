//! One of OpenMP's devices: its hardware, its data environment, and the libraries' images on it.

mod binding;
mod image;
mod images;
mod kernel;
mod known_kernels;
mod league;
mod sharing;

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use anyhow::{Context, Result, ensure};
use offload_mapping::Table;
use offload_support::process::Origin;
use once_cell::race::OnceBox;

use crate::gpu::Gpu;
use crate::hardware::Hardware;
use crate::library::{self, Library};
use crate::queue::{Queue, Route, Shelf};
use images::Images;
pub use kernel::Kernel;
pub use known_kernels::KnownKernels;
use sharing::Sharing;
use sharing::Turn;

pub struct Device {
    pub hardware: Hardware,
    pub gpu: Option<Gpu>,
    pub table: Table<Queue>,
    images: Images,
    sharing: Sharing,
    route: OnceBox<Route>,
    shelves: [Shelf; 2],
    /// The process whose handles the device has.
    origin: AtomicU32,
    first_origin: Origin,
    /// All libraries of this generation are loaded. It is 0 until the device's first use.
    generation: AtomicU64,
}

impl Device {
    pub fn new(hardware: Hardware) -> Self {
        Self {
            gpu: Gpu::new(&hardware),
            route: OnceBox::new(),
            shelves: Shelf::of_both_sizes(),
            hardware,
            table: Table::default(),
            images: Images::default(),
            sharing: Sharing::default(),
            origin: AtomicU32::new(Origin::here().0),
            first_origin: Origin::here(),
            generation: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn number(&self) -> i32 {
        self.hardware.number
    }

    pub fn queue(&'static self) -> Result<Queue> {
        let route = (self.route).get_or_try_init(|| Route::of(&self.hardware).map(Box::new))?;
        Ok(Queue::new(&self.hardware, *route, &self.shelves))
    }

    /// Whether all libraries of this generation are loaded.
    #[inline]
    pub fn is_ready(&self, generation: u64) -> bool {
        self.generation.load(Acquire) == generation
    }

    /// Whether the handles are those of a parent process.
    pub fn is_inherited(&self) -> bool {
        !Origin(self.origin.load(Acquire)).is_here()
    }

    /// Whether the device was found by a parent of this process.
    pub fn has_forked(&self) -> bool {
        !self.first_origin.is_here()
    }

    /// Loads the libraries that have come since the last call. `device_count` is for their code.
    #[cold]
    pub fn load_libraries(&'static self, device_count: usize) -> Result<()> {
        self.hardware.check_driver()?;
        let (generation, mut has_all) = (library::generation(), true);
        for library in library::all() {
            let loaded = self.images.load(self.site(), &library, device_count);
            has_all &=
                loaded.with_context(|| format!("loading an image on device {}", self.number()))?;
        }
        if has_all {
            self.generation.store(generation, Release);
        }
        Ok(())
    }

    /// In a forked child: goes on with the parent's images and mappings, through the child's own
    /// handle for the device. Only the host's devices can do that.
    #[cold]
    pub fn inherit(
        &self,
        find: impl FnOnce() -> Result<(offload_sys::Device, offload_sys::DeviceInfo)>,
    ) -> Result<()> {
        ensure!(
            self.hardware.info.is_host(),
            "its driver does not survive a fork: device {} belongs to the parent of this process",
            self.number()
        );
        let (handle, info) = find()?;
        self.images.inherit(handle)?;
        self.hardware.replace_handle(handle, &info);
        self.origin.store(Origin::here().0, Release);
        Ok(())
    }

    /// Unloads a library, if it is loaded. Its destructors run.
    pub fn unload(&'static self, library: &Library) -> Result<()> {
        let may_call = !self.is_inherited() && self.hardware.check_driver().is_ok();
        self.images.unload(self.site(), library, may_call)
    }

    /// Runs the destructors of a library's image on a GPU, and leaves the image loaded.
    pub fn run_destructors(&self, library: &Library) -> Result<()> {
        let may_call = !self.is_inherited() && self.hardware.check_driver().is_ok();
        match self.gpu.as_ref().zip(self.images.program(library)) {
            Some((gpu, (module, program))) if may_call => gpu.stop(module, &program),
            _ => Ok(()),
        }
    }

    /// The kernel that a host address stands for.
    #[cold]
    pub fn kernel(&self, address: usize) -> Result<Kernel> {
        let mut kernel = self.images.kernel(address)?;
        kernel.shares_variables = self.sharing.involves(kernel.library);
        Ok(kernel)
    }

    /// Comes before the launch of a kernel whose library shares variables with others.
    pub fn take_turn(&'static self, kernel: &Kernel) -> Result<Turn> {
        self.sharing.take_turn(&self.hardware, kernel.library)
    }

    /// Gives cached memory back, but for the parcels that threads are filling. A hard pause also drops
    /// the mappings and images.
    pub fn pause(&'static self, is_hard: bool) -> Result<()> {
        if self.generation.load(Acquire) == 0 {
            return Ok(());
        }
        if is_hard {
            (library::all().iter().rev()).try_for_each(|library| self.unload(library))?;
            self.table.clear(|_| {});
        }
        self.shelves.iter().for_each(Shelf::clear);
        match self.is_inherited() {
            true => Ok(()),
            false => self.hardware.handle().trim_memory(),
        }
    }

    /// Takes the device's locks before a fork. The result gives them back, and is told whether it
    /// is in the child.
    pub fn lock_for_fork(&'static self) -> impl FnOnce(bool) {
        let (images, sharing, table) = (
            self.images.lock_for_fork(),
            self.sharing.lock_for_fork(),
            self.table.freeze(),
        );
        let shelves = self.shelves.each_ref().map(Shelf::lock_for_fork);
        move |is_child| {
            drop(shelves);
            if is_child && let Some(table) = table {
                table.thaw_in_child();
            }
            sharing(is_child);
            images(is_child);
        }
    }

    fn site(&'static self) -> image::Site {
        image::Site {
            hardware: &self.hardware,
            gpu: self.gpu.as_ref(),
            table: &self.table,
            sharing: &self.sharing,
        }
    }
}
