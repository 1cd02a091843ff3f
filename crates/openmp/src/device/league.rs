//! The teams of a Fortran kernel on the host.
//!
//! flang's kernel is the code of one team, and only the launch knows how many teams and threads the
//! region asks for. crates/fortran, which is linked into the image, starts them. It learns of the
//! request through the kernel's launch environment.

use std::ffi::{CStr, CString};
use std::ptr;

use anyhow::{Context, Result};
use offload_sys::Module;

use crate::gpu::Request;
use crate::sanitizer;

const MARKER: &CStr = c"__offload_takes_launch";
const MAGIC: u64 = u64::from_be_bytes(*b"offlaunc");

/// `launch_t` of crates/fortran/launch.c.
#[repr(C)]
struct Launch {
    magic: u64,
    entry: usize,
    teams: u32,
    thread_limit: u32,
    count: usize,
    arguments: *const usize,
}

#[derive(Clone, Copy)]
pub struct League {
    /// The image's own record of the kernel, from which each team gets the kernel's address.
    entry: usize,
}

impl League {
    /// None unless the image has crates/fortran in it.
    pub fn of(module: Module, kernel: &CStr) -> Result<Option<Self>> {
        // A backend that has no variables at all answers with an error.
        if !matches!(module.global(MARKER), Ok(Some(_))) {
            return Ok(None);
        }
        let symbol = CString::new([b".offloading.entry.", kernel.to_bytes()].concat())?;
        let entry = module.global(&symbol)?;
        let entry = entry.with_context(|| format!("its image lacks the variable {symbol:?}"))?;
        Ok(Some(Self { entry: entry.start }))
    }

    /// Calls `launch` with the address of the launch environment and then of each value. The kernel
    /// must be over when `launch` returns.
    #[inline(never)]
    pub fn pass<T>(
        self,
        request: &Request,
        values: &[usize],
        launch: impl FnOnce(&[usize]) -> T,
    ) -> T {
        let record = Launch {
            magic: MAGIC,
            entry: self.entry,
            teams: request.teams[0],
            thread_limit: request.threads[0],
            count: values.len(),
            arguments: values.as_ptr(),
        };
        if sanitizer::is_on() {
            sanitizer::lend(std::slice::from_ref(&record));
        }
        let environment = ptr::from_ref(&record).expose_provenance();
        let words = [&environment].into_iter().chain(values);
        launch(&Vec::from_iter(
            words.map(|word| ptr::from_ref(word).expose_provenance()),
        ))
    }
}
