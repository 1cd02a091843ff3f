//! Settings from the environment, read once. docs/settings.md lists them.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::process::{PerProcess, uncancellable};

const MAX_INITIAL_POOL_SIZE: usize = 65536;
pub const MAX_HOST_DEVICES: usize = 64;

/// The settings of devices. Those of profilers are read when the default one is resolved.
#[derive(Debug)]
pub struct Settings {
    pub backends: BackendChoice,
    pub host_devices: Option<usize>,
    pub initial_streams: usize,
    pub initial_events: usize,
    pub synchronous: bool,
    pub cache_budget: Option<usize>,
    pub cache_threshold: usize,
}

pub fn settings() -> &'static Settings {
    crate::sync::global! {
        static SETTINGS: PerProcess<OnceLock<Settings>> = PerProcess::new();
    }
    SETTINGS.get().get_or_init(|| {
        let count = |name, least, most| {
            let expected = format!("a number from {least} to {most}");
            let in_range = |count: &usize| (least..=most).contains(count);
            parsed(name, &expected, |text| text.parse().ok().filter(in_range))
        };
        let pool_size = |name| count(name, 0, MAX_INITIAL_POOL_SIZE).unwrap_or(32);
        let backends = parsed(
            c"OFFLOAD_BACKENDS",
            "a list such as cuda,host or -hip",
            BackendChoice::parse,
        );
        Settings {
            backends: backends.unwrap_or_default(),
            host_devices: count(c"OFFLOAD_HOST_DEVICES", 1, MAX_HOST_DEVICES),
            initial_streams: pool_size(c"LIBOMPTARGET_NUM_INITIAL_STREAMS"),
            initial_events: pool_size(c"LIBOMPTARGET_NUM_INITIAL_EVENTS"),
            synchronous: switch(c"OFFLOAD_SYNCHRONOUS").unwrap_or(false),
            cache_budget: size(c"OFFLOAD_CACHE_BUDGET"),
            cache_threshold: size(c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").unwrap_or(usize::MAX),
        }
    })
}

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

/// Whether pools and the memory cache may take their fast paths. Pools ask before the settings of
/// devices are final.
pub fn fast_paths() -> bool {
    static IS_ON: once_cell::race::OnceBool = once_cell::race::OnceBool::new();
    IS_ON.get_or_init(|| switch(c"OFFLOAD_FAST_PATHS").unwrap_or(true))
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
    let line = format!("offload: {}: {problem}\n", name.to_string_lossy());
    // Not `io::stderr()`, whose lock a forked child may find held.
    // SAFETY: the descriptor is only borrowed, and writing to a closed one merely fails.
    let stderr = unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2) };
    let _ = uncancellable(|| std::mem::ManuallyDrop::new(stderr).write_all(line.as_bytes()));
}

fn byte_size(text: &str) -> Option<usize> {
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

/// Which backends may be used: those named, or all if none is, less those named with a `-`.
#[derive(Debug, Default)]
pub struct BackendChoice {
    pub picked: Vec<String>,
    pub excluded: Vec<String>,
}

impl BackendChoice {
    pub fn parse(text: &str) -> Option<Self> {
        let mut choice = Self::default();
        for word in text.split(',').map(str::trim) {
            let (list, name) = match word.strip_prefix('-') {
                Some(name) => (&mut choice.excluded, name),
                None => (&mut choice.picked, word),
            };
            if !is_backend_name(name) {
                return None;
            }
            list.push(name.to_ascii_lowercase());
        }
        Some(choice)
    }

    pub fn allows(&self, backend: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name.eq_ignore_ascii_case(backend));
        (self.picked.is_empty() || names(&self.picked)) && !names(&self.excluded)
    }
}

/// Letters, digits and underscores, so that the name fits in `OFFLOAD_BACKENDS`.
pub fn is_backend_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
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

    #[test]
    fn backends_are_picked_and_excluded() {
        let allowed = |text| {
            let choice = BackendChoice::parse(text).unwrap();
            ["cuda", "hip", "host"].map(|name| choice.allows(name))
        };
        assert_eq!(allowed("CUDA, host"), [true, false, true]);
        assert_eq!(allowed("-hip"), [true, false, true]);
        assert_eq!(allowed("hip,-hip"), [false, false, false]);
        assert!(BackendChoice::parse("cuda;hip").is_none());
    }
}
