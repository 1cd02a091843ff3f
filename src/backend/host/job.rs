//! The work that a host stream does.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::call::{self, Words};
use super::queue::{Queue, Stamp};
use crate::backend::{Address, CopySpan, HostFunction, Launch, Pattern, RawKernel, StridedCopy};
use crate::{Result, clock};

/// Up to this size, copying takes less time than handing the copy to another thread.
const QUICK_BYTES: usize = 32 << 10;

/// Only this module's `unsafe` constructors make the jobs that hold raw addresses.
pub struct Job(Work);

enum Work {
    Copy(CopySpan),
    Rows(Box<StridedCopy>),
    Fill(Address, Pattern, usize),
    Kernel {
        function: RawKernel,
        arguments: Words,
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
    /// Each row stays valid until the job has run.
    pub unsafe fn copy_strided(copy: StridedCopy) -> Self {
        Self(Work::Rows(Box::new(copy)))
    }

    /// # Safety
    ///
    /// `to` is aligned to the pattern, and stays valid until the job has run.
    pub unsafe fn fill(to: Address, pattern: Pattern, count: usize) -> Self {
        Self(Work::Fill(to, pattern, count))
    }

    /// # Safety
    ///
    /// The launch's pointers are valid, and suit a function that stays loaded until it has run.
    #[inline(always)]
    pub unsafe fn kernel(function: RawKernel, launch: &Launch) -> Result<Self> {
        let mut arguments = call::Words::new();
        // SAFETY: passed on to the caller.
        unsafe { call::read_arguments(launch, &mut arguments) }?;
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

    /// Whether it only takes the time.
    pub fn is_stamp(&self) -> bool {
        matches!(self.0, Work::Stamp(_))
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
                Work::Copy(span) => copy(span),
                Work::Rows(rows) => rows.rows().for_each(|row| copy(row)),
                Work::Fill(to, Pattern::U8(value), count) => fill(to, value, count),
                Work::Fill(to, Pattern::U16(value), count) => fill(to, value, count),
                Work::Fill(to, Pattern::U32(value), count) => fill(to, value, count),
                Work::Kernel {
                    function,
                    arguments,
                    ..
                } => call::with_words(function, &arguments),
                Work::Call(function) => function(),
                Work::Stamp(stamp) => stamp.store(clock::now(), Relaxed),
                Work::WaitFor(queue, position) => _ = queue.wait_until(position),
            }
        }
    }
}

#[inline(always)]
unsafe fn copy(span: CopySpan) {
    // SAFETY: passed on to the caller.
    unsafe { ptr::copy(span.from as *const u8, span.to as *mut u8, span.size) }
}

unsafe fn fill<T: Copy>(to: Address, value: T, count: usize) {
    // SAFETY: passed on to the caller.
    (0..count).for_each(|index| unsafe { (to as *mut T).add(index).write(value) });
}
