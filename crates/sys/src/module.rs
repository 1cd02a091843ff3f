//! Loaded images, and their kernels.

use std::ffi::CStr;

use anyhow::Result;

use crate::status::{check, checked, fetch, find};
use crate::{Device, Stream, ffi};
use offload_support::span::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Module(usize);

#[derive(Clone, Copy)]
pub struct Kernel(usize);

/// A side of 0 counts as 1.
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u32,
}

impl Module {
    /// # Safety
    ///
    /// The image's constructors run.
    pub unsafe fn load(device: Device, image: &[u8]) -> Result<Self> {
        // SAFETY: passed on to the caller.
        fetch(|out| unsafe {
            ffi::offload_module_load(device.0 as _, image.as_ptr().cast(), image.len(), out)
        })
        .map(|module| Self(module as usize))
    }

    /// In a forked child: the child's own handle for a module of its parent's.
    pub fn inherit(self, device: Device) -> Result<Self> {
        fetch(|out| checked!(offload_module_inherit(device.0 as _, self.0 as _, out)))
            .map(|module| Self(module as usize))
    }

    pub fn unload(self) -> Result<()> {
        check(checked!(offload_module_unload(self.0 as _)))
    }

    pub fn kernel(self, name: &CStr) -> Result<Option<Kernel>> {
        // SAFETY: the name is a C string.
        let kernel =
            find(|out| unsafe { ffi::offload_module_kernel(self.0 as _, name.as_ptr(), out) })?;
        Ok(kernel.map(|kernel| Kernel(kernel as usize)))
    }

    /// Where a variable lies on the device.
    pub fn global(self, name: &CStr) -> Result<Option<Span>> {
        let (name, mut size) = (name.as_ptr(), 0);
        // SAFETY: the name is a C string.
        let start =
            find(|out| unsafe { ffi::offload_module_global(self.0 as _, name, out, &mut size) })?;
        Ok(start.map(|start| Span::new(start as usize, size)))
    }
}

impl Kernel {
    pub fn max_threads(self) -> Result<u32> {
        Ok(fetch(|out| checked!(offload_kernel_info(self.0 as _, out)))?.max_threads_per_block)
    }

    /// # Safety
    ///
    /// `arguments` are the addresses of the values that the kernel takes.
    pub unsafe fn launch(
        self,
        stream: &Stream,
        geometry: &Geometry,
        arguments: &[usize],
    ) -> Result<()> {
        let launch = ffi::offload_launch_t {
            grid: geometry.grid,
            block: geometry.block,
            shared_memory: geometry.shared_memory as usize,
            arguments: arguments.as_ptr().cast(),
            argument_count: arguments.len() as u32,
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_kernel_launch(stream.handle() as _, self.0 as _, &launch) })
    }

    /// Runs it as one thread, and waits for it.
    ///
    /// # Safety
    ///
    /// `arguments` are the addresses of the values that the kernel takes.
    #[inline(always)]
    pub unsafe fn run(self, arguments: &[usize]) -> Result<()> {
        let launch = ffi::offload_launch_t {
            arguments: arguments.as_ptr().cast(),
            argument_count: arguments.len() as u32,
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_kernel_run(self.0 as _, &launch) })
    }
}
