//! The part of `offload.h` that the runtime uses. The header has the comments.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

pub type offload_status_t = i32;
/// Any handle. The library's are numbers, and never null.
pub type handle_t = usize;

pub const OFFLOAD_OK: offload_status_t = 0;
pub const OFFLOAD_ERROR_NOT_FOUND: offload_status_t = 11;
pub const OFFLOAD_ERROR_DEVICE_LOST: offload_status_t = 14;
pub const OFFLOAD_ERROR_FORKED: offload_status_t = 15;

pub const OFFLOAD_ANY_STREAM: handle_t = 1;
pub const OFFLOAD_IMAGE_BITCODE: u32 = 2;
pub const OFFLOAD_PRODUCER_UNKNOWN: u32 = 0;
pub const OFFLOAD_PRODUCER_OPENMP: u32 = 1;

/// A struct with its size set and all else zero, as the header asks.
macro_rules! blank_by_default {
    ($($type:ty),+) => { $(
        impl Default for $type {
            #[inline]
            fn default() -> Self {
                // SAFETY: its fields are numbers, raw pointers and optional function pointers.
                Self { struct_size: size_of::<Self>(), ..unsafe { std::mem::zeroed() } }
            }
        }
    )+ };
}

blank_by_default!(
    offload_alloc_options_t,
    offload_device_info_t,
    offload_entry_t,
    offload_image_info_t,
    offload_launch_t,
    offload_backend_info_t,
    offload_kernel_info_t,
    offload_location_t,
    offload_memory_info_t,
    offload_profiler_config_t,
    offload_record_t,
    offload_strided_copy_t
);

#[repr(C)]
pub struct offload_image_info_t {
    pub struct_size: usize,
    pub kind: u32,
    pub producer: u32,
    pub triple: *const c_char,
    pub arch: *const c_char,
    pub size: usize,
    pub strings: *const c_void,
    pub string_count: usize,
    pub flags: u32,
    pub is_compressed: u32,
}

#[repr(C)]
pub struct offload_entry_t {
    pub struct_size: usize,
    pub stride: usize,
    pub address: usize,
    pub name: *const c_char,
    pub size: u64,
    pub data: u64,
    pub flags: u32,
    pub producer: u32,
}

#[repr(C)]
pub struct offload_device_info_t {
    pub struct_size: usize,
    pub backend: *const c_char,
    pub name: *const c_char,
    pub triple: *const c_char,
    pub arch: *const c_char,
    pub number: i32,
    pub ordinal: u32,
    pub total_memory: u64,
    pub max_shared_memory: usize,
    pub alignment: usize,
    pub compute_units: u32,
    pub warp_size: u32,
    pub max_grid: [u32; 3],
    pub max_block: [u32; 3],
    pub max_threads_per_block: u32,
    pub max_threads_per_unit: u32,
}

#[repr(C)]
pub struct offload_alloc_options_t {
    pub struct_size: usize,
    pub kind: u32,
    pub flags: u32,
    pub alignment: usize,
    pub stream: handle_t,
    pub host_pointer: usize,
}

