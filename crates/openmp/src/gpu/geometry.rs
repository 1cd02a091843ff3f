//! How many blocks and threads a region gets. On NVIDIA they are as many as LLVM's runtime gives, so
//! that a tuned program stays tuned.

use anyhow::{Result, bail, ensure};
use offload_sys::{DeviceInfo, Geometry};

use crate::dialect::Dialect;
use crate::hardware::Vendor;
use crate::settings;

/// The parallelism that a region asks for. A number that is 0 is left to the runtime.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    /// Iterations of the loop that the teams share out.
    pub trip_count: u64,
    pub shared_memory: u32,
}

/// The smallest block that a short loop is spread over.
const FEWEST_THREADS: u32 = 32;
pub const NO_ENVIRONMENT: &str =
    "its image has no environment for its kernel, which would say how to launch that";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// `ompx_bare`: the program gives the whole geometry.
    Bare,
    /// One thread runs the region, in a warp of its own, and the others wait for parallel work.
    Generic,
    /// Written as `Generic`, and optimised so that all threads run it.
    GenericSpmd,
    /// All threads run the region, and share out its loop.
    Spmd,
    /// As `Spmd`, but each thread runs only one iteration.
    SpmdNoLoop,
    Unknown(u8),
}

/// The start of a kernel's environment. A bound of 0 is none.
#[derive(Clone, Copy)]
pub struct Configuration {
    mode: Mode,
    min_threads: u32,
    max_threads: u32,
    pub reduction_buffer_size: usize,
    /// The optimiser has replaced the device runtime's loop in which workers wait.
    pub has_own_state_machine: bool,
    /// False only if the image shows that the kernel reaches no parallel region.
    pub may_be_parallel: bool,
}

impl Configuration {
    pub const BARE: Self = Self {
        mode: Mode::Bare,
        min_threads: 0,
        max_threads: 0,
        reduction_buffer_size: 0,
        has_own_state_machine: false,
        may_be_parallel: true,
    };

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let number =
            |at: usize| Some(i32::from_le_bytes(*bytes.get(at..)?.first_chunk()?).max(0) as u32);
        let mode = match *bytes.get(2)? {
            0 => Mode::Bare,
            1 => Mode::Generic,
            2 => Mode::Spmd,
            3 => Mode::GenericSpmd,
            6 => Mode::SpmdNoLoop,
            other => Mode::Unknown(other),
        };
        let (record_size, record_count) = (number(20)?, number(24)?);
        Some(Self {
            mode,
            min_threads: number(4)?,
            max_threads: number(8)?,
            reduction_buffer_size: record_size as usize * record_count as usize,
            has_own_state_machine: bytes[0] == 0,
            may_be_parallel: true,
        })
    }

    /// Adds the driver's bound for the kernel's blocks.
    pub fn within(self, most_threads: u32) -> Self {
        Self {
            max_threads: at_most(most_threads, self.max_threads),
            ..self
        }
    }
}

pub struct Limits {
    vendor: Vendor,
    warp: u32,
    max_threads: u32,
    max_blocks: u32,
    usual_threads: u32,
    /// Enough to fill the device. A longer loop gives each thread several iterations.
    usual_blocks: u32,
}

impl Limits {
    pub fn new(vendor: Vendor, info: &DeviceInfo) -> Self {
        let (usual_threads, usual_blocks) = match vendor {
            Vendor::Nvidia => (128, 3200),
            Vendor::Amd => (256, 4 * info.compute_units.max(1)),
        };
        Self {
            vendor,
            warp: info.warp_size,
            max_threads: at_most(info.max_threads_per_block, settings::gpu().thread_limit),
            max_blocks: at_most(info.max_blocks, settings::gpu().teams),
            usual_threads,
            usual_blocks,
        }
    }

    pub fn geometry(
        &self,
        kernel: &Configuration,
        dialect: Dialect,
        request: &Request,
    ) -> Result<Geometry> {
        let shared_memory = request.shared_memory.max(settings::gpu().shared_memory);
        let (grid, block) = match kernel.mode {
            Mode::Unknown(mode) => {
                bail!("execution mode {mode} is from a compiler that this runtime does not know")
            }
            Mode::Bare => {
                // Such a kernel always names its geometry. Any other has lost its environment.
                ensure!(
                    request.teams[0] != 0 && request.threads[0] != 0,
                    NO_ENVIRONMENT
                );
                (request.teams, request.threads)
            }
            _ => {
                let mut threads = self.threads(kernel, request);
                if kernel.mode == Mode::Generic {
                    threads = self.with_workers(kernel, dialect.generic_wavefronts, threads)?;
                }
                let mut blocks = self.blocks(kernel.mode, request, &mut threads);
                if self.vendor == Vendor::Amd {
                    blocks = blocks.min(u32::MAX / threads);
                }
                ([blocks, 1, 1], [threads, 1, 1])
            }
        };
        Ok(Geometry {
            grid,
            block,
            shared_memory,
        })
    }

