//! liboffload_ompt.so: an OMPT tool that reports libomptarget's work to our profilers, and gives the
//! next tool the device tracing interface. This file starts and ends it.

#[cfg(target_arch = "x86_64")]
mod call_site;
mod cuda;
mod devices;
mod kernel_names;
mod operations;
mod regions;
mod shims;
mod source;
mod times;

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offload_ompt::abi::{self, EMI, Function, SetCallback, StartTool, Tool};
use offload_ompt::libomp::{displaced, start_tool_in, take_tool_slot};
use offload_ompt::tool::{self, Role, Versions};
use offload_support::loaded::Loaded;
use offload_support::process::call_out;
use offload_support::settings;

static HAS_DEVICE_CALLBACKS: AtomicBool = AtomicBool::new(false);

/// The entry for a runtime that finds us by itself: preloaded, or listed in `OMP_TOOL_LIBRARIES`.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: u32, name: *const c_char) -> Option<&'static Tool> {
    // SAFETY: the runtime has passed the versions.
    unsafe { offload_ompt_start(None, version, name) }
}

/// The entry for liboffload_preload.so. `next` is the tool that would have started without us.
#[unsafe(no_mangle)]
unsafe extern "C" fn offload_ompt_start(
    next: Option<StartTool>,
    version: u32,
    name: *const c_char,
) -> Option<&'static Tool> {
    static ROLE: Role = Role {
        initialize,
        finalize,
        runs_alone: true,
    };
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    let versions = Versions(version, name);
    // SAFETY: the runtime has passed the versions.
    unsafe {
        // The search for the next tool may lead through another of our entries.
        if IS_STARTED.swap(true, Relaxed) {
            return tool::ask(next, versions);
        }
        let behind_us = start_tool_in(libc::RTLD_NEXT);
        let mut listed = settings::paths(tool::LIST);
        if next.or(behind_us).is_none() {
            // The runtime has come to us through the list, so the tools before us have declined.
            let own = Loaded::holding(&raw const ROLE as usize)?;
            let is_own = |start: StartTool| own.has(start as Function, 1);
            let place =
                (listed.iter()).position(|path| tool::start_tool_of(path).is_some_and(is_own));
            listed.drain(..place.map_or(0, |place| place + 1));
        }
        let found = (tool::ask(next, versions).or_else(|| tool::ask(behind_us, versions)))
            .or_else(|| tool::ask_listed(&listed, versions));
        Some(tool::stand_in(&ROLE, found))
    }
}

/// liboffload_preload.so calls this once libomp may be loaded. It puts us ahead of any other tool.
#[unsafe(no_mangle)]
extern "C" fn offload_ompt_prepare(last_call: source::LastCall) {
    unsafe extern "C" fn start(version: u32, name: *const c_char) -> Option<&'static Tool> {
        // SAFETY: libomp has passed the versions.
        unsafe { offload_ompt_start(displaced(), version, name) }
    }
    source::listen(last_call);
    take_tool_slot(start);
}

/// Sets our callbacks, and gives the events whose callbacks we then make for the next tool.
unsafe fn initialize(set: SetCallback) -> u64 {
    let callbacks: [(u32, *const ()); 6] = [
        (abi::DEVICE_INITIALIZE, devices::on_initialize as _),
        (abi::DEVICE_FINALIZE, devices::on_finalize as _),
        (abi::DEVICE_LOAD, devices::on_load as _),
        (abi::TARGET + EMI, regions::on_target as _),
        (abi::DATA_OP + EMI, operations::on_data_op as _),
        (abi::SUBMIT + EMI, operations::on_submit as _),
    ];
    let mut held = 0;
    for (event, callback) in callbacks {
        // SAFETY: each callback has its event's type.
        if call_out(|| unsafe { set(event, callback as Function) }) <= abi::SET_NEVER {
            return held;
        }
        // The runtime calls no plain callback while the EMI one is set, so we stand in for both.
        held |= 1 << event | 1 << event >> EMI;
    }
    HAS_DEVICE_CALLBACKS.store(true, Relaxed);
    held
}

fn finalize() {
    devices::retire();
    // Only now is it certain that libomptarget has had its chance to connect.
    let is_libomptarget = |own: &Loaded| own.path.to_string_lossy().contains("libomptarget.so");
    if devices::were_seen() || Loaded::find(&is_libomptarget).is_none() {
        return;
    }
    let cause = if !HAS_DEVICE_CALLBACKS.load(Relaxed) {
        // The plugin's records are all that such a runtime can give.
        if devices::any_reports_itself() {
            return;
        }
        "this OpenMP runtime has no device callbacks for tools; LLVM 18 and later have them"
    } else if tool::start_tool_of("libomp.so".as_ref()).is_none() {
        "libomptarget reports to tools only if it can open plain libomp.so; add the folder with that \
         link to LD_LIBRARY_PATH"
    } else {
        return;
    };
    settings::warn(tool::LIST, format_args!("no construct was seen: {cause}"));
}
