use std::ffi::c_void;

pub struct offload_module_s(());
/// An image that is loaded on a device.
pub type offload_module_t = *mut offload_module_s;

pub struct offload_kernel_s(());
/// A kernel. It lasts as long as its module.
pub type offload_kernel_t = *mut offload_kernel_s;

/// A kernel's own limits.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_kernel_info_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// Bytes of shared memory that it declares.
    pub static_shared_memory: usize,
    /// The most threads in one of its blocks.
    pub max_threads_per_block: u32,
    /// Zero.
    pub reserved: u32,
    /// The block size that keeps most of the device busy, or 0 if the driver does not say.
    pub best_threads_per_block: u32,
    /// Zero.
    pub reserved_too: u32,
}

/// One run of a kernel. On the host it is one call, whatever the grid, and each argument is a
/// pointer-sized integer that holds the value's bits.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_launch_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// Blocks along each side; 0 means 1.
    pub grid: [u32; 3],
    /// Threads along each side of a block; 0 means 1.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory for each block.
    pub shared_memory: usize,
    /// A pointer to each argument's value. The launch copies the values.
    pub arguments: *const *mut c_void,
    /// The size of each value. It may be null if all are the size of a pointer, or on a GPU.
    pub argument_sizes: *const usize,
    /// How many arguments there are.
    pub argument_count: u32,
    /// A set of `OFFLOAD_FLAG_*`. A blocking kernel on an idle host stream runs on the caller's
    /// thread.
    pub flags: u32,
}
