//! A profiler that turns the records of our runtime's work into the tool's callbacks and trace records.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};

use offload_support::process::PerProcess;
use offload_support::settings::say;
use offload_support::span::Span;
use offload_support::sync::Mutex;
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Heard, Profiler};
use rustc_hash::FxHashMap;

use crate::abi::{self, BEGIN, BEGIN_END, Data, DataOp, END};
use crate::callbacks::{Text, has_tool};
use crate::device::Device;
use crate::once::List;
use crate::region::{Construct, MapFlags, Region, Traced, Work, new_id};
use crate::tool;

/// What OMPT asks of the runtime. Neither function may load an image.
#[derive(Clone, Copy)]
pub struct Runtime {
    /// By a device's number in records. None for a device that OpenMP does not have.
    pub describe: fn(i32) -> Option<DeviceFacts>,
    pub initial_device: fn() -> i32,
}

pub struct DeviceFacts {
    /// OpenMP's number.
    pub number: i32,
    /// Its copies and kernels are queued, as on a GPU, and it makes its own teams.
    pub is_queued: bool,
    pub arch: String,
    pub compute_units: u32,
}

pub(crate) static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// libomp's `ompt_get_task_data` and `ompt_get_target_task_data`. The data outlasts a construct.
pub(crate) static TASK_DATA: OnceLock<[Option<GetData>; 2]> = OnceLock::new();

type GetData = extern "C" fn() -> Option<&'static Data>;

pub(crate) fn attach() -> bool {
    let devices = OFFLOAD_KIND_DEVICE_INIT | OFFLOAD_KIND_LOAD | OFFLOAD_KIND_UNLOAD;
    let attached = profiler::attach::<Translator>(devices | OFFLOAD_KIND_RANGE | OPERATIONS);
    (attached.map_err(|error| say(error.context("connecting the OMPT tool")))).is_ok()
}

/// A list item was mapped or unmapped, in the construct whose range has that id.
pub fn tell_map(range: u64, host: Span, device: usize, flags: MapFlags, code: usize) {
    if has_tool() {
        (OpenRegion::of(range).region()).tell_map(&[host.start, device, host.size], flags, code);
    }
}

/// `omp_target_associate_ptr` or its opposite has succeeded. `device` is a number in records.
pub fn tell_association(device: i32, is_made: bool, host: Span, storage: usize, code: usize) {
    if let Some(known) = Known::find(device) {
        let operation = DataOp {
            kind: if is_made {
                abi::ASSOCIATE
            } else {
                abi::DISASSOCIATE
            },
            from: host.start,
            from_device: initial_device(),
            to: storage,
            to_device: known.device.number,
            size: host.size,
            code,
            ..DataOp::default()
        };
        (OpenRegion::default().region()).tell_operation(
            BEGIN_END,
            &new_id().into(),
            Work::Data(operation),
        );
    }
}

fn initial_device() -> i32 {
    RUNTIME
        .get()
        .map_or(0, |runtime| (runtime.initial_device)())
}

/// One of the runtime's devices.
struct Known {
    number_in_records: i32,
    is_queued: bool,
    kind: CString,
    device: &'static Device,
}

static KNOWN: List<Known> = List::new();

impl Known {
    /// The device of that number in records, while the tool has it open.
    fn find(number: i32) -> Option<&'static Self> {
        let known = KNOWN.iter().find(|known| known.number_in_records == number);
        known.filter(|known| has_tool() && known.device.is_open())
    }

    fn open(number_in_records: i32) -> Option<&'static Device> {
        let facts = (RUNTIME.get().filter(|_| has_tool())?.describe)(number_in_records)?;
        let kind = if facts.is_queued {
            &facts.arch
        } else {
            "generic-64bit"
        };
        let known = KNOWN.find_or_add(
            |known| known.number_in_records == number_in_records,
            || Self {
                number_in_records,
                is_queued: facts.is_queued,
                kind: CString::new(kind).unwrap_or_default(),
                device: Device::of(facts.number, facts.compute_units),
            },
        );
        if !known.device.is_open() {
            // The tool may be the observer, which then only passes our callbacks on.
            profiler::report_openmp_device(number_in_records, facts.number);
        }
        known.device.open(Text::new(&known.kind), Text::NONE, None);
        Some(known.device)
    }
}

#[derive(Default)]
struct OpenRegion {
    id: u64,
    data: Data,
    target_task: Option<&'static Data>,
    construct: Construct<'static>,
    requested_teams: u32,
}

/// By the id of each construct's range.
static REGIONS: PerProcess<Mutex<FxHashMap<u64, Arc<OpenRegion>>>> = PerProcess::new();

impl OpenRegion {
    /// Outside any construct, each operation gets a region of all zeros.
    fn of(range: u64) -> Arc<Self> {
        let open = REGIONS.get().lock().get(&range).cloned();
        open.unwrap_or_default()
    }

