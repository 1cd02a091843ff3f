use std::ffi::c_char;

pub struct offload_device_s(());
/// A device. It, and all that is made on it, lasts until the runtime's last stop.
pub type offload_device_t = *mut offload_device_s;

/// What a device is. Its strings last as long as the device.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_device_info_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// "host", "cuda", "hip", or the name of a registered backend.
    pub backend: *const c_char,
    /// The product name.
    pub name: *const c_char,
    /// The triple of the images that it runs, such as "nvptx64-nvidia-cuda".
    pub triple: *const c_char,
    /// Its processor and features, such as "sm_90" or "gfx90a:sramecc+:xnack-"; or empty.
    pub arch: *const c_char,
    /// Its number in profilers' records.
    pub number: i32,
    /// Its number within its backend, as the driver counts.
    pub ordinal: u32,
    /// Bytes of device memory.
    pub total_memory: u64,
    /// The most shared memory, static and dynamic together, that a block can have.
    pub max_shared_memory: usize,
    /// The alignment that every block of memory has.
    pub alignment: usize,
    /// Multiprocessors, compute units or cores.
    pub compute_units: u32,
    /// Threads that run in step.
    pub warp_size: u32,
    /// The most blocks along each side of a grid.
    pub max_grid: [u32; 3],
    /// The most threads along each side of a block.
    pub max_block: [u32; 3],
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most threads that a compute unit holds at once, or 0 if that is not known.
    pub max_threads_per_unit: u32,
    /// What tells the GPU, or its MIG slice, from all others; zeros if the driver does not say.
    pub uuid: [u8; 16],
    /// 1 if its kernels can use all of the host's memory, even what is not pinned; else 0.
    pub reaches_pageable_memory: u32,
    /// Zero.
    pub reserved: u32,
}

/// Property: bytes of device memory that the driver can still give out.
pub const OFFLOAD_PROPERTY_FREE_MEMORY: u32 = 1;
/// Property: its place on the PCI bus, as domain << 16 | bus << 8 | device << 3.
pub const OFFLOAD_PROPERTY_PCI_ID: u32 = 2;
/// Property: the highest clock rate of its compute units, in Hz.
pub const OFFLOAD_PROPERTY_CLOCK_RATE: u32 = 3;
/// Property: the rate of the constant timer that kernels can read, in Hz.
pub const OFFLOAD_PROPERTY_TIMER_RATE: u32 = 4;
/// Property: the most threads that a compute unit holds at once.
pub const OFFLOAD_PROPERTY_THREADS_PER_UNIT: u32 = 5;
/// Property, which can be set: bytes of stack for each thread of a kernel.
pub const OFFLOAD_PROPERTY_STACK_LIMIT: u32 = 6;
/// Property, which can be set: bytes for kernels' own `malloc`.
pub const OFFLOAD_PROPERTY_HEAP_LIMIT: u32 = 7;
/// Property, which can be set to 1: whether the device is the calling thread's current one in its
/// driver. No other call leaves that changed, and each is quicker on the current device.
pub const OFFLOAD_PROPERTY_IS_CURRENT: u32 = 8;
