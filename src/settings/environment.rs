//! Reads variables of the environment, and warns of bad values.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::process::uncancellable;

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
        let problem = format_args!("{text:?} is not {expected}; using the default");
        warn(name, problem);
    }
    value
}

/// A variable that lists files, with colons between them.
pub fn paths(name: &CStr) -> Vec<PathBuf> {
    let list = variable(name).unwrap_or_default();
    std::env::split_paths(&list)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

/// A variable that is a number of bytes.
pub fn size(name: &CStr) -> Option<usize> {
    parsed(name, "a size such as 4096, 64K, 16M or 2G", byte_size)
}

/// A variable that is on or off.
pub fn switch(name: &CStr) -> Option<bool> {
    parsed(name, "0 or 1", on_or_off)
}

pub fn on_or_off(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// Tells the user of a problem with one of their settings: all that the library ever prints.
pub fn warn(name: &CStr, problem: impl Display) {
    say(format_args!("{}: {problem}", name.to_string_lossy()));
}

/// Prints a line on standard error in one write, so that threads do not mix their lines.
#[cold]
pub fn say(message: impl Display) {
    let line = format!("offload: {message:#}\n");
    // Not `io::stderr()`, whose lock a forked child may find held.
    // SAFETY: the descriptor is only borrowed, and writing to a closed one merely fails.
    let stderr = unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2) };
    let _ = uncancellable(|| std::mem::ManuallyDrop::new(stderr).write_all(line.as_bytes()));
}

pub fn byte_size(text: &str) -> Option<usize> {
    let unit = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let number: usize = text[..text.len() - unit.len()].parse().ok()?;
    let shift = match unit.trim_start().to_ascii_uppercase().as_str() {
        "" | "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    number.checked_mul(1 << shift)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units() {
        assert_eq!(byte_size("0"), Some(0));
        assert_eq!(byte_size("64k"), Some(65536));
        assert_eq!(byte_size("2 GiB"), Some(2 << 30));
        for bad in ["", "-1", "1.5G", "G", "12 parsecs", "99999999999999G"] {
            assert_eq!(byte_size(bad), None, "{bad}");
        }
    }
}
