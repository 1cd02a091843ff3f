//! The addresses of all device memory, and the file behind them.
//!
//! The program keeps the device addresses unreadable, so that following a device pointer faults.
//! It reaches the bytes through a second mapping, the window.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use anyhow::{Context, Result, ensure};
use libc::{MAP_NORESERVE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE};
use offload_support::settings::variable;

use crate::protocol::Addresses;

/// Far from where Linux puts anything, so that the addresses are free in a worker too.
const PREFERRED_START: usize = 0x2000_0000_0000;
const REGION_SIZE: usize = 1 << 38;

/// A region for each device, and then one for pinned and managed memory.
pub struct Arena {
    file: File,
    pub addresses: Addresses,
    window: usize,
}

impl Arena {
    pub fn new(device_count: usize) -> Result<Self> {
        let preloads = variable(c"LD_PRELOAD").unwrap_or_default();
        let has_valgrind = preloads.to_string_lossy().contains("vgpreload");
        ensure!(
            !has_valgrind,
            "it cannot run under valgrind, which would track every address that it reserves"
        );
        let size = (device_count + 1) * REGION_SIZE;
        let file = memory_file(c"offload-device-memory")?;
        file.set_len(size as u64)
            .context("sizing the devices' memory")?;
        let start = map(&file, PREFERRED_START, size, PROT_NONE)?;
        let window = map(&file, start + size, size, PROT_READ | PROT_WRITE)?;
        let arena = Self {
            file,
            addresses: start..start + size,
            window,
        };
        // SAFETY: the pages are those that were just mapped.
        unsafe {
            libc::mprotect(
                arena.shared().start as _,
                REGION_SIZE,
                PROT_READ | PROT_WRITE,
            )
        };
        Ok(arena)
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn region(&self, device: usize) -> Addresses {
        let start = self.addresses.start + device * REGION_SIZE;
        start..start + REGION_SIZE
    }

    pub fn shared(&self) -> Addresses {
        self.addresses.end - REGION_SIZE..self.addresses.end
    }

    /// The number of the device whose region has the address.
    pub fn device_of(&self, address: usize) -> Option<usize> {
        (self.addresses.start..self.shared().start)
            .contains(&address)
            .then(|| (address - self.addresses.start) / REGION_SIZE)
    }

    /// Where the program reaches these device bytes.
    pub fn window(&self, bytes: &Addresses) -> *mut u8 {
        assert!(self.addresses.start <= bytes.start && bytes.end <= self.addresses.end);
        (self.window + (bytes.start - self.addresses.start)) as *mut u8
    }

    /// A racing kernel may change the bytes, which only blurs a comparison.
    pub fn bytes(&self, bytes: &Addresses) -> &[u8] {
        // SAFETY: the window is never unmapped, and any value is a byte.
        unsafe { std::slice::from_raw_parts(self.window(bytes), bytes.len()) }
    }

    pub fn write(&self, to: usize, bytes: &[u8]) {
        // SAFETY: the window has that many bytes there.
        unsafe {
            self.window(&(to..to + bytes.len()))
                .copy_from(bytes.as_ptr(), bytes.len())
        }
    }

    /// Gives the memory of these pages back to the system.
    pub fn discard(&self, pages: &Addresses) {
        // SAFETY: the pages lie in the window, and no live block has them.
        unsafe { libc::madvise(self.window(pages).cast(), pages.len(), libc::MADV_REMOVE) };
    }
}

pub fn memory_file(name: &CStr) -> Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()).context("making a file in memory"),
        // SAFETY: the descriptor is new.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn map(file: &File, preferred: usize, size: usize, protection: i32) -> Result<usize> {
    let flags = MAP_SHARED | MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED` the mapping replaces nothing.
    let start = unsafe { libc::mmap(preferred as _, size, protection, flags, file.as_raw_fd(), 0) };
    if start == libc::MAP_FAILED {
        let purpose = format!(
            "reserving {} GiB of addresses, which `ulimit -v` must allow",
            size >> 30
        );
        return Err(io::Error::last_os_error()).context(purpose);
    }
    // SAFETY: the advice changes no byte. A core dump would otherwise go through every page.
    unsafe { libc::madvise(start, size, libc::MADV_DONTDUMP) };
    Ok(start.expose_provenance())
}
