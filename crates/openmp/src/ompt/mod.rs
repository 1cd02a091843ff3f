//! OMPT, as a profiler: it turns the library's records into a tool's callbacks and trace records.
//! The rest of the runtime only connects it, asks whether it is there, and ends its devices.

mod abi;
mod devices;
mod operations;
mod regions;
mod trace;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

pub use devices::finalize_devices;

use crate::diagnostics::say;
use crate::libomp;
use crate::offload::profiler::{self, *};
use abi::{Functions, Lookup};
use operations::Operation;

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

/// The tool's callbacks, while there is a tool.
fn tool() -> Option<&'static Functions> {
    FUNCTIONS.get().filter(|_| !IS_FINALIZED.load(Relaxed))
}

pub fn has_tool() -> bool {
    tool().is_some()
}

/// Starts libomp's tool, if it has one. This must wait for the first use of a device, since a tool
/// in the program has not been constructed before.
pub fn connect() {
    #[repr(C)]
    struct Connection {
        initialize: unsafe extern "C" fn(Lookup) -> i32,
        finalize: extern "C" fn(),
        data: abi::Data,
    }
    static CONNECTION: Connection = Connection {
        initialize,
        finalize,
        data: abi::Data::new(0),
    };
    static ONCE: Once = Once::new();
    // SAFETY: it is an `ompt_start_tool_result_t` that lasts.
    ONCE.call_once(|| unsafe { libomp::connect_tool((&raw const CONNECTION).cast()) });
}

unsafe extern "C" fn initialize(lookup: Lookup) -> i32 {
    // SAFETY: libomp gave it.
    FUNCTIONS.get_or_init(|| unsafe { Functions::look_up(lookup) });
    trace::trace_set_clock(lookup);
    let kinds = DEVICE_INIT | LOAD | UNLOAD | RANGE | MARK | ALLOC | FREE | TRANSFER | KERNEL;
    let attached = profiler::attach::<Translator>(kinds);
    attached
        .map_err(|error| say(error.context("connecting the OMPT tool")))
        .is_ok()
        .into()
}

/// It comes after the tool's own.
extern "C" fn finalize() {
    IS_FINALIZED.store(true, Relaxed);
}

/// For regions and operations, unless the tool chooses its own.
fn new_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

struct Translator;

impl Profiler for Translator {
    type Open = Operation;

    fn on_begin(record: &Record) -> Option<Operation> {
        let (tool, device) = (tool()?, devices::find(record.device)?);
        match record.kind {
            RANGE => regions::begin(tool, device, record),
            ALLOC | FREE | TRANSFER | KERNEL if record.flags & RECORD_IMPLICIT == 0 => {
                return Some(Operation::begin(tool, device, record));
            }
            _ => {}
        }
        None
    }

    fn on_record(record: &Record, open: Option<Operation>) {
        match (tool(), record.kind, open) {
            (None, ..) => {}
            (Some(tool), _, Some(operation)) => operation.end(tool, record),
            (Some(tool), DEVICE_INIT | LOAD | UNLOAD, _) => devices::tell(tool, record),
            (Some(tool), RANGE, _) => regions::end(tool, record),
            (Some(tool), MARK, _) => operations::tell_mark(tool, record),
            _ => {}
        }
    }
}