    fn region(&self) -> Region<'_> {
        Region {
            own_id: self.id,
            data: &self.data,
            target_task: self.target_task,
        }
    }

    fn begin(device: &Device, record: Heard) {
        let getters = TASK_DATA.get().copied().unwrap_or_default();
        let [task, target_task] = getters.map(|get| get?());
        let construct = Construct {
            kind: record.construct,
            device: device.number,
            task,
            code: record.code(),
        };
        let own = Arc::new(Self {
            id: new_id(),
            data: Data::new(0),
            target_task,
            construct,
            requested_teams: record.grid[0],
        });
        (REGIONS.get().lock()).insert(record.correlation, own.clone());
        own.region().tell_target(BEGIN, construct);
        (own.region()).trace_target(BEGIN, construct, device, || record.start_ns);
    }

    fn end(record: Heard) {
        let own = REGIONS.get().lock().remove(&record.correlation);
        if let Some((own, Known { device, .. })) = own.zip(Known::find(record.device)) {
            (own.region()).trace_target(END, own.construct, device, || record.end_ns);
            own.region().tell_target(END, own.construct);
            hand_over_unless_relayed(device);
        }
    }
}

/// A tool that we do not stand before may be finalised with no warning, so no record is kept back.
fn hand_over_unless_relayed(device: &Device) {
    if !tool::is_relayed() {
        device.trace.hand_over(false);
    }
}

const OPERATIONS: u32 =
    OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE | OFFLOAD_KIND_TRANSFER | OFFLOAD_KIND_KERNEL;

/// An allocation, a free, a copy or a kernel. It is boxed, so the tool sees one `id` at both ends.
struct Operation {
    known: &'static Known,
    around: Arc<OpenRegion>,
    id: Data,
    traced: Option<Traced>,
}

impl Operation {
    /// The callbacks of queued work end at once, since they are about queuing it. Its trace record
    /// waits for the device's times.
    fn begin(known: &'static Known, record: Heard) -> Box<Self> {
        let mut own = Box::new(Self {
            known,
            around: OpenRegion::of(record.range),
            id: new_id().into(),
            traced: None,
        });
        let (region, work) = (own.around.region(), own.work(record));
        region.tell_operation(BEGIN, &own.id, work);
        if own.is_queued(record) {
            region.tell_operation(END, &own.id, work);
        }
        own.traced = region.trace_operation(known.device, &own.id, work);
        own
    }

    fn end(&mut self, record: Heard) {
        if let Some(traced) = self.traced.take() {
            // On the host it is libomp that makes the teams.
            let teams = record.grid[0] * u32::from(self.known.is_queued);
            traced.finish(
                record.start_ns..record.end_ns,
                record.address as usize,
                teams,
            );
            if self.around.id == 0 {
                hand_over_unless_relayed(self.known.device);
            }
        }
        if !self.is_queued(record) {
            (self.around.region()).tell_operation(END, &self.id, self.work(record));
        }
    }

    fn is_queued(&self, record: Heard) -> bool {
        self.known.is_queued && record.kind & (OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER) != 0
    }

    fn work(&self, record: Heard) -> Work {
        let (own, host) = (self.known.device.number, initial_device());
        let peer = || Known::find(record.peer_device).map_or(host, |peer| peer.device.number);
        let (kind, from_device, to_device) = match (record.kind, record.direction) {
            (OFFLOAD_KIND_KERNEL, _) => return Work::Kernel(self.around.requested_teams),
            (OFFLOAD_KIND_ALLOC, _) => (abi::ALLOC, host, own),
            (OFFLOAD_KIND_FREE, _) => (abi::DELETE, own, host),
            (_, OFFLOAD_COPY_TO_HOST) => (abi::FROM_DEVICE, own, host),
            (_, OFFLOAD_COPY_ON_DEVICE) => (abi::TO_DEVICE, own, own),
            (_, OFFLOAD_COPY_PEER) => (abi::TO_DEVICE, peer(), own),
            _ => (abi::TO_DEVICE, host, own),
        };
        let (from, to) = match kind {
            abi::DELETE => (record.address as usize, 0),
            _ => (record.source as usize, record.address as usize),
        };
        Work::Data(DataOp {
            kind,
            from,
            from_device,
            to,
            to_device,
            size: record.size as usize,
            code: record.code(),
            ..DataOp::default()
        })
    }
}

struct Translator;

impl Profiler for Translator {
    type Open = Operation;

    fn on_begin(record: Heard) -> Option<Box<Operation>> {
        let known = Known::find(record.device)?;
        if record.kind == OFFLOAD_KIND_RANGE && record.construct != 0 {
            OpenRegion::begin(known.device, record);
        }
        let is_told = record.kind & OPERATIONS != 0 && record.flags & OFFLOAD_RECORD_IMPLICIT == 0;
        is_told.then(|| Operation::begin(known, record))
    }

    fn on_record(record: Heard, open: Option<Box<Operation>>) {
        let (module, is_ok) = (record.address as u64, record.status == OFFLOAD_OK);
        match (record.kind, open) {
            (_, Some(mut operation)) => operation.end(record),
            (OFFLOAD_KIND_RANGE, _) if record.construct != 0 => OpenRegion::end(record),
            (OFFLOAD_KIND_DEVICE_INIT, _) => _ = Known::open(record.device),
            (OFFLOAD_KIND_LOAD, _) => {
                if let Some(device) = Known::open(record.device).filter(|_| is_ok) {
                    device.tell_load(module, record.code(), record.size as usize);
                }
            }
            (OFFLOAD_KIND_UNLOAD, _) if is_ok => {
                Known::find(record.device).inspect(|known| known.device.tell_unload(module));
            }
            _ => {}
        }
    }
}
