//! Telling profilers, and being one.

use std::ffi::{CStr, c_void};
use std::ptr;

use anyhow::Result;

pub use super::ffi::offload_record_t as Record;
use super::{check, ffi};

pub const DEVICE_INIT: u32 = 1 << 0;
pub const LOAD: u32 = 1 << 2;
pub const UNLOAD: u32 = 1 << 3;
pub const ALLOC: u32 = 1 << 4;
pub const FREE: u32 = 1 << 5;
pub const KERNEL: u32 = 1 << 6;
pub const TRANSFER: u32 = 1 << 7;
const FILL: u32 = 1 << 8;
const SYNCHRONIZE: u32 = 1 << 9;
pub const RANGE: u32 = 1 << 12;
pub const MARK: u32 = 1 << 13;

pub const RECORD_IMPLICIT: u32 = 1 << 0;
const RECORD_DETACHED: u32 = 1 << 2;
const PROFILER_IMPLICIT: u32 = 1 << 0;

pub const COPY_PEER: u32 = 4;

#[inline]
pub fn is_anybody_listening() -> bool {
    ffi::profiler_wanted(ALLOC | FREE | KERNEL | TRANSFER | FILL | SYNCHRONIZE | RANGE | MARK)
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
        record.flags = if is_detached { RECORD_DETACHED } else { 0 };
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
            code,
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
        unsafe { ffi::profiler_set_location(&self.own, Some(&mut previous)) };
        self.previous.get_or_insert(previous);
    }

    pub fn withdraw(&mut self) {
        if let Some(previous) = self.previous.take() {
            // SAFETY: whoever set it has not withdrawn it yet, since locations nest.
            unsafe { ffi::profiler_set_location(previous, None) };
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
        unsafe { self.location.as_ref() }.map_or(0, |location| location.code)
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
    extern "C" fn on_begin<P: Profiler>(_: usize, record: &Record, data: &mut *mut c_void) {
        if let Some(open) = P::on_begin(record) {
            *data = Box::into_raw(Box::new(open)).cast();
        }
    }
    unsafe extern "C" fn on_record<P: Profiler>(_: usize, record: &Record, data: *mut c_void) {
        // SAFETY: it is null or what `on_begin` left, which comes back once.
        let open = (!data.is_null()).then(|| *unsafe { Box::from_raw(data.cast()) });
        P::on_record(record, open);
    }
    let config = ffi::offload_profiler_config_t {
        kinds,
        flags: PROFILER_IMPLICIT,
        on_begin: Some(on_begin::<P>),
        on_record: Some(on_record::<P>),
        ..Default::default()
    };
    check(ffi::profiler_attach(&config, None))
}
