//! Where in a program's source an operation comes from.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ptr;

use crate::Result;
use crate::abi::{self, offload_location_t};
use crate::error::bail;
use crate::sync::Finally;

thread_local! { static CURRENT: Cell<*const offload_location_t> = const { Cell::new(ptr::null()) }; }

/// A place in a program's source. It has C's layout, so that passing it on costs nothing.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Location<'a>(offload_location_t, PhantomData<&'a CStr>);

// SAFETY: its pointers stand for shared references to strings.
unsafe impl Send for Location<'_> {}
// SAFETY: as above.
unsafe impl Sync for Location<'_> {}

impl<'a> Location<'a> {
    /// A line of a file.
    pub fn new(file: &'a CStr, line: u32) -> Self {
        let mut raw = abi::blank::<offload_location_t>();
        (raw.file, raw.line) = (file.as_ptr(), line);
        Self(raw, PhantomData)
    }

    /// The same place, within this function.
    pub fn with_function(mut self, function: &'a CStr) -> Self {
        self.0.function = function.as_ptr();
        self
    }

    /// The same place, for the work on this variable.
    pub fn with_variable(mut self, variable: &'a CStr) -> Self {
        self.0.variable = variable.as_ptr();
        self
    }

    /// The file; empty if it is not known.
    pub fn file(&self) -> &'a CStr {
        self.text(self.0.file)
    }

    /// The line; 0 if it is not known.
    pub fn line(&self) -> u32 {
        self.0.line
    }

    /// The function; empty if it is not known.
    pub fn function(&self) -> &'a CStr {
        self.text(self.0.function)
    }

    /// The variable; empty if there is none.
    pub fn variable(&self) -> &'a CStr {
        self.text(self.0.variable)
    }

    pub(super) fn range(&self) -> Option<u64> {
        Some(self.0.range).filter(|&range| range != 0)
    }

    /// Runs `work`, and tells profilers that what it asks of devices comes from here.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(&self.0);
        let _leave = Finally(|| CURRENT.set(outer));
        work()
    }

    fn text(&self, field: *const c_char) -> &'a CStr {
        // SAFETY: each field is null, or a C string that lasts for `'a`.
        unsafe { field.as_ref().map_or(c"", |_| CStr::from_ptr(field)) }
    }

    pub(super) fn as_c(&self) -> *const offload_location_t {
        &self.0
    }

    /// # Safety
    ///
    /// `raw` is null, or it and its strings last for `'a`.
    #[inline]
    pub(crate) unsafe fn from_c(raw: *const offload_location_t) -> Result<Option<&'a Self>> {
        // SAFETY: passed on to the caller; the layouts are the same, and the size is checked first.
        unsafe {
            if !raw.is_null() && abi::declared_size(raw, "location")? < size_of::<Self>() {
                bail!(InvalidArgument, "location->struct_size is too small");
            }
            Ok(raw.cast::<Self>().as_ref())
        }
    }
}

/// Sets this thread's location, and gives the one that it had.
///
/// # Safety
///
/// It stays valid until it is replaced.
#[cfg(feature = "capi")]
#[inline]
pub unsafe fn replace(location: Option<&Location>) -> *const offload_location_t {
    CURRENT.replace(location.map_or(ptr::null(), Location::as_c))
}

/// This thread's location.
///
/// # Safety
///
/// The result is not used after the present call of the library has returned.
#[inline]
pub unsafe fn current() -> Option<&'static Location<'static>> {
    // SAFETY: whoever set it keeps it valid until then.
    unsafe { CURRENT.get().cast::<Location>().as_ref() }
}

/// A location with its own copy of each string.
#[derive(Debug)]
pub struct KeptLocation {
    view: Location<'static>,
    _strings: Vec<u8>,
}

impl KeptLocation {
    pub fn new(location: &Location) -> Self {
        let texts = [location.file(), location.function(), location.variable()];
        let strings = texts.map(CStr::to_bytes_with_nul).concat();
        let (mut raw, mut offset) = (location.0, 0);
        raw.struct_size = size_of_val(&raw);
        for (field, text) in [&mut raw.file, &mut raw.function, &mut raw.variable]
            .into_iter()
            .zip(texts)
        {
            if !field.is_null() {
                *field = strings[offset..].as_ptr().cast();
            }
            offset += text.count_bytes() + 1;
        }
        Self {
            view: Location(raw, PhantomData),
            _strings: strings,
        }
    }

    pub fn get(&self) -> &Location<'_> {
        &self.view
    }
}
