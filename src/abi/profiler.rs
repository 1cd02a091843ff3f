use std::ffi::{c_char, c_int, c_void};

use super::offload_status_t;

pub struct offload_profiler_s(());
/// An attached profiler.
pub type offload_profiler_t = *mut offload_profiler_s;

/// A device is ready: `name`. Kinds are bits, so that `|` makes a set of them.
pub const OFFLOAD_KIND_DEVICE_INIT: u32 = 1 << 0;
/// A device is gone.
pub const OFFLOAD_KIND_DEVICE_DEINIT: u32 = 1 << 1;
/// An image was loaded: `address` names the module, and `size` is the image's.
pub const OFFLOAD_KIND_LOAD: u32 = 1 << 2;
/// The module at `address` was unloaded.
pub const OFFLOAD_KIND_UNLOAD: u32 = 1 << 3;
/// Memory was allocated: `address`, `size`, `memory_kind`, and the host pointer in `source`.
pub const OFFLOAD_KIND_ALLOC: u32 = 1 << 4;
/// Memory was freed; fields as for `OFFLOAD_KIND_ALLOC`.
pub const OFFLOAD_KIND_FREE: u32 = 1 << 5;
/// A kernel ran: `name`, `grid`, `block`, and dynamic shared memory in `size`.
pub const OFFLOAD_KIND_KERNEL: u32 = 1 << 6;
/// `size` bytes went from `source` to `address`: `direction`, `peer_device`.
pub const OFFLOAD_KIND_TRANSFER: u32 = 1 << 7;
/// `size` bytes at `address` were filled.
pub const OFFLOAD_KIND_FILL: u32 = 1 << 8;
/// A thread waited for a stream, an event or a device.
pub const OFFLOAD_KIND_SYNCHRONIZE: u32 = 1 << 9;
/// A device's clock factors changed: `clock_slope`, `clock_offset`.
pub const OFFLOAD_KIND_CLOCK: u32 = 1 << 10;
/// The device's pool called `name` now has `size` resources out.
pub const OFFLOAD_KIND_POOL: u32 = 1 << 11;
/// A phase of the program, called `name`. From `profiler_begin` to `profiler_end`, on one thread,
/// it is the `range` of all that this thread asks for. Ranges nest.
pub const OFFLOAD_KIND_RANGE: u32 = 1 << 12;
/// An instant of the program, called `name`, for `profiler_report`.
pub const OFFLOAD_KIND_MARK: u32 = 1 << 13;
/// The event at `address` was recorded on `stream`. The times are those of the call.
pub const OFFLOAD_KIND_EVENT_RECORD: u32 = 1 << 14;
/// `stream` was held back until the event at `address` was reached.
pub const OFFLOAD_KIND_STREAM_WAIT: u32 = 1 << 15;
/// A host function ran on `stream`.
pub const OFFLOAD_KIND_HOST_FUNCTION: u32 = 1 << 16;
/// `stream` is now called `name`.
pub const OFFLOAD_KIND_STREAM_NAME: u32 = 1 << 17;
/// `device` is OpenMP's device number `size`, and reports its own work, so `offload trace` does not
/// count that work again. A plugin reports this before OMPT's `device_initialize`, as it initialises
/// the device. A runtime that also reports each construct's range sets `construct`.
pub const OFFLOAD_KIND_OPENMP_DEVICE: u32 = 1 << 18;

/// The range is an OpenMP `target` region.
pub const OFFLOAD_CONSTRUCT_TARGET: u32 = 1;
/// The range is `target enter data`, or the start of `target data`.
pub const OFFLOAD_CONSTRUCT_ENTER_DATA: u32 = 2;
/// The range is `target exit data`, or the end of `target data`.
pub const OFFLOAD_CONSTRUCT_EXIT_DATA: u32 = 3;
/// The range is `target update`.
pub const OFFLOAD_CONSTRUCT_UPDATE: u32 = 4;
/// Added to one of the above: the construct has a `nowait` clause.
pub const OFFLOAD_CONSTRUCT_NOWAIT: u32 = 8;

/// Record flag: a runtime did this for itself.
pub const OFFLOAD_RECORD_IMPLICIT: u32 = 1 << 0;
/// Record flag: this happened before the profiler was attached. Its times may be 0.
pub const OFFLOAD_RECORD_REPLAYED: u32 = 1 << 1;
/// Record flag: this range need not nest, and may end on any thread. It holds only the
/// operations whose location names it.
pub const OFFLOAD_RECORD_DETACHED: u32 = 1 << 2;
/// Record flag: this copy's `size` bytes lie in rows, with gaps between them.
pub const OFFLOAD_RECORD_STRIDED: u32 = 1 << 3;
/// Record flag, from a plugin only: the tracer may read this copy's host end, to hash it. It has
/// the bytes copied during `profiler_end` or `profiler_report`, or with `offload_stream_submit`,
/// right after the copy in the stream's order.
pub const OFFLOAD_RECORD_READABLE: u32 = 1 << 4;

/// The times were taken on the host, around the call.
pub const OFFLOAD_TIMING_HOST: u32 = 0;
/// The times were taken on the device, and converted to host time.
pub const OFFLOAD_TIMING_DEVICE: u32 = 1;
/// The work was queued at the start and seen to be over at the end; it ran somewhere between.
pub const OFFLOAD_TIMING_BOUNDS: u32 = 2;
/// For `profiler_report` only: the times are ticks, to convert by the device's last clock record.
pub const OFFLOAD_TIMING_DEVICE_TICKS: u32 = 3;

