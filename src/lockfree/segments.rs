//! An array that grows without moving, so that readers need no lock.

use std::marker::PhantomData;
use std::ptr;

use crate::Result;
use crate::error::error;
use crate::sync::{AtomicPtr, Ordering::*, array_of, const_fn};

/// Enough for any `u32` index, even if the first segment has two items.
const COUNT: usize = 32;

pub struct Segments<T> {
    starts: [AtomicPtr<T>; COUNT],
    owns: PhantomData<T>,
}

impl<T> Segments<T> {
    /// The first segment holds this many items, and each later one twice as many as the last. With
    /// large items it is short, since each page of it costs a process a fault.
    const FIRST_LENGTH: usize = match size_of::<T>() {
        _ if cfg!(loom) => 2,
        ..=512 => 32,
        _ => 8,
    };

    const_fn! {
        pub fn new() -> Self {
            let starts = array_of![AtomicPtr::new(ptr::null_mut()); COUNT];
            Self { starts, owns: PhantomData }
        }
    }

    /// The segment and the place within it of an index.
    #[inline(always)]
    fn locate(index: u32) -> (usize, usize) {
        let shifted = index as usize + Self::FIRST_LENGTH;
        let top = shifted.ilog2();
        (
            (top - Self::FIRST_LENGTH.ilog2()) as usize,
            shifted ^ (1 << top),
        )
    }

    /// The number of the first segment with at least `length` items.
    pub fn number_for(length: usize) -> usize {
        length
            .div_ceil(Self::FIRST_LENGTH)
            .next_power_of_two()
            .ilog2() as usize
    }

    /// One whole segment, if it has been made. Its length is a power of two.
    #[inline(always)]
    pub fn segment(&self, number: usize) -> Option<&[T]> {
        let start = self.starts.get(number)?.load(Acquire);
        // SAFETY: a published segment has this length, and lives as long as `self`.
        (!start.is_null()).then(|| unsafe { &*Self::slice(start, number) })
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        // A branch that is predicted is quicker than the arithmetic.
        if let Some(item) = (self.segment(0)).and_then(|first| first.get(index as usize)) {
            return Some(item);
        }
        let (number, place) = Self::locate(index);
        // SAFETY: `locate` gives a place within the segment's length.
        Some(unsafe { self.segment(number)?.get_unchecked(place) })
    }

    #[inline(always)]
    fn slice(start: *mut T, number: usize) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(start, Self::FIRST_LENGTH << number)
    }
}

impl<T: Default> Segments<T> {
    /// The item at `index`, with its segment made first if need be.
    pub fn get_or_make(&self, index: u32) -> Result<&T> {
        let (number, place) = Self::locate(index);
        Ok(&self.make_segment(number)?[place])
    }

    pub fn make_segment(&self, number: usize) -> Result<&[T]> {
        loop {
            if let Some(segment) = self.segment(number) {
                return Ok(segment);
            }
            let length = Self::FIRST_LENGTH << number;
            let mut items = Vec::new();
            let reserved = items.try_reserve_exact(length);
            reserved.map_err(|_| error!(OutOfMemory, "no host memory for {length} more slots"))?;
            items.resize_with(length, T::default);
            let made = Box::into_raw(items.into_boxed_slice());
            let start = &self.starts[number];
            if (start.compare_exchange(ptr::null_mut(), made.cast(), Release, Acquire)).is_err() {
                // SAFETY: another thread's segment won, and ours was never shared.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }
}

impl<T> Drop for Segments<T> {
    fn drop(&mut self) {
        for (number, start) in self.starts.iter().enumerate() {
            let start = start.load(Acquire);
            if !start.is_null() {
                // SAFETY: it came from `Box::into_raw` with this length, and no borrow is left.
                drop(unsafe { Box::from_raw(Self::slice(start, number)) });
            }
        }
    }
}
