//! Settings from the environment. docs/settings.md lists them.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::diagnostics::say;

/// Those that only a GPU needs. On the host the teams' settings are libomp's to follow. A limit of 0
/// is none.
pub struct GpuSettings {
    pub teams: u32,
    pub thread_limit: u32,
    pub stack_size: Option<u64>,
    pub heap_size: Option<u64>,
    pub shared_memory: u32,
    pub debug_flags: u32,
}

pub static GPU: LazyLock<GpuSettings> = LazyLock::new(|| GpuSettings {
    teams: number(c"OMP_NUM_TEAMS").unwrap_or(0),
    thread_limit: number(c"OMP_TEAMS_THREAD_LIMIT").unwrap_or(0),
    stack_size: number(c"LIBOMPTARGET_STACK_SIZE"),
    heap_size: number(c"LIBOMPTARGET_HEAP_SIZE"),
    shared_memory: number(c"LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0),
    debug_flags: number(c"LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
});

fn number<T: FromStr>(name: &CStr) -> Option<T> {
    parsed(name, "a whole number", |text| text.parse().ok())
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
        let name = name.to_string_lossy();
        say(format_args!(
            "{name}: {text:?} is not {expected}; using the default"
        ));
    }
    value
}
