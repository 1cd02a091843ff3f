//! What a trace says of itself: its format, and the process that it comes from.

use std::ffi::CStr;
use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use super::json::{self, Json};
use super::names::text_of;
use crate::profiler::now;
use crate::settings;

/// The `format` in a trace's `otherData`.
pub const FORMAT: &str = "offload-trace";
/// The `version` beside it. New events and arguments leave it as it is.
pub const FORMAT_VERSION: u32 = 1;

/// Each launcher's variables for the rank, and for the number of ranks if it has one.
/// Slurm's comes last: an `mpirun` inside a job leaves all its ranks with the same one.
const RANK_VARIABLES: [(&CStr, Option<&CStr>); 7] = [
    (c"OMPI_COMM_WORLD_RANK", Some(c"OMPI_COMM_WORLD_SIZE")),
    (c"PMIX_RANK", None),
    (c"PMI_RANK", Some(c"PMI_SIZE")),
    (c"MV2_COMM_WORLD_RANK", Some(c"MV2_COMM_WORLD_SIZE")),
    (c"PALS_RANKID", None),
    (c"FLUX_TASK_RANK", Some(c"FLUX_JOB_SIZE")),
    (c"SLURM_PROCID", Some(c"SLURM_NTASKS")),
];

/// PMIx and PALS give no number of ranks. Their name for a launch tells its ranks from older ones.
const JOB_VARIABLES: [&CStr; 2] = [c"PMIX_NAMESPACE", c"PALS_APID"];

/// The text of a trace up to its first event.
pub fn file_start(run: &str) -> String {
    let run = json::escape(run);
    let about = format!(r#""format":"{FORMAT}","version":{FORMAT_VERSION},"run":"{run}""#);
    format!("{{\"otherData\":{{{about}}},\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")
}

pub struct Identity {
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
    pub rank_count: Option<u32>,
    pub job: Option<String>,
    pub run: String,
}

impl Identity {
    pub fn of_this_process() -> Self {
        let number = |name| settings::variable(name)?.to_str()?.trim().parse().ok();
        let (rank, count_variable) = (RANK_VARIABLES.into_iter())
            .find_map(|(rank, count)| Some((number(rank)?, count)))
            .unzip();
        let job = rank.and_then(|_| JOB_VARIABLES.into_iter().find_map(settings::variable));
        Self {
            pid: std::process::id(),
            host: first_line("/proc/sys/kernel/hostname").unwrap_or_else(|| "localhost".into()),
            rank,
            rank_count: count_variable.flatten().and_then(number),
            job: job.map(|job| job.to_string_lossy().into()),
            run: super::run::join_or_start(),
        }
    }

    /// Writes the first event.
    pub fn describe(&self, json: &mut Json) {
        let program = first_line("/proc/self/comm").unwrap_or_else(|| "program".into());
        let title = match self.rank {
            Some(rank) => format!("rank {rank}: {program} on {}", self.host),
            None => format!("{program} on {}", self.host),
        };
        let wall_clock = SystemTime::now().duration_since(UNIX_EPOCH);
        let offset_ns = wall_clock.unwrap_or_default().as_nanos() as i64 - now() as i64;
        json.raw(r#"{"ph":"M","name":"process_name","pid":"#);
        json.number(self.pid).raw(r#","args":{"name":"#);
        json.string(&title).raw(r#","program":"#).string(&program);
        json.raw(r#","host":"#).string(&self.host);
        json.raw(r#","pid":"#).number(self.pid);
        if let Some(rank) = self.rank {
            json.raw(r#","rank":"#).number(rank);
        }
        if let Some(count) = self.rank_count {
            json.raw(r#","ranks":"#).number(count);
        }
        if let Some(job) = &self.job {
            json.raw(r#","job":"#).string(job);
        }
        json.raw(r#","wall_clock_offset_us":"#);
        json.number(offset_ns / 1000).raw("}}");
    }
}

pub fn thread_name(thread: u32) -> Option<String> {
    first_line(&format!("/proc/self/task/{thread}/comm"))
}

pub fn own_thread_name() -> String {
    let mut name = [0_u8; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    text_of(CStr::from_bytes_until_nul(&name).map_or(&[], CStr::to_bytes))
}

fn first_line(path: &str) -> Option<String> {
    Some(text_of(fs::read(path).ok()?.trim_ascii_end()))
}
