//! Routines about the devices themselves.

use std::ffi::{CStr, c_char};
use std::ptr;

use super::{routine, status};
use crate::compiler::Site;
use crate::diagnostics::say;
use crate::{info, runtime};

const HOST_UID: &CStr = c"HOST";
const INVALID_DEVICE: i32 = -2;

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> i32 {
    runtime::devices().len() as i32
}

/// libomp's own `omp_get_num_devices` asks for this name.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    runtime::devices().len() as i32
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> i32 {
    runtime::initial_device()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> i32 {
    runtime::initial_device()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(number: i32) -> *const c_char {
    match routine("omp_get_uid_from_device", || {
        runtime::device_as_it_is(number.into())
    }) {
        Some(Some(device)) => device.uid.as_ptr(),
        Some(None) => HOST_UID.as_ptr(),
        None => ptr::null(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> i32 {
    // SAFETY: it is a C string.
    let uid = (!uid.is_null()).then(|| unsafe { CStr::from_ptr(uid) });
    if uid == Some(HOST_UID) {
        return runtime::initial_device();
    }
    let device = runtime::devices()
        .iter()
        .find(|device| uid == Some(&device.uid));
    device.map_or(INVALID_DEVICE, |device| device.number)
}

/// What libomp calls for `omp_pause_resource` and `omp_pause_resource_all`.
#[unsafe(no_mangle)]
extern "C" fn tgt_pause_resource(kind: i32, number: i32) -> i32 {
    const HARD: i32 = 2;
    const ALL_DEVICES: i32 = -11;
    status(routine("omp_pause_resource", || {
        let devices = match number {
            ALL_DEVICES => runtime::devices(),
            _ => runtime::device_as_it_is(number.into())?.map_or(&[][..], std::slice::from_ref),
        };
        devices
            .iter()
            .try_for_each(|device| device.pause(kind == HARD))
    }))
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    for number in 0..runtime::initial_device() {
        routine("__tgt_init_all_rtls", || runtime::device(number));
    }
}

/// Returns whether there is such a device.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: i64) -> i32 {
    let device = runtime::devices().get(number as usize);
    device.map(say).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(topics: u32) {
    info::set_topics(topics);
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    for device in runtime::devices() {
        device.table.print(device.number, Site::default());
    }
}
