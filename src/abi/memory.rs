use std::ffi::c_void;

use super::{offload_device_t, offload_stream_t};

/// Memory on the device.
pub const OFFLOAD_MEMORY_DEVICE: u32 = 0;
/// Memory on the host, locked so that copies are asynchronous.
pub const OFFLOAD_MEMORY_PINNED: u32 = 1;
/// Memory at one address for both, which the driver moves on demand. It is never cached.
pub const OFFLOAD_MEMORY_MANAGED: u32 = 2;

/// From host memory to the device.
pub const OFFLOAD_COPY_TO_DEVICE: u32 = 1;
/// From the device to host memory.
pub const OFFLOAD_COPY_TO_HOST: u32 = 2;
/// From the device to itself.
pub const OFFLOAD_COPY_ON_DEVICE: u32 = 3;
/// In records only: from another device.
pub const OFFLOAD_COPY_PEER: u32 = 4;

/// For `offload_memory_free`: any stream, those that the program made with the driver included.
pub const OFFLOAD_ANY_STREAM: offload_stream_t = 1 as offload_stream_t;

/// How to allocate.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_alloc_options_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// One of `OFFLOAD_MEMORY_*`.
    pub kind: u32,
    /// 0 or `OFFLOAD_FLAG_IMPLICIT`.
    pub flags: u32,
    /// A power of two, or 0 for the device's own.
    pub alignment: usize,
    /// If set, the block may be one that was freed on this stream and is still in use there. So
    /// only work queued on this stream may touch it, until the stream has been synchronised.
    pub stream: offload_stream_t,
    /// The host data that the block stands for, to tell profilers.
    pub host_pointer: *const c_void,
}

/// The block that holds some address.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_memory_info_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// The device that it was allocated or pinned for.
    pub device: offload_device_t,
    /// Its start.
    pub block: *mut c_void,
    /// Its size.
    pub size: usize,
    /// One of `OFFLOAD_MEMORY_*`.
    pub kind: u32,
    /// Zero.
    pub reserved: u32,
    /// Its start as kernels know it. That is `block`, except for some GPUs' view of memory from
    /// `offload_memory_pin`. A backend may leave it null for `block`.
    pub device_address: *mut c_void,
}

/// A copy of rows that lie apart: `depth` slices, each of `height` rows, each of `width` bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_strided_copy_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// Where the first row goes.
    pub to: *mut c_void,
    /// Where it comes from.
    pub from: *const c_void,
    /// Bytes in a row.
    pub width: usize,
    /// Rows in a slice; 0 means 1.
    pub height: usize,
    /// Slices; 0 means 1.
    pub depth: usize,
    /// At `to`, bytes from the start of a row to that of the next; 0 for no gap.
    pub to_row_pitch: usize,
    /// The same for slices.
    pub to_slice_pitch: usize,
    /// At `from`, bytes from the start of a row to that of the next; 0 for no gap.
    pub from_row_pitch: usize,
    /// The same for slices.
    pub from_slice_pitch: usize,
    /// One of `OFFLOAD_COPY_*`.
    pub direction: u32,
    /// A set of `OFFLOAD_FLAG_*`.
    pub flags: u32,
}

/// A device's memory counters, over all kinds of memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_memory_stats_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// Blocks that are allocated and not freed.
    pub blocks_in_use: usize,
    /// The bytes that were asked for in them.
    pub bytes_in_use: usize,
    /// Bytes in freed blocks that are kept.
    pub bytes_cached: usize,
    /// The most bytes that are ever kept.
    pub budget: usize,
    /// Allocations that the cache served.
    pub hits: u64,
    /// Allocations that the driver served.
    pub misses: u64,
}
