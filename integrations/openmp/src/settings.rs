//! Settings from the environment. docs/settings.md lists them.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;

use crate::diagnostics::say;

/// A variable's value. An empty one counts as unset, and so do all in a set-uid program.
pub fn variable(name: &CStr) -> Option<OsString> {
    unsafe extern "C" {
        fn secure_getenv(name: *const c_char) -> *const c_char;
    }
    // SAFETY: the result is null or a C string, which is copied at once.
    let value = unsafe { CStr::from_ptr(secure_getenv(name.as_ptr()).as_ref()?) };
    (!value.is_empty()).then(|| OsStr::from_bytes(value.to_bytes()).to_owned())
}

/// A variable's value through `parse`, with a warning if that refuses it.
pub fn parsed<T>(name: &CStr, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = variable(name)?;
    let value = text.to_str().and_then(|text| parse(text.trim()));
    if value.is_none() {
        let name = name.to_string_lossy();
        say(format_args!(
            "{name}: {text:?} is not {expected}; using the default"
        ));
    }
    value
}
