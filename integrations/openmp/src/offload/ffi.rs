//! The part of `offload.h` that the runtime uses. The header has the comments.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

pub type offload_status_t = i32;
/// Any handle. The library's are numbers, and never null.
pub type handle_t = usize;

pub const OFFLOAD_OK: offload_status_t = 0;
pub const OFFLOAD_ERROR_FORKED: offload_status_t = 15;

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
    offload_launch_t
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

// A function is `safe` if it takes only handles, which the library checks, and references.
unsafe extern "C" {
    pub safe fn offload_last_error() -> *const c_char;

    pub safe fn pool_acquire(pool: handle_t, resource: &mut handle_t) -> offload_status_t;
    pub safe fn pool_release(pool: handle_t, resource: handle_t) -> offload_status_t;

    pub fn binary_parse(bytes: *const u8, size: usize, binary: &mut handle_t) -> offload_status_t;
    pub safe fn binary_destroy(binary: handle_t) -> offload_status_t;
    pub safe fn binary_image_info(
        binary: handle_t,
        index: usize,
        info: &mut offload_image_info_t,
    ) -> offload_status_t;
    pub fn binary_entry_read(
        table: *const u8,
        size: usize,
        entry: &mut offload_entry_t,
    ) -> offload_status_t;

    pub safe fn offload_runtime_start() -> offload_status_t;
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
    pub fn offload_kernel_run(kernel: handle_t, launch: &offload_launch_t) -> offload_status_t;
}
