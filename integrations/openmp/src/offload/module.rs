//! Loaded images, and their kernels.

use std::ffi::CStr;

use anyhow::Result;

use super::{Device, check, fetch, ffi};
use crate::span::Span;

#[derive(Clone, Copy)]
pub struct Module(ffi::handle_t);

#[derive(Clone, Copy)]
pub struct Kernel(ffi::handle_t);

impl Module {
    /// # Safety
    ///
    /// The image's constructors run.
    pub unsafe fn load(device: Device, image: &[u8]) -> Result<Self> {
        // SAFETY: passed on to the caller.
        fetch(|out| unsafe { ffi::offload_module_load(device.0, image.as_ptr(), image.len(), out) })
            .map(Self)
    }

    pub fn unload(self) -> Result<()> {
        check(ffi::offload_module_unload(self.0))
    }

    pub fn kernel(self, name: &CStr) -> Result<Kernel> {
        // SAFETY: the name is a C string.
        fetch(|out| unsafe { ffi::offload_module_kernel(self.0, name.as_ptr(), out) }).map(Kernel)
    }

    /// Where a variable lies on the device.
    pub fn global(self, name: &CStr) -> Result<Span> {
        let (name, mut size) = (name.as_ptr(), 0);
        // SAFETY: the name is a C string.
        let start =
            fetch(|out| unsafe { ffi::offload_module_global(self.0, name, out, Some(&mut size)) })?;
        Ok(Span::new(start, size))
    }
}

impl Kernel {
    /// Runs it as one thread, and waits for it.
    ///
    /// # Safety
    ///
    /// `arguments` point to the values that the kernel takes.
    #[inline]
    pub unsafe fn run(self, arguments: &[*const usize]) -> Result<()> {
        let launch = ffi::offload_launch_t {
            arguments: arguments.as_ptr(),
            argument_count: arguments.len() as u32,
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_kernel_run(self.0, &launch) })
    }
}
