//! How OpenMP runs on NVIDIA's and AMD's GPUs: what the device code that clang 19 and 22 link into
//! each image expects of the host.

mod amd;
mod geometry;
mod image;
mod nvidia;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

pub use geometry::Profile;

use crate::compiler::Name;
use crate::device::Device;
use crate::offload::{self, Block, DeviceInfo, Direction, MemoryKind, Module, Property};
use crate::queue::Queue;
use crate::span::Span;
use crate::{runtime, settings};
use image::Image;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub fn of_backend(backend: &str) -> Option<Self> {
        match backend {
            "cuda" => Some(Self::Nvidia),
            "hip" => Some(Self::Amd),
            _ => None,
        }
    }
}

pub struct Gpu {
    pub vendor: Vendor,
    limits: geometry::Limits,
    has_limits_set: AtomicBool,
    /// An image has the means to call LLVM's GPU libc, which most that have them never use.
    pub may_call_libc: AtomicBool,
}

/// What a GPU keeps of a loaded image.
pub struct Program {
    configurations: FxHashMap<Vec<u8>, geometry::Configuration>,
    is_from_clang_19: bool,
    destructors: Vec<std::ffi::CString>,
    /// Its heap, and its table of indirect functions.
    blocks: Vec<Block>,
}

impl Gpu {
    pub fn new(info: &DeviceInfo) -> Option<Self> {
        let vendor = Vendor::of_backend(&info.backend)?;
        Some(Self {
            vendor,
            limits: geometry::Limits::new(vendor, info),
            has_limits_set: AtomicBool::new(false),
            may_call_libc: AtomicBool::new(false),
        })
    }

    /// Checks an image, and changes in this copy of it what the driver must not see.
    pub fn prepare(&self, bytes: &mut [u8]) -> Result<Program> {
        let image = Image::parse(bytes)?;
        let may_call_libc = image.check_libc()?;
        self.may_call_libc.fetch_or(may_call_libc, Relaxed);
        let program = Program {
            configurations: image.configurations(),
            is_from_clang_19: image.newest_release().is_none_or(|release| release < 22),
            destructors: image.array_of("fini"),
            blocks: Vec::new(),
        };
        if self.vendor == Vendor::Amd {
            amd::prepare(bytes, program.is_from_clang_19)?;
        }
        Ok(program)
    }

    /// Writes what the image's own runtime reads, and runs its constructors. `indirect` has the
    /// host and device address of each function that may be called through a pointer.
    pub fn start(
        &self,
        device: &Device,
        module: Module,
        bytes: &[u8],
        program: &mut Program,
        indirect: Vec<[usize; 2]>,
    ) -> Result<()> {
        self.set_limits(device.handle)?;
        self.write_environment(device, module, program, indirect)?;
        match self.vendor {
            Vendor::Nvidia => nvidia::run_array(
                device.handle,
                module,
                "init",
                &Image::parse(bytes)?.array_of("init"),
            ),
            Vendor::Amd => {
                program.blocks.extend(amd::give_heap(device, module)?);
                run_alone(module, c"amdgcn.device.init")
            }
        }
        .context("running its constructors")
    }

    /// Runs its destructors.
    pub fn stop(&self, device: &Device, module: Module, program: &Program) -> Result<()> {
        match self.vendor {
            Vendor::Nvidia => {
                nvidia::run_array(device.handle, module, "fini", &program.destructors)
            }
            Vendor::Amd => run_alone(module, c"amdgcn.device.fini"),
        }
        .context("running its destructors")
    }

    /// CUDA refuses a new heap once a kernel has used the old one, so this is done once.
    fn set_limits(&self, device: offload::Device) -> Result<()> {
        if self.has_limits_set.load(Relaxed) {
            return Ok(());
        }
        let (stack, heap) = (settings::GPU.stack_size, settings::GPU.heap_size);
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
        device: &Device,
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
            let block = (device.handle).alloc(MemoryKind::Device, Span::new(0, table.size), 0)?;
            indirect_table = block.address();
            program.blocks.push(block);
            write(
                device.handle,
                Span::new(indirect_table, table.size),
                &indirect,
            )?;
        }
        let threads_per_unit = device.handle.property(Property::ThreadsPerUnit)?;
        let (units, warp) = (device.info.compute_units, device.info.warp_size.max(1));
        let environment = DeviceEnvironment {
            debug_flags: settings::GPU.debug_flags,
            device_count: runtime::devices().len() as u32,
            device_number: device.number as u32,
            dynamic_shared_memory: settings::GPU.shared_memory,
            timer_rate: device.handle.property(Property::TimerRate)?,
            indirect_table,
            indirect_count: indirect.len(),
            parallelism: u64::from(units) * (threads_per_unit / u64::from(warp)),
        };
        write(device.handle, global, &[environment])
    }
}

impl Program {
    pub fn profile(&self, kernel: offload::Kernel, name: &CStr) -> Result<Profile> {
        let configuration = self.configurations.get(name.to_bytes()).copied();
        Ok(Profile::new(
            configuration,
            kernel.max_threads()?,
            self.is_from_clang_19,
        ))
    }
}

/// A kernel's first argument. Only a reduction across teams reads it.
pub fn launch_environment(queue: &mut Queue, profile: &Profile) -> Result<usize> {
    /// Leaves the buffer aligned for any record.
    const ROOM: usize = 256;
    const UNUSED: usize = usize::MAX;
    let Some(buffer_size) = profile.reduction_buffer_size() else {
        return Ok(UNUSED);
    };
    let environment = queue.scratch(ROOM + buffer_size)?;
    let counters = 0;
    queue.write_words(
        environment,
        &[counters, environment + ROOM],
        Name::default(),
    )?;
    Ok(environment)
}

/// Runs a kernel of no arguments on one thread, if the image has it.
fn run_alone(module: Module, name: &CStr) -> Result<()> {
    // SAFETY: the kernels that run constructors and destructors take no arguments.
    (module.kernel(name)?).map_or(Ok(()), |kernel| unsafe { kernel.run(&[]) })
}

/// Fills a variable on the device, which must be of the size that this runtime knows it to have.
fn write<T>(device: offload::Device, variable: Span, values: &[T]) -> Result<()> {
    let source = Span::of(values);
    anyhow::ensure!(
        variable.size == source.size,
        "a variable of the image's own runtime has {} bytes, and not the {} of clang 19 and 22",
        variable.size,
        source.size
    );
    // SAFETY: both ends have that size.
    unsafe { device.copy(variable.start, source, Direction::ToDevice) }
}
