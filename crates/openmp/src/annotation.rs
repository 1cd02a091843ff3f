//! What profilers are told beyond the operations themselves: each construct is a range, and each
//! operation has its place in the source.

use std::ffi::CStr;

use offload_sys::profiler::{self, Location, Range, Record};

use crate::hardware::Hardware;
use crate::label::Label;

/// An annotation is boxed, since the library keeps the address of its location.
pub struct Annotation {
    device: i32,
    location: Location,
    range: Option<Range>,
}

/// The range that stands for a construct.
pub struct Outline {
    /// `OFFLOAD_CONSTRUCT_*`.
    pub construct: u32,
    pub name: &'static CStr,
    pub teams: u32,
    /// Another thread may end the range.
    pub may_move: bool,
}

impl Annotation {
    /// For a routine. `caller` is the return address of the program's call.
    #[inline]
    pub fn of_call(device: &Hardware, caller: usize) -> Option<Box<Self>> {
        profiler::is_anybody_listening().then(|| Self::new(device, Label::default(), caller))
    }

    #[inline(never)]
    pub fn of_construct(
        device: &Hardware,
        label: Label,
        caller: usize,
        outline: Outline,
    ) -> Box<Self> {
        let mut own = Self::new(device, label, caller);
        let record = Record {
            construct: outline.construct,
            name: outline.name.as_ptr(),
            grid: [outline.teams, 0, 0],
            ..own.record()
        };
        // SAFETY: the box holds the location, and drops the range first.
        let range = own
            .range
            .insert(unsafe { Range::begin(record, outline.may_move) });
        own.location
            .set_range(if outline.may_move { range.id() } else { 0 });
        own
    }

    fn new(device: &Hardware, label: Label, caller: usize) -> Box<Self> {
        let source = label.source();
        let file = source.file.filter(|_| source.line != 0);
        let mut own = Box::new(Self {
            device: device.number_in_records(),
            location: Location::new(file, source.function, source.line, caller),
            range: None,
        });
        own.name_next(None);
        own
    }

    /// This thread's next operations are on that item.
    #[inline(never)]
    pub fn name_next(&mut self, item: Option<&Label>) {
        // SAFETY: the box stays until it is dropped or suspended, on this thread.
        unsafe {
            self.location
                .apply(item.and_then(|item| item.source().variable))
        };
    }

    /// The thread turns to other work.
    pub fn suspend(&mut self) {
        self.location.withdraw();
    }

    pub fn range_id(&self) -> u64 {
        self.range.as_ref().map_or(0, Range::id)
    }

    /// A record with this device and location, valid while the annotation is.
    pub fn record(&self) -> Record {
        Record {
            device: self.device,
            location: self.location.as_ptr(),
            ..Record::default()
        }
    }
}

impl Drop for Annotation {
    fn drop(&mut self) {
        self.location.clear_variable();
        self.range = None;
        self.location.withdraw();
    }
}
