use std::ffi::c_void;

use super::boundary::{self, Out, OutStruct, array, guard};
use crate::Result;
use crate::abi::{self, *};
use crate::runtime::{self, AllocOptions, Device, Rows, Stream, StridedCopy};

fn optional(stream: offload_stream_t) -> Option<Stream> {
    (!stream.is_null()).then(|| stream.into())
}

#[inline(always)]
unsafe fn read_options(options: *const offload_alloc_options_t) -> Result<AllocOptions> {
    if options.is_null() {
        return Ok(AllocOptions::default());
    }
    let options = unsafe { abi::read(options, "options") }?;
    abi::check_flags(options.flags, OFFLOAD_FLAG_IMPLICIT, "allocation")?;
    Ok(AllocOptions {
        kind: abi::memory_kind(options.kind)?,
        alignment: options.alignment,
        stream: optional(options.stream),
        host_pointer: options.host_pointer as usize,
        is_implicit: options.flags != 0,
    })
}

/// Allocates a block, from the cache if it can. The caller frees it with `offload_memory_free`.
/// With null `options` it is device memory. A size of 0 gives null.
///
/// Errors: those of a device; OUT_OF_MEMORY only after the cache has been emptied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_alloc(
    device: offload_device_t,
    size: usize,
    options: *const offload_alloc_options_t,
    block: *mut *mut c_void,
) -> offload_status_t {
    guard(|| {
        let (options, out) = unsafe { (read_options(options)?, Out::new(block, "block")?) };
        out.set(Device::from(device).alloc(size, &options)? as _)
    })
}

/// Frees a block. Work already queued on `stream` may still touch it; with a null `stream`, so may
/// work on any of the device's streams. It waits for that work only if the block cannot be cached.
/// With `OFFLOAD_ANY_STREAM` it first waits for all work on the device, the program's own included.
/// A null `block` is ignored.
///
/// Errors: those of a device; NOT_HELD for a second free or a foreign address.
#[unsafe(no_mangle)]
pub extern "C" fn offload_memory_free(
    device: offload_device_t,
    block: *mut c_void,
    stream: offload_stream_t,
) -> offload_status_t {
    guard(|| match stream == OFFLOAD_ANY_STREAM {
        true => Device::from(device).free_after_all_work(block as usize),
        false => Device::from(device).free(block as usize, optional(stream)),
    })
}

/// Queues a copy in one of the directions `OFFLOAD_COPY_*`, with a set of `OFFLOAD_FLAG_*`. Both
/// ends must stay valid and untouched until it is over, and must not overlap. With host memory that
/// is not pinned, a GPU's driver may wait here for the stream's earlier work.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_copy(
    stream: offload_stream_t,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    direction: u32,
    flags: u32,
) -> offload_status_t {
    guard(|| {
        let (direction, flags) = (abi::direction(direction)?, boundary::flags(flags)?);
        unsafe { Stream::from(stream).copy(to as usize, from as usize, size, direction, flags) }
    })
}

/// Copies as `offload_memory_copy` does and waits for it, with no stream: it does not wait for
/// queued work, unless the driver makes it (see `offload_stream_t`). On the host it runs on this thread.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_copy_now(
    device: offload_device_t,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    direction: u32,
    flags: u32,
) -> offload_status_t {
    guard(|| {
        let (direction, flags) = (abi::direction(direction)?, boundary::flags(flags)?);
        unsafe { Device::from(device).copy(to as usize, from as usize, size, direction, flags) }
    })
}

/// Queues a copy of rows that lie apart, as `offload_memory_copy` does for one.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_copy_strided(
    stream: offload_stream_t,
    copy: *const offload_strided_copy_t,
) -> offload_status_t {
    guard(|| unsafe {
        let copy = abi::read(copy, "copy")?;
        let strided = StridedCopy::new(
            Rows::new(copy.to as usize, copy.to_row_pitch, copy.to_slice_pitch),
            Rows::new(
                copy.from as usize,
                copy.from_row_pitch,
                copy.from_slice_pitch,
            ),
            [copy.width, copy.height, copy.depth],
            abi::direction(copy.direction)?,
        );
        Stream::from(stream).copy_strided(&strided, boundary::flags(copy.flags)?)
    })
}

/// Queues a copy to the stream's device from the memory of `from_device`. It is not ordered with
/// that device's streams. Between backends it goes through the host, and is over on return.
///
/// Errors: those of either device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_copy_peer(
    stream: offload_stream_t,
    to: *mut c_void,
    from_device: offload_device_t,
    from: *const c_void,
    size: usize,
) -> offload_status_t {
    let (to, from) = (to as usize, from as usize);
    guard(|| unsafe { Stream::from(stream).copy_peer(to, from_device.into(), from, size) })
}

/// Queues filling `size` bytes of device memory with a pattern of 1, 2, 4 or 8 bytes, which is
/// copied. `to` and `size` are multiples of `pattern_size`.
///
/// Errors: those of a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_fill(
    stream: offload_stream_t,
    to: *mut c_void,
    size: usize,
    pattern: *const c_void,
    pattern_size: usize,
) -> offload_status_t {
    guard(|| unsafe {
        let pattern = array(pattern.cast(), pattern_size, "pattern")?;
        Stream::from(stream).fill(to as usize, pattern, size)
    })
}

/// Pins the program's own host memory, so that copies with it are asynchronous. It must stay mapped
/// until `offload_memory_unpin` or the last stop. A GPU's driver pins it for all its devices.
///
/// Errors: those of a device; DUPLICATE if any of it is pinned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_pin(
    device: offload_device_t,
    start: *mut c_void,
    size: usize,
) -> offload_status_t {
    guard(|| unsafe { Device::from(device).pin_memory(start as usize, size) })
}

/// Waits for the device's queued work, and undoes `offload_memory_pin`.
///
/// Errors: those of a device; NOT_HELD.
#[unsafe(no_mangle)]
pub extern "C" fn offload_memory_unpin(
    device: offload_device_t,
    start: *mut c_void,
) -> offload_status_t {
    guard(|| Device::from(device).unpin_memory(start as usize))
}

/// Finds the device and the block that hold `address`, which may be anywhere in it: a block that is
/// in use, memory that is pinned, or a block that the program has from the driver.
///
/// Errors: NOT_STARTED; NOT_FOUND, as for ordinary host memory and for a block that was freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_find(
    address: *const c_void,
    info: *mut offload_memory_info_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(info, "info") }?;
        let (device, block) = runtime::find_block(address as usize)?;
        out.set(offload_memory_info_t {
            device: device.into(),
            block: block.address as _,
            size: block.size,
            kind: block.kind as u32,
            device_address: block.device_address as _,
            ..abi::blank()
        })
    })
}

/// Gives cached blocks back to the driver until at most `keep` bytes are left. It waits for queued
/// work that touches them.
#[unsafe(no_mangle)]
pub extern "C" fn offload_memory_trim(device: offload_device_t, keep: usize) -> offload_status_t {
    guard(|| Device::from(device).trim_memory(keep))
}

/// Reads a device's memory counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offload_memory_stats(
    device: offload_device_t,
    stats: *mut offload_memory_stats_t,
) -> offload_status_t {
    guard(|| {
        let out = unsafe { OutStruct::new(stats, "stats") }?;
        let stats = Device::from(device).memory_stats()?;
        out.set(offload_memory_stats_t {
            blocks_in_use: stats.blocks_in_use,
            bytes_in_use: stats.bytes_in_use,
            bytes_cached: stats.bytes_cached,
            budget: stats.budget,
            hits: stats.hits,
            misses: stats.misses,
            ..abi::blank()
        })
    })
}
