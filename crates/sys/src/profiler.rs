//! Telling profilers, and being one.

use std::ffi::{CStr, c_void};
use std::ops::Deref;
use std::ptr;

use anyhow::Result;

pub use crate::ffi::offload_record_t as Record;
use crate::ffi::{self, *};
use crate::status::{check, checked, fetch};

/// Whether any profiler wants one of a set of `OFFLOAD_KIND_*`.
#[inline]
pub fn is_wanted(kinds: u32) -> bool {
    checked!(profiler_wanted(kinds))
}

/// Whether any profiler wants a record that a location or a range would add to.
#[inline]
pub fn is_anybody_listening() -> bool {
    let memory = OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_FREE | OFFLOAD_KIND_TRANSFER | OFFLOAD_KIND_FILL;
    is_wanted(memory | OFFLOAD_KIND_KERNEL | OFFLOAD_KIND_SYNCHRONIZE | OFFLOAD_KIND_RANGE)
}

/// The time of records.
#[inline]
pub fn now() -> u64 {
    checked!(profiler_now())
}

/// Waits for the queued work that profilers are owed records of, and delivers those.
pub fn flush() {
    checked!(profiler_flush(0));
}

/// # Safety
///
/// The record's name and location are null or valid, and so is a host end that it calls readable.
pub unsafe fn report(record: &Record) {
    // SAFETY: passed on to the caller.
    unsafe { profiler_report(record) };
}

/// Has profilers write out the records of work that is over, and waits for no other work.
pub fn flush_finished() {
    checked!(profiler_flush(OFFLOAD_FLUSH_NO_WAIT));
}

/// Reports an operation that takes no time, to the profilers that hear of beginnings too.
///
/// # Safety
///
/// As for [`report`].
pub unsafe fn begin_and_end(mut record: Record) {
    // SAFETY: passed on to the caller.
    unsafe {
        profiler_begin(&mut record);
        profiler_end(&record);
    }
}

/// Names this instant.
pub fn mark(name: &CStr) {
    let record = Record {
        kind: OFFLOAD_KIND_MARK,
        name: name.as_ptr(),
        ..Record::default()
    };
    checked!(profiler_report(&record));
}

/// Says that a device is OpenMP's of that number, and that its runtime reports its work and constructs.
pub fn report_openmp_device(device: i32, openmp_number: i32) {
    let record = Record {
        kind: OFFLOAD_KIND_OPENMP_DEVICE,
        device,
        size: openmp_number as u64,
        construct: OFFLOAD_CONSTRUCT_TARGET,
        ..Record::default()
    };
    checked!(profiler_report(&record));
}

/// Gives the number in records of a device that is not the library's.
pub fn add_device(name: &CStr) -> Result<i32> {
    fetch(|out| checked!(profiler_device_add(name.as_ptr(), out)))
}

pub fn remove_device(device: i32) {
    checked!(profiler_device_remove(device));
}

/// A range that ends when it is dropped.
pub struct Range(Record);

impl Range {
    /// # Safety
    ///
    /// The record's name and location are null, or outlast the range.
    pub unsafe fn begin(mut record: Record, is_detached: bool) -> Self {
        record.kind = OFFLOAD_KIND_RANGE;
        record.flags = OFFLOAD_RECORD_DETACHED * u32::from(is_detached);
        // SAFETY: passed on to the caller.
        unsafe { profiler_begin(&mut record) };
        Self(record)
    }

    /// For when the range around this one ends first: this one takes its place.
    pub fn outlive(&mut self, outer: &Self) {
        self.0.range = outer.0.range;
    }

    pub fn id(&self) -> u64 {
        self.0.correlation
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        // SAFETY: the caller of `begin` vouches for the record.
        unsafe { ffi::profiler_end(&self.0) };
    }
}

pub struct Location {
    own: ffi::offload_location_t,
    /// While it is applied: the thread's location before that.
    previous: Option<*const ffi::offload_location_t>,
}

impl Location {
    pub fn new(
        file: Option<&'static CStr>,
        function: Option<&'static CStr>,
        line: u32,
        code: usize,
    ) -> Self {
        let own = ffi::offload_location_t {
            file: file.map_or(ptr::null(), CStr::as_ptr),
            function: function.map_or(ptr::null(), CStr::as_ptr),
            line,
            code: code as _,
            ..Default::default()
        };
        Self {
            own,
            previous: None,
        }
    }

