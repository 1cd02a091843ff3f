//! Joins the entries of a ledger that one change to the program would mend.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Ledger, Waste};
use super::{Fault, small};
use crate::report::operation::{Directive, Origin};
use crate::report::sites::{Site, Sites};

/// Directives this near to each other are neighbours, with a blank line or a comment between.
const MAX_LINE_STEP: u32 = 2;

/// How the program asked for an operation, which decides how it can be mended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    /// Also a construct, in a trace that is too old to tell.
    Call,
    Region,
    /// `target data`, `target enter data` or `target exit data`.
    Mapping,
    Update,
}

impl Request {
    pub fn of(origin: Origin) -> Self {
        match origin.directive {
            None => Self::Call,
            Some(Directive::Target) => Self::Region,
            Some(Directive::EnterData | Directive::ExitData) => Self::Mapping,
            Some(Directive::Update) => Self::Update,
        }
    }
}

pub struct Cause<'a> {
    pub fault: Fault,
    /// That of its first place.
    pub origin: Origin,
    pub waste: Waste,
    pub places: Vec<&'a Site>,
    pub variables: Vec<&'a str>,
    /// Other operations at those places are needed.
    pub is_partial: bool,
    /// The faults that mending this one mends too.
    pub includes: BTreeSet<Fault>,
}

/// The best that is known of where an operation comes from.
pub fn place_of(origin: Origin, sites: &Sites) -> &Site {
    let own = sites.get(origin.site);
    if own.is_in_source() || !own.range.is_empty() {
        own
    } else {
        sites.get(origin.range_site)
    }
}

/// A long range has a site of its own, which reads as that of its namesakes.
fn text_of(site: &Site) -> (&str, &str, u32, &str) {
    (&site.file, &site.function, site.line, &site.range)
}

pub fn of<'a>(ledger: &Ledger, sites: &'a Sites) -> Vec<Cause<'a>> {
    let mut entries = Vec::from_iter(&ledger.entries);
    entries.sort_unstable_by_key(|&(key, _)| key);
    let mut by_data: BTreeMap<_, Vec<Cause>> = BTreeMap::new();
    for (&(fault, origin), &waste) in entries {
        let place = place_of(origin, sites);
        let variable = match fault.is_about_data() {
            true => sites.get(origin.site).variable.as_str(),
            false => "",
        };
        let may_be_partial = matches!(fault, Fault::UnusedTransfer | Fault::UnchangedTransfer);
        let is_partial = may_be_partial && ledger.is_needed(fault, origin);
        // The variable does change, in another step or another rank.
        if fault == Fault::UnchangedTransfer && is_partial && !variable.is_empty() {
            continue;
        }
        let cause = Cause {
            fault,
            origin,
            waste,
            places: vec![place],
            variables: Vec::from_iter(Some(variable).filter(|name| !name.is_empty())),
            is_partial,
            includes: BTreeSet::new(),
        };
        let same_data = by_data.entry((text_of(place), variable)).or_default();
        match same_data
            .iter_mut()
            .find(|other| other.is_like(&cause, sites))
        {
            Some(other) => other.join(cause),
            None => same_data.push(cause),
        }
    }
    let mut causes = Vec::from_iter(by_data.into_values().flat_map(fold_faults));
    causes.sort_by_key(|cause| (cause.remedy(), text_of(cause.places[0]), cause.origin));
    causes.dedup_by(|next, cause| {
        let is_joined = cause.is_continued_by(next);
        if is_joined {
            cause.take_from(next);
        }
        is_joined
    });
    causes.sort_by_key(|cause| Reverse((cause.waste.ns, cause.waste.trips, cause.waste.bytes)));
    causes
}

/// Of the faults of one variable at one place, keeps those that need a remedy of their own.
fn fold_faults(mut causes: Vec<Cause>) -> Vec<Cause> {
    use Fault::*;
    for leading in [SmallTransfers, UnusedTransfer, RoundTrip, DuplicateTransfer] {
        if let Some(index) = causes.iter().position(|cause| cause.fault == leading) {
            let mut leader = causes.remove(index);
            causes.retain(|other| !leader.absorb(other));
            causes.push(leader);
        }
    }
    causes
}

impl<'a> Cause<'a> {
    pub fn request(&self) -> Request {
        Request::of(self.origin)
    }

    fn remedy(&self) -> (Fault, Request, bool) {
        (self.fault, self.request(), self.is_partial)
    }

    /// For two causes at one place.
    fn is_like(&self, other: &Self, sites: &Sites) -> bool {
        let is_same_fault = match (self.fault, other.fault) {
            (Fault::IdleDevice(one), Fault::IdleDevice(other)) => {
                let earlier = |origin| text_of(place_of(origin, sites));
                one.describe(sites) == other.describe(sites)
                    && one.earlier_work().map(earlier) == other.earlier_work().map(earlier)
            }
            (one, other) => one == other,
        };
        is_same_fault && self.request() == other.request()
    }

    fn join(&mut self, other: Self) {
        self.waste.add(other.waste);
        self.is_partial |= other.is_partial;
    }

    /// False if `other`, at the same place, would outlast this cause's remedy.
    fn absorb(&mut self, other: &Self) -> bool {
        use Fault::*;
        let is_tiny = other.waste.bytes / other.waste.count <= small::MAX_BYTES;
        // With no name, the two may be about different data.
        let is_same = !self.variables.is_empty() && 2 * self.waste.count >= other.waste.count;
        let is_mapped = matches!(self.request(), Request::Region | Request::Mapping);
        let costs_more = match (self.fault, other.fault) {
            (
                SmallTransfers,
                DuplicateTransfer | RoundTrip | UnchangedTransfer | RepeatedAllocation,
            ) if is_tiny => false,
            _ if !is_same => return false,
            (UnusedTransfer, DuplicateTransfer) | (RoundTrip, UnchangedTransfer) => false,
            (UnusedTransfer, UnchangedTransfer) => true,
            (RoundTrip | DuplicateTransfer, RepeatedAllocation) if is_mapped => true,
            _ => return false,
        };
        if costs_more {
            self.waste.add_cost(other.waste);
        }
        self.includes.insert(other.fault);
        true
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        let (last, place) = (self.places[self.places.len() - 1], next.places[0]);
        let is_neighbour = (&last.file, &last.function) == (&place.file, &place.function)
            && last.line != 0
            && last.line.abs_diff(place.line) <= MAX_LINE_STEP;
        self.remedy() == next.remedy()
            && (self.fault == Fault::TinyKernels || self.fault.is_about_data() && is_neighbour)
    }

    fn take_from(&mut self, next: &mut Self) {
        self.waste.add(next.waste);
        self.places.append(&mut next.places);
        self.places.dedup_by_key(|place| text_of(place));
        next.variables.retain(|name| !self.variables.contains(name));
        self.variables.append(&mut next.variables);
        self.includes.append(&mut next.includes);
    }
}

impl Fault {
    fn is_about_data(self) -> bool {
        !matches!(
            self,
            Self::TinyKernels | Self::NoOverlap | Self::IdleDevice(_)
        )
    }
}
