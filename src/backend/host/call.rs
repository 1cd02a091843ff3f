//! Calling a host kernel.
//!
//! The C calling conventions of 64-bit Linux let a function ignore trailing integer arguments, and
//! pass variadic ones like any others. So a few sizes of call serve every kernel.

use std::ffi::c_void;
use std::ptr;

use smallvec::SmallVec;

use crate::Result;
use crate::backend::{Launch, RawKernel};
use crate::error::bail;

const MAX_ARGUMENTS: usize = 1024;
/// The smallest size of call.
const FEW: usize = 8;

/// Each argument as one pointer-sized integer that holds its bits, floats too.
pub type Words = SmallVec<[usize; FEW]>;

type Function = unsafe extern "C" fn(usize, ...);

/// Runs a kernel on this thread.
///
/// # Safety
///
/// The launch's pointers are valid, and suit a function that stays loaded until it returns.
pub unsafe fn run(kernel: RawKernel, launch: &Launch) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { words_of(launch).map(|words| with_words(kernel, &words)) }
}

/// The usual case of [`run`]. False, with nothing run, for many arguments or a null pointer to one.
///
/// # Safety
///
/// As for [`run`], and each value is the size of a pointer.
#[inline(always)]
pub unsafe fn run_if_simple(kernel: RawKernel, arguments: &[*const c_void]) -> bool {
    if arguments.len() > FEW {
        return false;
    }
    let mut words = [0; FEW];
    for (word, value) in words.iter_mut().zip(arguments) {
        if value.is_null() {
            return false;
        }
        // SAFETY: passed on to the caller.
        *word = unsafe { value.cast::<usize>().read_unaligned() };
    }
    // SAFETY: passed on to the caller.
    unsafe { with_words(kernel, &words) };
    true
}

/// # Safety
///
/// The launch's pointers are valid.
#[inline(always)]
pub unsafe fn words_of(launch: &Launch) -> Result<Words> {
    if launch.arguments.len() > MAX_ARGUMENTS {
        bail!(
            Unsupported,
            "a host kernel takes at most {MAX_ARGUMENTS} arguments"
        );
    }
    let mut words = Words::with_capacity(launch.arguments.len());
    for (index, &value) in launch.arguments.iter().enumerate() {
        let mut word = [0; size_of::<usize>()];
        match launch.argument_size(index) {
            // SAFETY: the value has the size that is read.
            8 => word = unsafe { value.cast::<[u8; 8]>().read() },
            // SAFETY: as above, and it fits in the word.
            size @ ..8 => unsafe { ptr::copy(value.cast(), word.as_mut_ptr(), size) },
            size => bail!(
                Unsupported,
                "argument {index} has {size} bytes, and a host kernel takes at most 8 in each"
            ),
        }
        words.push(usize::from_le_bytes(word));
    }
    Ok(words)
}

/// Calls `$function` with the argument list doubled once for each `x`.
macro_rules! call_doubled {
    ($function:ident($($argument:expr),+)) => { $function($($argument),+) };
    ($function:ident($($argument:expr),+) x $($more:ident)*) => {
        call_doubled!($function($($argument),+, $($argument),+) $($more)*)
    };
}

/// # Safety
///
/// The kernel is loaded, and these are its arguments.
#[inline(always)]
pub unsafe fn with_words(kernel: RawKernel, words: &[usize]) {
    let mut rest = words.iter();
    let mut next = || rest.next().copied().unwrap_or(0);
    // SAFETY: the address is that of a C function whose parameters are such integers.
    unsafe {
        let function = std::mem::transmute::<usize, Function>(kernel.0);
        match words.len() {
            ..=FEW => call_doubled!(function(next()) x x x),
            _ => with_many(function, words),
        }
    }
}

#[inline(never)]
unsafe fn with_many(function: Function, words: &[usize]) {
    let mut rest = words.iter();
    let mut next = || rest.next().copied().unwrap_or(0);
    // SAFETY: as in `with_words`.
    unsafe {
        match words.len() {
            ..=64 => call_doubled!(function(next()) x x x x x x),
            _ => with_most(function, words),
        }
    }
}

#[inline(never)]
unsafe fn with_most(function: Function, words: &[usize]) {
    let mut all = [0; MAX_ARGUMENTS];
    all[..words.len()].copy_from_slice(words);
    let mut index = 0;
    let mut next = || {
        index += 1;
        all[(index - 1) % MAX_ARGUMENTS]
    };
    // SAFETY: as in `with_words`.
    unsafe { call_doubled!(function(next()) x x x x x x x x x x) }
}
