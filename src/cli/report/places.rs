//! The work by range and by line of the source.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::analysis::Shared;
use super::names;
use super::sites::Site;
use super::summary::{AddUp, Line, Range, Work};

/// The longest first.
pub fn ranges(shared: &Shared) -> Vec<Range> {
    let mut by_name: BTreeMap<&str, Range> = BTreeMap::new();
    for (&site, total) in &shared.ranges {
        let name = Some(&*shared.sites.get(site).range).filter(|name| !name.is_empty());
        let range = by_name
            .entry(name.unwrap_or("(all further names)"))
            .or_default();
        range.count += total.count;
        range.total_ns.add_up(total.ns);
        range.work.add(&total.work);
    }
    let named = |(name, range): (&str, Range)| Range {
        name: name.into(),
        ..range
    };
    let mut ranges: Vec<_> = by_name.into_iter().map(named).collect();
    ranges.sort_by_key(|range| Reverse(range.total_ns));
    ranges
}

/// The longest first. Where a trace has no lines, a row is a function.
pub fn lines(shared: &Shared) -> Vec<Line> {
    let mut by_line: BTreeMap<_, (&Site, Work)> = BTreeMap::new();
    let used = shared
        .sites
        .iter()
        .filter(|(_, work)| *work != Work::default());
    for (site, work) in used.filter(|(site, _)| site.is_in_source()) {
        let key = (&site.file, site.line, &site.function);
        by_line
            .entry(key)
            .or_insert((site, Work::default()))
            .1
            .add(work);
    }
    let line = |(site, work)| Line {
        location: names::location(site, false),
        short_location: names::location(site, true),
        work,
    };
    let mut lines: Vec<_> = by_line.into_values().map(line).collect();
    lines.sort_by_key(|line| Reverse(line.work.total_ns()));
    lines
}
