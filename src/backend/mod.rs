//! One trait for every kind of device.
//!
//! Backends are thin. They check no arguments, keep no pools and report to no profiler: the
//! runtime does all that once, above them.

pub(crate) mod foreign;
#[cfg(any(feature = "cuda", feature = "hip"))]
pub(crate) mod gpu;
pub(crate) mod host;
mod types;

use std::any::Any;
use std::ffi::{CStr, c_void};

pub use types::*;

use crate::Result;
use crate::binary::ImageKind;
use crate::error::{bail, error};

/// The devices of one backend.
pub type Devices = Vec<Box<dyn Backend>>;

/// A third party's backend, as it describes itself.
pub(crate) struct Offer {
    pub name: String,
    pub devices: Devices,
    /// Why it has no device; may be empty.
    pub reason: String,
}

/// One device, as its driver offers it.
///
/// Every method may be called from any thread, and leaves that thread's current context or
/// device as it found it. A fatal fault is reported as [`Status::DeviceLost`], and a failed
/// allocation as [`Status::OutOfMemory`]. A call that fails has made or destroyed nothing.
///
/// # Safety
///
/// The runtime hands what one backend says to others. So an implementation's [`Properties`] never
/// change, and a pinned block that it allocates is host memory of the size that was asked for.
///
/// All `unsafe` methods share one contract. The device is open. Each raw handle came from this
/// device and has not been destroyed. Each address is valid for its size until the work ends.
///
/// [`Status::DeviceLost`]: crate::Status::DeviceLost
/// [`Status::OutOfMemory`]: crate::Status::OutOfMemory
#[allow(clippy::missing_safety_doc, reason = "stated once, above")]
pub unsafe trait Backend: Any + Send + Sync {
    /// What the device is. Known before it is opened.
    fn properties(&self) -> &Properties;

    /// Readies the device at its first use.
    fn open(&self) -> Result<()>;
    /// Undoes `open`, after all that was made on the device is gone.
    unsafe fn close(&self) -> Result<()>;
    /// The driver's own handle of the open device, if it has one.
    fn native(&self) -> usize {
        0
    }

    /// Reads a property.
    unsafe fn property(&self, _key: Property) -> Result<u64> {
        bail!(Unsupported, "the device does not say");
    }
    /// Sets a property that can be set.
    unsafe fn set_property(&self, _key: Property, _value: u64) -> Result<()> {
        bail!(Unsupported, "the device has no such setting");
    }
    /// Waits for the work on streams that the program made with the driver, if it can make any.
    unsafe fn synchronize_all(&self) -> Result<()> {
        Ok(())
    }

    /// Makes a stream that is ordered with no other.
    unsafe fn stream_create(&self) -> Result<RawStream>;
    /// Destroys a stream that is idle, or whose device is lost.
    unsafe fn stream_destroy(&self, stream: RawStream) -> Result<()>;
    /// Refuses a stream of the program's own, if it is of no use on this device.
    unsafe fn stream_check(&self, _stream: RawStream) -> Result<()> {
        Ok(())
    }
    /// Waits for all work queued so far.
    unsafe fn stream_synchronize(&self, stream: RawStream) -> Result<()>;
    /// Whether all work queued so far has ended.
    unsafe fn stream_query(&self, stream: RawStream) -> Result<bool>;
    /// Holds later work back until the latest record of `event` is reached.
    ///
    /// The event may come from another device with the same [`Properties::backend`].
    unsafe fn stream_wait(&self, stream: RawStream, event: RawEvent) -> Result<()>;
    /// Queues a host function. After a fault it may be dropped without running.
    unsafe fn stream_call(&self, stream: RawStream, function: HostFunction) -> Result<()>;

