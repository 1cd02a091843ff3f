//! How many blocks and threads a region gets. On NVIDIA they are as many as LLVM's runtime gives, so
//! that a tuned program stays tuned.

use anyhow::{Result, bail, ensure};
use offload_sys::{DeviceInfo, Geometry};

use crate::dialect::Dialect;
use crate::hardware::Vendor;
use crate::settings;

/// The parallelism that a region asks for. A number that is 0 is left to the runtime.
#[derive(Default)]
pub struct Request {
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    /// Iterations of the loop that the teams share out.
    pub trip_count: u64,
    pub shared_memory: u32,
}

/// The smallest block that a short loop is spread over.
const FEWEST_THREADS: u32 = 32;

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
    reduction_buffer_size: usize,
}

impl Configuration {
    const BARE: Self = Self {
        mode: Mode::Bare,
        min_threads: 0,
        max_threads: 0,
        reduction_buffer_size: 0,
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
        })
    }
}

/// All that a launch needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Profile {
    configuration: Configuration,
    generic_wavefronts: u32,
}

impl Profile {
    pub fn new(configuration: Option<Configuration>, drivers_limit: u32, dialect: Dialect) -> Self {
        let mut configuration = configuration.unwrap_or(Configuration::BARE);
        configuration.max_threads = at_most(drivers_limit, configuration.max_threads);
        Self {
            configuration,
            generic_wavefronts: dialect.generic_wavefronts,
        }
    }

    pub fn reduction_buffer_size(&self) -> Option<usize> {
        Some(self.configuration.reduction_buffer_size).filter(|&size| size != 0)
    }
}

pub struct Limits {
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
            warp: info.warp_size,
            max_threads: at_most(info.max_threads_per_block, settings::gpu().thread_limit),
            max_blocks: at_most(info.max_blocks, settings::gpu().teams),
            usual_threads,
            usual_blocks,
        }
    }

    pub fn geometry(
        &self,
        vendor: Vendor,
        profile: &Profile,
        request: &Request,
    ) -> Result<Geometry> {
        let (kernel, limits) = (&profile.configuration, self);
        let shared_memory = request.shared_memory.max(settings::gpu().shared_memory);
        let (grid, block) = match kernel.mode {
            Mode::Unknown(mode) => {
                bail!("execution mode {mode} is from a compiler that this runtime does not know")
            }
            Mode::Bare => (request.teams, request.threads),
            _ => {
                let mut threads = limits.threads(kernel, request);
                if vendor == Vendor::Amd && kernel.mode == Mode::Generic {
                    threads = limits.with_a_worker_wavefront(profile, threads)?;
                }
                let mut blocks = limits.blocks(kernel.mode, request, &mut threads);
                if vendor == Vendor::Amd {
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

    /// With no whole wavefront beside the main thread's, parallel regions may be skipped or hang.
    fn with_a_worker_wavefront(&self, profile: &Profile, threads: u32) -> Result<u32> {
        let most = profile.configuration.max_threads;
        let needed = self.warp * profile.generic_wavefronts;
        ensure!(
            most >= needed,
            "on this GPU the kernel needs {needed} threads a team, and its thread_limit allows \
             {most}; raise that, or build with -O2"
        );
        Ok(threads.max(most.min(2 * self.warp)))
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
        warp: 64,
        max_threads: 1024,
        max_blocks: u32::MAX,
        usual_threads: 256,
        usual_blocks: 416,
    };

    fn generic(max_threads: u32, generic_wavefronts: u32) -> Profile {
        let configuration = Configuration {
            mode: Mode::Generic,
            max_threads,
            ..Configuration::BARE
        };
        Profile {
            configuration,
            generic_wavefronts,
        }
    }

    #[test]
    fn a_generic_block_on_amd_has_two_wavefronts_or_is_refused() {
        let block = |most, wavefronts, threads| {
            AMD.with_a_worker_wavefront(&generic(most, wavefronts), threads)
                .ok()
        };
        assert_eq!(
            [block(1024, 2, 74), block(1024, 2, 320)],
            [Some(128), Some(320)]
        );
        assert_eq!([block(64, 2, 64), block(64, 1, 64)], [None, Some(64)]);
        assert_eq!(block(32, 1, 32), None);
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
