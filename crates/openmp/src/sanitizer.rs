//! The runtime's side of `offload run --sanitize`. Each hook costs other runs one load and a test.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use offload_mapping::Event;
use offload_sanitizer::{Runtime, Source};
pub use offload_sanitizer::{is_on, lend};
use offload_support::settings::{parsed, switch};
use offload_sys::DeviceInfo;

use crate::diagnostics::{exit_at_once, say};
use crate::label::Label;
use crate::library;

/// Adds the sanitizer's devices, if the user has asked for them. There are as many as the host has.
pub fn start(default_count: usize, find_declared: fn(usize, usize) -> Option<usize>) -> Result<()> {
    static HAS_DECLINED: AtomicBool = AtomicBool::new(false);
    if switch(c"OFFLOAD_SANITIZE") != Some(true) {
        return Ok(());
    }
    if library::requires_unified_memory() && !is_on() {
        if !HAS_DECLINED.swap(true, Relaxed) {
            say(
                "nothing is checked: under `requires unified_shared_memory` host and kernels share all memory",
            );
        }
        return Ok(());
    }
    let count = |text: &str| text.parse().ok().filter(|count| (1..=64).contains(count));
    let device_count =
        parsed(c"OFFLOAD_HOST_DEVICES", "a number from 1 to 64", count).unwrap_or(default_count);
    let backend = offload_sanitizer::start(Runtime {
        device_count,
        find_declared,
        end: exit_at_once,
    })?;
    // SAFETY: the sanitizer's functions keep the header's contract, and its devices last for good.
    unsafe { offload_sys::register_backend(&backend) }
}

/// While the sanitizer is on, the program gets no device but its own.
pub fn allows(device: &DeviceInfo) -> bool {
    !is_on() || device.backend.as_bytes() == offload_sanitizer::NAME.to_bytes()
}

pub fn hear(event: Event<Label>, caller: usize) {
    if is_on() {
        offload_sanitizer::hear(event, caller, source_of);
    }
}

/// Comes before a launch. The kernel may follow pointers to its `values`, and to `pointers`.
#[cold]
pub fn enter_region(label: &Label, values: &[usize], pointers: &[usize]) {
    offload_sanitizer::enter_region(source_of(label));
    lend(values);
    lend(pointers);
}

/// While the result lasts, findings name the program's call that returns to `caller`.
#[inline]
pub fn enter_routine(caller: usize) -> Option<impl Drop> {
    is_on().then(|| offload_sanitizer::enter_routine(caller))
}

fn source_of(label: &Label) -> Source {
    let (source, text) = (label.source(), |text: Option<&'static CStr>| {
        text?.to_str().ok()
    });
    Source {
        variable: text(source.variable),
        file: text(source.file),
        function: text(source.function),
        line: source.line,
    }
}

/// The loader runs this after the destructors of all that needs this library.
#[cfg(not(test))]
#[unsafe(link_section = ".fini_array")]
#[used]
static FINISH: extern "C" fn() = {
    extern "C" fn finish() {
        offload_sanitizer::finish();
    }
    finish
};
