use std::ffi::{c_char, c_void};

use super::binary;
use super::boundary::{Out, OutStruct, guard, is_null, string};
use crate::abi::{self, *};
use crate::error::error;
use crate::runtime::{self, Device, Property};

/// Starts the runtime, which devices need; pools, profilers and binaries do not. Starts are
/// counted. The first looks for devices, and each is opened at its first use. A backend with no
/// driver or device is no error: `offload_backend_info` says why.
#[unsafe(no_mangle)]
pub extern "C" fn offload_runtime_start() -> offload_status_t {
    guard(|| {
        runtime::start(&Default::default());
        Ok(())
    })
}

/// As `offload_runtime_start`, but it loads no driver except for the backends in a list such as
/// "cuda,host" or "-hip". A later start adds those that it wants, and their devices take their
/// places in the list.
///
/// Errors: NOT_FOUND for a name that no backend has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_runtime_start_backends(list: *const c_char) -> offload_status_t {
    guard(|| runtime::start_backends(&unsafe { string(list, "list") }?.to_string_lossy()))
}

/// Sets how many host devices a first start makes from now on, unless OFFLOAD_HOST_DEVICES says.
/// The count is from 1, the default, to 64.
#[unsafe(no_mangle)]
pub extern "C" fn offload_runtime_set_host_devices(count: usize) -> offload_status_t {
    guard(|| runtime::Runtime::set_host_devices(count))
}

/// Undoes one start. The last waits for queued work and for other threads' calls, and destroys the
/// devices with all their streams, events, modules and memory. No backend is called after that. A
/// process may exit without it.
///
/// From a callback, kernel, host function, or a host image's constructor or destructor, it cannot
/// wait for the call that it is in. It makes the handles stale, and the rest follows when that call
/// returns.
///
/// Errors: NOT_STARTED.
#[unsafe(no_mangle)]
pub extern "C" fn offload_runtime_stop() -> offload_status_t {
    guard(runtime::stop)
}

/// Lists up to `capacity` devices, the best first: those of registered backends, then GPUs, then
/// the host. `count` gets the number of all of them.
///
/// Errors: NOT_STARTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_list(
    devices: *mut offload_device_t,
    capacity: usize,
    count: *mut usize,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { Out::new(count, "count") }?;
        if devices.is_null() && capacity != 0 {
            return Err(is_null("devices"));
        }
        let all = runtime::devices()?;
        for (index, &device) in all.iter().take(capacity).enumerate() {
            unsafe { devices.add(index).write(device.into()) };
        }
        out.set(all.len())
    })
}

/// Gives the best device that can run an image of `binary`, and the index of that image.
///
/// Errors: NOT_STARTED; NOT_FOUND, with what the binary has and what each device needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_select(
    binary: offload_binary_t,
    device: *mut offload_device_t,
    index: *mut usize,
) -> offload_status_t {
    guard(|| {
        let (device, index) = unsafe { (Out::new(device, "device")?, Out::new(index, "index")?) };
        let (best, image) = runtime::select(&binary::pin(binary)?.binary)?;
        device.set(best.into()).and(index.set(image))
    })
}

/// Describes a device, without opening it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_info(
    device: offload_device_t,
    info: *mut offload_device_info_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(info, "info") }?;
        let info = Device::from(device).info()?;
        let [backend, name, triple, arch] = info.c_strings.each_ref().map(|text| text.as_ptr());
        let properties = &info.properties;
        out.set(offload_device_info_t {
            backend,
            name,
            triple,
            arch,
            number: info.number,
            ordinal: properties.ordinal,
            total_memory: properties.total_memory,
            max_shared_memory: properties.max_shared_memory,
            alignment: properties.alignment,
            compute_units: properties.compute_units,
            warp_size: properties.warp_size,
            max_grid: properties.max_grid,
            max_block: properties.max_block,
            max_threads_per_block: properties.max_threads_per_block,
            max_threads_per_unit: properties.max_threads_per_unit,
            uuid: properties.uuid,
            reaches_pageable_memory: properties.reaches_pageable_memory.into(),
            ..abi::blank()
        })
    })
}

/// Reads one of `OFFLOAD_PROPERTY_*`.
///
/// Errors: those of a device; UNSUPPORTED for one that the device or this release lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_property(
    device: offload_device_t,
    key: u32,
    value: *mut u64,
) -> offload_status_t {
    guard(|| {
        unsafe { Out::new(value, "value") }?.set(Device::from(device).property(property(key)?)?)
    })
}

/// Sets a property. A limit is the device's, and so holds for the program's own kernels too.
///
/// Errors: as `offload_device_property`; INVALID_ARGUMENT for one that cannot be set.
#[unsafe(no_mangle)]
pub extern "C" fn offload_device_set_property(
    device: offload_device_t,
    key: u32,
    value: u64,
) -> offload_status_t {
    guard(|| Device::from(device).set_property(property(key)?, value))
}

fn property(key: u32) -> crate::Result<Property> {
    let known = Property::ALL.iter().find(|&&known| known as u32 == key);
    known
        .copied()
        .ok_or_else(|| error!(Unsupported, "this release has no property {key}"))
}

/// Gives the device's pools, whose resources are `offload_stream_t` and `offload_event_t`. They
/// have no bound, and belong to the device. Either pointer may be null.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_pools(
    device: offload_device_t,
    streams: *mut offload_pool_t,
    events: *mut offload_pool_t,
) -> offload_status_t {
    guard(|| unsafe {
        let pools = Device::from(device).pools()?;
        Out::optional(streams)(pools.0.into());
        Out::optional(events)(pools.1.into());
        Ok(())
    })
}

/// Gives the driver's own handle: a `CUcontext`, HIP's device number, or else null. It lasts as
/// long as the device, and the caller must not destroy it.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_device_native(
    device: offload_device_t,
    native: *mut *mut c_void,
) -> offload_status_t {
    guard(|| unsafe { Out::new(native, "native") }?.set(Device::from(device).native()? as _))
}

/// Synchronises each of the device's streams, whoever holds it.
///
/// Errors: as `offload_stream_synchronize`.
#[unsafe(no_mangle)]
pub extern "C" fn offload_device_synchronize(device: offload_device_t) -> offload_status_t {
    guard(|| Device::from(device).synchronize())
}
