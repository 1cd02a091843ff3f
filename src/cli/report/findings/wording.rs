//! Findings as people read them: what each is, and where.

use super::causes::{self, Cause, place_of};
use super::idle::Activity;
use super::ledger::Ledger;
use super::{Fault, advice};
use crate::report::names;
use crate::report::operation::{Directive, Kind, Origin};
use crate::report::sites::Sites;
use crate::report::summary::Finding;

/// The greatest saving first.
pub fn ranked(ledger: &Ledger, sites: &Sites) -> Vec<Finding> {
    let causes = causes::of(ledger, sites).into_iter();
    causes.map(|cause| finding(&cause, sites)).collect()
}

fn finding(cause: &Cause, sites: &Sites) -> Finding {
    let (kind, title, unit) = cause.fault.texts();
    let activity = match cause.fault {
        Fault::IdleDevice(activity) => Some(activity),
        _ => None,
    };
    let earlier = activity.and_then(Activity::earlier_work);
    let location = |is_short| match earlier {
        Some(earlier) => {
            let [from, to] = [earlier, cause.origin].map(|work| end_of_gap(work, sites, is_short));
            format!("between {from} and {to}")
        }
        None => names::location(cause.places[0], is_short),
    };
    let variables = Vec::from_iter(cause.variables.iter().map(|name| names::demangled(name)));
    let more_places = cause.places[1..].iter();
    Finding {
        kind,
        location: location(false),
        variable: (!variables.is_empty()).then(|| variables.join(", ")),
        count: cause.waste.count,
        bytes: cause.waste.bytes,
        wasted_ns: cause.waste.ns,
        host_activity: activity.map(|activity| activity.describe(sites)),
        advice: advice::on(cause, sites),
        trips: cause.waste.trips,
        more_locations: more_places
            .map(|place| names::location(place, false))
            .collect(),
        includes: cause.includes.iter().map(|fault| fault.texts().0).collect(),
        title,
        unit,
        short_location: location(true),
        is_between: earlier.is_some(),
    }
}

fn end_of_gap(work: Origin, sites: &Sites, is_short: bool) -> String {
    let what = match work.directive {
        Some(Directive::Target) => "`target`",
        Some(Directive::EnterData) => "the mapping",
        Some(Directive::ExitData) => "the unmapping",
        Some(Directive::Update) => "`target update`",
        None => "work",
    };
    match place_of(work, sites) {
        place if place.is_in_source() || !place.range.is_empty() => {
            format!("{what} in {}", names::location(place, is_short))
        }
        _ => format!("{what} in an unknown place"),
    }
}

impl Fault {
    /// Its name in JSON, its title, and what it counts.
    fn texts(self) -> (&'static str, &'static str, [&'static str; 2]) {
        const COPIES: [&str; 2] = ["copy", "copies"];
        match self {
            Self::DuplicateTransfer => (
                "duplicate_transfer",
                "The same bytes are sent again",
                COPIES,
            ),
            Self::RoundTrip => (
                "round_trip",
                "Data comes back and is sent again unchanged",
                ["round trip", "round trips"],
            ),
            Self::UnchangedTransfer => (
                "unchanged_transfer",
                "Data comes back just as it was sent",
                COPIES,
            ),
            Self::UnusedTransfer => (
                "unused_transfer",
                "Data is sent that no kernel could have used",
                COPIES,
            ),
            Self::RepeatedAllocation => (
                "repeated_allocation",
                "The same data is allocated and freed again and again",
                ["allocation", "allocations"],
            ),
            Self::SmallTransfers => ("small_transfers", "Many copies are tiny", COPIES),
            Self::TinyKernels => (
                "tiny_kernels",
                "Very many tiny kernels run in a row",
                ["kernel", "kernels"],
            ),
            Self::NoOverlap => (
                "no_overlap",
                "Streams never overlap",
                ["operation", "operations"],
            ),
            Self::IdleDevice(_) => ("idle_device", "The device is idle", ["gap", "gaps"]),
        }
    }
}

impl Activity {
    /// It follows "while the host".
    pub(super) fn describe(self, sites: &Sites) -> String {
        match self {
            Self::Range(site) => format!("is in the range {}", sites.get(site).range),
            Self::Calls(Kind::Alloc) => "allocates and frees".into(),
            Self::Calls(Kind::HostFunction) => "runs a queued host function".into(),
            Self::Calls(_) => "opens a device or loads a module".into(),
            Self::OwnCode(_) => "runs its own code".into(),
            Self::Deferred(_) => "has yet to take up a `nowait` construct".into(),
        }
    }
}
