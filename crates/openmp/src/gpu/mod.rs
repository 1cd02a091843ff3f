//! How OpenMP runs on NVIDIA's and AMD's GPUs: what the device code that clang links into
//! each image expects of the host.

mod amd;
mod geometry;
mod image;
mod libc;
mod variables;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use offload_support::span::Span;
use offload_sys::{Block, MemoryKind, Module, Property};
use rustc_hash::FxHashMap;

pub use geometry::Request;

use crate::dialect::{Dialect, Rpc};
use crate::hardware::{Hardware, Vendor};
use crate::settings;
use geometry::{Configuration, Limits};
use image::Image;
use variables::write;

pub struct Gpu {
    vendor: Vendor,
    limits: Limits,
    has_limits_set: AtomicBool,
}

/// What a GPU keeps of a loaded image.
pub struct Program {
    configurations: FxHashMap<Vec<u8>, Option<Configuration>>,
    dialect: Dialect,
    /// The kernels that run its constructors and its destructors, if there are any to run.
    constructors: Option<&'static CStr>,
    destructors: Option<&'static CStr>,
    has_stopped: AtomicBool,
    /// Its heap, and its table of indirect functions.
    blocks: Vec<Block>,
    /// The protocol of its libc, and from its start the server for that.
    rpc: Option<Rpc>,
    server: Option<libc::Server>,
}

/// All that a launch needs to know of a kernel.
#[derive(Clone)]
pub struct Profile {
    configuration: Configuration,
    dialect: Dialect,
    server: Option<libc::Handle>,
}

impl Gpu {
    pub fn new(hardware: &Hardware) -> Option<Self> {
        let vendor = hardware.vendor?;
        Some(Self {
            vendor,
            limits: Limits::new(vendor, &hardware.info),
            has_limits_set: AtomicBool::new(false),
        })
    }

    /// Checks an image, and changes in this copy of it what the driver must not see.
    pub fn prepare(&self, bytes: &mut [u8], dialect: Dialect) -> Result<Program> {
        let image = Image::parse(bytes)?;
        let [constructors, destructors] = match self.vendor {
            Vendor::Nvidia => [
                ("init", c"nvptx$device$init"),
                ("fini", c"nvptx$device$fini"),
            ]
            .map(|(phase, kernel)| image.has_array(phase).then_some(kernel)),
            Vendor::Amd => [Some(c"amdgcn.device.init"), Some(c"amdgcn.device.fini")],
        };
        let program = Program {
            configurations: image.configurations(self.vendor),
            dialect,
            constructors,
            destructors,
            has_stopped: AtomicBool::new(false),
            blocks: Vec::new(),
            rpc: image.rpc(),
            server: None,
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
        if let Some(rpc) = program.rpc {
            let server = libc::Server::connect(device, module, rpc, resident_warps(device)?);
            program.server = Some(server.context("connecting LLVM's GPU libc")?);
        }
        program
            .run_alone(module, program.constructors)
            .context("running its constructors")
    }

    /// Runs the image's destructors, unless they have run.
    pub fn stop(&self, module: Module, program: &Program) -> Result<()> {
        let destructors =
            (program.destructors).filter(|_| !program.has_stopped.swap(true, Relaxed));
        program
            .run_alone(module, destructors)
            .context("running its destructors")
    }

    pub fn geometry(&self, profile: &Profile, request: &Request) -> Result<offload_sys::Geometry> {
        self.limits
            .geometry(&profile.configuration, profile.dialect, request)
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
        let environment = DeviceEnvironment {
            debug_flags: settings::gpu().debug_flags,
            device_count: device_count as u32,
            device_number: device.number as u32,
            dynamic_shared_memory: settings::gpu().shared_memory,
            timer_rate: device.handle().property(Property::TimerRate)?,
            indirect_table,
            indirect_count: indirect.len(),
            parallelism: resident_warps(device)?,
        };
        write(device.handle(), global, &[environment])
    }
}

impl Program {
    pub fn profile(&self, kernel: offload_sys::Kernel, name: &CStr) -> Result<Profile> {
        let configuration = match self.configurations.get(name.to_bytes()) {
            Some(configuration) => configuration.context(geometry::NO_ENVIRONMENT)?,
            None => Configuration::BARE,
        };
        Ok(Profile {
            configuration: configuration.within(kernel.max_threads()?),
            dialect: self.dialect,
            server: self.server.as_ref().map(libc::Server::handle),
        })
    }

    /// Runs a kernel of no arguments on one thread, if the image has it.
    fn run_alone(&self, module: Module, name: Option<&CStr>) -> Result<()> {
        let Some(kernel) = name.map(|name| module.kernel(name)).transpose()?.flatten() else {
            return Ok(());
        };
        let _attendance = self
            .server
            .as_ref()
            .map(|server| server.handle().attend())
            .transpose()?;
        // SAFETY: the kernels that run constructors and destructors take no arguments.
        unsafe { kernel.run(&[]) }
    }
}

impl Profile {
    pub fn reduction_buffer_size(&self) -> Option<usize> {
        Some(self.configuration.reduction_buffer_size).filter(|&size| size != 0)
    }

    /// Comes before a launch. If the kernel may call the host, the result must outlast the kernel.
    pub fn attend(&self) -> Result<Option<libc::Attendance>> {
        self.server.as_ref().map(libc::Handle::attend).transpose()
    }
}

fn resident_warps(device: &Hardware) -> Result<u64> {
    let threads_per_unit = device.handle().property(Property::ThreadsPerUnit)?;
    Ok(u64::from(device.info.compute_units)
        * (threads_per_unit / u64::from(device.info.warp_size.max(1))))
}
