//! A block of device memory, with what a message needs to know of its past.

use rangemap::RangeSet;

use crate::finding::Role;
use crate::place::Site;
use crate::protocol::{Addresses, PAGE, Zone, pages_of};
use crate::shadow::{Shadow, within};

pub struct Block {
    /// The data, with unused addresses on both sides.
    pub slot: Addresses,
    pub shadow: Shadow,
    pub purpose: Purpose,
    pub variable: Option<&'static str>,
    /// The device address of the variable's start, of which the data may be only a section.
    pub base: usize,
    pub made: Site,
    pub last_copy: Option<(Role, Site)>,
    /// The last construct that released a reference, or the call that freed the block.
    pub released: Site,
    pub has_ended: bool,
    /// A kernel has touched it.
    pub was_opened: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The program's own, from `omp_target_alloc`.
    Allocation,
    Mapping,
    /// A region's private item.
    Private,
}

impl Block {
    pub fn new(slot: Addresses, shadow: Shadow, made: Site) -> Self {
        Self {
            slot,
            purpose: Purpose::Allocation,
            variable: None,
            base: shadow.data.start,
            shadow,
            made,
            last_copy: None,
            released: Site::Unknown,
            has_ended: false,
            was_opened: false,
        }
    }

    pub fn data(&self) -> &Addresses {
        &self.shadow.data
    }

    pub fn holds(&self, bytes: &Addresses) -> bool {
        self.data().start <= bytes.start && bytes.end <= self.data().end
    }

    pub fn pages(&self) -> Addresses {
        pages_of(self.data())
    }

    /// The pages that hold doubtful bytes or a margin. The first and the last are zones of their own,
    /// so that the worker's patience with the others does not run out before an overrun.
    pub fn zones(&mut self) -> Vec<Zone> {
        let (doubts, data, pages) = (self.shadow.doubts(), self.data(), self.pages());
        let edges = [data.start, data.end].map(|edge| pages_of(&(edge..edge)));
        let watched = doubts.iter().map(pages_of).chain(edges);
        let watched = RangeSet::from_iter(watched.filter(|run| !run.is_empty()));
        let mut cuts = vec![pages.start, pages.start + PAGE, pages.end - PAGE, pages.end];
        cuts.sort_unstable();
        cuts.dedup();
        let parts = Vec::from_iter(cuts.windows(2).map(|cut| cut[0]..cut[1]));
        let zone = |pages| Zone {
            data: data.clone(),
            doubts: within(&doubts, &pages).collect(),
            pages,
        };
        parts
            .iter()
            .flat_map(|part| within(&watched, part))
            .map(zone)
            .collect()
    }
}
