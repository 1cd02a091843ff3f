//! Kernels, and their launch.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use super::module::Code;
use super::owned::OwnedStream;
use super::{Flags, Stream};
use crate::backend::{Backend, KernelDescription, Launch, host};
use crate::error::bail;
use crate::lockfree::sync::global;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::profiler::{Kind, Record};
use crate::{Error, Result};

global! { static KERNELS: Table<KernelState> = Table::new(HandleKind::Kernel); }

/// A kernel, from [`Module::kernel`](super::Module::kernel). It lives as long as its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(pub(crate) Handle);

/// A kernel's own limits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Most threads in one of its blocks.
    pub max_threads_per_block: u32,
    /// Bytes of shared memory that it declares.
    pub static_shared_memory: usize,
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchOptions<'a> {
    /// Blocks along each side; 0 means 1.
    pub grid: [u32; 3],
    /// Threads along each side of a block; 0 means 1.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub shared_memory: usize,
    /// A pointer to each argument's value. The values are copied by the launch.
    pub arguments: &'a [*const c_void],
    /// The size of each value. On the host, `None` means that all are the size of a pointer.
    pub argument_sizes: Option<&'a [usize]>,
    /// How it is run. A blocking kernel on the host runs on the calling thread.
    pub flags: Flags,
}

struct KernelState {
    description: KernelDescription,
    name: CString,
    code: Arc<Code>,
}

impl Kernel {
    pub(super) fn create(
        code: Arc<Code>,
        name: &CStr,
        description: KernelDescription,
    ) -> Result<Self> {
        let name = name.into();
        KERNELS
            .insert(KernelState {
                description,
                name,
                code,
            })
            .map(Self)
    }

    pub(super) fn destroy(self) {
        let _ = KERNELS.remove(self.0);
    }

    /// Its own limits.
    pub fn info(self) -> Result<KernelInfo> {
        let kernel = KERNELS.pin(self.0)?;
        Ok(KernelInfo {
            max_threads_per_block: kernel.description.max_threads_per_block,
            static_shared_memory: kernel.description.static_shared_memory,
        })
    }

    /// Queues it on a stream of its device.
    ///
    /// # Safety
    ///
    /// The arguments are those that the kernel takes, and what it touches stays valid until it
    /// is over.
    #[inline]
    pub unsafe fn launch(self, stream: Stream, options: &LaunchOptions) -> Result<()> {
        let (kernel, stream) = (KERNELS.pin(self.0)?, stream.pin()?);
        if !Arc::ptr_eq(&kernel.code.context, &stream.context) {
            bail!(
                InvalidArgument,
                "the kernel and the stream are of different devices"
            );
        }
        let launch = options.launch(options.flags.is_blocking || stream.context.is_synchronous);
        let kernel = &*kernel;
        let queue = |owned: &OwnedStream| {
            let code = &kernel.description;
            // SAFETY: both handles are pinned and of one device; the rest is the caller's word.
            let call = |to: &dyn Backend| unsafe { to.launch(owned.raw, code, &launch) };
            let queued = kernel.check(&launch).and_then(|()| owned.driver.call(call));
            queued.map_err(|error| kernel.blame(error))
        };
        stream.submit(
            Kind::Kernel,
            options.flags,
            |record| kernel.describe(record, &launch),
            queue,
        )
    }

