//! The checkers and profilers that a process runs under, for which the host backend makes way.

use std::ffi::{CStr, c_int, c_void};

use crate::process::call_loader;
use crate::settings;

#[derive(Clone, Copy, Default)]
pub struct Tools {
    /// AddressSanitizer or memcheck, which know the bounds and life of each block from `malloc`.
    pub checks_memory: bool,
    pub image_files: ImageFiles,
}

/// How long an image must be a file with a name, for a tool to read its symbols and lines.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ImageFiles {
    #[default]
    Never,
    /// For valgrind.
    WhileLoaded,
    /// For perf, which reads them after the process has ended.
    ForGood,
}

impl Tools {
    pub fn present() -> Self {
        unsafe extern "C" {
            /// In weak_hook.c, since stable Rust has no weak references.
            safe fn offload_weak_has_address_sanitizer() -> bool;
        }
        let mut tools = Self {
            checks_memory: offload_weak_has_address_sanitizer(),
            ..Self::default()
        };
        // SAFETY: the callback is given the `Tools` that it expects.
        call_loader(|| unsafe {
            libc::dl_iterate_phdr(Some(note_library), (&raw mut tools).cast())
        });
        // perf sets this variable for the commands that it starts.
        let is_under_perf = || settings::variable(c"PERF_BUILDID_DIR").is_some();
        if settings::switch(c"OFFLOAD_KEEP_IMAGES").unwrap_or_else(is_under_perf) {
            tools.image_files = ImageFiles::ForGood;
        }
        tools
    }
}

/// valgrind preloads one library for its core, and another for some of its tools.
unsafe extern "C" fn note_library(
    library: *mut libc::dl_phdr_info,
    _: usize,
    tools: *mut c_void,
) -> c_int {
    // SAFETY: the loader gives each library's name as a C string, and `present` gives its `Tools`.
    let (path, tools) = unsafe {
        (
            CStr::from_ptr((*library).dlpi_name),
            &mut *tools.cast::<Tools>(),
        )
    };
    let name = path
        .to_bytes()
        .rsplit(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    tools.checks_memory |= name.starts_with(b"vgpreload_memcheck-");
    if name.starts_with(b"vgpreload_core-") {
        tools.image_files = ImageFiles::WhileLoaded;
    }
    0
}
