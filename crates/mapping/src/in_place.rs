//! Writes values where they are to stay. A copy by way of the stack would stall the processor.

/// `Vec::push` makes a large value on the stack first, in case the vector must grow.
#[inline(always)]
pub fn push_in_place<T>(vector: &mut Vec<T>, make: impl FnOnce() -> T) -> &mut T {
    vector.extend(std::iter::once_with(make));
    vector.last_mut().expect("a value was just added")
}

/// `place` must be empty, or its value leaks. An assignment would keep the new value on the stack while
/// it drops the old.
#[inline(always)]
pub fn fill_empty<T>(place: &mut Option<T>, value: T) {
    debug_assert!(place.is_none());
    std::mem::forget(place.replace(value));
}
