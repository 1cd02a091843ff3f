//! One of OpenMP's devices.

use std::ffi::CString;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use crate::gpu::{Gpu, Vendor};
use crate::library;
use crate::mapping::Table;
use crate::module::Modules;
use crate::offload::{self, DeviceInfo, Property};

pub struct Device {
    /// OpenMP's number for it.
    pub number: i32,
    pub handle: offload::Device,
    pub info: DeviceInfo,
    /// What `omp_get_uid_from_device` gives.
    pub uid: CString,
    pub gpu: Option<Gpu>,
    pub table: Table,
    pub modules: Modules,
}

impl Device {
    pub fn new(number: i32, handle: offload::Device, info: DeviceInfo) -> Self {
        let uid = format!("{}-{}", info.backend, info.ordinal);
        Self {
            number,
            handle,
            gpu: Gpu::new(&info),
            info,
            uid: CString::new(uid).unwrap_or_default(),
            table: Table::default(),
            modules: Modules::default(),
        }
    }

    /// LLVM's runtime leaves a CUDA context current, and cuBLAS and GPU-aware MPI rely on that.
    #[inline]
    pub fn make_current(&self) -> Result<()> {
        match &self.gpu {
            Some(gpu) if gpu.vendor == Vendor::Nvidia => {
                self.handle.set_property(Property::IsCurrent, 1)
            }
            _ => Ok(()),
        }
    }

    /// Adds a likely cause to the error of a construct.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let may_call_libc = self
            .gpu
            .as_ref()
            .is_some_and(|gpu| gpu.may_call_libc.load(Relaxed));
        match may_call_libc && offload::is_fault(&error) {
            true => error
                .context("a kernel faulted; if it calls LLVM's GPU libc, it needs LLVM's runtime"),
            false => error,
        }
    }

    /// Gives cached memory back. A hard pause also drops the mappings and images, so that the next
    /// construct finds the device as at the program's start.
    pub fn pause(&'static self, is_hard: bool) -> Result<()> {
        if !self.modules.were_ever_loaded() {
            return Ok(());
        }
        if is_hard {
            for library in library::all().iter().rev() {
                self.unload(library)?;
            }
            self.table.clear();
        }
        self.handle.trim_memory()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let DeviceInfo {
            backend,
            name,
            triple,
            compute_units,
            total_memory,
            ..
        } = &self.info;
        let (number, mebibytes) = (self.number, total_memory >> 20);
        write!(
            out,
            "device {number}: {name}, backend {backend}, {triple}, "
        )?;
        write!(out, "{compute_units} compute units, {mebibytes} MiB")
    }
}
