//! The hooks that the runtime and plugins call.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::*};

use super::registry::{self, IMPLICIT_SHIFT, OPEN_RANGE, SUMMARY, UNRESOLVED};
use super::{Kind, Kinds, Location, Record, Timing, contents, default, now, subscriber};
use crate::error::bail;
use crate::process::thread_id;
use crate::{Error, Result};

/// How many correlation ids a thread takes at a time.
pub const CORRELATION_RUN: u64 = 4096;

/// Whether any profiler wants one of these kinds. With none attached, it is one load and a test.
#[inline(always)]
pub fn wanted(kinds: impl Into<Kinds>) -> bool {
    wants_bits((kinds.into().0 & Kinds::ALL.0).into())
}

/// Whether any profiler wants this kind, for an operation that may be the runtime's own.
#[inline(always)]
pub fn wanted_implicit(kind: Kind, is_implicit: bool) -> bool {
    wants_bits(bit_of(kind, is_implicit))
}

/// True only if no profiler wants this kind. It makes no call, for a fast path's sake, and so is
/// false until the default profiler is resolved.
#[inline(always)]
pub fn is_unwatched(kind: Kind, is_implicit: bool) -> bool {
    SUMMARY.wanted.load(Relaxed) & bit_of(kind, is_implicit) == 0
}

#[inline(always)]
fn bit_of(kind: Kind, is_implicit: bool) -> u64 {
    (kind as u64) << (IMPLICIT_SHIFT * u32::from(is_implicit))
}

#[inline(always)]
fn wants_bits(bits: u64) -> bool {
    #[cold]
    fn resolve_then_ask(bits: u64) -> bool {
        default::resolve();
        SUMMARY.wanted.load(Acquire) & bits != 0
    }
    let wanted = SUMMARY.wanted.load(Acquire);
    wanted & bits != 0 && (wanted != UNRESOLVED || resolve_then_ask(bits))
}

/// False if no profiler wants any of these kinds, whatever the other bits are.
#[cfg(feature = "capi")]
#[inline(always)]
pub fn is_listening(bits: u32) -> bool {
    SUMMARY.wanted.load(Relaxed) as u32 & bits != 0
}

/// False if a record of this kind would go nowhere, not even into the history.
#[cfg(feature = "capi")]
#[inline(always)]
pub fn is_heard(bits: u32) -> bool {
    SUMMARY.heard.load(Relaxed) as u32 & bits != 0
}

/// Stamps an operation that is about to start, and tells the profilers. If none wants it, it
/// does nothing and reads no clock.
#[inline(always)]
pub fn begin(record: &mut Record) {
    if wanted_implicit(record.kind, record.is_implicit) {
        identify(record);
        record.range = match record.kind == Kind::Range && !record.is_detached {
            true => OPEN_RANGE.replace(record.correlation),
            false => range_for(record),
        };
        record.start_ns = now();
        record.queued_ns = record.start_ns;
        let subscribers = SUMMARY.beginning.load(Acquire);
        if subscribers != 0 {
            // A profiler could copy the mark to a record with other addresses.
            let shown = Record {
                is_readable: false,
                ..*record
            };
            registry::for_each(subscribers, |subscriber| subscriber.begin(&shown));
        }
    }
}

/// Ends, at the present time, an operation that was given to [`begin`].
#[inline(always)]
pub fn end(record: &mut Record) {
    if record.correlation != 0 {
        record.end_ns = now().max(record.start_ns);
        leave_if_range(record);
        deliver(record);
    } else if Kinds::REMEMBERED.contains(record.kind) {
        stamp_event(record);
        deliver(record);
    }
}

/// Ending a range also ends the ranges still open inside it, whose ids are higher.
#[inline(always)]
fn leave_if_range(record: &Record) {
    if record.kind == Kind::Range
        && !record.is_detached
        && record.thread == thread_id()
        && (1..=OPEN_RANGE.get()).contains(&record.correlation)
    {
        OPEN_RANGE.set(record.range);
    }
}

/// For a record that names no range: it is in this thread's, unless it is another thread's.
pub fn inherit_range(record: &mut Record) {
    if record.range == 0 && [0, thread_id()].contains(&record.thread) {
        record.range = range_for(record);
    }
}

#[inline(always)]
fn range_for(record: &Record) -> u64 {
    let named = record.location.and_then(Location::range);
    named.unwrap_or_else(|| OPEN_RANGE.get())
}

/// Runs an operation that is over when it returns, between [`begin`] and [`end`].
pub fn observe<T>(
    mut record: Record,
    operation: impl FnOnce(&mut Record) -> Result<T>,
) -> Result<T> {
    begin_observed(&mut record);
    let result = operation(&mut record);
    end_observed(&mut record, result.as_ref().err());
    result
}

/// As [`observe`], where the record is worth making only for a profiler.
#[inline(always)]
pub fn observe_if_wanted<'a, T>(
    kind: Kind,
    is_implicit: bool,
    record: impl FnOnce() -> Record<'a>,
    operation: impl FnOnce(Option<&mut Record>) -> Result<T>,
) -> Result<T> {
    let mut observed = None;
    if wanted_implicit(kind, is_implicit) {
        begin_observed(observed.insert(record()));
    }
    let result = operation(observed.as_mut());
    if let Some(record) = &mut observed {
        end_observed(record, result.as_ref().err());
    }
    result
}

