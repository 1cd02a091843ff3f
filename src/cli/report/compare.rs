//! Two runs side by side, to see whether a change helped.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::names;
use super::summary::{Device, Finding, Kernel, Summary};

#[derive(Serialize)]
pub struct Comparison {
    pub changes: Vec<Change>,
    pub before: Summary,
    pub after: Summary,
}

#[derive(Default, Serialize)]
pub struct Change {
    /// `totals`, `findings`, `kernels` or `ranges`.
    pub table: &'static str,
    pub name: String,
    pub unit: Unit,
    /// `None` if that run has no such thing.
    pub before: Option<u64>,
    pub after: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Ns,
    Bytes,
    Count,
}

impl Comparison {
    pub fn new(before: Summary, after: Summary) -> Self {
        let totals = totals(&before).into_iter().zip(totals(&after));
        let mut changes =
            Vec::from_iter(totals.map(|((name, unit, before), (.., after))| Change {
                table: "totals",
                name: name.into(),
                unit,
                before: Some(before),
                after: Some(after),
            }));
        let both = [&before, &after];
        let wasted = |finding: &Finding| (finding.kind.into(), finding.wasted_ns);
        changes.extend(paired(
            "findings",
            both.map(|run| run.findings.iter().map(wasted).collect()),
        ));
        changes.extend(paired(
            "kernels",
            kernel_times(&before.kernels, &after.kernels),
        ));
        let ranges = both.map(|run| {
            run.ranges
                .iter()
                .map(|range| (range.name.clone(), range.total_ns))
                .collect()
        });
        changes.extend(paired("ranges", ranges));
        Self {
            changes,
            before,
            after,
        }
    }
}

fn totals(run: &Summary) -> [(&'static str, Unit, u64); 10] {
    fn sum(values: impl Iterator<Item = u64>) -> u64 {
        values.fold(0, u64::saturating_add)
    }
    let devices = || run.processes.iter().flat_map(|process| &process.devices);
    let of_devices = |value: fn(&Device) -> u64| sum(devices().map(value));
    let memory = || devices().flat_map(|device| &device.memory);
    let elapsed = run.processes.iter().map(|process| process.elapsed_ns).max();
    [
        ("elapsed", Unit::Ns, elapsed.unwrap_or(0)),
        (
            "devices busy",
            Unit::Ns,
            of_devices(|device| device.busy_ns),
        ),
        ("overlap", Unit::Ns, of_devices(|device| device.overlap_ns)),
        (
            "in kernels",
            Unit::Ns,
            sum(run.kernels.iter().map(|kernel| kernel.total_ns)),
        ),
        (
            "in copies",
            Unit::Ns,
            sum(run.transfers.iter().map(|copies| copies.total_ns)),
        ),
        (
            "kernels",
            Unit::Count,
            sum(run.kernels.iter().map(|kernel| kernel.count)),
        ),
        (
            "copies",
            Unit::Count,
            sum(run.transfers.iter().map(|copies| copies.count)),
        ),
        (
            "bytes copied",
            Unit::Bytes,
            sum(run.transfers.iter().map(|copies| copies.bytes)),
        ),
        (
            "allocations",
            Unit::Count,
            sum(memory().map(|memory| memory.allocations)),
        ),
        (
            "peak memory",
            Unit::Bytes,
            sum(memory().map(|memory| memory.peak_bytes)),
        ),
    ]
}

type Times = Vec<(String, u64)>;

/// The greatest change first.
fn paired(table: &'static str, runs: [Times; 2]) -> Vec<Change> {
    let mut by_name: BTreeMap<String, [Option<u64>; 2]> = BTreeMap::new();
    for (run, times) in runs.into_iter().enumerate() {
        for (name, ns) in times {
            let total = &mut by_name.entry(name).or_default()[run];
            *total = Some(total.unwrap_or(0).saturating_add(ns));
        }
    }
    let change = |(name, [before, after]): (_, [_; 2])| Change {
        table,
        name,
        unit: Unit::Ns,
        before,
        after,
    };
    let mut changes: Vec<_> = by_name.into_iter().map(change).collect();
    changes.sort_by_key(|change| {
        Reverse(
            change
                .before
                .unwrap_or(0)
                .abs_diff(change.after.unwrap_or(0)),
        )
    });
    changes
}

/// An OpenMP region's name has its line, which an edit moves. So where a function has as many
/// regions as it had, they are matched in order, and go by their new names.
fn kernel_times(before: &[Kernel], after: &[Kernel]) -> [Times; 2] {
    let mut times = [before, after].map(|kernels| {
        Times::from_iter(
            kernels
                .iter()
                .map(|kernel| (kernel.name.clone(), kernel.total_ns)),
        )
    });
    let mut regions: BTreeMap<String, [Vec<(u32, usize)>; 2]> = BTreeMap::new();
    for (run, kernels) in [before, after].into_iter().enumerate() {
        for (index, kernel) in kernels.iter().enumerate() {
            if let (function, Some(line)) = names::function_and_line(&names::short(&kernel.name)) {
                regions.entry(function.into()).or_default()[run].push((line, index));
            }
        }
    }
    for [mut old, mut new] in regions
        .into_values()
        .filter(|[old, new]| old.len() == new.len())
    {
        old.sort_unstable();
        new.sort_unstable();
        for ((_, old), (_, new)) in old.into_iter().zip(new) {
            times[0][old].0.clone_from(&after[new].name);
        }
    }
    times
}
