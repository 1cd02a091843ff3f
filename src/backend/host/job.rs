//! The work that a host stream does.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::queue::{Queue, Stamp};
use crate::backend::{Address, CopySpan, HostFunction, Launch, Pattern, RawKernel};
use crate::error::bail;
use crate::{Result, clock};

pub const MAX_ARGUMENTS: usize = 1024;
/// Up to this size, copying takes less time than handing the copy to another thread.
const QUICK_BYTES: usize = 32 << 10;

/// Only this module's `unsafe` constructors make the jobs that hold raw addresses.
pub struct Job(Work);

enum Work {
    Copy(CopySpan),
    Fill(Address, Pattern, usize),
    Kernel {
        function: RawKernel,
        arguments: SmallVec<[usize; 8]>,
        is_awaited: bool,
    },
    Call(HostFunction),
    Stamp(Stamp),
    WaitFor(Arc<Queue>, u64),
}

impl Job {
    /// # Safety
    ///
    /// Both ends stay valid until the job has run.
    pub unsafe fn copy(span: CopySpan) -> Self {
        Self(Work::Copy(span))
    }

    /// # Safety
    ///
    /// `to` is aligned to the pattern, and stays valid until the job has run.
    pub unsafe fn fill(to: Address, pattern: Pattern, count: usize) -> Self {
        Self(Work::Fill(to, pattern, count))
    }

    /// Each argument becomes one pointer-sized integer that holds its bits, floats too.
    ///
    /// # Safety
    ///
    /// The launch's pointers are valid, and suit a function that stays loaded until it has run.
    #[inline(always)]
    pub unsafe fn kernel(function: RawKernel, launch: &Launch) -> Result<Self> {
        if launch.arguments.len() > MAX_ARGUMENTS {
            bail!(
                Unsupported,
                "a host kernel takes at most {MAX_ARGUMENTS} arguments"
            );
        }
        let mut arguments = SmallVec::with_capacity(launch.arguments.len());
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
            arguments.push(usize::from_le_bytes(word));
        }
        Ok(Self(Work::Kernel {
            function,
            arguments,
            is_awaited: launch.blocking,
        }))
    }

    pub fn call(function: HostFunction) -> Self {
        Self(Work::Call(function))
    }

    pub fn stamp(stamp: Stamp) -> Self {
        Self(Work::Stamp(stamp))
    }

    pub fn wait_for(queue: Arc<Queue>, position: u64) -> Self {
        Self(Work::WaitFor(queue, position))
    }

    /// Whether its caller will wait for it at once.
    pub fn is_awaited(&self) -> bool {
        matches!(
            self.0,
            Work::Kernel {
                is_awaited: true,
                ..
            }
        )
    }

    pub fn is_quicker_than_a_handover(&self) -> bool {
        match self.0 {
            Work::Copy(span) => span.size <= QUICK_BYTES,
            Work::Fill(_, pattern, count) => count * pattern.size() <= QUICK_BYTES,
            Work::Stamp(_) => true,
            _ => false,
        }
    }

    #[inline(always)]
    pub fn run(self) {
        // SAFETY: each constructor's caller vouched for the addresses until now.
        unsafe {
            match self.0 {
                Work::Copy(span) => {
                    ptr::copy(span.from as *const u8, span.to as *mut u8, span.size)
                }
                Work::Fill(to, Pattern::U8(value), count) => fill(to, value, count),
                Work::Fill(to, Pattern::U16(value), count) => fill(to, value, count),
                Work::Fill(to, Pattern::U32(value), count) => fill(to, value, count),
                Work::Kernel {
                    function,
                    arguments,
                    ..
                } => call(function, &arguments),
                Work::Call(function) => function(),
                Work::Stamp(stamp) => stamp.store(clock::now(), Relaxed),
                Work::WaitFor(queue, position) => queue.wait_until(position),
            }
        }
    }
}

unsafe fn fill<T: Copy>(to: Address, value: T, count: usize) {
    // SAFETY: passed on to the caller.
    (0..count).for_each(|index| unsafe { (to as *mut T).add(index).write(value) });
}

/// Calls `$function` with the argument list doubled once for each `x`.
macro_rules! call_doubled {
    ($function:ident($($argument:expr),+)) => { $function($($argument),+) };
    ($function:ident($($argument:expr),+) x $($more:ident)*) => {
        call_doubled!($function($($argument),+, $($argument),+) $($more)*)
    };
}

/// The C calling conventions of 64-bit Linux let a function ignore trailing integer arguments,
/// and pass variadic ones like any others. So a few sizes of call serve every kernel.
unsafe fn call(function: RawKernel, arguments: &[usize]) {
    let mut rest = arguments.iter();
    let mut next = || rest.next().copied().unwrap_or(0);
    // SAFETY: the address is that of a C function whose parameters are such integers.
    unsafe {
        let kernel = std::mem::transmute::<usize, unsafe extern "C" fn(usize, ...)>(function.0);
        match arguments.len() {
            ..=8 => call_doubled!(kernel(next()) x x x),
            9..=64 => call_doubled!(kernel(next()) x x x x x x),
            _ => call_with_most(kernel, arguments),
        }
    }
}

#[inline(never)]
unsafe fn call_with_most(kernel: unsafe extern "C" fn(usize, ...), arguments: &[usize]) {
    let mut words = [0; MAX_ARGUMENTS];
    words[..arguments.len()].copy_from_slice(arguments);
    let mut index = 0;
    let mut next = || {
        index += 1;
        words[(index - 1) % MAX_ARGUMENTS]
    };
    // SAFETY: as in `call`.
    unsafe { call_doubled!(kernel(next()) x x x x x x x x x x) }
}
