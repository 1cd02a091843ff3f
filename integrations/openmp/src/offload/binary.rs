//! Device images, and the tables that name their kernels and variables.

use std::ffi::CStr;

use anyhow::Result;

use super::{fetch, ffi, text};

/// What an image was compiled for.
pub struct Target {
    pub triple: String,
    pub arch: String,
}

pub fn target_of(image: &[u8]) -> Result<Target> {
    // SAFETY: the bytes outlive the binary, which is destroyed below.
    let binary = fetch(|out| unsafe { ffi::binary_parse(image.as_ptr(), image.len(), out) })?;
    // SAFETY: the strings are valid until then.
    let target = fetch(|out| ffi::binary_image_info(binary, 0, out)).map(|info| unsafe {
        let (triple, arch) = (text(info.triple), text(info.arch));
        Target { triple, arch }
    });
    ffi::binary_destroy(binary);
    target
}

pub struct Entry<'a> {
    pub address: usize,
    pub name: &'a CStr,
    pub size: usize,
    pub flags: u32,
    pub data: u64,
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
        let entry =
            fetch(|out| unsafe { ffi::binary_entry_read(table.as_ptr(), table.len(), out) })?;
        table = &table[entry.stride..];
        if let ffi::OFFLOAD_PRODUCER_UNKNOWN | ffi::OFFLOAD_PRODUCER_OPENMP = entry.producer {
            entries.push(Entry {
                address: entry.address,
                // SAFETY: the name lies in the same file as the table.
                name: unsafe { CStr::from_ptr(entry.name) },
                size: entry.size as usize,
                flags: entry.flags,
                data: entry.data,
            });
        }
    }
    Ok(entries)
}