    /// Makes an event. Only `timed` ones are given to `event_elapsed` and `event_host_time`.
    unsafe fn event_create(&self, timed: bool) -> Result<RawEvent>;
    /// Destroys an event, which may be pending.
    unsafe fn event_destroy(&self, event: RawEvent) -> Result<()>;
    /// Marks the present end of `stream`.
    unsafe fn event_record(&self, event: RawEvent, stream: RawStream) -> Result<()>;
    /// Marks the start of the operation that is queued next, for timing.
    unsafe fn event_record_start(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.event_record(event, stream) }
    }
    /// Waits for the latest record. An event never recorded is complete.
    unsafe fn event_synchronize(&self, event: RawEvent) -> Result<()>;
    /// Whether the latest record has been reached.
    unsafe fn event_query(&self, event: RawEvent) -> Result<bool>;
    /// Nanoseconds on the device's clock between two finished events. May be negative.
    unsafe fn event_elapsed(&self, _start: RawEvent, _end: RawEvent) -> Result<f64> {
        bail!(Unsupported, "the device has no clock of its own");
    }
    /// When a finished event was reached, for a device that runs on the host's own clock.
    unsafe fn event_host_time(&self, _event: RawEvent) -> Option<u64> {
        None
    }

    /// The nanoseconds on the device's clock at which the last operation before a finished event
    /// started and ended. With none on its stream, both are when the event was reached. It is
    /// called only with [`Quirks::has_timestamps`].
    unsafe fn event_timestamps(&self, _event: RawEvent) -> Result<(u64, u64)> {
        bail!(Unsupported, "the device has no timestamps");
    }

    /// Allocates `size` bytes, never 0, aligned to [`Properties::alignment`].
    unsafe fn alloc(&self, kind: MemoryKind, size: usize) -> Result<Address>;
    /// Allocates a block of any kind, with no padding around it. It is called only with
    /// [`Quirks::devices_on_heap`].
    unsafe fn alloc_aligned(&self, _size: usize, _alignment: usize) -> Result<Address> {
        bail!(Unsupported, "the device's memory is not the heap");
    }
    /// Frees a block that no queued work touches.
    unsafe fn free(&self, kind: MemoryKind, block: Address) -> Result<()>;
    /// Queues a copy of at least one byte.
    unsafe fn copy(&self, stream: RawStream, span: CopySpan, direction: Direction) -> Result<()>;
    /// Queues a strided copy. After [`Unsupported`](crate::Status::Unsupported), each row is given
    /// to `copy`.
    unsafe fn copy_strided(&self, _stream: RawStream, _copy: &StridedCopy) -> Result<()> {
        bail!(Unsupported, "the device has no strided copies");
    }
    /// Pins host memory.
    unsafe fn pin(&self, _start: Address, _size: usize) -> Result<()> {
        bail!(Unsupported, "the device cannot pin memory");
    }
    /// Undoes `pin`, for memory that no queued work touches.
    unsafe fn unpin(&self, _start: Address) -> Result<()> {
        Ok(())
    }
    /// The device's block that holds `address`, whoever allocated it. The device need not be open.
    fn find_block(&self, _address: Address) -> Option<BlockInfo> {
        None
    }
    /// Queues a copy into this device from another open one with the same backend.
    unsafe fn copy_peer(&self, stream: RawStream, span: CopySpan, from: &dyn Backend)
    -> Result<()>;
    /// Queues `count` repeats, at least one, of a pattern. `to` is aligned to the pattern.
    unsafe fn fill(
        &self,
        stream: RawStream,
        to: Address,
        pattern: Pattern,
        count: usize,
    ) -> Result<()>;

    /// Loads one bare image whose headers were bounds-checked. The bytes are not aligned, PTX
    /// has no closing NUL, and they are the caller's again on return.
    unsafe fn module_load(&self, image: &[u8], kind: ImageKind) -> Result<RawModule>;
    /// Unloads a module whose kernels have all ended.
    unsafe fn module_unload(&self, module: RawModule) -> Result<()>;
    /// Finds a kernel, which lives as long as its module.
    unsafe fn module_kernel(&self, module: RawModule, name: &CStr) -> Result<KernelDescription>;
    /// The block size at which a kernel keeps most of the device busy.
    unsafe fn kernel_best_block(&self, _kernel: &KernelDescription) -> Result<u32> {
        bail!(Unsupported, "the device does not say");
    }
    /// Finds a global's address and size.
    unsafe fn module_global(&self, module: RawModule, name: &CStr) -> Result<(Address, usize)>;
    /// Queues a kernel. The arguments are copied before the call returns.
    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()>;

    /// Runs a kernel with no stream. It is called only with [`Quirks::runs_work_in_place`].
    unsafe fn launch_in_place(&self, _kernel: &KernelDescription, _launch: &Launch) -> Result<()> {
        bail!(Unsupported, "the device runs kernels only on streams");
    }
    /// Copies with no stream. It is called only with [`Quirks::runs_work_in_place`].
    unsafe fn copy_in_place(&self, _span: CopySpan, _direction: Direction) -> Result<()> {
        bail!(Unsupported, "the device copies only on streams");
    }
}

/// The source of a peer copy, as its own type.
fn same_backend<T: Backend>(peer: &dyn Backend) -> Result<&T> {
    let peer = (peer as &dyn Any).downcast_ref();
    peer.ok_or_else(|| error!(InvalidArgument, "the devices are of different backends"))
}

/// Has `queue` ask a C driver to call [`run_host_function`] with the pointer that it is given.
fn queue_host_function(
    function: HostFunction,
    queue: impl FnOnce(*mut c_void) -> Result<()>,
) -> Result<()> {
    let boxed = Box::into_raw(Box::new(function));
    // SAFETY: a driver that refused the call will not make it, so the box is ours again.
    queue(boxed.cast()).inspect_err(|_| drop(unsafe { Box::from_raw(boxed) }))
}

unsafe extern "C" fn run_host_function(boxed: *mut c_void) {
    // SAFETY: the pointer is from `queue_host_function`, and a driver makes the call once.
    let function = unsafe { Box::from_raw(boxed.cast::<HostFunction>()) };
    function();
}
