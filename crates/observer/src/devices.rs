//! libomptarget's devices.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offload_ompt::abi::Lookup;
use offload_ompt::callbacks::{self, Text};
use offload_ompt::device::Device;
use offload_ompt::once::List;
use offload_ompt::tool;
use offload_support::loaded::Loaded;
use offload_support::process::call_loader;
use offload_sys::ffi::{OFFLOAD_KIND_LOAD, OFFLOAD_KIND_OPENMP_DEVICE};
use offload_sys::profiler::{self, Record};

use crate::{cuda, kernel_names};

/// Who tells profilers of a device's work.
#[derive(Clone, Copy, PartialEq)]
pub enum Reporter {
    /// We do, with the host's times.
    Observer,
    /// We do, and this device of the library's times the kernels and copies.
    Cuda(offload_sys::Device),
    /// The device's plugin does. The regions are still ours to report.
    Plugin,
    /// The runtime does, regions included, and it has the next tool's trace.
    Runtime,
}

pub struct Observed {
    pub device: &'static Device,
    pub reporter: Reporter,
    pub is_gpu: bool,
    /// Its number in the records that we make.
    pub number: i32,
    /// The runtime has it open. The next tool's view of it may have ended earlier, at exit.
    is_live: AtomicBool,
}

static DEVICES: List<Observed> = List::new();

fn find_any(number: i32) -> Option<&'static Observed> {
    DEVICES.iter().find(|own| own.device.number == number)
}

/// The live device of OpenMP's number. The host is none, nor is a device that its runtime reports.
pub fn find(number: i32) -> Option<&'static Observed> {
    find_any(number).filter(|own| own.is_live.load(Relaxed) && own.reporter != Reporter::Runtime)
}

pub fn were_seen() -> bool {
    DEVICES.iter().next().is_some()
}

/// Whether a plugin reports the work of one of OpenMP's devices, which takes no OMPT.
pub fn any_reports_itself() -> bool {
    let found = AtomicBool::new(false);
    let _ = profiler::replay(OFFLOAD_KIND_OPENMP_DEVICE, |_| found.store(true, Relaxed));
    found.into_inner()
}

/// Ends the devices that are left when the tool is finalised.
pub fn retire() {
    if !tool::is_exiting() && DEVICES.iter().any(|own| own.reporter != Reporter::Runtime) {
        note_in_trace(
            c"offload: OpenMP ended its tools before the program ended, as a hard pause does; any \
              later work is missing",
        );
    }
    for own in DEVICES.iter() {
        own.is_live.store(false, Relaxed);
        if own.reporter == Reporter::Observer {
            profiler::remove_device(own.number);
        }
    }
}

/// Tells whoever reads the trace what it lacks. The report shows these marks first.
fn note_in_trace(text: &CStr) {
    profiler::mark(text);
}

/// Who has said that they report the device of OpenMP's number.
fn reporter_of(number: i32) -> Option<Reporter> {
    let found = OnceLock::new();
    let replayed = profiler::replay(OFFLOAD_KIND_OPENMP_DEVICE, |record| {
        if record.size == number as u64 {
            let _ = found.set(record.construct);
        }
    });
    match replayed.ok().and(found.get())? {
        0 => Some(Reporter::Plugin),
        _ => Some(Reporter::Runtime),
    }
}

/// With any tool, libomptarget 18 calls into its plugins at exit, after it has closed them. They are
/// kept loaded, or tracing would crash the program.
fn pin_plugins() {
    let mut pinned = Vec::new();
    while let Some(plugin) = Loaded::find(&|own| {
        own.path.to_string_lossy().contains("/libomptarget.rtl.") && !pinned.contains(&own.base)
    }) {
        pinned.push(plugin.base);
        let path = CString::new(plugin.path.into_os_string().into_vec()).unwrap_or_default();
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the library is loaded already, so none of its code runs.
        call_loader(|| unsafe { libc::dlopen(path.as_ptr(), flags) });
    }
}

fn introduce(openmp_number: i32, kind: Text) -> &'static Observed {
    pin_plugins();
    let kind = kind.get().unwrap_or(c"unknown").to_string_lossy();
    let is_gpu = kind.starts_with("sm_") || kind.starts_with("gfx");
    // SAFETY: the name is a valid one.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as u32;
    let processors = if is_gpu { 0 } else { cores };
    let (reporter, number, processors) = if let Some(reporter) = reporter_of(openmp_number) {
        (reporter, 0, processors)
    } else if let Some((device, info)) = kind.starts_with("sm_").then(cuda::open).flatten() {
        (Reporter::Cuda(device), info.number, info.compute_units)
    } else {
        let name = CString::new(format!("OpenMP device {openmp_number} ({kind})"));
        let number = profiler::add_device(&name.unwrap_or_default());
        if is_gpu {
            note_in_trace(
                c"offload: a GPU's kernels and copies were timed on the host, so their times are only \
                  those of queueing them; `offload run --trace` gives the device's own",
            );
        }
        (Reporter::Observer, number.unwrap_or(0), processors)
    };
    let make = || Observed {
        device: Device::of(openmp_number, processors),
        reporter,
        is_gpu,
        number,
        is_live: false.into(),
    };
    DEVICES.find_or_add(|own| own.device.number == openmp_number, make)
}

/// libomptarget closes its devices with its last library, and opens them again for the next.
pub extern "C" fn on_initialize(
    number: i32,
    kind: Text,
    handle: usize,
    lookup: Option<Lookup>,
    documentation: Text,
) {
    let own = find_any(number).unwrap_or_else(|| introduce(number, kind));
    own.is_live.store(true, Relaxed);
    if own.reporter == Reporter::Runtime {
        tool::leave_exit_to_runtime();
        callbacks::device_initialize(number, kind, handle, lookup, documentation);
    } else {
        own.device.open(kind, documentation, lookup);
    }
}

pub extern "C" fn on_finalize(number: i32) {
    match find(number) {
        Some(own) => {
            own.is_live.store(false, Relaxed);
            own.device.close();
        }
        None => _ = callbacks::device_finalize(number),
    }
}

pub extern "C" fn on_load(
    number: i32,
    file: Text,
    offset: i64,
    in_file: usize,
    size: usize,
    on_host: usize,
    on_device: usize,
    module: u64,
) {
    // The image may be that of a library which lies where a closed one did.
    kernel_names::expire();
    if let Some(own) = find(number).filter(|own| own.reporter != Reporter::Plugin) {
        let record = Record {
            kind: OFFLOAD_KIND_LOAD,
            device: own.number,
            address: on_host as _,
            size: size as u64,
            ..Record::default()
        };
        // SAFETY: the record has no name or location, and the library does not follow its address.
        unsafe { profiler::report(&record) };
    }
    callbacks::device_load(
        number, file, offset, in_file, size, on_host, on_device, module,
    );
}
