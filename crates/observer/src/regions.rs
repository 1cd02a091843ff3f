//! Target constructs. Each goes to the next tool's callbacks and trace, and to profilers as a range.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

use offload_ompt::abi::{BEGIN, Data, END};
use offload_ompt::region::{Construct, Region, new_id};
use offload_sys::ffi::*;
use offload_sys::profiler::{self, Range, Record};

use crate::devices;
use crate::source::Source;

/// A kernel on the host may take up another target task while it waits, so regions nest.
pub struct OpenRegion {
    outer: Option<Rc<OpenRegion>>,
    pub id: Cell<u64>,
    pub device: i32,
    /// It points to the two fields after it, and so is dropped first.
    range: Cell<Option<Range>>,
    location: offload_location_t,
    pub source: Source,
}

thread_local! {
    /// It has no destructor, since programs run regions in their own destructors.
    static INNERMOST: ManuallyDrop<RefCell<Option<Rc<OpenRegion>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// None in a routine such as `omp_target_alloc`.
pub fn current() -> Option<Rc<OpenRegion>> {
    INNERMOST.with(|innermost| innermost.borrow().clone())
}

fn set_current(region: Option<Rc<OpenRegion>>) {
    INNERMOST.with(|innermost| innermost.replace(region));
}

fn begin(
    Construct {
        kind, device, code, ..
    }: Construct,
) {
    // SAFETY: the runtime is in the construct's call until the region ends.
    let source = unsafe { Source::of(code) };
    let region = Rc::new(OpenRegion {
        outer: current(),
        id: new_id().into(),
        device,
        range: None.into(),
        location: source.location(None),
        source,
    });
    set_current(Some(region.clone()));
    let name = match kind & !OFFLOAD_CONSTRUCT_NOWAIT {
        _ if devices::find(device).is_none() => return,
        OFFLOAD_CONSTRUCT_TARGET => c"target",
        OFFLOAD_CONSTRUCT_ENTER_DATA => c"target enter data",
        OFFLOAD_CONSTRUCT_EXIT_DATA => c"target exit data",
        OFFLOAD_CONSTRUCT_UPDATE => c"target update",
        _ => return,
    };
    let record = Record {
        construct: kind | (OFFLOAD_CONSTRUCT_NOWAIT * u32::from(region.source.is_nowait())),
        name: name.as_ptr(),
        location: &region.location,
        ..Record::default()
    };
    // SAFETY: the region holds the location, and drops the range first.
    region
        .range
        .set(Some(unsafe { Range::begin(record, false) }));
}

pub extern "C" fn on_target(
    kind: u32,
    endpoint: u32,
    device: i32,
    task: Option<&Data>,
    target_task: Option<&Data>,
    data: &Data,
    code: usize,
) {
    let construct = Construct {
        kind,
        device,
        task,
        code,
    };
    if endpoint & BEGIN != 0 {
        begin(construct);
    }
    let Some(open) = current() else {
        return;
    };
    let region = Region {
        own_id: open.id.get(),
        data,
        target_task,
    };
    let trace = || {
        if let Some(own) = devices::find(device) {
            region.trace_target(endpoint, construct, own.device, profiler::now);
        }
    };
    if endpoint == END {
        trace();
        region.tell_target(endpoint, construct);
    } else {
        region.tell_target(endpoint, construct);
        // libomptarget has one `data` for each thread, which a region inside this one clears.
        open.id.set(region.id());
        trace();
    }
    if endpoint & END != 0 {
        set_current(open.outer.clone());
    }
}
