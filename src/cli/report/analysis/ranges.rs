//! The work in each range. A range is met at its end, after all that was asked for in it.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Shared;
use crate::report::limits::LeftOut;
use crate::report::operation::{Kind, Operation, Origin};
use crate::report::sites::SiteId;
use crate::report::summary::{AddUp, Work};

/// On a GPU, our runtime packs a construct's items of up to this size into one copy each way.
const MAX_PACKED_BYTES: u64 = 8 << 10;

struct OpenConstruct {
    origin: Origin,
    /// Whether a small copy has gone to the device, and whether one has come back.
    has_trip: [bool; 2],
}

#[derive(Default)]
pub struct RangeTotal {
    pub count: u64,
    pub ns: u64,
    pub work: Work,
}

/// The tables go by the id of a range.
#[derive(Default)]
pub struct OpenRanges {
    work: FxHashMap<u64, Work>,
    sites: FxHashMap<u64, SiteId>,
    constructs: FxHashMap<u64, OpenConstruct>,
}

impl OpenRanges {
    /// Learns of a range as it is read, which for a short one is before its work is analysed.
    pub fn announce(&mut self, range: &Operation, shared: &mut Shared) {
        if let Some(placeholder) = self.sites.insert(range.address, range.origin.site) {
            shared.sites.fill_in(placeholder, range.origin.site);
        }
        if range.origin.directive.is_some() {
            let (origin, has_trip) = (range.origin, [false; 2]);
            (self.constructs).insert(range.address, OpenConstruct { origin, has_trip });
        }
    }

    /// Tells an operation that is no range what follows from the range around it.
    pub fn place(&mut self, operation: &mut Operation, shared: &mut Shared) {
        if !shared.sites.get(operation.origin.site).is_in_source() {
            operation.origin.range_site = self.site_of(operation.range, shared);
        }
        let Some(construct) = self.constructs.get_mut(&operation.range) else {
            return;
        };
        operation.origin.directive = construct.origin.directive;
        operation.origin.is_nowait = construct.origin.is_nowait;
        if operation.kind.is_copy() && operation.bytes <= MAX_PACKED_BYTES {
            let has_trip = &mut construct.has_trip[usize::from(operation.kind == Kind::ToHost)];
            operation.shares_trip = std::mem::replace(has_trip, true);
        }
    }

    /// The site of a range, even if that is still to be read.
    fn site_of(&mut self, id: u64, shared: &mut Shared) -> SiteId {
        let has_room = self.sites.len() < shared.room.reordered + shared.room.entries;
        match self.sites.entry(id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) if has_room => {
                *new.insert(shared.sites.placeholder(&mut shared.omissions))
            }
            Entry::Vacant(_) => SiteId::default(),
        }
    }

    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        if operation.kind == Kind::Range {
            self.close(operation, shared);
        } else if operation.is_selected
            && let Some(work) = self.work_of(operation.range, shared)
        {
            operation.add_to(work);
        }
    }

    fn close(&mut self, range: &Operation, shared: &mut Shared) {
        self.sites.remove(&range.address);
        self.constructs.remove(&range.address);
        let work = self.work.remove(&range.address).unwrap_or_default();
        if !range.is_selected {
            return;
        }
        let total = shared.ranges.entry(range.origin.site).or_default();
        total.count += 1;
        total.ns.add_up(range.ns());
        total.work.add(&work);
        if let Some(outer) = self.work_of(range.range, shared) {
            outer.add(&work);
        }
    }

    fn work_of(&mut self, id: u64, shared: &mut Shared) -> Option<&mut Work> {
        if id == 0 {
            return None;
        } else if self.work.len() >= shared.room.entries && !self.work.contains_key(&id) {
            shared.omissions.note(LeftOut::Ranges);
            return None;
        }
        Some(self.work.entry(id).or_default())
    }
}
