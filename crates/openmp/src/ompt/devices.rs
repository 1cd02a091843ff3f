//! The devices that the tool knows of.

use std::ffi::CString;

use parking_lot::RwLock;

use super::abi::Functions;
use super::trace::{Trace, trace_documentation, trace_lookup};
use crate::offload::profiler::{self, Record};
use crate::runtime;

#[derive(Clone, Copy)]
pub struct Device {
    /// Its number in records.
    own_number: i32,
    /// OpenMP's number.
    pub number: i32,
    pub is_gpu: bool,
    pub trace: Trace,
}

static DEVICES: RwLock<Vec<Device>> = RwLock::new(Vec::new());

/// By its number in records.
pub fn find(own_number: i32) -> Option<Device> {
    DEVICES
        .read()
        .iter()
        .copied()
        .find(|device| device.own_number == own_number)
}

/// A device is ready, or has loaded or unloaded an image.
pub fn tell(tool: &Functions, record: &Record) {
    let is_unload = record.kind == profiler::UNLOAD;
    let known = find(record.device);
    let device = known.or_else(|| (!is_unload).then(|| initialize(tool, record.device))?);
    let Some(Device { number, .. }) = device.filter(|_| record.status == 0) else {
        return;
    };
    let module = record.address as u64;
    if let (profiler::LOAD, Some(load)) = (record.kind, tool.device_load) {
        let (no_file, no_offset, no_address) = (0, -1, usize::MAX);
        load(
            number,
            no_file,
            no_offset,
            no_address,
            record.size as usize,
            record.code(),
            no_address,
            module,
        );
    } else if let (true, Some(unload)) = (is_unload, tool.device_unload) {
        unload(number, module);
    }
}

fn initialize(tool: &Functions, own_number: i32) -> Option<Device> {
    let found = runtime::devices()
        .iter()
        .find(|device| device.info.number == own_number)?;
    let (number, is_gpu) = (found.number, found.gpu.is_some());
    let device = Device {
        own_number,
        number,
        is_gpu,
        trace: Trace::new(number, found.info.compute_units)?,
    };
    DEVICES.write().push(device);
    if let Some(initialize) = tool.device_initialize {
        // Tools keep this string.
        let kind = CString::new(if is_gpu {
            &*found.info.arch
        } else {
            "generic-64bit"
        })
        .ok()?;
        initialize(
            number,
            kind.into_raw(),
            device.trace.handle(),
            trace_lookup,
            trace_documentation(),
        );
    }
    Some(device)
}

/// For when the last library has gone, since at exit the tool is finalised before we are. A library
/// that comes later has its devices initialised anew.
pub fn finalize_devices() {
    let devices = DEVICES.read().clone();
    for device in devices {
        if let Some(tool) = super::tool() {
            device.trace.close();
            DEVICES
                .write()
                .retain(|other| other.number != device.number);
            tool.device_finalize
                .inspect(|finalize| finalize(device.number));
        }
    }
}
