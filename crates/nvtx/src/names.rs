//! The ways in which NVTX gives a name.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};

use offload_support::process::PerProcess;
use offload_support::sync::Mutex;

pub trait Text {
    /// Its bytes, of which none is a NUL.
    unsafe fn read(self) -> Vec<u8>;
}

/// A C string. The handle of a registered string is one too.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Narrow(*const c_char);

#[repr(transparent)]
pub struct Wide(*const u32);

#[repr(transparent)]
pub struct Attributes(*const EventAttributes);

#[repr(C)]
struct EventAttributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_type: i32,
    message: *const (),
}

impl Text for Narrow {
    unsafe fn read(self) -> Vec<u8> {
        let text = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) });
        text.unwrap_or_default().to_bytes().into()
    }
}

impl Text for Wide {
    unsafe fn read(self) -> Vec<u8> {
        let codes = (0..).map_while(|at| unsafe { self.0.as_ref().map(|_| *self.0.add(at)) });
        let decode = |code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        String::from_iter(codes.take_while(|&code| code != 0).map(decode)).into()
    }
}

impl Text for Attributes {
    unsafe fn read(self) -> Vec<u8> {
        const ASCII: i32 = 1;
        const UNICODE: i32 = 2;
        const REGISTERED: i32 = 3;
        unsafe {
            if self.0.is_null() || usize::from((*self.0).size) < size_of::<EventAttributes>() {
                return Vec::new();
            }
            match ((*self.0).message_type, (*self.0).message) {
                (ASCII | REGISTERED, text) => Narrow(text.cast()).read(),
                (UNICODE, text) => Wide(text.cast()).read(),
                _ => Vec::new(),
            }
        }
    }
}

/// A domain's handle is its name.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Domain(pub Narrow);

impl Domain {
    pub const DEFAULT: Self = Self(Narrow(std::ptr::null()));

    /// `domain: text`, or in the default domain the text alone.
    pub unsafe fn title(self, text: impl Text) -> CString {
        let title = match unsafe { (self.0.read(), text.read()) } {
            (domain, text) if domain.is_empty() => text,
            (domain, text) => [&domain[..], b": ", &text].concat(),
        };
        CString::new(title).unwrap_or_default()
    }
}

/// A copy that lasts, and is the same for the same text.
pub fn intern(text: Vec<u8>) -> Narrow {
    static KNOWN: PerProcess<Mutex<BTreeSet<&'static CStr>>> = PerProcess::new();
    let text = CString::new(text).unwrap_or_default();
    let mut known = KNOWN.get().lock();
    let kept = (known.get(&*text).copied()).unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
    known.insert(kept);
    Narrow(kept.as_ptr())
}
