//! Long gaps in which no device of the process works, and what the host does meanwhile.

use std::collections::BTreeMap;

use super::Fault;
use super::ledger::{Ledger, Waste};
use crate::report::operation::{Kind, Operation, Origin};
use crate::report::sites::SiteId;

/// Shorter gaps are the overhead of calls, or the scheduler's doing.
const MIN_GAP_NS: u64 = 1_000_000;
const MIN_TOTAL_NS: u64 = 30_000_000;
const MIN_SINGLE_GAP_NS: u64 = 100_000_000;
const MIN_PERCENT_OF_RUN: u64 = 20;
const MAX_HOST_SPANS: usize = 4096;

/// What the host was doing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    Range(SiteId),
    Calls(Kind),
    OwnCode,
}

struct HostSpan {
    activity: Activity,
    origin: Origin,
    start: u64,
    end: u64,
    is_selected: bool,
}

/// It takes operations in the order of their starts.
#[derive(Default)]
pub struct Idle {
    /// When the work so far ends, with the hashing that follows it.
    busy_until: Option<u64>,
    was_selected: bool,
    /// Those that last beyond `busy_until`.
    host_spans: Vec<HostSpan>,
}

impl Idle {
    pub fn add(&mut self, operation: &Operation, ledger: &mut Ledger) {
        let Operation {
            kind,
            origin,
            start,
            end,
            is_selected,
            ..
        } = *operation;
        let activity = match kind {
            _ if kind.is_device_work() => return self.add_work(operation, ledger),
            Kind::Range => Activity::Range(origin.site),
            Kind::Alloc | Kind::Free => Activity::Calls(Kind::Alloc),
            Kind::Setup | Kind::HostFunction | Kind::Synchronize => Activity::Calls(kind),
            _ => return,
        };
        if self.host_spans.len() < MAX_HOST_SPANS {
            self.host_spans.push(HostSpan {
                activity,
                origin,
                start,
                end,
                is_selected,
            });
        }
    }

    fn add_work(&mut self, work: &Operation, ledger: &mut Ledger) {
        if let Some(start) = self.busy_until
            && work.start.saturating_sub(start) >= MIN_GAP_NS
        {
            let (before, after) = (self.was_selected, work.is_selected);
            let (activity, origin, is_selected) = match self.main_span(start, work.start) {
                Some(span) => (
                    span.activity,
                    span.origin,
                    span.is_selected && (before || after),
                ),
                None => (Activity::OwnCode, work.origin, before && after),
            };
            // If the host waits meanwhile, the device has work that the trace does not show.
            if is_selected && activity != Activity::Calls(Kind::Synchronize) {
                let (count, bytes, ns) = (1, 0, work.start - start);
                ledger.add(
                    Fault::IdleDevice(activity),
                    origin,
                    Waste { count, bytes, ns },
                );
            }
        }
        let end = work.end.saturating_add(work.hash_ns.into());
        let end = self.busy_until.map_or(end, |until| until.max(end));
        (self.busy_until, self.was_selected) = (Some(end), work.is_selected);
        self.host_spans.retain(|span| span.end > end);
    }

    /// One span of the innermost activity that takes at least half of the gap.
    fn main_span(&self, start: u64, end: u64) -> Option<&HostSpan> {
        let mut totals = BTreeMap::new();
        for span in &self.host_spans {
            let (in_gap, whole, _) = totals.entry(span.activity).or_insert((0_u64, 0_u64, span));
            *in_gap =
                in_gap.saturating_add(span.end.min(end).saturating_sub(span.start.max(start)));
            *whole = whole.saturating_add(span.end - span.start);
        }
        let main = totals
            .into_values()
            .filter(|&(in_gap, ..)| in_gap >= (end - start) / 2);
        main.min_by_key(|&(_, whole, _)| whole)
            .map(|(.., span)| span)
    }
}

pub fn is_worth_telling(gaps: Waste, elapsed_ns: u64) -> bool {
    let least = if gaps.count == 1 {
        MIN_SINGLE_GAP_NS
    } else {
        MIN_TOTAL_NS
    };
    gaps.ns >= least.max(elapsed_ns / 100 * MIN_PERCENT_OF_RUN)
}
