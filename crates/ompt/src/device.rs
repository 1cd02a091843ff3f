//! The devices that the tool knows of, from `device_initialize` to `device_finalize`.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::*};

use offload_support::process::PerProcess;
use offload_support::sync::Mutex;

use crate::abi::{Function, Lookup};
use crate::callbacks::{self, Text, has_tool};
use crate::once::{Gate, List};
use crate::trace::{self, Trace};

pub struct Device {
    /// OpenMP's number.
    pub number: i32,
    pub(crate) trace: &'static Trace,
    is_open: AtomicBool,
    opening: Gate,
    /// Those that the tool has yet to see unloaded.
    modules: PerProcess<Mutex<Vec<u64>>>,
}

static DEVICES: List<Device> = List::new();
static RUNTIMES_LOOKUP: OnceLock<Lookup> = OnceLock::new();

impl Device {
    /// The one device of that number. `processors` is 0 if that is not known.
    pub fn of(number: i32, processors: u32) -> &'static Self {
        let make = || Self {
            number,
            trace: Trace::of(number, processors),
            is_open: false.into(),
            opening: Gate::new(),
            modules: PerProcess::new(),
        };
        DEVICES.find_or_add(|device| device.number == number, make)
    }

    /// Tells the tool of the device, unless the device is open. The entry points that we lack come
    /// from `runtimes_lookup`.
    pub fn open(&self, kind: Text, documentation: Text, runtimes_lookup: Option<Lookup>) {
        self.opening.pass(|| {
            runtimes_lookup.map(|lookup| RUNTIMES_LOOKUP.set(lookup));
            self.trace.reopen();
            self.is_open.store(true, Release);
            let handle = self.trace as *const Trace as usize;
            callbacks::device_initialize(self.number, kind, handle, Some(lookup), documentation);
        });
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }

    /// Hands the tool the device's last records, and finalises the device.
    pub fn close(&self) {
        if self.is_open.swap(false, AcqRel) {
            self.trace.close();
            let modules = std::mem::take(&mut *self.modules.get().lock());
            for module in modules {
                callbacks::device_unload(self.number, module);
            }
            callbacks::device_finalize(self.number);
            self.opening.reset();
        }
    }

    pub(crate) fn tell_load(&self, module: u64, image: usize, size: usize) {
        self.modules.get().lock().push(module);
        let (no_offset, unknown) = (-1, usize::MAX);
        let number = self.number;
        callbacks::device_load(
            number,
            Text::NONE,
            no_offset,
            unknown,
            size,
            image,
            unknown,
            module,
        );
    }

    pub(crate) fn tell_unload(&self, module: u64) {
        self.modules.get().lock().retain(|&other| other != module);
        callbacks::device_unload(self.number, module);
    }
}

/// Closes every device. A library that comes later has its devices initialised anew.
pub fn finalize_devices() {
    if has_tool() {
        DEVICES.iter().for_each(Device::close);
    }
}

unsafe extern "C" fn lookup(name: *const c_char) -> Function {
    // SAFETY: the tool passes a C string.
    unsafe {
        let runtimes = || RUNTIMES_LOOKUP.get().map_or(0, |lookup| lookup(name));
        trace::entry_point(CStr::from_ptr(name)).unwrap_or_else(runtimes)
    }
}
