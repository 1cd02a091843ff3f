//! The result of a report. These are the fields of `--json`.

use serde::Serialize;

const MAX_FINDINGS: usize = 5;

#[derive(Serialize)]
pub struct Summary {
    pub warnings: Vec<String>,
    /// Of all processes together, the greatest saving first.
    pub findings: Vec<Finding>,
    pub more_findings: usize,
    #[serde(rename = "hashed")]
    pub is_hashed: bool,
    /// Copies to or from the host whose contents are not known.
    pub unhashed_transfers: u64,
    /// Of all processes together, the longest in total first.
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<Transfers>,
    pub ranges: Vec<Range>,
    pub lines: Vec<Line>,
    pub streams: Vec<Stream>,
    pub processes: Vec<Process>,
    pub ranks: Vec<Rank>,
    /// With two ranks or more.
    pub imbalance: Option<Imbalances>,
    /// What did not fit in the report's memory.
    pub left_out: Vec<String>,
}

impl Summary {
    pub fn keep_top_findings(&mut self) {
        self.more_findings += self.findings.len().saturating_sub(MAX_FINDINGS);
        self.findings.truncate(MAX_FINDINGS);
    }
}

#[derive(Default, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub location: String,
    /// Several are parted by commas.
    pub variable: Option<String>,
    pub count: u64,
    pub bytes: u64,
    pub wasted_ns: u64,
    /// For an idle device.
    pub host_activity: Option<String>,
    pub advice: String,
    /// The copies and launches that a GPU would be spared.
    pub trips: u64,
    /// The other places that share the cause.
    pub more_locations: Vec<String>,
    /// The kinds of the findings that have the same cause, and are not listed apart.
    pub includes: Vec<&'static str>,
    #[serde(skip)]
    pub title: &'static str,
    /// What it counts: one, and many.
    #[serde(skip)]
    pub unit: [&'static str; 2],
    #[serde(skip)]
    pub short_location: String,
    /// `location` names the two ends of a gap.
    #[serde(skip)]
    pub is_between: bool,
}

#[derive(Default, Serialize)]
pub struct Kernel {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: u64,
    pub max_ns: u64,
    pub min_ns: Option<u64>,
    pub median_ns: Option<u64>,
    /// Of the time in all kernels.
    pub share: f64,
    /// Launches that only have bounds, and are in no figure but the count.
    pub untimed: u64,
}

#[derive(Default, Serialize)]
pub struct Transfers {
    pub direction: String,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub bytes_per_second: Option<f64>,
    /// How many are of 1 KiB or less.
    pub small: u64,
    pub untimed: u64,
}

/// What was asked for in a range or on a line.
#[derive(Default, PartialEq, Serialize)]
pub struct Work {
    pub kernels: u64,
    pub kernel_ns: u64,
    pub transfers: u64,
    pub transfer_bytes: u64,
    pub transfer_ns: u64,
    pub allocations: u64,
    /// With the frees.
    pub allocation_ns: u64,
    pub synchronize_ns: u64,
}

impl Work {
    pub fn add(&mut self, more: &Self) {
        self.kernels.add_up(more.kernels);
        self.kernel_ns.add_up(more.kernel_ns);
        self.transfers.add_up(more.transfers);
        self.transfer_bytes.add_up(more.transfer_bytes);
        self.transfer_ns.add_up(more.transfer_ns);
        self.allocations.add_up(more.allocations);
        self.allocation_ns.add_up(more.allocation_ns);
        self.synchronize_ns.add_up(more.synchronize_ns);
    }

    pub fn total_ns(&self) -> u64 {
        let times = [
            self.kernel_ns,
            self.transfer_ns,
            self.allocation_ns,
            self.synchronize_ns,
        ];
        times.into_iter().fold(0, u64::saturating_add)
    }
}

#[derive(Default, Serialize)]
pub struct Range {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    /// With that of the ranges within.
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Default, Serialize)]
pub struct Line {
    pub location: String,
    #[serde(skip)]
    pub short_location: String,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Default, Serialize)]
pub struct Stream {
    /// An index into the processes.
    pub process: usize,
    pub device: i32,
    /// 0 for the work and the waits that name none.
    pub stream: u64,
    pub name: Option<String>,
    /// Kernels, copies and fills.
    pub operations: u64,
    pub untimed: u64,
    pub busy_ns: u64,
    /// The part of that in which the device had other work too.
    pub overlap_ns: u64,
    /// From the queueing of each operation to its start, added up.
    pub queue_delay_ns: Option<u64>,
    /// For how long it was held back by events.
    pub event_wait_ns: u64,
    /// For how long the host waited for it.
    pub synchronize_ns: u64,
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

/// Where a process's events lie, for merging and for telling runs apart.
#[derive(Default)]
pub struct Place {
    pub file_index: usize,
    pub pid_in_file: u64,
    /// `None` if it has no event with a time.
    pub first_ns: Option<u64>,
    pub last_ns: Option<u64>,
    pub wall_clock_offset_us: i64,
    pub last_arrow: u64,
    /// How many ranks its launcher started.
    pub rank_count: Option<u32>,
    /// The launcher's name for that launch.
    pub job: Option<String>,
    /// A merged trace names it for each process, and any other once for the file.
    pub run: Option<String>,
}

impl Place {
    pub fn first_wall_clock_ns(&self) -> Option<i128> {
        self.first_ns.map(|ns| self.on_wall_clock(ns))
    }

    pub fn last_wall_clock_ns(&self) -> Option<i128> {
        self.last_ns.map(|ns| self.on_wall_clock(ns))
    }

    fn on_wall_clock(&self, ns: u64) -> i128 {
        i128::from(ns) + i128::from(self.wall_clock_offset_us) * 1000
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
    /// Some of its work only has bounds, so it may have been less busy.
    pub busy_is_bound: bool,
    /// For how long it ran two or more operations at once.
    pub overlap_ns: u64,
    pub memory: Vec<Memory>,
    #[serde(skip)]
    pub is_used: bool,
    /// Until the summary takes them.
    #[serde(skip)]
    pub streams: Vec<Stream>,
}

#[derive(Serialize)]
pub struct Memory {
    pub kind: String,
    pub allocations: u64,
    pub peak_bytes: u64,
    pub never_freed_blocks: u64,
    pub never_freed_bytes: u64,
    /// The groups that add up to the most come first.
    pub never_freed: Vec<Blocks>,
    /// How many more groups `--all` gives.
    pub more_never_freed: usize,
}

#[derive(Serialize)]
pub struct Blocks {
    pub count: u64,
    pub bytes_each: u64,
    pub variable: Option<String>,
    /// Where they were allocated.
    pub location: Option<String>,
    #[serde(skip)]
    pub short_location: Option<String>,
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
