//! Device images, and the tables that name their kernels and variables.

use std::ffi::{CStr, CString};
use std::fmt;

use anyhow::{Context, Result};

use crate::status::{checked, fetch, find, text};
use crate::{DeviceInfo, ffi};

/// What an image was compiled for.
pub struct Target {
    pub triple: String,
    pub arch: String,
    pub is_bitcode: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.arch.is_empty() {
            &self.triple
        } else {
            &self.arch
        })?;
        out.write_str(if self.is_bitcode {
            ", which is bitcode,"
        } else {
            ""
        })
    }
}

fn with_binary<T>(
    image: &[u8],
    work: impl FnOnce(ffi::offload_binary_t) -> Result<T>,
) -> Result<T> {
    // SAFETY: the bytes outlive the binary, which is destroyed below.
    let binary =
        fetch(|out| unsafe { ffi::binary_parse(image.as_ptr().cast(), image.len(), out) })?;
    let result = work(binary);
    checked!(binary_destroy(binary));
    result
}

/// What each image in a container is for. A bare image is a container of one.
pub fn targets_in(bytes: &[u8]) -> Result<Vec<Target>> {
    with_binary(bytes, |binary| {
        let target = |index| {
            let info = fetch(|out| checked!(binary_image_info(binary, index, out)))?;
            // SAFETY: the strings last as long as the binary.
            let [triple, arch] = [info.triple, info.arch].map(|string| unsafe { text(string) });
            let is_bitcode = info.kind == ffi::OFFLOAD_IMAGE_BITCODE;
            Ok(Target {
                triple,
                arch,
                is_bitcode,
            })
        };
        (0..fetch(|out| checked!(binary_image_count(binary, out)))?)
            .map(target)
            .collect()
    })
}

pub fn target_of(image: &[u8]) -> Result<Target> {
    targets_in(image)?
        .into_iter()
        .next()
        .context("an image is empty")
}

pub fn runs_on(image: &[u8], device: &DeviceInfo) -> Result<bool> {
    let (triple, arch) = (CString::new(&*device.triple)?, CString::new(&*device.arch)?);
    with_binary(image, |binary| {
        // SAFETY: both are C strings.
        let index =
            find(|out| unsafe { ffi::binary_select(binary, triple.as_ptr(), arch.as_ptr(), out) })?;
        Ok(index.is_some())
    })
}

pub struct Entry<'a> {
    pub address: usize,
    pub name: &'a CStr,
    pub size: usize,
    pub flags: u32,
    pub data: u64,
    /// It has the layout of LLVM 20 and later.
    pub is_long: bool,
}

/// OpenMP's entries in a table, which CUDA and HIP may share.
///
/// # Safety
///
/// The table is that of a running program.
pub unsafe fn openmp_entries(mut table: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while !table.is_empty() {
        // SAFETY: the pointer and the size are those of a slice.
        let entry = fetch(|out| unsafe {
            ffi::binary_entry_read(table.as_ptr().cast(), table.len(), out)
        })?;
        table = &table[entry.stride..];
        if let ffi::OFFLOAD_PRODUCER_UNKNOWN | ffi::OFFLOAD_PRODUCER_OPENMP = entry.producer {
            entries.push(Entry {
                address: entry.address as usize,
                // SAFETY: the name lies in the same file as the table.
                name: unsafe { CStr::from_ptr(entry.name) },
                size: entry.size as usize,
                flags: entry.flags,
                data: entry.data,
                is_long: entry.producer != ffi::OFFLOAD_PRODUCER_UNKNOWN,
            });
        }
    }
    Ok(entries)
}