#[inline(never)]
fn begin_observed(record: &mut Record) {
    begin(record);
}

#[inline(never)]
fn end_observed(record: &mut Record, error: Option<&Error>) {
    record.failure = error.map(Error::status);
    end(record);
}

/// Whether any profiler is to hear the end of an operation that was given to [`begin`].
pub fn is_owed(record: &Record) -> bool {
    record.correlation != 0 && SUMMARY.listening.load(Acquire) & !record.hidden_from != 0
}

/// Reports an operation that is over, with its own times, or an event with none. It need not
/// have been given to [`begin`].
pub fn report(record: &Record) -> Result<()> {
    let mut record = *record;
    if let Kind::DeviceInit | Kind::DeviceDeinit = record.kind {
        bail!(
            InvalidArgument,
            "a device is reported by adding or removing it"
        );
    }
    leave_if_range(&record);
    if !Kinds::REMEMBERED.contains(record.kind) && !wanted(record.kind) {
        return Ok(());
    }
    let clock = record.clock;
    if record.kind == Kind::Clock
        && !(clock.slope > 0.0 && clock.slope.is_finite() && clock.offset.is_finite())
    {
        bail!(
            InvalidArgument,
            "a clock needs a finite offset and a slope above 0"
        );
    }
    if record.timing == Timing::DeviceTicks {
        convert_ticks(&mut record)?;
    }
    publish(&record);
    Ok(())
}

/// As [`report`], for a record that needs no checking.
pub fn publish(record: &Record) {
    let mut record = *record;
    if record.correlation == 0 {
        inherit_range(&mut record);
    }
    if (record.start_ns, record.end_ns) == (0, 0) {
        stamp_event(&mut record);
    } else if record.correlation == 0 {
        identify(&mut record);
    }
    record.end_ns = record.end_ns.max(record.start_ns);
    if record.queued_ns == 0 {
        record.queued_ns = record.start_ns;
    }
    deliver(&record);
}

fn convert_ticks(record: &mut Record) -> Result<()> {
    let Some(clock) = registry::lock().history.clock(record.device) else {
        let device = record.device;
        bail!(
            NotFound,
            "device {device} has reported no clock to convert its ticks by"
        );
    };
    let length = (record.end_ns.saturating_sub(record.start_ns) as f64 * clock.slope).round();
    record.start_ns = clock.to_host(record.start_ns);
    record.end_ns = record.start_ns.saturating_add(length as u64);
    record.timing = Timing::Device;
    Ok(())
}

/// Gives a record that is complete to each profiler that wants it.
#[inline]
pub fn deliver(record: &Record) {
    if Kinds::REMEMBERED.contains(record.kind) {
        default::resolve();
        return registry::announce(record);
    }
    let hashed;
    let record = match record.is_readable {
        true => {
            hashed = contents::with_digest(record);
            &hashed
        }
        false => record,
    };
    let subscribers = SUMMARY.listening.load(Acquire) & !record.hidden_from;
    registry::for_each(subscribers, |subscriber| subscriber.record(record));
}

/// Fills in a record of one instant. Its time stays 0 if nobody wants it.
fn stamp_event(record: &mut Record) {
    if record.correlation == 0 {
        identify(record);
    }
    if wanted(record.kind) {
        record.end_ns = now();
        (record.queued_ns, record.start_ns) = (record.end_ns, record.end_ns);
    }
}

#[inline(always)]
fn identify(record: &mut Record) {
    static RUNS_TAKEN: AtomicU64 = AtomicU64::new(0);
    thread_local! { static NEXT: Cell<u64> = const { Cell::new(0) }; }
    record.correlation = match NEXT.get() {
        next if next % CORRELATION_RUN != 0 => next,
        _ => RUNS_TAKEN.fetch_add(1, Relaxed) * CORRELATION_RUN + 1,
    };
    NEXT.set(record.correlation + 1);
    record.hidden_from = subscriber::entered();
    if record.thread == 0 {
        record.thread = thread_id();
    }
}

/// A number that no other device of this process has had.
pub fn new_device_number() -> i32 {
    static NEXT: AtomicI32 = AtomicI32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Tells profilers, later ones too, of a plugin's own device. Returns its number for records.
pub fn add_device(name: &CStr) -> i32 {
    let mut record = Record::new(Kind::DeviceInit, new_device_number());
    record.name = name;
    registry::lock().added_devices.push(record.device);
    end(&mut record);
    record.device
}

/// Tells profilers that a device from [`add_device`] is gone, with its modules.
pub fn remove_device(device: i32) -> Result<()> {
    let mut registry = registry::lock();
    let Some(place) = registry
        .added_devices
        .iter()
        .position(|&added| added == device)
    else {
        bail!(
            NotFound,
            "device {device} was not added by a plugin, or has been removed"
        );
    };
    registry.added_devices.swap_remove(place);
    drop(registry);
    end(&mut Record::new(Kind::DeviceDeinit, device));
    Ok(())
}
