//! The result of a report. These are the fields of `--json`.

use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    /// Of all processes together, the longest in total first.
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<Transfers>,
    pub processes: Vec<Process>,
    pub ranks: Vec<Rank>,
    /// With two ranks or more.
    pub imbalance: Option<Imbalances>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: u64,
    pub max_ns: u64,
}

#[derive(Serialize)]
pub struct Transfers {
    pub direction: String,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub bytes_per_second: Option<f64>,
}

#[derive(Default, Serialize)]
pub struct Process {
    pub file: String,
    pub program: String,
    pub host: String,
    pub pid: u64,
    pub rank: Option<u32>,
    /// From its first event to its last.
    pub elapsed_ns: u64,
    pub kernels: u64,
    pub kernel_ns: u64,
    pub transfer_ns: u64,
    pub exited: bool,
    pub cut_short: bool,
    pub dropped: u64,
    pub failed: u64,
    /// Operations that were not timed, and ran somewhere within their spans.
    pub untimed: u64,
    pub devices: Vec<Device>,
    #[serde(skip)]
    pub place: Place,
}

/// Where a process's events lie, for merging.
#[derive(Default)]
pub struct Place {
    pub file_index: usize,
    pub pid_in_file: u64,
    /// `None` if it has no event with a time.
    pub first_ns: Option<u64>,
    pub wall_clock_offset_us: i64,
    pub last_arrow: u64,
}

impl Place {
    pub fn first_wall_clock_ns(&self) -> Option<i128> {
        Some(i128::from(self.first_ns?) + i128::from(self.wall_clock_offset_us) * 1000)
    }
}

#[derive(Serialize)]
pub struct Device {
    pub device: i32,
    pub name: String,
    pub busy_ns: u64,
    /// Of the process's elapsed time.
    pub busy_share: f64,
    pub busy_is_estimate: bool,
    pub memory: Vec<Memory>,
}

#[derive(Serialize)]
pub struct Memory {
    pub kind: String,
    pub allocations: u64,
    pub peak_bytes: u64,
    pub never_freed_blocks: u64,
    pub never_freed_bytes: u64,
    /// The sizes that add up to the most.
    pub never_freed: Vec<Blocks>,
}

#[derive(Serialize)]
pub struct Blocks {
    pub count: u64,
    pub bytes_each: u64,
}

#[derive(Default, Serialize)]
pub struct Rank {
    pub rank: u32,
    pub host: String,
    pub kernels: u64,
    pub kernel_ns: u64,
    pub transfer_ns: u64,
    pub elapsed_ns: u64,
}

#[derive(Serialize)]
pub struct Imbalances {
    pub kernels: Imbalance,
    pub transfers: Imbalance,
    pub elapsed: Imbalance,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub min_ns: u64,
    pub mean_ns: u64,
    pub max_ns: u64,
    pub slowest_rank: u32,
    pub max_over_mean: f64,
}

/// A damaged file may hold any numbers, and they must not wrap around.
pub trait AddUp {
    fn add_up(&mut self, more: u64);
}

impl AddUp for u64 {
    fn add_up(&mut self, more: u64) {
        *self = self.saturating_add(more);
    }
}