#[repr(C)]
pub struct offload_launch_t {
    pub struct_size: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: usize,
    pub arguments: *const *const usize,
    pub argument_sizes: *const usize,
    pub argument_count: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct offload_backend_info_t {
    pub struct_size: usize,
    pub name: *const c_char,
    pub device_count: usize,
    pub reason: *const c_char,
}

#[repr(C)]
pub struct offload_kernel_info_t {
    pub struct_size: usize,
    pub static_shared_memory: usize,
    pub max_threads_per_block: u32,
    pub reserved: u32,
}

#[repr(C)]
pub struct offload_memory_info_t {
    pub struct_size: usize,
    pub device: handle_t,
    pub block: usize,
    pub size: usize,
    pub kind: u32,
    pub reserved: u32,
}

#[repr(C)]
pub struct offload_strided_copy_t {
    pub struct_size: usize,
    pub to: usize,
    pub from: usize,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub to_row_pitch: usize,
    pub to_slice_pitch: usize,
    pub from_row_pitch: usize,
    pub from_slice_pitch: usize,
    pub direction: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct offload_location_t {
    pub struct_size: usize,
    pub file: *const c_char,
    pub function: *const c_char,
    pub variable: *const c_char,
    pub code: usize,
    pub line: u32,
    pub reserved: u32,
    pub range: u64,
}

#[repr(C)]
pub struct offload_record_t {
    pub struct_size: usize,
    pub kind: u32,
    pub flags: u32,
    pub status: offload_status_t,
    pub timing: u32,
    pub device: i32,
    pub thread: u32,
    pub stream: u64,
    pub correlation: u64,
    pub queued_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub name: *const c_char,
    pub address: usize,
    pub source: usize,
    pub size: u64,
    pub direction: u32,
    pub peer_device: i32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub clock_slope: f64,
    pub clock_offset: f64,
    pub memory_kind: u32,
    pub reserved: u32,
    pub range: u64,
    pub location: *const offload_location_t,
    pub uncertainty_ns: u64,
}

#[repr(C)]
pub struct offload_profiler_config_t {
    pub struct_size: usize,
    pub user: usize,
    pub kinds: u32,
    pub flags: u32,
    pub on_begin: Option<extern "C" fn(usize, &offload_record_t, &mut *mut c_void)>,
    pub on_record: Option<unsafe extern "C" fn(usize, &offload_record_t, *mut c_void)>,
    pub on_flush: Option<extern "C" fn(usize)>,
    pub on_detach: Option<extern "C" fn(usize)>,
}

// A function is `safe` if it takes only handles, which the library checks, and references.
unsafe extern "C" {
    pub safe fn offload_last_error() -> *const c_char;

    pub safe fn pool_acquire(pool: handle_t, resource: &mut handle_t) -> offload_status_t;
    pub safe fn pool_release(pool: handle_t, resource: handle_t) -> offload_status_t;

    pub safe fn profiler_attach(
        config: &offload_profiler_config_t,
        profiler: Option<&mut handle_t>,
    ) -> offload_status_t;
    pub safe fn profiler_wanted(kinds: u32) -> bool;
    pub fn profiler_begin(record: &mut offload_record_t) -> offload_status_t;
    pub fn profiler_end(record: &offload_record_t) -> offload_status_t;
    pub fn profiler_report(record: &offload_record_t) -> offload_status_t;
    pub fn profiler_set_location(
        location: *const offload_location_t,
        previous: Option<&mut *const offload_location_t>,
    ) -> offload_status_t;

    pub fn binary_parse(bytes: *const u8, size: usize, binary: &mut handle_t) -> offload_status_t;
    pub safe fn binary_destroy(binary: handle_t) -> offload_status_t;
    pub safe fn binary_image_info(
        binary: handle_t,
        index: usize,
        info: &mut offload_image_info_t,
    ) -> offload_status_t;
    pub fn binary_select(
        binary: handle_t,
        triple: *const c_char,
        arch: *const c_char,
        index: &mut usize,
    ) -> offload_status_t;
    pub fn binary_entry_read(
        table: *const u8,
        size: usize,
        entry: &mut offload_entry_t,
    ) -> offload_status_t;

    pub fn offload_runtime_start_backends(list: *const c_char) -> offload_status_t;
    pub safe fn offload_backend_info(
        index: usize,
        info: &mut offload_backend_info_t,
    ) -> offload_status_t;
    pub safe fn offload_runtime_set_host_devices(count: usize) -> offload_status_t;
    pub fn offload_device_list(
        devices: *mut handle_t,
        capacity: usize,
        count: &mut usize,
    ) -> offload_status_t;
    pub safe fn offload_device_info(
        device: handle_t,
        info: &mut offload_device_info_t,
    ) -> offload_status_t;
    pub safe fn offload_device_pools(
        device: handle_t,
        streams: Option<&mut handle_t>,
        events: Option<&mut handle_t>,
    ) -> offload_status_t;
    pub safe fn offload_device_native(device: handle_t, native: &mut usize) -> offload_status_t;
    pub safe fn offload_device_property(
        device: handle_t,
        key: u32,
        value: &mut u64,
    ) -> offload_status_t;
    pub safe fn offload_device_set_property(
        device: handle_t,
        key: u32,
        value: u64,
    ) -> offload_status_t;

    pub safe fn offload_stream_query(stream: handle_t, is_done: &mut bool) -> offload_status_t;
    pub safe fn offload_stream_wait(stream: handle_t, event: handle_t) -> offload_status_t;
    pub safe fn offload_stream_native(stream: handle_t, native: &mut usize) -> offload_status_t;
    pub safe fn offload_event_record(event: handle_t, stream: handle_t) -> offload_status_t;
    pub safe fn offload_stream_synchronize(stream: handle_t) -> offload_status_t;

    pub safe fn offload_memory_alloc(
        device: handle_t,
        size: usize,
        options: &offload_alloc_options_t,
        block: &mut usize,
    ) -> offload_status_t;
    pub fn offload_memory_free(
        device: handle_t,
        block: usize,
        stream: handle_t,
    ) -> offload_status_t;
    pub fn offload_memory_pin(device: handle_t, start: usize, size: usize) -> offload_status_t;
    pub safe fn offload_memory_unpin(device: handle_t, start: usize) -> offload_status_t;
    pub safe fn offload_memory_find(
        address: usize,
        info: &mut offload_memory_info_t,
    ) -> offload_status_t;
    pub fn offload_memory_copy(
        stream: handle_t,
        to: usize,
        from: usize,
        size: usize,
        direction: u32,
        flags: u32,
    ) -> offload_status_t;
    pub fn offload_memory_copy_strided(
        stream: handle_t,
        copy: &offload_strided_copy_t,
    ) -> offload_status_t;
    pub fn offload_memory_copy_now(
        device: handle_t,
        to: usize,
        from: usize,
        size: usize,
        direction: u32,
        flags: u32,
    ) -> offload_status_t;
    pub fn offload_memory_copy_peer(
        stream: handle_t,
        to: usize,
        from_device: handle_t,
        from: usize,
        size: usize,
    ) -> offload_status_t;
    pub fn offload_memory_fill(
        stream: handle_t,
        to: usize,
        size: usize,
        pattern: *const u8,
        pattern_size: usize,
    ) -> offload_status_t;
    pub safe fn offload_memory_trim(device: handle_t, keep: usize) -> offload_status_t;

    pub fn offload_module_load(
        device: handle_t,
        bytes: *const u8,
        size: usize,
        module: &mut handle_t,
    ) -> offload_status_t;
    pub safe fn offload_module_unload(module: handle_t) -> offload_status_t;
    pub fn offload_module_kernel(
        module: handle_t,
        name: *const c_char,
        kernel: &mut handle_t,
    ) -> offload_status_t;
    pub fn offload_module_global(
        module: handle_t,
        name: *const c_char,
        address: &mut usize,
        size: Option<&mut usize>,
    ) -> offload_status_t;
    pub safe fn offload_kernel_info(
        kernel: handle_t,
        info: &mut offload_kernel_info_t,
    ) -> offload_status_t;
    pub fn offload_kernel_launch(
        stream: handle_t,
        kernel: handle_t,
        launch: &offload_launch_t,
    ) -> offload_status_t;
    pub fn offload_kernel_run(kernel: handle_t, launch: &offload_launch_t) -> offload_status_t;
}
