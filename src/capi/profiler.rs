use std::ffi::c_char;

use super::boundary::{Out, guard, is_null, string};
use crate::abi::{self, *};
use crate::error::bail;
use crate::process::keep_mapped;
use crate::profiler::foreign::{self, ForeignProfiler};
use crate::profiler::{
    self, Factory, Flush, Kind, Kinds, Location, ProfilerHandle, Record, location,
};

const RANGE_END: usize = std::mem::offset_of!(offload_record_t, location);

/// Attaches a profiler. Before this returns, it is told of the devices, clocks, modules and
/// stream names that are already there. `profiler` may be null if it will never be detached; the library that
/// holds its callbacks then stays loaded.
///
/// Errors: EXHAUSTED if 32 are attached, or if 65536 new records pile up while it is being told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_attach(
    config: *const offload_profiler_config_t,
    profiler: *mut offload_profiler_t,
) -> offload_status_t {
    guard(|| unsafe {
        let foreign = ForeignProfiler::new(abi::read(config, "config")?)?;
        if profiler.is_null() {
            foreign.code().for_each(keep_mapped);
        }
        Out::optional(profiler)(profiler::attach(foreign)?.into());
        Ok(())
    })
}

/// Delivers the records of work that is over, waits for the profiler's callbacks on other threads,
/// and calls `on_flush` and `on_detach`. No callback starts after it returns.
///
/// From a callback it cannot wait for that one, nor for one that is itself in this function. It
/// then skips `on_flush`, and `on_detach` runs when the last of those has returned.
#[unsafe(no_mangle)]
pub extern "C" fn profiler_detach(profiler: offload_profiler_t) -> offload_status_t {
    guard(|| ProfilerHandle::from(profiler).detach())
}

/// Waits for queued work that profilers are owed a record of, delivers the records, and calls each
/// `on_flush`. `flags` is 0 or `OFFLOAD_FLUSH_NO_WAIT`.
#[unsafe(no_mangle)]
pub extern "C" fn profiler_flush(flags: u32) -> offload_status_t {
    guard(|| {
        abi::check_flags(flags, OFFLOAD_FLUSH_NO_WAIT, "flush")?;
        profiler::flush(if flags == 0 {
            Flush::All
        } else {
            Flush::Finished
        });
        Ok(())
    })
}

/// Registers the factory of the default profiler, in place of `offload_default_profiler`. Unlike
/// that hook, it works however the program is linked. The libraries that hold the factory and its
/// profiler's callbacks stay loaded.
///
/// Errors: DUPLICATE if one is registered, or if the default has been resolved: the first use of
/// a device or of another `profiler_` function does that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_set_default(
    factory: offload_profiler_factory_t,
) -> offload_status_t {
    guard(|| {
        let factory = factory.ok_or_else(|| is_null("factory"))?;
        profiler::set_default_factory(Factory::Foreign(factory))
    })
}

/// Whether any profiler wants one of a set of `OFFLOAD_KIND_*`. With none it is a load and a test.
#[unsafe(no_mangle)]
pub extern "C" fn profiler_wanted(kinds: u32) -> bool {
    #[inline(never)]
    extern "C" fn ask(kinds: u32) -> bool {
        let mut is_wanted = false;
        guard(|| {
            is_wanted = profiler::wanted(Kinds(kinds));
            Ok(())
        });
        is_wanted
    }
    profiler::is_listening(kinds) && ask(kinds)
}

/// The time of records: nanoseconds of CLOCK_MONOTONIC.
#[unsafe(no_mangle)]
pub extern "C" fn profiler_now() -> u64 {
    profiler::now()
}

/// A range begins, or an operation of a plugin's own driver code. `record` is fresh, with what is
/// known so far. This sets its thread, correlation id, range and start, and calls each `on_begin`.
/// If no profiler wants it, it is not checked or changed, and no clock is read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_begin(record: *mut offload_record_t) -> offload_status_t {
    #[inline(never)]
    unsafe extern "C" fn begin(pointer: *mut offload_record_t) -> offload_status_t {
        guard(|| unsafe {
            with_stamped(
                pointer,
                #[inline(always)]
                |record| {
                    profiler::begin(record);
                    ((*pointer).thread, (*pointer).correlation) =
                        (record.thread, record.correlation);
                    ((*pointer).queued_ns, (*pointer).start_ns) =
                        (record.queued_ns, record.start_ns);
                    if (*pointer).struct_size >= RANGE_END {
                        (*pointer).range = record.range;
                    }
                },
            )
        })
    }
    unsafe { unless_unheard(record, profiler::is_listening, || begin(record)) }
}

