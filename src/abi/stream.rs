use std::ffi::{c_int, c_void};

pub struct offload_stream_s(());
/// A queue of work that runs in order: a resource of a device's stream pool.
///
/// It may be released with work pending. That work runs on, and its errors reach nobody.
///
/// A driver may put several streams on one hardware queue (HIP has four), and may run host functions
/// one at a time. So work must never wait for work that is queued later, on whatever stream.
pub type offload_stream_t = *mut offload_stream_s;

pub struct offload_event_s(());
/// A point in a stream's work: a resource of a device's event pool. Until its holder records it,
/// it counts as reached.
pub type offload_event_t = *mut offload_event_s;

/// Flag: the stream is synchronised before the call returns.
pub const OFFLOAD_FLAG_BLOCKING: u32 = 1 << 0;
/// Flag: a runtime does this for itself, so profilers hear of it only if they ask.
pub const OFFLOAD_FLAG_IMPLICIT: u32 = 1 << 1;

/// Queues the caller's own work on the driver's stream `native`, and returns 0 on success.
pub type offload_queue_function_t =
    Option<unsafe extern "C" fn(user: *mut c_void, native: *mut c_void) -> c_int>;

/// Host code that runs in stream order, on any thread, and returns 0 on success. It must not use
/// a device or its driver.
pub type offload_host_function_t = Option<unsafe extern "C" fn(user: *mut c_void) -> c_int>;
