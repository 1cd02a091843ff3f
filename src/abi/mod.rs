//! The types and constants of `offload.h`. Their comments are the header's.
//!
//! They stand apart from the functions in `capi`, since profilers and backends that are written
//! in C plug into Rust programs too.

#![allow(non_camel_case_types)]
#![cfg_attr(not(feature = "capi"), allow(dead_code, unused_imports))]

mod backend;
mod binary;
mod device;
mod general;
mod memory;
mod module;
mod pool;
mod profiler;
mod stream;

use std::mem::MaybeUninit;

pub use backend::*;
pub use binary::*;
pub use device::*;
pub use general::*;
pub use memory::*;
pub use module::*;
pub use pool::*;
pub use profiler::*;
pub use stream::*;

use crate::Result;
use crate::error::bail;
use crate::kinds::{Direction, MemoryKind};

/// No struct will grow this far, so a larger size is an uninitialised one.
const MAX_STRUCT_SIZE: usize = 4096;

/// A struct that may be shorter or longer in the caller's header than in ours.
///
/// # Safety
///
/// It starts with `struct_size: usize`, and all zeros are a valid value.
pub unsafe trait Growing: Copy {}

macro_rules! growing {
    ($($type:ty),+) => { $(
        const _: () = assert!(std::mem::offset_of!($type, struct_size) == 0);
        // SAFETY: its fields are numbers, raw pointers and optional function pointers.
        unsafe impl Growing for $type {}
    )+ };
}

growing!(
    offload_alloc_options_t,
    offload_backend_info_t,
    offload_backend_t,
    offload_device_info_t,
    offload_entry_t,
    offload_image_info_t,
    offload_kernel_info_t,
    offload_launch_t,
    offload_location_t,
    offload_memory_info_t,
    offload_memory_stats_t,
    offload_pool_config_t,
    offload_pool_stats_t,
    offload_profiler_config_t,
    offload_record_t,
    offload_strided_copy_t,
    offload_symbol_t
);

/// A struct with its size set and all else zero.
#[inline]
pub fn blank<T: Growing>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: by the contract of `Growing`.
    unsafe {
        value.as_mut_ptr().cast::<usize>().write(size_of::<T>());
        value.assume_init()
    }
}

/// A blank struct for foreign code to fill in. If that was built against a later header, it fills
/// in fields that we do not have yet.
#[repr(C)]
pub struct WithRoom<T>(pub T, [usize; 64]);

impl<T: Growing> WithRoom<T> {
    pub fn new() -> Self {
        Self(blank(), [0; 64])
    }

    pub fn pointer(&mut self) -> *mut T {
        (&raw mut *self).cast()
    }
}

/// The caller's `struct_size`, checked.
///
/// # Safety
///
/// `pointer` is null, or points to a struct of at least that size.
#[inline]
pub unsafe fn declared_size<T: Growing>(pointer: *const T, name: &str) -> Result<usize> {
    if pointer.is_null() {
        bail!(InvalidArgument, "{name} is null");
    }
    // SAFETY: passed on to the caller.
    let size = unsafe { pointer.cast::<usize>().read() };
    if size == 0 || size > MAX_STRUCT_SIZE || size % align_of::<T>() != 0 {
        bail!(
            InvalidArgument,
            "{name}->struct_size is {size}; set it to the struct's sizeof"
        );
    }
    Ok(size)
}

/// Copies a caller's struct. Fields that it lacks are zero; fields that we lack must be.
///
/// # Safety
///
/// As for [`declared_size`].
#[inline(always)]
pub unsafe fn read<T: Growing>(pointer: *const T, name: &str) -> Result<T> {
    #[cold]
    unsafe fn read_other_size<T: Growing>(pointer: *const T, name: &str) -> Result<T> {
        let mut value = blank::<T>();
        // SAFETY: the caller's struct has `size` bytes, and ours has room for what is copied.
        unsafe {
            let size = declared_size(pointer, name)?;
            let (bytes, known) = (pointer.cast::<u8>(), size.min(size_of::<T>()));
            if (known..size).any(|at| bytes.add(at).read() != 0) {
                bail!(
                    Unsupported,
                    "{name} sets fields that only a later release has"
                );
            }
            bytes.copy_to_nonoverlapping((&raw mut value).cast(), known);
        }
        Ok(value)
    }
    // SAFETY: passed on to the caller.
    unsafe {
        // One read for both cases, so that fields are loaded singly, as the caller stored them.
        let resized;
        let source = if !pointer.is_null() && pointer.cast::<usize>().read() == size_of::<T>() {
            pointer
        } else {
            resized = read_other_size(pointer, name)?;
            &raw const resized
        };
        Ok(source.read())
    }
}

/// Fills a caller's struct of `size` bytes as far as it goes, and zeroes what we do not know.
///
/// # Safety
///
/// `size` came from [`declared_size`] of the same pointer.
#[inline]
pub unsafe fn write<T: Growing>(pointer: *mut T, size: usize, value: T) {
    let (bytes, known) = (pointer.cast::<u8>(), size.min(size_of::<T>()));
    // SAFETY: no write goes past `size`.
    unsafe {
        if size == size_of::<T>() {
            pointer.write(value);
        } else {
            bytes.copy_from_nonoverlapping((&raw const value).cast(), known);
            bytes.add(known).write_bytes(0, size - known);
        }
        pointer.cast::<usize>().write(size);
    }
}

#[inline]
pub fn check_flags(flags: u32, known: u32, what: &str) -> Result<()> {
    #[cold]
    fn refuse(unknown: u32, what: &str) -> crate::Error {
        crate::error::error!(InvalidArgument, "{unknown:#x} is no {what} flag")
    }
    match flags & !known {
        0 => Ok(()),
        unknown => Err(refuse(unknown, what)),
    }
}

#[inline]
pub fn direction(value: u32) -> Result<Direction> {
    Ok(match value {
        OFFLOAD_COPY_TO_DEVICE => Direction::ToDevice,
        OFFLOAD_COPY_TO_HOST => Direction::ToHost,
        OFFLOAD_COPY_ON_DEVICE => Direction::OnDevice,
        _ => bail!(InvalidArgument, "{value} is no direction for this copy"),
    })
}

#[inline]
pub fn memory_kind(value: u32) -> Result<MemoryKind> {
    Ok(match value {
        OFFLOAD_MEMORY_DEVICE => MemoryKind::Device,
        OFFLOAD_MEMORY_PINNED => MemoryKind::Pinned,
        OFFLOAD_MEMORY_MANAGED => MemoryKind::Managed,
        _ => bail!(InvalidArgument, "{value} is no kind of memory"),
    })
}
