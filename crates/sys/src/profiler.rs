//! Telling profilers, and being one.

use std::ffi::{CStr, c_void};
use std::ptr;

use anyhow::Result;

use crate::ffi;
pub use crate::ffi::offload_record_t as Record;
use crate::status::{check, checked};

pub use crate::ffi::{
    OFFLOAD_COPY_PEER as COPY_PEER, OFFLOAD_KIND_ALLOC as ALLOC,
    OFFLOAD_KIND_DEVICE_INIT as DEVICE_INIT, OFFLOAD_KIND_FILL as FILL, OFFLOAD_KIND_FREE as FREE,
    OFFLOAD_KIND_KERNEL as KERNEL, OFFLOAD_KIND_LOAD as LOAD, OFFLOAD_KIND_MARK as MARK,
    OFFLOAD_KIND_RANGE as RANGE, OFFLOAD_KIND_SYNCHRONIZE as SYNCHRONIZE,
    OFFLOAD_KIND_TRANSFER as TRANSFER, OFFLOAD_KIND_UNLOAD as UNLOAD,
    OFFLOAD_RECORD_IMPLICIT as RECORD_IMPLICIT,
};

#[inline]
pub fn is_anybody_listening() -> bool {
    checked!(profiler_wanted(
        ALLOC | FREE | KERNEL | TRANSFER | FILL | SYNCHRONIZE | RANGE | MARK
    ))
}

pub fn report_implicit(record: Record) {
    // SAFETY: those who make records point them to data that outlasts this call.
    unsafe {
        ffi::profiler_report(&Record {
            flags: RECORD_IMPLICIT,
            ..record
        })
    };
}

/// It ends when it is dropped.
pub struct Range(Record);

impl Range {
    pub fn begin(mut record: Record, is_detached: bool) -> Self {
        record.flags = if is_detached {
            ffi::OFFLOAD_RECORD_DETACHED
        } else {
            0
        };
        // SAFETY: those who make ranges point them to data that outlasts them.
        unsafe { ffi::profiler_begin(&mut record) };
        Self(record)
    }

    pub fn id(&self) -> u64 {
        self.0.correlation
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        // SAFETY: as in `begin`.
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

impl Record {
    pub fn name(&self) -> &CStr {
        // SAFETY: a profiler never sees null.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// The return address of the program's call, or 0.
    pub fn code(&self) -> usize {
        // SAFETY: the location lasts as long as the record.
        unsafe { self.location.as_ref() }.map_or(0, |location| location.code as usize)
    }
}

pub trait Profiler {
    /// What it keeps of an operation until that is over, perhaps on another thread.
    type Open: Send;

    fn on_begin(record: &Record) -> Option<Self::Open>;
    fn on_record(record: &Record, open: Option<Self::Open>);
}

/// Attaches a profiler for good. It also gets implicit records.
pub fn attach<P: Profiler>(kinds: u32) -> Result<()> {
    unsafe extern "C" fn on_begin<P: Profiler>(
        _: *mut c_void,
        record: *const Record,
        data: *mut *mut c_void,
    ) {
        // SAFETY: the library passes a record and a place for the data, which last for the call.
        let (record, data) = unsafe { (&*record, &mut *data) };
        if let Some(open) = P::on_begin(record) {
            *data = Box::into_raw(Box::new(open)).cast();
        }
    }
    unsafe extern "C" fn on_record<P: Profiler>(
        _: *mut c_void,
        record: *const Record,
        data: *mut c_void,
    ) {
        // SAFETY: it is null or what `on_begin` left, which comes back once.
        let open = (!data.is_null()).then(|| *unsafe { Box::from_raw(data.cast()) });
        // SAFETY: the record lasts for the call.
        P::on_record(unsafe { &*record }, open);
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
