//! What every export does at the edge: catch panics, keep the message, check pointers.

use std::any::Any;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::{self, *};
use crate::error::{bail, error};
use crate::lockfree::Handle;
use crate::pool::PoolHandle;
use crate::process::ThreadKey;
use crate::profiler::ProfilerHandle;
use crate::runtime::{Device, Event, Flags, Kernel, Module, Stream};
use crate::{Error, Result};

static LAST_ERROR: ThreadKey = ThreadKey::new(libc::free);

/// Runs an export's body, and turns its outcome into a status.
#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result<()>) -> offload_status_t {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => OFFLOAD_OK,
        Ok(Err(error)) => keep(error),
        Err(panic) => keep(from_panic(panic)),
    }
}

#[cold]
fn from_panic(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied());
    error!(
        Internal,
        "a bug in offload: {}",
        text.unwrap_or("it panicked")
    )
}

#[cold]
#[inline(never)]
fn keep(error: Error) -> offload_status_t {
    let message = error.to_string().replace('\0', "\\0");
    // The key's values are null or from `malloc`.
    unsafe {
        let (old, new) = (
            LAST_ERROR.get(),
            libc::strndup(message.as_ptr().cast(), message.len()),
        );
        libc::free(if LAST_ERROR.set(new.cast()) {
            old
        } else {
            new.cast()
        });
    }
    error.status() as offload_status_t
}

pub fn last_error() -> *const c_char {
    match LAST_ERROR.get() {
        message if message.is_null() => c"".as_ptr(),
        message => message.cast(),
    }
}

/// The C library has a standard library of its own, whose panics become statuses in silence. A Rust
/// program that turns on `capi` shares its own with us, so this is for the CMake build alone.
#[cfg(c_library)]
#[used]
#[unsafe(link_section = ".init_array")]
static SILENCE_PANICS: extern "C" fn() = {
    extern "C" fn silence() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    silence
};

/// Where a result goes. It is checked before the work, so that no result is made and then lost.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: &'static str) -> Result<Self> {
        match pointer.is_null() {
            true => Err(is_null(name)),
            false => Ok(Self(pointer)),
        }
    }

    /// Does nothing with a null pointer.
    pub unsafe fn optional(pointer: *mut T) -> impl FnOnce(T) {
        move |value| {
            if !pointer.is_null() {
                unsafe { pointer.write(value) };
            }
        }
    }

    #[inline(always)]
    pub fn set(self, value: T) -> Result<()> {
        unsafe { self.0.write(value) };
        Ok(())
    }
}

/// Where a result goes that is a struct of the caller's size.
pub struct OutStruct<T>(*mut T, usize);

impl<T: Growing> OutStruct<T> {
    #[inline]
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        Ok(Self(pointer, unsafe { abi::declared_size(pointer, name) }?))
    }

    #[inline]
    pub fn set(self, value: T) -> Result<()> {
        unsafe { abi::write(self.0, self.1, value) };
        Ok(())
    }
}

#[cold]
pub fn is_null(name: &str) -> Error {
    error!(InvalidArgument, "{name} is null")
}

pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    match pointer.is_null() {
        true => Err(is_null(name)),
        false => Ok(unsafe { CStr::from_ptr(pointer) }),
    }
}

/// An empty array may be null.
#[inline]
pub unsafe fn array<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    match length {
        0 => Ok(&[]),
        _ if start.is_null() => Err(is_null(name)),
        _ if length > isize::MAX as usize / size_of::<T>() => {
            bail!(InvalidArgument, "{name} cannot have a length of {length}")
        }
        _ => Ok(unsafe { std::slice::from_raw_parts(start, length) }),
    }
}

#[inline]
pub fn flags(bits: u32) -> Result<Flags> {
    abi::check_flags(
        bits,
        OFFLOAD_FLAG_BLOCKING | OFFLOAD_FLAG_IMPLICIT,
        "operation",
    )?;
    Ok(Flags {
        is_blocking: bits & OFFLOAD_FLAG_BLOCKING != 0,
        is_implicit: bits & OFFLOAD_FLAG_IMPLICIT != 0,
        ..Flags::NONE
    })
}

/// Handles are numbers that C holds as pointers.
macro_rules! handles {
    ($($rust:ident = $c:ty),+) => { $(
        impl From<$c> for $rust {
            #[inline(always)]
            fn from(handle: $c) -> Self {
                Self(Handle(handle as u64))
            }
        }

        impl From<$rust> for $c {
            fn from(handle: $rust) -> Self {
                handle.0.0 as Self
            }
        }
    )+ };
}

handles!(
    PoolHandle = offload_pool_t,
    ProfilerHandle = offload_profiler_t,
    Device = offload_device_t,
    Stream = offload_stream_t,
    Event = offload_event_t,
    Module = offload_module_t,
    Kernel = offload_kernel_t
);

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Status;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("no {}", 1 + 1)), OFFLOAD_ERROR_INTERNAL);
        assert_eq!(
            unsafe { CStr::from_ptr(last_error()) },
            c"a bug in offload: no 2"
        );
    }

    #[test]
    fn the_header_has_the_crates_version_and_statuses() {
        let parts = env!("CARGO_PKG_VERSION").split('.');
        let version = parts.fold(0, |all, part| all * 100 + part.parse::<u32>().unwrap());
        assert_eq!(OFFLOAD_VERSION, version);
        assert_eq!(
            Status::from_code(OFFLOAD_ERROR_INTERNAL),
            Some(Status::Internal)
        );
        for code in 1..=OFFLOAD_ERROR_INTERNAL {
            assert_eq!(Status::from_code(code).unwrap() as i32, code);
        }
    }
}