    fn threads(&self, kernel: &Configuration, request: &Request) -> u32 {
        let wanted = match (request.threads[0], kernel.mode) {
            (0, _) => self.usual_threads.max(kernel.min_threads),
            (asked, Mode::Generic) => asked.saturating_add(self.warp),
            (asked, _) => asked,
        };
        wanted.min(kernel.max_threads).min(self.max_threads).max(1)
    }

    /// A generic kernel's main thread has a warp to itself. In too small a block its parallel regions
    /// are skipped or hang. The threads that are added here run none of the program's code beyond its
    /// limit, except that a worker wavefront on AMD is whole.
    fn with_workers(
        &self,
        kernel: &Configuration,
        amd_wavefronts: u32,
        threads: u32,
    ) -> Result<u32> {
        let (needed, wanted) = match self.vendor {
            Vendor::Nvidia => (self.warp, self.warp),
            Vendor::Amd => (amd_wavefronts * self.warp, 2 * self.warp),
        };
        let most = kernel.max_threads;
        ensure!(
            most >= needed || !kernel.may_be_parallel,
            "the kernel may have a parallel region, for which it needs {needed} threads a team on this \
             GPU, and its thread_limit allows {most}; raise that"
        );
        Ok(threads.max(most.min(wanted)))
    }

    /// A loop that is too short to fill the device gets smaller blocks, unless their size was given.
    fn blocks(&self, mode: Mode, request: &Request, threads: &mut u32) -> u32 {
        let (trips, usual) = (request.trip_count, u64::from(self.usual_blocks));
        let blocks = match (request.teams[0], mode) {
            (asked @ 1.., _) => asked.into(),
            _ if trips == 0 => usual,
            (0, Mode::SpmdNoLoop) => trips.div_ceil((*threads).into()),
            (0, Mode::Spmd) => {
                if request.threads[0] == 0 {
                    let enough = trips
                        .div_ceil(usual)
                        .min((*threads).into())
                        .next_power_of_two();
                    *threads = (*threads).min(FEWEST_THREADS.max(enough as u32));
                }
                trips.div_ceil((*threads).into()).min(usual)
            }
            _ => trips.min(usual),
        };
        blocks.min(self.max_blocks.into()) as u32
    }
}

fn at_most(value: u32, bound: u32) -> u32 {
    if bound == 0 { value } else { value.min(bound) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMD: Limits = Limits {
        vendor: Vendor::Amd,
        warp: 64,
        max_threads: 1024,
        max_blocks: u32::MAX,
        usual_threads: 256,
        usual_blocks: 416,
    };

    #[test]
    fn a_generic_block_has_room_for_workers_or_is_refused() {
        let nvidia = Limits {
            vendor: Vendor::Nvidia,
            warp: 32,
            ..AMD
        };
        let block = |limits: &Limits, most, wavefronts, threads| {
            limits
                .with_workers(&Configuration::BARE.within(most), wavefronts, threads)
                .ok()
        };
        assert_eq!(
            [block(&AMD, 1024, 2, 74), block(&AMD, 1024, 2, 320)],
            [Some(128), Some(320)]
        );
        assert_eq!(
            [
                block(&AMD, 64, 2, 64),
                block(&AMD, 64, 1, 64),
                block(&AMD, 32, 1, 32)
            ],
            [None, Some(64), None]
        );
        assert_eq!(
            [block(&nvidia, 128, 2, 8), block(&nvidia, 8, 2, 8)],
            [Some(32), None]
        );
        let serial = Configuration {
            may_be_parallel: false,
            ..Configuration::BARE.within(8)
        };
        assert_eq!(AMD.with_workers(&serial, 2, 8).ok(), Some(8));
    }

    #[test]
    fn a_kernel_with_no_loop_gets_a_thread_for_each_iteration() {
        let request = Request {
            trip_count: 1_000_001,
            ..Request::default()
        };
        assert_eq!(AMD.blocks(Mode::SpmdNoLoop, &request, &mut 250), 4001);
        assert_eq!(AMD.blocks(Mode::Spmd, &request, &mut 250), 416);
    }
}
