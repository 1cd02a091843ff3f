//! Constructs, which are ranges.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::abi::{Data, Details, EVENT_TARGET, Endpoint, Functions, TargetRecord};
use super::devices::{self, Device};
use crate::construct::NAMES;
use crate::offload::profiler::Record;

/// Outside any construct each operation has one of its own, of all zeros.
#[derive(Default)]
pub struct Region {
    kind: u32,
    id: u64,
    /// The tool's `target_data`.
    pub data: Data,
    task: usize,
    task_id: u64,
    pub target_task: usize,
    pub requested_teams: u32,
}

/// By the id of each range.
static OPEN: LazyLock<Mutex<FxHashMap<u64, Arc<Region>>>> = LazyLock::new(Mutex::default);

impl Region {
    pub fn around(record: &Record) -> Arc<Self> {
        OPEN.lock().get(&record.range).cloned().unwrap_or_default()
    }

    /// A tool matches records to regions by the id that it chose, if it chose one.
    pub fn id(&self) -> u64 {
        match self.data.load(Relaxed) {
            0 => self.id,
            chosen => chosen,
        }
    }

    fn call(&self, tool: &Functions, device: Device, endpoint: Endpoint, code: usize) {
        if let Some(emi) = tool.target_emi {
            emi(
                self.kind,
                endpoint,
                device.number,
                self.task,
                self.target_task,
                &self.data,
                code,
            );
        } else if let Some(plain) = tool.target {
            self.data.store(self.id, Relaxed);
            plain(self.kind, endpoint, device.number, self.task, self.id, code);
        }
    }

    fn trace(&self, device: Device, endpoint: Endpoint, time: u64, code: usize) {
        if let Some(started) = device.trace.start(EVENT_TARGET, self.id()) {
            let (kind, task_id, region_id) = (self.kind, self.task_id, self.id());
            let target = TargetRecord {
                kind,
                endpoint,
                device: device.number,
                task_id,
                region_id,
                code,
            };
            started.finish(time, Details { target });
        }
    }
}

/// `ompt_target_t`, unless the range is the program's own.
fn kind_of(record: &Record) -> Option<u32> {
    const NOWAIT: u32 = 8;
    let index = NAMES
        .as_flattened()
        .iter()
        .position(|&name| name == record.name())? as u32;
    Some(index / 4 * NOWAIT + index % 4 + 1)
}

pub fn begin(tool: &Functions, device: Device, record: &Record) {
    let Some(kind) = kind_of(record) else {
        return;
    };
    let task = tool.task_data.map_or(0, |get| get());
    let region = Arc::new(Region {
        kind,
        id: super::new_id(),
        data: Data::new(0),
        task,
        // SAFETY: it is null, or the data of the task that is running.
        task_id: unsafe { (task as *const Data).as_ref() }.map_or(0, |data| data.load(Relaxed)),
        target_task: tool.target_task_data.map_or(0, |get| get()),
        requested_teams: record.grid[0],
    });
    OPEN.lock().insert(record.correlation, region.clone());
    region.call(tool, device, Endpoint::Begin, record.code());
    region.trace(device, Endpoint::Begin, record.start_ns, record.code());
}

pub fn end(tool: &Functions, record: &Record) {
    let region = OPEN.lock().remove(&record.correlation);
    if let Some((region, device)) = region.zip(devices::find(record.device)) {
        region.trace(device, Endpoint::End, record.end_ns, record.code());
        region.call(tool, device, Endpoint::End, record.code());
    }
}