    /// Runs it and waits for it, unordered with any stream. On the host it runs on this thread.
    ///
    /// # Safety
    ///
    /// The arguments are those that the kernel takes, and what it touches is valid.
    #[inline(always)]
    pub unsafe fn run(self, options: &LaunchOptions) -> Result<()> {
        if options.is_one_thread()
            && options.argument_sizes.is_none()
            && let Some(kernel) = KERNELS.try_pin(self.0)
            && kernel.code.context.works_in_place(Kind::Kernel, options.flags)
            // SAFETY: the kernel is pinned and the host's; the rest is the caller's word.
            && unsafe { host::run_if_simple(kernel.description.raw, options.arguments) }
        {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe { self.run_in_full(*options) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn run_in_full(self, options: LaunchOptions) -> Result<()> {
        let kernel = KERNELS.pin(self.0)?;
        let context = &kernel.code.context;
        if context.works_in_place(Kind::Kernel, options.flags) {
            let launch = options.launch(true);
            // SAFETY: the kernel is pinned and the host's; the rest is the caller's word.
            let run = |()| unsafe { host::run(kernel.description.raw, &launch) };
            return kernel
                .check(&launch)
                .and_then(run)
                .map_err(|error| kernel.blame(error));
        }
        // SAFETY: passed on to the caller.
        context.on_borrowed_stream(options.flags, |stream, flags| unsafe {
            self.launch(stream, &LaunchOptions { flags, ..options })
        })
    }
}

impl<'a> LaunchOptions<'a> {
    /// Whether each block is one thread with no shared memory, which is within the host's limits.
    #[inline(always)]
    fn is_one_thread(&self) -> bool {
        let [x, y, z] = self.block;
        x | y | z <= 1 && self.shared_memory == 0
    }

    #[inline(always)]
    fn launch(&self, blocking: bool) -> Launch<'a> {
        Launch {
            grid: self.grid.map(|side| side.max(1)),
            block: self.block.map(|side| side.max(1)),
            shared_memory: self.shared_memory,
            arguments: self.arguments,
            argument_sizes: self.argument_sizes,
            blocking,
        }
    }
}

impl KernelState {
    #[cold]
    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("launching {:?}", self.name))
    }

    fn describe<'a>(&'a self, record: &mut Record<'a>, launch: &Launch) {
        record.name = &self.name;
        (record.grid, record.block) = (launch.grid, launch.block);
        record.size = launch.shared_memory as u64;
    }

    #[inline]
    fn check(&self, launch: &Launch) -> Result<()> {
        let (device, kernel) = (&self.code.context.info.properties, &self.description);
        let exceeds = |sides: [u32; 3], most: [u32; 3]| (0..3).any(|at| sides[at] > most[at]);
        let Launch { grid, block, .. } = *launch;
        if exceeds(grid, device.max_grid) {
            bail!(
                InvalidArgument,
                "the grid {grid:?} exceeds {:?}",
                device.max_grid
            );
        } else if exceeds(block, device.max_block) {
            bail!(
                InvalidArgument,
                "the block {block:?} exceeds {:?}",
                device.max_block
            );
        }
        let threads = block
            .iter()
            .fold(1_u64, |all, &side| all.saturating_mul(side.into()));
        let most = kernel.max_threads_per_block;
        if threads > most.into() {
            bail!(
                InvalidArgument,
                "a block has {threads} threads, and the kernel takes {most}"
            );
        }
        let shared = launch
            .shared_memory
            .saturating_add(kernel.static_shared_memory);
        let most = device.max_shared_memory;
        if shared > most {
            bail!(
                InvalidArgument,
                "a block needs {shared} bytes of shared memory, of {most}"
            );
        }
        self.check_arguments(launch)
    }

    #[inline]
    fn check_arguments(&self, launch: &Launch) -> Result<()> {
        let count = launch.arguments.len();
        if let Some(index) = launch.arguments.iter().position(|value| value.is_null()) {
            bail!(InvalidArgument, "the pointer to argument {index} is null");
        } else if launch
            .argument_sizes
            .is_some_and(|sizes| sizes.len() != count)
        {
            bail!(
                InvalidArgument,
                "there are {count} arguments, and not as many sizes"
            );
        }
        let Some(parameters) = &self.description.parameter_sizes else {
            return Ok(());
        };
        if parameters.len() != count {
            bail!(
                InvalidArgument,
                "the kernel takes {} arguments, not {count}",
                parameters.len()
            );
        }
        let given = launch.argument_sizes.unwrap_or_default();
        match given
            .iter()
            .zip(parameters)
            .enumerate()
            .find(|(_, (is, takes))| is != takes)
        {
            Some((index, (is, takes))) => {
                bail!(
                    InvalidArgument,
                    "argument {index} has {is} bytes, and the kernel takes {takes}"
                )
            }
            None => Ok(()),
        }
    }
}
