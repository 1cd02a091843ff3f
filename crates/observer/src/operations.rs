//! Data operations and kernels. Each goes to the next tool's callbacks and trace, and to profilers.
//! The tool's callbacks run outside the time that is measured.

use std::cell::Cell;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use offload_ompt::abi::{self, BEGIN, Data, DataOp, END};
use offload_ompt::region::{Region, new_id};
use offload_support::process::PerProcess;
use offload_support::sync::Mutex;
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Record};
use rustc_hash::FxHashMap;

use crate::devices::{self, Observed, Reporter};
use crate::regions::{self, OpenRegion};
use crate::times::{self, Traced, Work};
use crate::{cuda, kernel_names};

/// The host data and size of each block, by its device and address. libomptarget gives only the
/// address when it deletes a block.
static BLOCKS: PerProcess<Mutex<FxHashMap<(i32, usize), (usize, usize)>>> = PerProcess::new();

thread_local! {
    /// Operations nest as regions do. This has no destructor either.
    static INNERMOST: ManuallyDrop<Cell<Option<Box<Operation>>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

#[derive(Default)]
struct Operation {
    outer: Option<Box<Operation>>,
    outer_traced: Option<Box<Traced>>,
    report: Report,
    /// It points to the location, which points into the variable and the region.
    record: Record,
    location: offload_location_t,
    variable: Option<CString>,
    region: Option<Rc<OpenRegion>>,
}

/// How profilers hear of an operation.
#[derive(Default)]
enum Report {
    #[default]
    Unwanted,
    Begun,
    /// The library is to time it on a stream of LLVM's CUDA plugin.
    Expected,
    /// The plugin reports it, with our location in place of this one.
    Located(*const offload_location_t),
}

impl Operation {
    fn new(region: Option<Rc<OpenRegion>>) -> Box<Self> {
        Box::new(Self {
            region,
            ..Self::default()
        })
    }

    /// Tells profilers that the work in `self.record` starts. `host_data` is what the work is about.
    fn report(self: &mut Box<Self>, device: &Observed, host_data: usize) {
        if let Some(region) = &self.region {
            self.variable = region.source.variable(host_data, self.record.size as usize);
            self.location = region.source.location(&self.variable);
            self.record.location = &self.location;
        }
        let is_queued = self.record.kind & (OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_TRANSFER) != 0;
        // SAFETY: the box holds all that the record points to, until `end`. A copy's host end is
        // readable when the record says so.
        self.report = unsafe {
            match device.reporter {
                Reporter::Plugin => {
                    let mut outer = ptr::null();
                    profiler_set_location(self.record.location, &mut outer);
                    Report::Located(outer)
                }
                Reporter::Cuda(timer) if is_queued => {
                    self.record.start_ns = profiler::now();
                    cuda::expect(timer, self.record);
                    Report::Expected
                }
                _ => {
                    profiler_begin(&mut self.record);
                    Report::Begun
                }
            }
        };
    }

    /// Makes this the thread's innermost operation, and starts its trace record.
    fn begin(mut self: Box<Self>, region: Region, device: Option<&Observed>, work: Work) {
        let (event, kind) = match work {
            Work::Data(operation) => (abi::DATA_OP, kind_of(operation)),
            Work::Kernel(_) => (abi::SUBMIT, OFFLOAD_KIND_KERNEL),
        };
        self.outer_traced = times::expect(device.and_then(|own| {
            let pending = region.trace_operation(event, own.device)?;
            let has_times = own.reporter != Reporter::Observer;
            Some(Traced::begin(pending, work, kind * u32::from(has_times)))
        }));
        INNERMOST.with(|innermost| {
            self.outer = innermost.take();
            innermost.set(Some(self));
        });
    }

    /// libomptarget has returned from the innermost operation, though the work may be only queued.
    /// `block` is an allocation's result.
    fn end(block: Option<usize>) {
        let Some(mut own) = INNERMOST.with(|innermost| innermost.take()) else {
            return;
        };
        INNERMOST.with(|innermost| innermost.set(own.outer.take()));
        let traced = times::expect(own.outer_traced.take());
        if let Some(block) = block {
            own.record.address = block as _;
            if block == 0 && own.record.size != 0 {
                own.record.status = OFFLOAD_ERROR_OUT_OF_MEMORY;
            }
        }
        // SAFETY: as in `report`. The outer location is still set, since operations nest.
        unsafe {
            match own.report {
                Report::Unwanted => {}
                Report::Begun => _ = profiler_end(&own.record),
                Report::Located(outer) => _ = profiler_set_location(outer, ptr::null_mut()),
                // If the plugin went another way, the host's times are all there is.
                Report::Expected => cuda::withdraw().into_iter().for_each(|record| {
                    let flags = record.flags & !OFFLOAD_RECORD_READABLE;
                    let end_ns = profiler::now();
                    profiler::report(&Record {
                        flags,
                        end_ns,
                        ..record
                    });
                }),
            }
        }
        traced.into_iter().for_each(|own| own.finish_on_host(block));
    }
}

/// The kind of an operation's record, or 0.
fn kind_of(operation: DataOp) -> u32 {
    match operation.kind & !abi::ASYNC {
        abi::ALLOC => OFFLOAD_KIND_ALLOC,
        abi::DELETE => OFFLOAD_KIND_FREE,
        abi::TO_DEVICE | abi::FROM_DEVICE => OFFLOAD_KIND_TRANSFER,
        _ => 0,
    }
}

fn begin_data_op(mut own: Box<Operation>, region: Region, mut operation: DataOp) {
    let [from, to] = [operation.from_device, operation.to_device].map(devices::find);
    let device = match operation.kind & !abi::ASYNC {
        abi::FROM_DEVICE | abi::DELETE => from,
        _ => to,
    };
    let (kind, mut address, mut source) = (kind_of(operation), operation.to, operation.from);
    if kind == OFFLOAD_KIND_FREE && device.is_some() {
        address = operation.from;
        let block = BLOCKS
            .get()
            .lock()
            .remove(&(operation.from_device, address));
        (source, operation.size) = block.unwrap_or_default();
    }
    if let Some(device) = device.filter(|_| profiler::is_wanted(kind)) {
        let record = &mut own.record;
        (record.kind, record.device, record.size) = (kind, device.number, operation.size as u64);
        (record.address, record.source) = (address as _, source as _);
        record.direction = match (from, to) {
            _ if kind != OFFLOAD_KIND_TRANSFER => 0,
            (None, _) => OFFLOAD_COPY_TO_DEVICE,
            (_, None) => OFFLOAD_COPY_TO_HOST,
            (Some(from), Some(to)) if ptr::eq(from, to) => OFFLOAD_COPY_ON_DEVICE,
            (Some(from), Some(to)) => {
                (record.device, record.peer_device) = (to.number, from.number);
                OFFLOAD_COPY_PEER
            }
        };
        let is_to_host = record.direction == OFFLOAD_COPY_TO_HOST;
        // A GPU's copy back is only queued when it ends here, so reading takes a stream that we know.
        if !(is_to_host && device.is_gpu && device.reporter == Reporter::Observer) {
            record.flags = OFFLOAD_RECORD_READABLE;
        }
        own.report(device, if is_to_host { address } else { source });
    }
    own.begin(region, device, Work::Data(operation));
}

pub extern "C" fn on_data_op(
    endpoint: u32,
    target_task: Option<&Data>,
    data: &Data,
    id: &Data,
    kind: u32,
    from: usize,
    from_device: i32,
    to: usize,
    to_device: i32,
    size: usize,
    code: usize,
) {
    let mut operation = DataOp {
        id: 0,
        kind,
        from,
        from_device,
        to,
        to_device,
        size,
        end_time: 0,
        code,
    };
    let end = move || {
        let block = (kind_of(operation) == OFFLOAD_KIND_ALLOC).then_some(to);
        Operation::end(block);
        if block.is_some_and(|block| block != 0) && devices::find(to_device).is_some() {
            BLOCKS.get().lock().insert((to_device, to), (from, size));
        }
    };
    let open = regions::current();
    let own_id = open.as_ref().map_or(0, |open| open.id.get());
    let region = Region {
        own_id,
        data,
        target_task,
    };
    if endpoint & BEGIN == 0 {
        end();
        return region.tell_data_op(endpoint, id, operation);
    }
    id.store(new_id(), Relaxed);
    region.tell_data_op(endpoint, id, operation);
    operation.id = id.load(Relaxed);
    begin_data_op(Operation::new(open), region, operation);
    if endpoint & END != 0 {
        end();
    }
}

pub extern "C" fn on_submit(endpoint: u32, data: &Data, id: &Data, teams: u32) {
    let open = regions::current();
    let region = Region {
        own_id: open.as_ref().map_or(0, |open| open.id.get()),
        data,
        target_task: None,
    };
    if endpoint & BEGIN == 0 {
        Operation::end(None);
        return region.tell_submit(endpoint, id, teams);
    }
    id.store(new_id(), Relaxed);
    region.tell_submit(endpoint, id, teams);
    let device = open.as_ref().and_then(|open| devices::find(open.device));
    let mut own = Operation::new(open.clone());
    if let Some((device, open)) = device.zip(open)
        && profiler::is_wanted(OFFLOAD_KIND_KERNEL)
    {
        (own.record.kind, own.record.device) = (OFFLOAD_KIND_KERNEL, device.number);
        if device.reporter != Reporter::Plugin {
            own.record.name = kernel_names::of(open.source.code, open.source.kernel()).as_ptr();
        }
        // With no clause, the runtime has yet to choose.
        if teams as i32 > 0 {
            own.record.grid = [teams, 1, 1];
        }
        own.report(device, 0);
    }
    let kernel = abi::Kernel {
        id: id.load(Relaxed),
        requested_teams: teams,
        ..Default::default()
    };
    own.begin(region, device, Work::Kernel(kernel));
    if endpoint & END != 0 {
        Operation::end(None);
    }
}
