//! The sanitizer in the life of the program's process: its start, the host's faults, forks and the exit.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use offload_support::process::{ForkHandlers, Origin};
use offload_support::sync::holds_lock;
use offload_sys::ffi::offload_backend_t;

use crate::backend;
use crate::block::Purpose;
use crate::device::Device;
use crate::diagnosis::{self, Deed};
use crate::finding::{Finding, Role};
use crate::memory::{self, FindDeclared, Memory};
use crate::place::Site;
use crate::signal::{self, Context, Previous};

/// What the sanitizer needs of the runtime that it is a part of.
pub struct Runtime {
    pub device_count: usize,
    pub find_declared: FindDeclared,
    /// Ends the program after a finding that it cannot go on from.
    pub end: fn(status: i32) -> !,
}

struct Process {
    devices: Vec<Device>,
    origin: Origin,
    end: fn(status: i32) -> !,
    on_fault: Previous,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static PROCESS: OnceLock<Result<Process>> = OnceLock::new();

/// Whether the runtime is to tell the sanitizer what it does.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Gives the backend, for the runtime to register. A worker starts at its device's first use.
pub fn start(runtime: Runtime) -> Result<offload_backend_t> {
    static FORK: ForkHandlers = ForkHandlers::in_child(leave_workers);
    let process = PROCESS.get_or_init(|| {
        let memory = memory::start(runtime.device_count, runtime.find_declared)?;
        Ok(Process {
            devices: Vec::from_iter(
                (0..runtime.device_count).map(|number| Device::new(memory, number)),
            ),
            origin: Origin::here(),
            end: runtime.end,
            on_fault: signal::handle(libc::SIGSEGV, on_fault),
        })
    });
    let process = process
        .as_ref()
        .map_err(|error| anyhow::anyhow!("{error:#}"))?;
    FORK.install();
    IS_ON.store(true, Relaxed);
    Ok(backend::table(&process.devices))
}

/// Comes after the last of the program's destructors.
pub fn finish() {
    // A signal handler may have started the exit while this thread held a lock.
    if let Some(process) = process().filter(|own| own.origin.is_here() && !holds_lock()) {
        for device in &process.devices {
            leftovers(device.memory, device.number).for_each(|finding| _ = finding.tell());
            device.stop();
        }
    }
}

fn process() -> Option<&'static Process> {
    PROCESS.get()?.as_ref().ok()
}

/// One finding for each item that has left mappings behind.
fn leftovers(memory: &Memory, device: usize) -> impl Iterator<Item = Finding> {
    let heap = memory.heap(device);
    let (mut findings, mut indices) = (Vec::<Finding>::new(), HashMap::new());
    for block in heap
        .all_live()
        .filter(|block| block.purpose == Purpose::Mapping)
    {
        let index = *indices
            .entry((block.variable, block.made))
            .or_insert(findings.len());
        match findings.get_mut(index) {
            Some(finding) => finding.count += 1,
            None => findings.push(diagnosis::never_unmapped(block)),
        }
    }
    findings.into_iter()
}

/// A worker ends when its channel is closed, so a forked child must not keep that open.
extern "C" fn leave_workers() {
    process()
        .into_iter()
        .flat_map(|process| &process.devices)
        .for_each(Device::leave_worker);
}

/// A fault at a device address comes from the program's own code or from a copy, with none of our
/// locks held. So the handler may lock and allocate.
extern "C" fn on_fault(number: c_int, info: &libc::siginfo_t, context: &mut Context) {
    let Some(process) = process() else { return };
    let address = signal::address_of(info);
    let words = if context.is_write() {
        "the host writes"
    } else {
        "the host reads"
    };
    let deed = Deed::new(words, address..address.saturating_add(1));
    let finding = (memory::get().filter(|_| info.si_code > 0 && process.origin.is_here()))
        .and_then(|memory| {
            memory.with_block_near(address, |block, _| {
                diagnosis::device_pointer_on_host(&deed, block)
            })
        });
    if finding.is_some_and(|finding| {
        finding
            .at(Role::Statement, Site::Host(context.instruction))
            .tell()
    }) {
        (process.end)(libc::EXIT_FAILURE);
    }
    process.on_fault.call(number, info, context);
}