    pub fn as_ptr(&self) -> *const ffi::offload_location_t {
        &self.own
    }

    /// Puts operations in a detached range.
    pub fn set_range(&mut self, id: u64) {
        self.own.range = id;
    }

    pub fn clear_variable(&mut self) {
        self.own.variable = ptr::null();
    }

    /// Makes it the location of this thread's operations.
    ///
    /// # Safety
    ///
    /// It stays where it is until this thread withdraws it.
    pub unsafe fn apply(&mut self, variable: Option<&'static CStr>) {
        self.own.variable = variable.map_or(ptr::null(), CStr::as_ptr);
        let mut previous = ptr::null();
        // SAFETY: passed on to the caller.
        unsafe { ffi::profiler_set_location(&self.own, &mut previous) };
        self.previous.get_or_insert(previous);
    }

    pub fn withdraw(&mut self) {
        if let Some(previous) = self.previous.take() {
            // SAFETY: whoever set it has not withdrawn it yet, since locations nest.
            unsafe { ffi::profiler_set_location(previous, ptr::null_mut()) };
        }
    }
}

/// A record that the library has given to a profiler.
#[derive(Clone, Copy)]
pub struct Heard<'a>(&'a Record);

impl Deref for Heard<'_> {
    type Target = Record;

    fn deref(&self) -> &Record {
        self.0
    }
}

impl Heard<'_> {
    /// The return address of the program's call, or 0.
    pub fn code(self) -> usize {
        // SAFETY: the library keeps the location valid until the callback returns.
        unsafe { self.location.as_ref() }.map_or(0, |location| location.code as usize)
    }
}

pub trait Profiler {
    /// What it keeps of an operation until that is over, perhaps on another thread.
    type Open: Send;

    fn on_begin(_record: Heard) -> Option<Box<Self::Open>> {
        None
    }

    fn on_record(record: Heard, open: Option<Box<Self::Open>>);
}

/// Attaches a profiler for good. It also gets implicit records.
pub fn attach<P: Profiler>(kinds: u32) -> Result<()> {
    unsafe extern "C" fn on_begin<P: Profiler>(
        _: *mut c_void,
        record: *const Record,
        data: *mut *mut c_void,
    ) {
        // SAFETY: the library passes a record, and a place for the data.
        unsafe {
            *data = P::on_begin(Heard(&*record))
                .map_or(ptr::null_mut(), Box::into_raw)
                .cast()
        };
    }
    unsafe extern "C" fn on_record<P: Profiler>(
        _: *mut c_void,
        record: *const Record,
        data: *mut c_void,
    ) {
        // SAFETY: the data is null or what `on_begin` left, which comes back once.
        let (record, open) = unsafe {
            (
                &*record,
                (!data.is_null()).then(|| Box::from_raw(data.cast())),
            )
        };
        P::on_record(Heard(record), open);
    }
    let config = ffi::offload_profiler_config_t {
        kinds,
        flags: ffi::OFFLOAD_PROFILER_IMPLICIT,
        on_begin: Some(on_begin::<P>),
        on_record: Some(on_record::<P>),
        ..Default::default()
    };
    check(checked!(profiler_attach(&config, ptr::null_mut())))
}

/// Shows `visit` the records of these kinds that a late profiler is told.
pub fn replay<F: Fn(Heard) + Sync>(kinds: u32, visit: F) -> Result<()> {
    unsafe extern "C" fn on_record<F: Fn(Heard)>(
        visit: *mut c_void,
        record: *const Record,
        _: *mut c_void,
    ) {
        // SAFETY: the library passes a record, and `visit` outlasts the attachment.
        unsafe { (*visit.cast::<F>())(Heard(&*record)) }
    }
    let config = offload_profiler_config_t {
        kinds,
        flags: OFFLOAD_PROFILER_IMPLICIT,
        user: (&raw const visit).cast_mut().cast(),
        on_record: Some(on_record::<F>),
        ..Default::default()
    };
    let profiler = fetch(|out| checked!(profiler_attach(&config, out)))?;
    check(checked!(profiler_detach(profiler)))
}
