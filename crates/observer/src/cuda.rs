//! Device times beneath LLVM's own CUDA plugin. Our libcuda.so shows us the plugin's launches and
//! copies, and the library adopts the plugin's streams to time them.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::ptr;
use std::sync::Arc;

use offload_support::process::{PerProcess, call_loader, call_out};
use offload_support::sync::Mutex;
use offload_sys::ffi::{self, OFFLOAD_KIND_KERNEL, OFFLOAD_KIND_TRANSFER};
use offload_sys::profiler::Record;
use offload_sys::{Device, DeviceInfo, Stream};
use rustc_hash::FxHashMap;

use crate::shims::{CudaHooks, CudaWork};

type Adopted = Arc<(Device, Stream)>;

/// By the driver's handle.
static ADOPTED: PerProcess<Mutex<FxHashMap<usize, Adopted>>> = PerProcess::new();

thread_local!(static EXPECTED: Cell<Option<(Device, Record)>> = const { Cell::new(None) });

/// The library's device for the one that LLVM's plugin has just opened on this thread. None if our
/// libcuda.so is not beneath the plugin.
pub fn open() -> Option<(Device, DeviceInfo)> {
    static HOOKS: CudaHooks = CudaHooks {
        on_work,
        on_idle,
        on_destroy,
    };
    let find = |name: &CStr| {
        // SAFETY: the names are C strings, and `RTLD_NOLOAD` runs no code.
        call_loader(|| unsafe {
            let shim = libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if shim.is_null() {
                shim
            } else {
                libc::dlsym(shim, name.as_ptr())
            }
        })
    };
    type SetHooks = Option<extern "C" fn(&'static CudaHooks)>;
    type GetDevice = Option<extern "C" fn(&mut u32) -> c_int>;
    // SAFETY: those are the functions' types.
    let (set_hooks, current_device) = unsafe {
        let set_hooks = transmute::<*mut c_void, SetHooks>(find(c"offload_cuda_set_hooks"))?;
        (
            set_hooks,
            transmute::<*mut c_void, GetDevice>(find(c"cuCtxGetDevice"))?,
        )
    };
    let mut ordinal = 0;
    (call_out(|| current_device(&mut ordinal)) == 0).then_some(())?;
    // The backend is never stopped: the plugin ends among the destructors, too late for the driver.
    offload_sys::start_backends("cuda").ok()?;
    set_hooks(&HOOKS);
    let mut devices = offload_sys::devices().ok()?.into_iter();
    let found = devices.find(|(_, info)| info.backend == "cuda" && info.ordinal == ordinal)?;
    found.0.open().ok().map(|()| found)
}

/// The plugin is about to queue this work on this thread.
///
/// # Safety
///
/// All that the record points to is valid until [`withdraw`].
pub unsafe fn expect(device: Device, record: Record) {
    EXPECTED.set(Some((device, record)));
}

/// The plugin has returned. This gives the record back, unless the library has it.
pub fn withdraw() -> Option<Record> {
    EXPECTED.take().map(|(_, record)| record)
}

fn adopted(native: usize) -> Option<Adopted> {
    ADOPTED.get().lock().get(&native).cloned()
}

unsafe extern "C" fn on_work(work: &mut CudaWork) {
    unsafe extern "C" fn queue(work: *mut c_void, _native: *mut c_void) -> c_int {
        let work = work.cast::<CudaWork>();
        // SAFETY: `work` is the shim's, below.
        unsafe {
            ((*work).queue)(work);
            (*work).result
        }
    }
    // On its way the plugin may queue other work, such as the copy of a kernel's environment.
    let matches = |(_, record): &(Device, Record)| match work.grid {
        [0, ..] => record.kind == OFFLOAD_KIND_TRANSFER && record.size == work.size as u64,
        _ => record.kind == OFFLOAD_KIND_KERNEL,
    };
    let Some((device, mut record)) = EXPECTED.get().filter(matches) else {
        return;
    };
    // The library's own calls of the driver come here too.
    EXPECTED.set(None);
    (record.grid, record.block, record.size) = (work.grid, work.block, work.size as u64);
    // The plugin gives a stream to one thread at a time, so no two threads adopt the same.
    let stream = adopted(work.stream).or_else(|| {
        // SAFETY: `on_destroy` releases the stream before the plugin destroys it.
        let stream = Arc::new((device, unsafe { device.adopt(work.stream) }.ok()?));
        ADOPTED.get().lock().insert(work.stream, stream.clone());
        Some(stream)
    });
    // A copy between devices is on a stream of its source's, and so keeps the host's times.
    if let Some((_, stream)) = stream.as_deref().filter(|(owner, _)| *owner == device) {
        let user = ptr::from_mut(work).cast();
        // SAFETY: `expect` vouches for the record, and `queue` runs within this call.
        unsafe { ffi::offload_stream_submit(stream.handle() as _, &record, Some(queue), user) };
    }
    EXPECTED.set((!work.is_queued).then_some((device, record)));
}

/// The query delivers the stream's records.
extern "C" fn on_idle(native: usize) {
    adopted(native).map(|adopted| adopted.1.is_idle());
}

extern "C" fn on_destroy(native: usize) {
    let adopted = ADOPTED.get().lock().remove(&native);
    drop(adopted);
}
