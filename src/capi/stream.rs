use std::ffi::{c_char, c_void};

use super::boundary::{Out, guard, is_null, string};
use crate::abi::{self, *};
use crate::error::bail;
use crate::profiler::foreign::read_record;
use crate::runtime::{Device, Event, Stream};

/// Waits for the work queued so far.
///
/// Errors: those of a device; and, once, the first error of the work that this holder queued.
#[unsafe(no_mangle)]
pub extern "C" fn offload_stream_synchronize(stream: offload_stream_t) -> offload_status_t {
    guard(|| Stream::from(stream).synchronize())
}

/// Says whether the work queued so far is over, without waiting.
///
/// Errors: if it is over, as `offload_stream_synchronize`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_query(
    stream: offload_stream_t,
    is_done: *mut bool,
) -> offload_status_t {
    guard(|| unsafe { Out::new(is_done, "is_done") }?.set(Stream::from(stream).query()?))
}

/// Holds the stream's later work back until the event's latest record is reached. The event may be
/// another device's; if it is another backend's, the calling thread does the waiting.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub extern "C" fn offload_stream_wait(
    stream: offload_stream_t,
    event: offload_event_t,
) -> offload_status_t {
    guard(|| Stream::from(stream).wait(event.into()))
}

/// Queues a call of `function(user)`. Its failure comes out of the next synchronise as CALLBACK,
/// and later work still runs. If the device is lost, it may never be called.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_call(
    stream: offload_stream_t,
    function: offload_host_function_t,
    user: *mut c_void,
) -> offload_status_t {
    guard(|| {
        let (function, user) = (function.ok_or_else(|| is_null("function"))?, user as usize);
        Stream::from(stream).call(move || match unsafe { function(user as *mut c_void) } {
            0 => Ok(()),
            code => bail!(Callback, "a queued host function returned {code}"),
        })
    })
}

/// Has `queue` put work of the caller's own, such as a cuBLAS call, on the stream. Profilers hear of
/// it as `record`, a kernel, transfer or fill, with this device and stream and the device's times.
/// A peer copy whose `peer_device` is this device keeps its `device`, the destination.
/// `queue` runs at most once, on this thread, and the driver's current device is as the caller had it.
///
/// Errors: those of a device; CALLBACK if `queue` fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_submit(
    stream: offload_stream_t,
    record: *const offload_record_t,
    queue: offload_queue_function_t,
    user: *mut c_void,
) -> offload_status_t {
    guard(|| unsafe {
        let record = read_record(&abi::read(record, "record")?)?;
        let queue = queue.ok_or_else(|| is_null("queue"))?;
        Stream::from(stream).submit(&record, |native| match queue(user, native as _) {
            0 => Ok(()),
            code => bail!(
                Callback,
                "the function that queues the work returned {code}"
            ),
        })
    })
}

/// Gives the driver's own handle, such as a `CUstream` or a `hipStream_t`. It lasts as long as the
/// stream, and the caller must not destroy it. Work that is queued on it counts as the stream's
/// own, for waits and for freed blocks, while somebody holds the stream. For an adopted stream it is
/// the program's handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_native(
    stream: offload_stream_t,
    native: *mut *mut c_void,
) -> offload_status_t {
    guard(|| unsafe { Out::new(native, "native") }?.set(Stream::from(stream).native()? as _))
}

/// Takes a stream from the device's pool, and sends its work to the program's own `native` one: a
/// `CUstream` or a `hipStream_t`, null for the default one, or what a backend's `stream_create` gives.
/// It must not be capturing a graph, and must last until `pool_release` succeeds or the last stop is
/// over. The release waits for no work, unless another thread is waiting for the same, and must not
/// come from a host function. With 256 streams busy, `native` may have to wait for one of them.
///
/// Errors: those of a device; INVALID_ARGUMENT if the driver knows it as another device's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_adopt(
    device: offload_device_t,
    native: *mut c_void,
    stream: *mut offload_stream_t,
) -> offload_status_t {
    guard(|| unsafe {
        Out::new(stream, "stream")?
            .set(Device::from(device).adopt_stream(native as usize)?.keep() as _)
    })
}

/// Names a stream for profilers. It keeps the name after its release; for an adopted stream, the
/// program's does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_stream_set_name(
    stream: offload_stream_t,
    name: *const c_char,
) -> offload_status_t {
    guard(|| Stream::from(stream).set_name(unsafe { string(name, "name") }?))
}

/// Marks the present end of a stream of the same device. Earlier waits are not affected.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub extern "C" fn offload_event_record(
    event: offload_event_t,
    stream: offload_stream_t,
) -> offload_status_t {
    guard(|| Event::from(event).record(stream.into()))
}

/// As `offload_event_record`, and it also takes the time, which costs a GPU a little more.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub extern "C" fn offload_event_record_timed(
    event: offload_event_t,
    stream: offload_stream_t,
) -> offload_status_t {
    guard(|| Event::from(event).record_timed(stream.into()))
}

/// Waits for two events of one device, and gives the nanoseconds from the first to the second, which
/// may be negative. Each was last recorded by `offload_event_record_timed`, or is adopted.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_event_elapsed(
    start: offload_event_t,
    end: offload_event_t,
    ns: *mut i64,
) -> offload_status_t {
    guard(|| unsafe { Out::new(ns, "ns") }?.set(Event::from(end).since(start.into())?))
}

/// Waits until the event's latest record is reached.
///
/// Errors: those of a device. Errors of queued work stay with their stream.
#[unsafe(no_mangle)]
pub extern "C" fn offload_event_synchronize(event: offload_event_t) -> offload_status_t {
    guard(|| Event::from(event).synchronize())
}

/// Says whether the event's latest record has been reached, without waiting.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_event_query(
    event: offload_event_t,
    is_done: *mut bool,
) -> offload_status_t {
    guard(|| unsafe { Out::new(is_done, "is_done") }?.set(Event::from(event).query()?))
}

/// Gives the driver's own handle, such as a `CUevent` or a `hipEvent_t`. It lasts until the event
/// is next recorded or released, and the caller must not destroy it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_event_native(
    event: offload_event_t,
    native: *mut *mut c_void,
) -> offload_status_t {
    guard(|| unsafe { Out::new(native, "native") }?.set(Event::from(event).native()? as _))
}

/// Takes an event from the device's pool, which stands for the program's own `native` one: a
/// `CUevent`, a `hipEvent_t` or what a backend's `event_create` gives, until `pool_release`. `native`
/// must last until then. Except on CUDA, recording it first waits for its last record.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_event_adopt(
    device: offload_device_t,
    native: *mut c_void,
    event: *mut offload_event_t,
) -> offload_status_t {
    guard(|| unsafe {
        Out::new(event, "event")?
            .set(Device::from(device).adopt_event(native as usize)?.keep() as _)
    })
}
