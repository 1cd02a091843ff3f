//! Findings as people read them: where each is, and what to do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Fault;
use super::idle::Activity;
use super::ledger::{Ledger, Waste};
use crate::report::names;
use crate::report::operation::{Kind, Origin};
use crate::report::sites::{Site, Sites};
use crate::report::summary::Finding;

/// The greatest saving first.
pub fn ranked(ledger: &Ledger, sites: &Sites) -> Vec<Finding> {
    // A long range has a site of its own, which reads as that of its namesakes.
    let mut by_text: BTreeMap<_, (Fault, Waste, &Site)> = BTreeMap::new();
    for (&(fault, origin), &waste) in &ledger.entries {
        let (site, variable) = (place_of(origin, sites), &sites.get(origin.site).variable);
        let is_about_data = !matches!(fault, Fault::NoOverlap | Fault::IdleDevice(_));
        let variable = if is_about_data { variable.as_str() } else { "" };
        let location = names::location(site, false);
        let key = (
            fault.texts().0,
            location,
            variable,
            fault.host_activity(sites),
        );
        by_text
            .entry(key)
            .or_insert((fault, Waste::default(), site))
            .1
            .add(waste);
    }
    let finding = |((kind, location, variable, host_activity), (fault, waste, site)): (
        (_, _, &str, _),
        (Fault, Waste, &Site),
    )| {
        let (_, title, unit, advice) = fault.texts();
        Finding {
            kind,
            location,
            variable: (!variable.is_empty()).then(|| names::demangled(variable)),
            count: waste.count,
            bytes: waste.bytes,
            wasted_ns: waste.ns,
            host_activity,
            advice,
            title,
            unit,
            short_location: names::location(site, true),
        }
    };
    let mut findings: Vec<_> = by_text.into_iter().map(finding).collect();
    findings.sort_by_key(|finding| Reverse((finding.wasted_ns, finding.bytes)));
    findings
}

fn place_of(origin: Origin, sites: &Sites) -> &Site {
    let own = sites.get(origin.site);
    if own.is_in_source() || !own.range.is_empty() {
        own
    } else {
        sites.get(origin.range_site)
    }
}

impl Fault {
    /// Its name in JSON, its title, what it counts, and what to do.
    fn texts(self) -> (&'static str, &'static str, [&'static str; 2], &'static str) {
        const COPIES: [&str; 2] = ["copy", "copies"];
        match self {
            Self::DuplicateTransfer => (
                "duplicate_transfer",
                "The same bytes are sent again",
                COPIES,
                "Send them once and keep them on the device; if a kernel changes them, reset them there.",
            ),
            Self::RoundTrip => (
                "round_trip",
                "Data comes back and is sent again unchanged",
                ["round trip", "round trips"],
                "Leave it on the device between kernels, and fetch it only when the host needs it.",
            ),
            Self::UnusedTransfer => (
                "unused_transfer",
                "Data is sent that no kernel could have used",
                COPIES,
                "Drop the copy, unless a library that the trace cannot see reads the data.",
            ),
            Self::RepeatedAllocation => (
                "repeated_allocation",
                "The same data is allocated and freed again and again",
                ["allocation", "allocations"],
                "Allocate it once outside the loop, as with `target enter data`.",
            ),
            Self::SmallTransfers => (
                "small_transfers",
                "Many copies are tiny",
                COPIES,
                "Gather them into one copy, pass scalars as arguments, or keep them on the device.",
            ),
            Self::NoOverlap => (
                "no_overlap",
                "Streams never overlap",
                ["operation", "operations"],
                "Queue work on all the streams before waiting for any, and copy from pinned memory.",
            ),
            Self::IdleDevice(_) => (
                "idle_device",
                "The device is idle",
                ["gap", "gaps"],
                "Queue the device's next work first so that the two overlap, or shorten the host's part.",
            ),
        }
    }

    fn host_activity(self, sites: &Sites) -> Option<String> {
        let Self::IdleDevice(activity) = self else {
            return None;
        };
        Some(match activity {
            Activity::Range(site) => format!("is in the range {}", sites.get(site).range),
            Activity::Calls(Kind::Alloc) => "allocates and frees".into(),
            Activity::Calls(Kind::HostFunction) => "runs a queued host function".into(),
            Activity::Calls(_) => "opens a device or loads a module".into(),
            Activity::OwnCode => "runs its own code".into(),
        })
    }
}
