//! Where a construct stands in the program's source, and what its variables are called. OMPT says
//! neither, so liboffload_preload.so notes what the compiler passes to the runtime.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use offload_support::source::{Item, Place};
use offload_support::span::Span;
use offload_sys::ffi::offload_location_t;

use crate::shims::Call;

/// Gives the last construct that this thread met.
pub type LastCall = extern "C" fn() -> Call;

static LAST_CALL: OnceLock<LastCall> = OnceLock::new();

pub fn listen(last_call: LastCall) {
    let _ = LAST_CALL.set(last_call);
}

pub struct Source {
    pub code: usize,
    call: Option<Call>,
    file: Option<CString>,
    function: Option<CString>,
    line: u32,
    /// The names that have been read, by the addresses of the compiler's strings.
    variables: RefCell<BTreeMap<usize, Option<CString>>>,
}

impl Source {
    /// # Safety
    ///
    /// This thread is in a construct whose call returns to `code`, and drops the result in that call.
    pub unsafe fn of(code: usize) -> Self {
        // An entry of the runtime's that is not wrapped leaves an earlier construct there.
        let call = (LAST_CALL.get().map(|last| last())).filter(|call| call.code == code);
        // SAFETY: the compiler's strings are there during its call.
        let text = call.and_then(|call| unsafe { bytes(call.place) });
        let place = text.map(Place::parse).unwrap_or_default();
        Self {
            code,
            call,
            file: owned(place.file),
            function: owned(place.function),
            line: place.line.unwrap_or(0),
            variables: RefCell::default(),
        }
    }

    /// The key of its kernel among the offload entries, or 0.
    pub fn kernel(&self) -> usize {
        self.call.map_or(0, |call| call.kernel)
    }

    pub fn is_nowait(&self) -> bool {
        self.call.is_some_and(|call| call.is_nowait != 0)
    }

    /// The result points into this source. `host` is the data that the work is about, if any.
    pub fn location(&self, host: Option<Span>) -> offload_location_t {
        offload_location_t {
            file: pointer(&self.file),
            function: pointer(&self.function),
            variable: (host.and_then(|host| self.variable(host))).unwrap_or(ptr::null()),
            code: self.code as _,
            line: self.line,
            ..Default::default()
        }
    }

    /// The list item that holds these bytes of the host's. A struct's item holds those of its members,
    /// so the smallest is the one that is meant.
    fn variable(&self, Span { start: data, size }: Span) -> Option<*const c_char> {
        let call = (self.call).filter(|call| !call.names.is_null() && data != 0)?;
        let fits = (0..call.count as usize).filter_map(|index| {
            // SAFETY: the compiler's arrays have `count` elements, and are there during its call.
            let (start, length, name) = unsafe {
                (
                    *call.starts.add(index),
                    *call.sizes.add(index),
                    *call.names.add(index),
                )
            };
            let holds = match data.wrapping_sub(start) {
                // An allocation may be padded, so a longer one that starts there counts too.
                0 => length != 0,
                offset => offset < length && size <= length - offset,
            };
            (holds && !name.is_null()).then_some(((length < size, length.abs_diff(size)), name))
        });
        let (_, name) = fits.min_by_key(|&(misfit, _)| misfit)?;
        let mut variables = self.variables.borrow_mut();
        let known = variables.entry(name as usize).or_insert_with(|| {
            // SAFETY: the compiler's strings are there during its call.
            owned(Item::parse(unsafe { bytes(name) }?).expression)
        });
        Some(pointer(known))
    }
}

fn pointer(text: &Option<CString>) -> *const c_char {
    text.as_deref().map_or(ptr::null(), CStr::as_ptr)
}

unsafe fn bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller passes null or a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

fn owned(field: Option<&[u8]>) -> Option<CString> {
    CString::new(field?).ok()
}
