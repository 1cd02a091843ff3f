//! Places and names in the program's source, which it has if it was built with `-g`.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::fmt;
use std::ptr::NonNull;

/// The compiler's description of a construct.
#[repr(C)]
pub struct Ident {
    flags: [i32; 4],
    /// `;file;function;line;column;;`
    text: Text,
}

impl Ident {
    pub const UNKNOWN: Self = Self {
        flags: [0; 4],
        text: Text(NonNull::new(c";unknown;unknown;0;0;;".as_ptr().cast_mut())),
    };
}

/// A string in the program's read-only data, or none.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Text(Option<NonNull<c_char>>);

// SAFETY: the string is never written.
unsafe impl Send for Text {}
// SAFETY: as above.
unsafe impl Sync for Text {}

impl Text {
    fn address(self) -> usize {
        self.0.map_or(0, |text| text.addr().get())
    }

    /// One of the fields that follow a `;`. The compiler's word for a missing one is `unknown`.
    fn field(&self, index: usize) -> Option<&[u8]> {
        // SAFETY: the string lasts while the library that it came with is registered.
        let bytes = unsafe { CStr::from_ptr(self.0?.as_ptr()) }.to_bytes();
        let fields = bytes.strip_prefix(b";").unwrap_or(bytes);
        let field = fields.split(|&byte| byte == b';').nth(index)?;
        (!matches!(field, b"" | b"unknown")).then_some(field)
    }
}

/// Where a construct stands.
#[derive(Clone, Copy, Default)]
pub struct Site(Text);

impl Site {
    #[inline]
    pub fn of(ident: Option<&Ident>) -> Self {
        Self(ident.map(|ident| ident.text).unwrap_or_default())
    }

    pub fn file(&self) -> Option<&[u8]> {
        self.0.field(0)
    }

    pub fn function(&self) -> Option<&[u8]> {
        self.0.field(1)
    }

    /// It stands for the site until a library is closed.
    pub fn address(self) -> usize {
        self.0.address()
    }

    pub fn line(&self) -> Option<u32> {
        str::from_utf8(self.0.field(2)?).ok()?.parse().ok()
    }
}

/// ` at FILE:LINE`, or nothing.
impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.file().zip(self.line()) {
            Some((file, line)) => write!(out, " at {}:{line}", String::from_utf8_lossy(file)),
            None => Ok(()),
        }
    }
}

/// A list item as the program spells it: `;expression;file;line;column;;`, or a bare symbol.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Name(Text);

impl Name {
    /// # Safety
    ///
    /// `symbol` lies in a registered library.
    pub unsafe fn of_symbol(symbol: &CStr) -> Self {
        Self(Text(NonNull::new(symbol.as_ptr().cast_mut())))
    }

    /// It stands for the name until a library is closed. With no name it is 0.
    pub fn address(self) -> usize {
        self.0.address()
    }

    pub fn expression(&self) -> Option<&[u8]> {
        self.0.field(0)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let unnamed = Cow::from("unnamed data");
        out.write_str(&self.expression().map_or(unnamed, String::from_utf8_lossy))
    }
}
