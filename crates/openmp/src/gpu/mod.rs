//! How OpenMP runs on NVIDIA's and AMD's GPUs: what the device code that clang links into
//! each image expects of the host.

mod amd;
mod geometry;
mod image;
mod variables;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use offload_support::settings::variable;
use offload_support::span::Span;
use offload_sys::{Block, MemoryKind, Module, Property};
use rustc_hash::FxHashMap;

pub use geometry::{Profile, Request};

use crate::dialect::Dialect;
use crate::hardware::{Hardware, Vendor};
use crate::settings;
use geometry::Limits;
use image::Image;
use variables::write;

pub struct Gpu {
    vendor: Vendor,
    limits: Limits,
    has_limits_set: AtomicBool,
    /// An image has the means to call LLVM's GPU libc, which most that have them never use.
    pub may_call_libc: AtomicBool,
}

/// What a GPU keeps of a loaded image.
pub struct Program {
    configurations: FxHashMap<Vec<u8>, geometry::Configuration>,
    dialect: Dialect,
    /// The kernels that run its constructors and its destructors, if there are any to run.
    constructors: Option<&'static CStr>,
    destructors: Option<&'static CStr>,
    /// Its heap, and its table of indirect functions.
    blocks: Vec<Block>,
}

impl Gpu {
    pub fn new(hardware: &Hardware) -> Option<Self> {
        let vendor = hardware.vendor?;
        Some(Self {
            vendor,
            limits: Limits::new(vendor, &hardware.info),
            has_limits_set: AtomicBool::new(false),
            may_call_libc: AtomicBool::new(false),
        })
    }

    /// Checks an image, and changes in this copy of it what the driver must not see.
    pub fn prepare(&self, bytes: &mut [u8], dialect: Dialect) -> Result<Program> {
        let image = Image::parse(bytes)?;
        let may_call_libc = image.check_libc()?;
        self.may_call_libc.fetch_or(may_call_libc, Relaxed);
        let [constructors, destructors] = match self.vendor {
            Vendor::Nvidia => [
                ("init", c"nvptx$device$init"),
                ("fini", c"nvptx$device$fini"),
            ]
            .map(|(phase, kernel)| image.has_array(phase).then_some(kernel)),
            Vendor::Amd => [Some(c"amdgcn.device.init"), Some(c"amdgcn.device.fini")],
        };
        let program = Program {
            configurations: image.configurations(),
            dialect,
            constructors,
            destructors,
            blocks: Vec::new(),
        };
        if self.vendor == Vendor::Amd {
            amd::prepare(bytes, dialect)?;
        }
        Ok(program)
    }

    /// Writes what the image's own runtime reads, and runs its constructors. `indirect` has the
    /// host and device address of each function that may be called through a pointer.
    pub fn start(
        &self,
        device: &Hardware,
        device_count: usize,
        module: Module,
        program: &mut Program,
        indirect: Vec<[usize; 2]>,
    ) -> Result<()> {
        self.set_limits(device.handle())?;
        self.write_environment(device, device_count, module, program, indirect)?;
        if self.vendor == Vendor::Amd {
            program.blocks.extend(amd::give_heap(device, module)?);
        }
        run_alone(module, program.constructors).context("running its constructors")
    }

    /// Runs the image's destructors.
    pub fn stop(&self, module: Module, program: &Program) -> Result<()> {
        run_alone(module, program.destructors).context("running its destructors")
    }

    pub fn geometry(&self, profile: &Profile, request: &Request) -> Result<offload_sys::Geometry> {
        self.limits.geometry(self.vendor, profile, request)
    }

    /// CUDA refuses a new heap once a kernel has used the old one, so this is done once.
    fn set_limits(&self, device: offload_sys::Device) -> Result<()> {
        if self.has_limits_set.load(Relaxed) {
            return Ok(());
        }
        let (stack, heap) = (settings::gpu().stack_size, settings::gpu().heap_size);
        let (stack, heap) = match self.vendor {
            Vendor::Nvidia => (stack, heap),
            Vendor::Amd => (stack.or(Some(amd::STACK_SIZE)), None),
        };
        for (property, bytes) in [(Property::StackLimit, stack), (Property::HeapLimit, heap)] {
            bytes.map_or(Ok(()), |bytes| device.set_property(property, bytes))?;
        }
        self.has_limits_set.store(true, Relaxed);
        Ok(())
    }

    fn write_environment(
        &self,
        device: &Hardware,
        device_count: usize,
        module: Module,
        program: &mut Program,
        mut indirect: Vec<[usize; 2]>,
    ) -> Result<()> {
        #[repr(C)]
        struct DeviceEnvironment {
            debug_flags: u32,
            device_count: u32,
            device_number: u32,
            dynamic_shared_memory: u32,
            timer_rate: u64,
            indirect_table: usize,
            indirect_count: usize,
            parallelism: u64,
        }

        let Some(global) = module.global(c"__omp_rtl_device_environment")? else {
            return Ok(());
        };
        indirect.sort_unstable();
        let mut indirect_table = 0;
        if !indirect.is_empty() {
            let table = Span::of(&indirect);
            let block = (device.handle()).alloc(MemoryKind::Device, Span::new(0, table.size), 0)?;
            indirect_table = block.address();
            program.blocks.push(block);
            write(
                device.handle(),
                Span::new(indirect_table, table.size),
                &indirect,
            )?;
        }
        let threads_per_unit = device.handle().property(Property::ThreadsPerUnit)?;
        let (units, warp) = (device.info.compute_units, device.info.warp_size.max(1));
        let environment = DeviceEnvironment {
            debug_flags: settings::gpu().debug_flags,
            device_count: device_count as u32,
            device_number: device.number as u32,
            dynamic_shared_memory: settings::gpu().shared_memory,
            timer_rate: device.handle().property(Property::TimerRate)?,
            indirect_table,
            indirect_count: indirect.len(),
            parallelism: u64::from(units) * (threads_per_unit / u64::from(warp)),
        };
        write(device.handle(), global, &[environment])
    }
}

impl Program {
    pub fn profile(&self, kernel: offload_sys::Kernel, name: &CStr) -> Result<Profile> {
        let configuration = self.configurations.get(name.to_bytes()).copied();
        Ok(Profile::new(
            configuration,
            kernel.max_threads()?,
            self.dialect,
        ))
    }
}

/// Whether a GPU's small items may share allocations and copies. A memory checker must see each item's
/// own bounds, and so must a user who has turned the cache off.
pub fn may_pack(hardware: &Hardware) -> bool {
    // compute-sanitizer gives this to the program that it starts.
    let is_checked = variable(c"NV_SANITIZER_INJECTION_PORT_BASE").is_some();
    let limits = [
        c"OFFLOAD_CACHE_BUDGET",
        c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD",
    ];
    let has_cache =
        (limits.into_iter()).all(|name| variable(name).is_none_or(|value| value != "0"));
    // A backend of a third party need not have pinned memory.
    let has_own_driver =
        (hardware.vendor).is_some_and(|vendor| vendor.driver() == hardware.info.backend);
    has_own_driver && has_cache && !is_checked
}

/// Runs a kernel of no arguments on one thread, if the image has it.
fn run_alone(module: Module, name: Option<&CStr>) -> Result<()> {
    let kernel = name.map(|name| module.kernel(name)).transpose()?.flatten();
    // SAFETY: the kernels that run constructors and destructors take no arguments.
    kernel.map_or(Ok(()), |kernel| unsafe { kernel.run(&[]) })
}
