//! Calling a host kernel.
//!
//! The C calling conventions of 64-bit Linux let a function ignore trailing integer arguments, and
//! pass variadic ones like any others. So a few sizes of call serve every kernel.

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

/// Fills `words` where it lies, since moving words that were just written stalls the processor.
///
/// # Safety
///
/// The launch's pointers are valid.
#[inline(always)]
pub unsafe fn read_arguments(launch: &Launch, words: &mut Words) -> Result<()> {
    if launch.arguments.len() > MAX_ARGUMENTS {
        bail!(
            Unsupported,
            "a host kernel takes at most {MAX_ARGUMENTS} arguments"
        );
    }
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
    Ok(())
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
