/// `OFFLOAD_OK`, or one of `OFFLOAD_ERROR_*`. Later releases may add errors.
pub type offload_status_t = i32;

/// The release of this header: major * 10000 + minor * 100 + patch.
pub const OFFLOAD_VERSION: u32 = 300;

/// The call succeeded.
pub const OFFLOAD_OK: offload_status_t = 0;
/// An argument is null, out of range, or at odds with another.
pub const OFFLOAD_ERROR_INVALID_ARGUMENT: offload_status_t = 1;
/// A handle is null, stale, or of another kind.
pub const OFFLOAD_ERROR_INVALID_HANDLE: offload_status_t = 2;
/// Host or device memory ran out.
pub const OFFLOAD_ERROR_OUT_OF_MEMORY: offload_status_t = 3;
/// A bounded pool or a fixed table has nothing free.
pub const OFFLOAD_ERROR_EXHAUSTED: offload_status_t = 4;
/// A wait ran out of time.
pub const OFFLOAD_ERROR_TIMEOUT: offload_status_t = 5;
/// A resource or block was given back twice, or to an owner that never gave it out.
pub const OFFLOAD_ERROR_NOT_HELD: offload_status_t = 6;
/// A value or name is already there.
pub const OFFLOAD_ERROR_DUPLICATE: offload_status_t = 7;
/// One of the caller's own functions reported a failure; the message has its code.
pub const OFFLOAD_ERROR_CALLBACK: offload_status_t = 8;
/// A binary is damaged, or beyond the parser's limits.
pub const OFFLOAD_ERROR_INVALID_BINARY: offload_status_t = 9;
/// The request is understood, but this release, backend or device cannot do it.
pub const OFFLOAD_ERROR_UNSUPPORTED: offload_status_t = 10;
/// There is no such image, kernel, global, device or backend.
pub const OFFLOAD_ERROR_NOT_FOUND: offload_status_t = 11;
/// The runtime has not been started in this process.
pub const OFFLOAD_ERROR_NOT_STARTED: offload_status_t = 12;
/// The driver refused a call; the message has its code.
pub const OFFLOAD_ERROR_DRIVER: offload_status_t = 13;
/// The device had a fatal fault and takes no more work. Only a new process is sure to get it back,
/// and its driver may fail its other devices too.
pub const OFFLOAD_ERROR_DEVICE_LOST: offload_status_t = 14;
/// The object belongs to the process that this one was forked from.
pub const OFFLOAD_ERROR_FORKED: offload_status_t = 15;
/// A bug in this library.
pub const OFFLOAD_ERROR_INTERNAL: offload_status_t = 16;
