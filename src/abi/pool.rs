use std::ffi::{c_char, c_int, c_void};

pub struct offload_pool_s(());
/// A pool of resources. Any pointer-sized value is a resource, null included.
pub type offload_pool_t = *mut offload_pool_s;

/// A timeout that never runs out.
pub const OFFLOAD_WAIT_FOREVER: u64 = u64::MAX;

/// What a pool holds. The callbacks run on a thread that called the pool, with no lock held, and
/// may call this library. Only one `create` of a pool runs at a time, and those who find the pool
/// empty wait for it. So if constructors use the pool, `create` must not call `dlopen` or `dlsym`,
/// or they must call `pool_acquire_wait` with a timeout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_pool_config_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// Given to the callbacks. It must stay valid until `pool_destroy` returns.
    pub user: *mut c_void,
    /// Makes a resource, and returns 0 on success.
    pub create:
        Option<unsafe extern "C" fn(user: *mut c_void, resource: *mut *mut c_void) -> c_int>,
    /// Destroys a resource, and returns 0 on success. Null if there is nothing to do.
    pub destroy: Option<unsafe extern "C" fn(user: *mut c_void, resource: *mut c_void) -> c_int>,
    /// How many resources `pool_create` makes.
    pub initial_size: usize,
    /// The most that there may be; 0 for no bound.
    pub max_size: usize,
    /// Says why `create` or `destroy` has just returned `code` on this thread. The text is copied
    /// into the caller's `offload_last_error()`. The function and its result may be null.
    pub describe: Option<unsafe extern "C" fn(user: *mut c_void, code: c_int) -> *const c_char>,
}

/// A pool's counters. While other threads work they are not of one instant.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_pool_stats_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// Resources that exist.
    pub size: usize,
    /// Resources that are out.
    pub in_use: usize,
    /// Resources ever handed out.
    pub acquires: u64,
    /// Resources ever made.
    pub created: u64,
    /// Resources ever destroyed.
    pub destroyed: u64,
    /// Calls of `create` that failed.
    pub create_failures: u64,
}
