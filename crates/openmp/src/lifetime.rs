//! The runtime in the life of its process: libraries that come and go, forks, and the exit.
//! docs/architecture.md has the order of events.

use std::cell::Cell;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use offload_support::loaded::Loaded;
use offload_support::process::{ForkHandlers, uncancellable};
use offload_support::settings::{say, variable};
use offload_support::sync::holds_lock;
use offload_sys::binary::{self, Target};

use crate::devices::Start;
use crate::hardware::Vendor;
use crate::settings::{Policy, policy};
use crate::{devices, exit, info, label, library};

/// Comes before the runtime's first work for the program.
pub fn start() {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    static FORK: ForkHandlers = ForkHandlers::new(before_fork, in_parent, in_child);
    if !HAS_STARTED.load(Relaxed) && !HAS_STARTED.swap(true, Relaxed) {
        uncancellable(sign_receipt);
        info::read_setting();
        FORK.install();
    }
}

/// Shows `offload run` that its command got this runtime. On another machine the file is missing.
fn sign_receipt() {
    if let Some(path) = variable(c"OFFLOAD_RUN_RECEIPT")
        && let Ok(mut receipt) = std::fs::File::options().append(true).open(path)
    {
        let program = std::env::current_exe().unwrap_or_default();
        let _ = receipt.write_all(format!("{}\n", program.display()).as_bytes());
    }
}

/// # Safety
///
/// As for [`library::register`].
pub unsafe fn register(id: usize, images: &[&[u8]], entries: &[u8]) -> Result<()> {
    start();
    offload_ompt::prepare();
    exit::watch_main_thread();
    // SAFETY: passed on to the caller.
    let library = unsafe { library::register(id, images, entries) };
    let library = library.context("reading the program's device code")?;
    Loaded::holding(id).map_or(Ok(()), |holder| {
        start_drivers_early(library.targets(), &holder)
    })
}

/// A library is closed, or the exit has come to the library's own handler.
pub fn unregister(id: usize) {
    // A signal handler may have interrupted this very thread under one of our locks.
    let Some(library) = (!holds_lock()).then(|| library::unregister(id)).flatten() else {
        return;
    };
    if library.is_open() {
        // The loader runs the destructors of the images on the host.
        return devices::run_destructors(&library);
    }
    for device in devices::known() {
        (device.unload(&library)).unwrap_or_else(|error| say(error.context("unloading an image")));
    }
    if library::all().is_empty() {
        offload_ompt::finalize_devices();
    }
}

/// A GPU's driver ends in an exit handler that it adds as it starts, and handlers run from the last to
/// the first. So a driver starts now, before the constructors whose destructors may need it. But a driver
/// that has started is lost to a forked child, so in a program that forks it waits for its first use.
fn start_drivers_early<'a>(
    targets: impl Iterator<Item = &'a Target>,
    holder: &Loaded,
) -> Result<()> {
    let targets = targets.filter(|target| !target.is_bitcode && policy() != Policy::Disabled);
    let vendors = Vec::from_iter(targets.filter_map(|target| Vendor::of_triple(&target.triple)));
    if vendors.is_empty() || may_fork(holder) {
        return Ok(());
    }
    (vendors.into_iter()).try_for_each(|vendor| devices::start_driver(vendor, Start::Early))
}

/// `holder` has the device code. If that is the program, the libraries beside it do not count: those of
/// MPI can fork, yet their users hardly do. If it is a library, any other may be its host's interpreter.
fn may_fork(holder: &Loaded) -> bool {
    let calls_fork = |loaded: &Loaded| loaded.imports_any(&["fork", "daemon", "forkpty"]);
    match holder.is_program() {
        true => calls_fork(holder),
        false => Loaded::all().iter().any(calls_fork),
    }
}

/// The exit handlers that are added before the program itself starts run after even its destructor
/// functions. So the drivers for the program's own images start as this library is loaded.
#[unsafe(link_section = ".init_array")]
#[used]
static START_PROGRAMS_DRIVERS: extern "C" fn() = {
    extern "C" fn start() {
        let Some(program) = Loaded::find(&Loaded::is_program) else {
            return;
        };
        let targets = program.with_file(|file| {
            binary::targets_in(file.section_by_name(".llvm.offloading")?.data().ok()?).ok()
        });
        // An error comes again, and is told, when the program looks for devices.
        let _ = start_drivers_early(targets.iter().flatten(), &program);
    }
    start
};

/// Gives the runtime's locks back after a fork, and is told whether it is in the child.
type Unlock = Box<dyn FnOnce(bool)>;

thread_local!(static FORK_LOCKS: ManuallyDrop<Cell<Option<Unlock>>> = const { ManuallyDrop::new(Cell::new(None)) });

/// No foreign code runs under our locks, so each is soon free. A fork from a signal handler that has
/// interrupted this thread under one does without them.
extern "C" fn before_fork() {
    if holds_lock() {
        return;
    }
    let adding = devices::lock_for_fork();
    let devices = Vec::from_iter(devices::known().map(|device| device.lock_for_fork()));
    let others = (adding, library::lock_for_fork(), label::lock_for_fork());
    let unlock = move |is_child| {
        devices.into_iter().for_each(|unlock| unlock(is_child));
        drop(others);
    };
    FORK_LOCKS.with(|locks| locks.set(Some(Box::new(unlock))));
}

fn unlock(is_child: bool) {
    if let Some(unlock) = FORK_LOCKS.with(|locks| locks.take()) {
        unlock(is_child);
    }
}

extern "C" fn in_parent() {
    unlock(false);
}

/// The child's next construct finds its device not ready, and inherits that device if it can.
extern "C" fn in_child() {
    unlock(true);
    library::invalidate();
}