/// The operation given to `profiler_begin` ends now, on any thread; a range that nests ends on its
/// own. The caller sets its status and results in the same `record` first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_end(record: *const offload_record_t) -> offload_status_t {
    #[inline(never)]
    unsafe extern "C" fn end(pointer: *const offload_record_t) -> offload_status_t {
        guard(|| unsafe { with_stamped(pointer, profiler::end) })
    }
    unsafe { unless_unheard(record, profiler::is_heard, || end(record)) }
}

/// Reports an operation that is over, with the times in `record`; if both are 0, it is an event of
/// this instant. It takes the place of `profiler_end`, with or without a `profiler_begin`. Loads,
/// unloads and clocks should be reported even if nobody wants them, for profilers that come later.
///
/// Errors: NOT_FOUND for ticks of a device that has reported no clock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_report(record: *const offload_record_t) -> offload_status_t {
    #[inline(never)]
    unsafe extern "C" fn report(pointer: *const offload_record_t) -> offload_status_t {
        guard(|| profiler::report(&unsafe { read_resized(pointer) }?))
    }
    unsafe { unless_unheard(record, profiler::is_heard, || report(record)) }
}

/// Says where the calls that this thread makes from now on come from, until it is called again;
/// null for nowhere. Their records have this `location`, which must stay valid meanwhile. A record
/// that is given to the functions above has its own. `previous` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_set_location(
    location: *const offload_location_t,
    previous: *mut *const offload_location_t,
) -> offload_status_t {
    guard(|| unsafe {
        Out::optional(previous)(location::replace(Location::from_c(location)?));
        Ok(())
    })
}

/// Tells profilers, later ones too, of a plugin's own device, and gives its number for records.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn profiler_device_add(
    name: *const c_char,
    device: *mut i32,
) -> offload_status_t {
    guard(|| unsafe {
        Out::new(device, "device")?.set(profiler::add_device(string(name, "name")?))
    })
}

/// Tells profilers that a device from `profiler_device_add` is gone, with its modules.
///
/// Errors: NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn profiler_device_remove(device: i32) -> offload_status_t {
    guard(|| profiler::remove_device(device))
}

/// The whole cost of a hook that nobody listens to.
#[inline(always)]
unsafe fn unless_unheard(
    record: *const offload_record_t,
    is_heard: fn(u32) -> bool,
    hook: impl FnOnce() -> offload_status_t,
) -> offload_status_t {
    match record.is_null() || is_heard(unsafe { (*record).kind }) {
        true => hook(),
        false => OFFLOAD_OK,
    }
}

/// Reads a record that has room for the stamps of `profiler_begin`. It is read in place where it
/// can be, since a wide copy of fields that were just written stalls the processor.
#[inline(always)]
unsafe fn with_stamped(
    pointer: *const offload_record_t,
    hook: impl FnOnce(&mut Record),
) -> crate::Result<()> {
    #[cold]
    unsafe fn read_other_size<'a>(pointer: *const offload_record_t) -> crate::Result<Record<'a>> {
        const STAMPS_END: usize = std::mem::offset_of!(offload_record_t, end_ns);
        if unsafe { abi::declared_size(pointer, "record") }? < STAMPS_END {
            bail!(InvalidArgument, "the record is too short to hold its start");
        }
        unsafe { read_resized(pointer) }
    }
    const BEFORE_CONSTRUCT: usize = std::mem::offset_of!(offload_record_t, construct);
    const WHOLE: usize = size_of::<offload_record_t>();
    match (!pointer.is_null()).then(|| unsafe { (*pointer).struct_size }) {
        Some(size @ (WHOLE | BEFORE_CONSTRUCT)) => {
            hook(&mut unsafe { foreign::read_in_place(pointer, size == WHOLE) }?)
        }
        _ => hook(&mut unsafe { read_other_size(pointer) }?),
    }
    Ok(())
}

unsafe fn read_resized<'a>(pointer: *const offload_record_t) -> crate::Result<Record<'a>> {
    let mut record = unsafe { foreign::read_record(&abi::read(pointer, "record")?) }?;
    if unsafe { (*pointer).struct_size } < RANGE_END {
        if record.kind == Kind::Range {
            bail!(InvalidArgument, "the record is too short for a range");
        }
        profiler::inherit_range(&mut record);
    }
    Ok(record)
}
