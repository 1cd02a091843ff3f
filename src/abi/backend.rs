use std::ffi::{c_char, c_void};

use super::{
    offload_device_info_t, offload_kernel_info_t, offload_launch_t, offload_memory_info_t,
    offload_status_t, offload_strided_copy_t,
};

/// A backend, and why it has no device if it has none. Its strings last until the last stop.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_backend_info_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// Its name.
    pub name: *const c_char,
    /// How many devices it has.
    pub device_count: usize,
    /// Why it has none; else empty.
    pub reason: *const c_char,
}

/// A third party's driver. The library checks arguments, and adds pools, cache and profiling.
///
/// Functions run on any thread, several at once, and must not use this library's devices. One
/// that fails has made and destroyed nothing. `OFFLOAD_ERROR_OUT_OF_MEMORY` makes the library
/// empty its cache, and `OFFLOAD_ERROR_DEVICE_LOST` ends the device's use. All but the optional
/// ones must be set; one that the driver cannot serve returns `OFFLOAD_ERROR_UNSUPPORTED`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_backend_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// Its name: letters, digits and underscores.
    pub name: *const c_char,
    /// Given to the next three functions. It must stay valid until the last stop.
    pub user: *mut c_void,
    /// How many devices there are.
    pub device_count: usize,
    /// Optional. Says why this thread's last call failed.
    pub last_error: Option<unsafe extern "C" fn(user: *mut c_void) -> *const c_char>,
    /// Describes a device: at least its name and triple. A limit left at 0 is no limit, and the
    /// alignment defaults to 16.
    pub device_info: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            ordinal: u32,
            info: *mut offload_device_info_t,
        ) -> offload_status_t,
    >,
    /// Readies a device at its first use. The other functions get what it puts in `device`.
    /// Other users wait for it, constructors too, so it should not call `dlopen` or `dlsym`.
    pub device_open: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            ordinal: u32,
            device: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Undoes `device_open`, after all that was made on the device is gone.
    pub device_close: Option<unsafe extern "C" fn(device: *mut c_void) -> offload_status_t>,
    /// Makes a stream.
    pub stream_create: Option<
        unsafe extern "C" fn(device: *mut c_void, stream: *mut *mut c_void) -> offload_status_t,
    >,
    /// Destroys a stream that is idle.
    pub stream_destroy:
        Option<unsafe extern "C" fn(device: *mut c_void, stream: *mut c_void) -> offload_status_t>,
    /// Waits for a stream. It returns an error of the stream's work, once.
    pub stream_synchronize:
        Option<unsafe extern "C" fn(device: *mut c_void, stream: *mut c_void) -> offload_status_t>,
    /// Says whether a stream's work is over.
    pub stream_query: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            is_done: *mut bool,
        ) -> offload_status_t,
    >,
    /// Holds a stream back until an event, of any of this backend's devices, is reached.
    pub stream_wait: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            event: *mut c_void,
        ) -> offload_status_t,
    >,
    /// Queues one call of `function(argument)`.
    pub stream_call: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            function: unsafe extern "C" fn(argument: *mut c_void),
            argument: *mut c_void,
        ) -> offload_status_t,
    >,
    /// Makes an event, which counts as reached. Only timed ones, and those that the program adopts,
    /// are given to `event_elapsed`.
    pub event_create: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            is_timed: bool,
            event: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Destroys an event, which may be pending.
    pub event_destroy:
        Option<unsafe extern "C" fn(device: *mut c_void, event: *mut c_void) -> offload_status_t>,
    /// Marks the present end of a stream. The event is not pending.
    pub event_record: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            event: *mut c_void,
            stream: *mut c_void,
        ) -> offload_status_t,
    >,
    /// Waits until an event is reached.
    pub event_synchronize:
        Option<unsafe extern "C" fn(device: *mut c_void, event: *mut c_void) -> offload_status_t>,
    /// Says whether an event has been reached.
    pub event_query: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            event: *mut c_void,
            is_done: *mut bool,
        ) -> offload_status_t,
    >,
    /// Optional. Gives the nanoseconds from one reached event to another, on the device's clock.
    pub event_elapsed: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            start: *mut c_void,
            end: *mut c_void,
            ns: *mut f64,
        ) -> offload_status_t,
    >,
    /// Allocates `size` bytes, never 0, of one of `OFFLOAD_MEMORY_*`.
    pub memory_alloc: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            kind: u32,
            size: usize,
            block: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Frees a block that no queued work touches.
    pub memory_free: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            kind: u32,
            block: *mut c_void,
        ) -> offload_status_t,
    >,
    /// Queues a copy of at least one byte, in one of the directions `OFFLOAD_COPY_*`.
    pub memory_copy: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            to: *mut c_void,
            from: *const c_void,
            size: usize,
            direction: u32,
        ) -> offload_status_t,
    >,
    /// Optional. Queues a copy from another of this backend's devices.
    pub memory_copy_peer: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            to: *mut c_void,
            from_device: *mut c_void,
            from: *const c_void,
            size: usize,
        ) -> offload_status_t,
    >,
    /// Queues `count` repeats of the low `pattern_size` bytes of `pattern`: 1, 2 or 4.
    pub memory_fill: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            to: *mut c_void,
            pattern: u32,
            pattern_size: usize,
            count: usize,
        ) -> offload_status_t,
    >,
    /// Loads a bare image that suits the device's triple. Its bytes are not aligned, and not kept.
    pub module_load: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            image: *const c_void,
            size: usize,
            module: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Unloads a module whose kernels are over.
    pub module_unload:
        Option<unsafe extern "C" fn(device: *mut c_void, module: *mut c_void) -> offload_status_t>,
    /// Finds a kernel, or returns `OFFLOAD_ERROR_NOT_FOUND`.
    pub module_kernel: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            module: *mut c_void,
            name: *const c_char,
            kernel: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Finds a global, or returns `OFFLOAD_ERROR_NOT_FOUND`.
    pub module_global: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            module: *mut c_void,
            name: *const c_char,
            address: *mut *mut c_void,
            size: *mut usize,
        ) -> offload_status_t,
    >,
    /// Queues a kernel, and copies its arguments. No side of the grid or block is 0.
    pub kernel_launch: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            kernel: *mut c_void,
            launch: *const offload_launch_t,
        ) -> offload_status_t,
    >,
    /// Optional. Why there is no device, if there is none.
    pub reason: *const c_char,
    /// Optional, in place of `module_load`: it is also told which of `OFFLOAD_IMAGE_*` the image is.
    pub module_load_kind: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            image: *const c_void,
            size: usize,
            kind: u32,
            module: *mut *mut c_void,
        ) -> offload_status_t,
    >,
    /// Optional. Gives a kernel's own limits. What it leaves at 0 is the device's, or not known.
    pub kernel_info: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            kernel: *mut c_void,
            info: *mut offload_kernel_info_t,
        ) -> offload_status_t,
    >,
    /// Optional, beside `event_elapsed`. Gives the nanoseconds on the device's clock at which the
    /// stream's last operation before a reached, timed event started and ended. If there was none,
    /// both are the time at which the event was reached.
    pub event_timestamps: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            event: *mut c_void,
            start_ns: *mut u64,
            end_ns: *mut u64,
        ) -> offload_status_t,
    >,
    /// Optional. Reads one of `OFFLOAD_PROPERTY_*`.
    pub device_property: Option<
        unsafe extern "C" fn(device: *mut c_void, key: u32, value: *mut u64) -> offload_status_t,
    >,
    /// Optional. Sets one.
    pub device_set_property:
        Option<unsafe extern "C" fn(device: *mut c_void, key: u32, value: u64) -> offload_status_t>,
    /// Optional. Pins host memory, of which this library has pinned no part.
    pub memory_pin: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            start: *mut c_void,
            size: usize,
        ) -> offload_status_t,
    >,
    /// Optional. Undoes `memory_pin`. No queued work touches the memory.
    pub memory_unpin:
        Option<unsafe extern "C" fn(device: *mut c_void, start: *mut c_void) -> offload_status_t>,
    /// Optional. Gives the start, size and kind of the device's block that holds `address`, or
    /// returns `OFFLOAD_ERROR_NOT_FOUND`. It is for blocks that did not come through this library.
    pub memory_find: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            address: *const c_void,
            info: *mut offload_memory_info_t,
        ) -> offload_status_t,
    >,
    /// Optional. Queues a strided copy, of which no side or pitch is 0. Without it each row is a copy.
    pub memory_copy_strided: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            stream: *mut c_void,
            copy: *const offload_strided_copy_t,
        ) -> offload_status_t,
    >,
}
