//! Gets our runtime a tool from libomp.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;

use offload_support::process::call_out;
use offload_support::settings;

use crate::abi::{self, Data, EMI, Function, Lookup, Tool};
use crate::once::Gate;
use crate::tool::{self, Role, Versions};
use crate::translator::{self, RUNTIME, Runtime, TASK_DATA};
use crate::{callbacks, libomp};

/// Call this when a library registers, before anything that may start libomp. It starts no tool, but
/// gets between libomp and the tool that libomp will start.
pub fn prepare() {
    static ROLE: Role = Role {
        initialize: |_| callbacks::EVENTS,
        finalize: || (),
        runs_alone: false,
    };
    unsafe extern "C" fn start(version: u32, name: *const c_char) -> Option<&'static Tool> {
        let (versions, listed) = (Versions(version, name), settings::paths(tool::LIST));
        // SAFETY: libomp has passed the versions.
        let found = unsafe {
            tool::ask(libomp::displaced(), versions).or_else(|| tool::ask_listed(&listed, versions))
        };
        // Given no tool, libomp would ask those on the list again.
        (found.is_some() || !listed.is_empty()).then(|| tool::stand_in(&ROLE, found))
    }
    libomp::take_tool_slot(start);
}

/// Starts libomp's tool, if there is one. Call this before each load of an image, with no lock held.
/// It must wait for the first use of a device, since a tool in the program is not constructed before.
pub fn connect(runtime: Runtime) {
    static CONNECTION: Tool = Tool {
        initialize,
        finalize: Some(finalize),
        data: Data::new(0),
    };
    static CONNECTED: Gate = Gate::new();
    // This takes the loader's lock, which a thread that waits at the gate may hold.
    let connector = libomp::connector();
    CONNECTED.pass(|| {
        RUNTIME.get_or_init(|| runtime);
        connector.inspect(|connect| call_out(|| connect(&CONNECTION)));
    });
}

unsafe extern "C" fn initialize(lookup: Lookup, _: c_int, _: Option<&Data>) -> c_int {
    // SAFETY: libomp's lookup takes a C string.
    let find = |name: &CStr| unsafe { lookup(name.as_ptr()) };
    let getters = [c"ompt_get_task_data", c"ompt_get_target_task_data"].map(find);
    // SAFETY: each is null, or has that type.
    TASK_DATA.get_or_init(|| unsafe { transmute::<[Function; 2], [Option<_>; 2]>(getters) });
    if !tool::is_relayed() {
        // libomp started its tool before we were loaded. It has answered "never" for other callbacks.
        for (event, name) in [
            (abi::DEVICE_INITIALIZE, c"ompt_callback_device_initialize"),
            (abi::DEVICE_FINALIZE, c"ompt_callback_device_finalize"),
            (abi::DEVICE_LOAD, c"ompt_callback_device_load"),
            (abi::TARGET, c"ompt_callback_target"),
            (abi::TARGET + EMI, c"ompt_callback_target_emi"),
            (abi::DATA_OP, c"ompt_callback_target_data_op"),
            (abi::DATA_OP + EMI, c"ompt_callback_target_data_op_emi"),
            (abi::SUBMIT, c"ompt_callback_target_submit"),
            (abi::SUBMIT + EMI, c"ompt_callback_target_submit_emi"),
        ] {
            // SAFETY: libomp gives what the tool has set for that event.
            unsafe { callbacks::set(event, find(name)) };
        }
        tool::begin_devices(true);
    }
    translator::attach().into()
}

/// libomp calls this after the tool's own finaliser.
extern "C" fn finalize(_: Option<&Data>) {
    callbacks::set_has_tool(false);
}
