//! The phases of a program, as its threads name them.

use std::ffi::CStr;
use std::marker::PhantomData;

use super::{Kind, Location, Record, begin, end, publish, wanted};

/// A phase of this thread's work, which ends when this is dropped. Each record of what the thread
/// asks for meanwhile has its id as its [`range`](Record::range).
///
/// ```
/// let _solving = offload::profiler::Range::begin(c"solve", None);
/// offload::profiler::mark(c"converged");
/// ```
#[must_use = "a range ends when it is dropped"]
#[derive(Debug)]
pub struct Range<'a>(Record<'a>, PhantomData<*const ()>);

impl<'a> Range<'a> {
    /// Begins a range, within those that the thread is in.
    #[inline]
    pub fn begin(name: &'a CStr, location: Option<&'a Location<'a>>) -> Self {
        let mut record = Record::new(Kind::Range, 0);
        (record.name, record.location) = (name, location);
        begin(&mut record);
        Self(record, PhantomData)
    }
}

impl Drop for Range<'_> {
    #[inline]
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

/// Names this instant.
#[inline]
pub fn mark(name: &CStr) {
    if wanted(Kind::Mark) {
        let mut record = Record::new(Kind::Mark, 0);
        record.name = name;
        publish(&record);
    }
}