/// Profiler flag: it also wants what runtimes do for themselves.
pub const OFFLOAD_PROFILER_IMPLICIT: u32 = 1 << 0;
/// Flush flag: do not wait for work that is still running, nor for another thread's callback.
pub const OFFLOAD_FLUSH_NO_WAIT: u32 = 1 << 0;

/// Where in a program's source an operation comes from. What is not known is null or 0.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct offload_location_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// The source file.
    pub file: *const c_char,
    /// The function, mangled or not.
    pub function: *const c_char,
    /// The variable that is allocated, copied or freed.
    pub variable: *const c_char,
    /// The return address of the program's call.
    pub code: *const c_void,
    /// The line, counting from 1.
    pub line: u32,
    /// Zero.
    pub reserved: u32,
    /// If not 0, the `correlation` of a detached range that the operation is in, in place of its
    /// thread's. A range that nests is always in its thread's.
    pub range: u64,
}

/// One operation or event. Its kind says which of the fields from `name` to `memory_kind` count.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_record_t {
    /// `sizeof` this struct, as its maker has it.
    pub struct_size: usize,
    /// One of `OFFLOAD_KIND_*`.
    pub kind: u32,
    /// A set of `OFFLOAD_RECORD_*`.
    pub flags: u32,
    /// Whether the operation succeeded.
    pub status: offload_status_t,
    /// One of `OFFLOAD_TIMING_*`.
    pub timing: u32,
    /// The device's number, unique in the process.
    pub device: i32,
    /// The thread that asked for the operation, as `gettid` numbers it.
    pub thread: u32,
    /// The stream's number on its device, or 0 for none.
    pub stream: u64,
    /// The same at an operation's beginning and end, and unique in the process.
    pub correlation: u64,
    /// When the host asked for the operation, on the clock of `profiler_now`.
    pub queued_ns: u64,
    /// When it started.
    pub start_ns: u64,
    /// When it ended; never before its start.
    pub end_ns: u64,
    /// The name of the kernel, device, pool, range, mark or stream. A profiler never sees null.
    pub name: *const c_char,
    /// The block, the destination, or the module.
    pub address: *const c_void,
    /// A copy's source, or the host data that a block stands for.
    pub source: *const c_void,
    /// Bytes, or a count.
    pub size: u64,
    /// One of `OFFLOAD_COPY_*`.
    pub direction: u32,
    /// With `OFFLOAD_COPY_PEER`, the number of the device that the bytes came from.
    pub peer_device: i32,
    /// Blocks along each side.
    pub grid: [u32; 3],
    /// Threads along each side of a block.
    pub block: [u32; 3],
    /// Host time is `clock_slope` * device ticks + `clock_offset`.
    pub clock_slope: f64,
    /// The host time at the device's tick 0.
    pub clock_offset: f64,
    /// One of `OFFLOAD_MEMORY_*`.
    pub memory_kind: u32,
    /// Zero.
    pub reserved: u32,
    /// The `correlation` of the range that it was asked for in, or 0. The library fills it in.
    pub range: u64,
    /// Where it comes from, or null.
    pub location: *const offload_location_t,
    /// With `OFFLOAD_TIMING_DEVICE`, how far the span may be from its true place in host time. Its
    /// length does not depend on that.
    pub uncertainty_ns: u64,
    /// Which of `OFFLOAD_CONSTRUCT_*` a range is, or 0 for a range of the program's own.
    pub construct: u32,
    /// Zero.
    pub reserved2: u32,
    /// With `OFFLOAD_RECORD_READABLE`: where the bytes can be read, if not at the copy's host end.
    /// That is for a copy that goes through a staging buffer. A profiler sees null.
    pub contents: *const c_void,
}

/// A profiler. Each callback may be null, but not both of the first two.
///
/// Callbacks run on the threads that call this library, several at once, and may call it in turn.
/// A profiler is not told of operations that its own callbacks start. A record and all that it
/// points to are valid until the callback returns.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_profiler_config_t {
    /// `sizeof` this struct.
    pub struct_size: usize,
    /// Given to the callbacks. It must stay valid until the profiler is detached.
    pub user: *mut c_void,
    /// The set of `OFFLOAD_KIND_*` that it wants; 0 for all, those of later releases included.
    pub kinds: u32,
    /// A set of `OFFLOAD_PROFILER_*`.
    pub flags: u32,
    /// An operation is about to be run or queued. What it puts in `data` comes back in `on_record`.
    pub on_begin: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            record: *const offload_record_t,
            data: *mut *mut c_void,
        ),
    >,
    /// An operation is over, or an event has happened. Queued work is reported by the time that
    /// a synchronise, a query or a flush sees it end. One that does not wait leaves alone a record
    /// that another thread is delivering.
    pub on_record: Option<
        unsafe extern "C" fn(user: *mut c_void, record: *const offload_record_t, data: *mut c_void),
    >,
    /// It should write out what it holds.
    pub on_flush: Option<unsafe extern "C" fn(user: *mut c_void)>,
    /// Its last callback: no other is running, and none will follow.
    pub on_detach: Option<unsafe extern "C" fn(user: *mut c_void)>,
}

/// Fills in a default profiler's zeroed `config` and returns 0, or returns another value to have
/// none. It runs once, on the thread that first needs a profiler, and may call this library. Other
/// threads wait up to 2 s for it. The profiler is detached when the process exits.
pub type offload_profiler_factory_t =
    Option<unsafe extern "C" fn(config: *mut offload_profiler_config_t) -> c_int>;
