//! Calling a host kernel.
//!
//! The C calling conventions of 64-bit Linux let a function ignore trailing integer arguments, and
//! pass variadic ones like any others. So a few sizes of call serve every kernel.

use std::ptr;

use smallvec::SmallVec;

use crate::Result;
use crate::backend::{Launch, RawKernel};
use crate::error::bail;

/// The largest call whose arguments are spelled out.
const MOST_SPELLED: usize = 1024;
/// On x86-64, as many as clang lets a function have.
const MAX_ARGUMENTS: usize = if cfg!(target_arch = "x86_64") {
    1 << 16
} else {
    MOST_SPELLED
};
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
    for index in 0..launch.arguments.len() {
        // SAFETY: passed on to the caller.
        words.push(unsafe { read_argument(launch, index) }?);
    }
    Ok(())
}

/// # Safety
///
/// The launch's pointers are valid.
#[inline(always)]
unsafe fn read_argument(launch: &Launch, index: usize) -> Result<usize> {
    let (value, mut word) = (launch.arguments[index], [0; size_of::<usize>()]);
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
    Ok(usize::from_le_bytes(word))
}

/// Reads a launch's arguments and calls its kernel.
///
/// # Safety
///
/// The kernel is loaded, and the launch has its arguments.
#[inline(always)]
pub unsafe fn in_place(kernel: RawKernel, launch: &Launch) -> Result<()> {
    #[inline(never)]
    unsafe fn with_any(kernel: RawKernel, launch: &Launch) -> Result<()> {
        let mut words = Words::new();
        // SAFETY: passed on to the caller.
        unsafe { read_arguments(launch, &mut words).map(|()| with_words(kernel, &words)) }
    }
    let mut few = [0; FEW];
    // SAFETY: passed on to the caller.
    unsafe {
        if launch.arguments.len() > FEW || launch.argument_sizes.is_some() {
            return with_any(kernel, launch);
        }
        for (word, value) in few.iter_mut().zip(launch.arguments) {
            *word = value.cast::<usize>().read_unaligned();
        }
        with_words(kernel, &few);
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
            65..=MOST_SPELLED => with_most(function, words),
            _ if words.len() <= 1 << 13 => with_block::<{ 1 << 13 }>(function, words),
            _ => with_block::<MAX_ARGUMENTS>(function, words),
        }
    }
}

#[inline(never)]
unsafe fn with_most(function: Function, words: &[usize]) {
    let mut all = [0; MOST_SPELLED];
    all[..words.len()].copy_from_slice(words);
    let mut index = 0;
    let mut next = || {
        index += 1;
        all[(index - 1) % MOST_SPELLED]
    };
    // SAFETY: as in `with_words`.
    unsafe { call_doubled!(function(next()) x x x x x x x x x x) }
}

/// For x86-64 alone, where six arguments go in registers, and a large struct lies on the stack just
/// as the further arguments would.
#[inline(never)]
unsafe fn with_block<const SIZE: usize>(function: Function, words: &[usize]) {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Block<const SIZE: usize>([usize; SIZE]);
    let mut rest = words[6..].to_vec();
    rest.resize(SIZE, 0);
    // SAFETY: as in `with_words`, and `rest` has the size of the struct.
    unsafe {
        let block = rest.as_ptr().cast::<Block<SIZE>>();
        function(
            words[0], words[1], words[2], words[3], words[4], words[5], *block,
        )
    }
}
