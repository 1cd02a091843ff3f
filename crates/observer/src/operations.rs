//! Data operations and kernels. Each goes to the next tool's callbacks and trace, and to profilers.
//! The tool's callbacks run outside the time that is measured.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use offload_ompt::abi::{self, BEGIN, Data, DataOp, END};
use offload_ompt::has_tool;
use offload_ompt::region::{Region, Work, new_id};
use offload_support::process::PerProcess;
use offload_support::span::Span;
use offload_support::sync::Mutex;
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Record};
use rustc_hash::FxHashMap;

use crate::devices::{self, Observed, Reporter};
use crate::regions::{self, OpenRegion};
use crate::times::{self, Timed};
use crate::{cuda, kernel_names};

/// The host data of each block, by its device and address. libomptarget gives only the
/// address when it deletes a block.
static BLOCKS: PerProcess<Mutex<FxHashMap<(i32, usize), Span>>> = PerProcess::new();

thread_local! {
    /// Operations nest as regions do. This has no destructor either.
    static INNERMOST: ManuallyDrop<Cell<Option<Box<Operation>>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

#[derive(Default)]
struct Operation {
    outer: Option<Box<Operation>>,
    outer_timed: Option<Box<Timed>>,
    report: Report,
    /// It points to the location, which points into the region.
    record: Record,
    location: offload_location_t,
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
    fn describe_kernel(&mut self, device: &Observed, teams: u32) {
        if let Some(region) = self
            .region
            .as_ref()
            .filter(|_| device.reporter != Reporter::Plugin)
        {
            self.record.name =
                kernel_names::of(region.source.code, region.source.kernel()).as_ptr();
        }
        // With no clause, the runtime has yet to choose.
        if teams as i32 > 0 {
            self.record.grid = [teams, 1, 1];
        }
    }

    /// Gives the host's data that the operation is about.
    fn describe_data(&mut self, device: &Observed, operation: DataOp) -> Span {
        let record = &mut self.record;
        (record.address, record.source) = (operation.to as _, operation.from as _);
        record.size = operation.size as u64;
        let ends = [operation.from_device, operation.to_device].map(devices::find);
        record.direction = match ends {
            _ if record.kind != OFFLOAD_KIND_TRANSFER => 0,
            [None, _] => OFFLOAD_COPY_TO_DEVICE,
            [_, None] => OFFLOAD_COPY_TO_HOST,
            [Some(from), Some(to)] if ptr::eq(from, to) => OFFLOAD_COPY_ON_DEVICE,
            [Some(from), Some(to)] => {
                (record.device, record.peer_device) = (to.number, from.number);
                OFFLOAD_COPY_PEER
            }
        };
        let is_to_host = record.direction == OFFLOAD_COPY_TO_HOST;
        // A GPU's copy back is only queued when it ends here, so reading takes a stream that we know.
        if !(is_to_host && device.is_gpu && device.reporter == Reporter::Observer) {
            record.flags = OFFLOAD_RECORD_READABLE;
        }
        let on_host = if is_to_host {
            record.address
        } else {
            record.source
        };
        Span::new(on_host as usize, operation.size)
    }

    /// Tells profilers that the work in `self.record` starts.
    fn report(self: &mut Box<Self>, device: &Observed, host: Option<Span>) {
        if let Some(region) = &self.region {
            self.location = region.source.location(host);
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

    fn begin(open: Option<Rc<OpenRegion>>, region: Region, id: &Data, mut work: Work) {
        let (kind, device) = match work {
            Work::Kernel(_) => (OFFLOAD_KIND_KERNEL, open.as_ref().map(|open| open.device)),
            Work::Data(own) => match own.kind & !abi::ASYNC {
                abi::ALLOC => (OFFLOAD_KIND_ALLOC, Some(own.to_device)),
                abi::DELETE => (OFFLOAD_KIND_FREE, Some(own.from_device)),
                abi::TO_DEVICE => (OFFLOAD_KIND_TRANSFER, Some(own.to_device)),
                abi::FROM_DEVICE => (OFFLOAD_KIND_TRANSFER, Some(own.from_device)),
                _ => (0, Some(own.to_device)),
            },
        };
        let device = device.and_then(devices::find);
        let mut reported = work;
        if let (Work::Data(own), OFFLOAD_KIND_FREE) = (&mut work, kind) {
            let block = BLOCKS.get().lock().remove(&(own.from_device, own.from));
            let (from, to) = (block.map_or(0, |host| host.start), own.from);
            own.size = block.map_or(0, |host| host.size);
            reported = Work::Data(DataOp { from, to, ..*own });
        }
        let mut own = Box::<Self>::default();
        own.region = open;
        if let Some(device) = device.filter(|_| profiler::is_wanted(kind)) {
            (own.record.kind, own.record.device) = (kind, device.number);
            let mut host = None;
            match reported {
                Work::Kernel(teams) => own.describe_kernel(device, teams),
                Work::Data(operation) => host = Some(own.describe_data(device, operation)),
            }
            own.report(device, host);
        }
        own.outer_timed = times::expect(device.and_then(|device| {
            let traced = region.trace_operation(device.device, id, work)?;
            let has_times = device.reporter != Reporter::Observer;
            Some(Timed::begin(traced, kind * u32::from(has_times)))
        }));
        INNERMOST.with(|innermost| {
            own.outer = innermost.take();
            innermost.set(Some(own));
        });
    }

    /// libomptarget has returned from the innermost operation, though the work may be only queued.
    fn end(work: Work) {
        let Some(mut own) = INNERMOST.with(|innermost| innermost.take()) else {
            return;
        };
        INNERMOST.with(|innermost| innermost.set(own.outer.take()));
        let (timed, mut block) = (times::expect(own.outer_timed.take()), 0);
        if let (Work::Data(made), true) = (work, work.is_allocation()) {
            (block, own.record.address) = (made.to, made.to as _);
            if block != 0 {
                let host = Span::new(made.from, made.size);
                BLOCKS.get().lock().insert((made.to_device, block), host);
            } else if made.size != 0 {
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
                Report::Expected => cuda::withdraw().into_iter().for_each(|mut record| {
                    record.flags &= !OFFLOAD_RECORD_READABLE;
                    record.end_ns = profiler::now();
                    profiler::report(&record);
                }),
            }
        }
        timed.into_iter().for_each(|own| own.finish_on_host(block));
    }
}

fn on_operation(endpoint: u32, target_task: Option<&Data>, data: &Data, id: &Data, work: Work) {
    let open = regions::current();
    let own_id = open.as_ref().map_or(0, |open| open.id.get());
    let region = Region {
        own_id,
        data,
        target_task,
    };
    if endpoint & BEGIN != 0 {
        if has_tool() {
            id.store(new_id(), Relaxed);
            region.tell_operation(endpoint, id, work);
        }
        Operation::begin(open, region, id, work);
    }
    if endpoint & END != 0 {
        Operation::end(work);
    }
    if endpoint == END && has_tool() {
        region.tell_operation(endpoint, id, work);
    }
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
    let operation = DataOp {
        kind,
        from,
        from_device,
        to,
        to_device,
        size,
        code,
        ..DataOp::default()
    };
    on_operation(endpoint, target_task, data, id, Work::Data(operation));
}

pub extern "C" fn on_submit(endpoint: u32, data: &Data, id: &Data, teams: u32) {
    on_operation(endpoint, None, data, id, Work::Kernel(teams));
}
