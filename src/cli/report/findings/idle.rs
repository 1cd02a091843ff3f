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
    /// The gap follows work from that origin.
    OwnCode(Origin),
    /// As above, but a `nowait` construct is still to start or to go on. libomp does not tell when
    /// it was given the construct, so any part of the gap may be a wait for a helper thread.
    Deferred(Origin),
}

impl Activity {
    /// Where the work before the gap comes from, if the gap has no place of its own.
    pub fn earlier_work(self) -> Option<Origin> {
        match self {
            Self::OwnCode(origin) | Self::Deferred(origin) => Some(origin),
            Self::Range(_) | Self::Calls(_) => None,
        }
    }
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
    /// Those of the work that ends then.
    last_origin: Origin,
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
            Kind::Setup | Kind::HostFunction | Kind::Synchronize | Kind::Stall => {
                Activity::Calls(kind)
            }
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
            self.add_gap(start, work, ledger);
        }
        let end = work.end.saturating_add(work.hash_ns.into());
        if self.busy_until.is_none_or(|until| until <= end) {
            (self.busy_until, self.last_origin) = (Some(end), work.origin);
            self.host_spans.retain(|span| span.end > end);
        }
        self.was_selected = work.is_selected;
    }

    fn add_gap(&self, start: u64, next: &Operation, ledger: &mut Ledger) {
        let (mut end, mut span) = (next.start, self.main_span(start, next.start));
        // Once the work is queued, only a host function ahead of it is the program's doing.
        if span.is_none_or(|span| span.activity != Activity::Calls(Kind::HostFunction)) {
            end = next.issued;
            if end.saturating_sub(start) < MIN_GAP_NS {
                return;
            }
            span = self.main_span(start, end);
        }
        let stalls =
            (self.host_spans.iter()).filter(|span| span.activity == Activity::Calls(Kind::Stall));
        let stalled_ns =
            stalls.map(|stall| stall.end.min(end).saturating_sub(stall.start.max(start)));
        let ns = stalled_ns.fold(end - start, u64::saturating_sub);
        if ns < MIN_GAP_NS || span.is_some_and(|span| span.activity == Activity::Calls(Kind::Stall))
        {
            return;
        }
        let (before, after) = (self.was_selected, next.is_selected);
        let is_construct = |span: &HostSpan| {
            matches!(span.activity, Activity::Range(_)) && span.origin.directive.is_some()
        };
        let (activity, origin, is_selected) = match span {
            Some(span) if !is_construct(span) => (
                span.activity,
                span.origin,
                span.is_selected && (before || after),
            ),
            // Within a construct the time is the runtime's or the recorder's, not the program's.
            Some(span) if !span.origin.is_nowait => return,
            None if !next.origin.is_nowait => (
                Activity::OwnCode(self.last_origin),
                next.origin,
                before && after,
            ),
            _ => (
                Activity::Deferred(self.last_origin),
                next.origin,
                before && after,
            ),
        };
        // If the host waits meanwhile, the device has work that the trace does not show.
        if is_selected && activity != Activity::Calls(Kind::Synchronize) {
            let gap = Waste {
                count: 1,
                ns,
                ..Waste::default()
            };
            ledger.add(Fault::IdleDevice(activity), origin, gap);
        }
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
