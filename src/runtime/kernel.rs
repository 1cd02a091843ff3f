//! Kernels, and their launch.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use super::call;
use super::context::Context;
use super::flags::Flags;
use super::stream::Stream;
use super::submit::submit;
use crate::backend::{KernelDescription, Launch};
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::profiler::{Kind, Record};
use crate::sync::global;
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
    /// The block size that keeps most of the device busy, or 0 if the driver does not say.
    pub best_threads_per_block: u32,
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
    context: Arc<Context>,
}

impl Kernel {
    pub(super) fn create(
        context: &Arc<Context>,
        name: &CStr,
        description: KernelDescription,
    ) -> Result<Self> {
        let (name, context) = (name.into(), context.clone());
        KERNELS
            .insert(KernelState {
                description,
                name,
                context,
            })
            .map(Self)
    }

    /// Waits for its launches on other threads, so it is for a deferred teardown.
    pub(super) fn destroy(self) -> Result<()> {
        KERNELS.remove(self.0).map(|removed| drop(removed.take()))
    }

    /// Its own limits.
    pub fn info(self) -> Result<KernelInfo> {
        call::enter(|| {
            let kernel = KERNELS.pin(self.0)?;
            let (own, context) = (&kernel.description, &kernel.context);
            // SAFETY: the kernel is pinned.
            let ask = |()| context.call(|backend| unsafe { backend.kernel_best_block(own) });
            Ok(KernelInfo {
                max_threads_per_block: own.max_threads_per_block,
                static_shared_memory: own.static_shared_memory,
                best_threads_per_block: call::refuse_in_host_function().and_then(ask).unwrap_or(0),
            })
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
        // SAFETY: passed on to the caller.
        unsafe { self.submit(Some(stream), options) }
    }

    /// Runs it and waits for it, unordered with any stream. On the host it runs on this thread.
    ///
    /// # Safety
    ///
    /// The arguments are those that the kernel takes, and what it touches is valid.
    #[inline]
    pub unsafe fn run(self, options: &LaunchOptions) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.submit(None, options) }
    }

    #[inline(always)]
    unsafe fn submit(self, stream: Option<Stream>, options: &LaunchOptions) -> Result<()> {
        call::enter(
            #[inline(always)]
            || {
                let kernel = KERNELS.pin(self.0)?;
                // Moving an optional pin would stall the processor.
                let pinned;
                let stream = match stream {
                    Some(stream) => {
                        pinned = stream.pin()?;
                        Some(&*pinned)
                    }
                    None => None,
                };
                let (kernel, context) = (&*kernel, &kernel.context);
                let launch = Launch {
                    grid: options.grid.map(|side| side.max(1)),
                    block: options.block.map(|side| side.max(1)),
                    shared_memory: options.shared_memory,
                    arguments: options.arguments,
                    argument_sizes: options.argument_sizes,
                    blocking: options.flags.is_blocking
                        || stream.is_none()
                        || context.info.is_synchronous,
                };
                // Profilers hear of a launch that is refused too.
                let refusal = kernel.check(&launch).err();
                let describe = |record: &mut _| kernel.describe(record, &launch);
                // SAFETY: both handles are pinned and of one device; the rest is the caller's word.
                submit(
                    context,
                    stream,
                    (Kind::Kernel, options.flags),
                    describe,
                    #[inline(always)]
                    |backend, stream| unsafe {
                        let queued = match (&refusal, stream) {
                            (Some(refusal), _) => Err(refusal.clone()),
                            (None, Some(stream)) => {
                                backend.launch(stream, &kernel.description, &launch)
                            }
                            (None, None) => backend.launch_in_place(&kernel.description, &launch),
                        };
                        queued.map_err(|error| kernel.blame(error))
                    },
                )
            },
        )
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

    #[inline(always)]
    fn check(&self, launch: &Launch) -> Result<()> {
        // One thread with no shared memory is within any limit.
        let sides = (0..3).fold(0, |all, at| all | launch.grid[at] | launch.block[at]);
        if sides != 1 || launch.shared_memory | self.description.static_shared_memory != 0 {
            self.check_limits(launch)?;
        }
        self.check_arguments(launch)
    }

    #[inline(always)]
    fn check_limits(&self, launch: &Launch) -> Result<()> {
        let (device, kernel) = (&self.context.info.properties, &self.description);
        let exceeds = |sides: &[u32; 3], most: [u32; 3]| (0..3).any(|at| sides[at] > most[at]);
        let Launch { grid, block, .. } = launch;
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
        Ok(())
    }

    #[inline(always)]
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
        let given = launch.argument_sizes.filter(|given| given != parameters);
        let mut pairs = given.into_iter().flatten().zip(parameters).enumerate();
        match pairs.find(|(_, (is, takes))| is != takes) {
            Some((index, (is, takes))) => bail!(
                InvalidArgument,
                "argument {index} has {is} bytes, and the kernel takes {takes}"
            ),
            None => Ok(()),
        }
    }
}
