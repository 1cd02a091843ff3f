//! Routines about the devices themselves.

use std::ffi::{CStr, c_char};
use std::ptr;

use super::{routine, status};
use crate::devices::{self, INVALID_DEVICE};
use crate::diagnostics::say;
use crate::label::Label;
use crate::workspace::Workspace;
use crate::{info, lifetime};

const HOST_UID: &CStr = c"HOST";

/// The count of devices is also the host's number.
fn count() -> i32 {
    lifetime::start();
    devices::count() as i32
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> i32 {
    count()
}

/// libomp's own `omp_get_num_devices` asks for this name.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> i32 {
    count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> i32 {
    count()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(number: i32) -> *const c_char {
    // This routine alone answers for `omp_invalid_device`, with null.
    if number == INVALID_DEVICE {
        return ptr::null();
    }
    match routine("omp_get_uid_from_device", || {
        devices::as_it_is(number.into())
    }) {
        Some(Some(device)) => device.hardware.uid.as_ptr(),
        Some(None) => HOST_UID.as_ptr(),
        None => ptr::null(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> i32 {
    // SAFETY: it is a C string.
    let uid = (!uid.is_null()).then(|| unsafe { CStr::from_ptr(uid) });
    if uid == Some(HOST_UID) {
        return count();
    }
    let device = devices::all().find(|device| uid == Some(&device.hardware.uid));
    device.map_or(INVALID_DEVICE, |device| device.number())
}

/// What libomp calls for `omp_pause_resource` and `omp_pause_resource_all`.
#[unsafe(no_mangle)]
extern "C" fn tgt_pause_resource(kind: i32, number: i32) -> i32 {
    const HARD: i32 = 2;
    const ALL_DEVICES: i32 = -11;
    status(routine("omp_pause_resource", || {
        let devices = match number {
            ALL_DEVICES => Vec::from_iter(devices::all()),
            _ => Vec::from_iter(devices::as_it_is(number.into())?),
        };
        devices.iter().try_for_each(|device| {
            Workspace::discard(device);
            device.pause(kind == HARD)
        })
    }))
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    devices::want_all();
    for number in 0..count() {
        routine("__tgt_init_all_rtls", || devices::ready(number));
    }
}

/// Returns whether there is such a device.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: i64) -> i32 {
    let device = devices::all().nth(number as usize);
    device.map(|device| say(&device.hardware)).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(topics: u32) {
    info::set_topics(topics);
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    for device in devices::all() {
        info::print_table(device.number(), &device.table.summaries(), Label::default());
    }
}
