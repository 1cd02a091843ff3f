//! The part of the traces that `--from`, `--to` and `--range` ask for.
//!
//! A range is written when it ends, after what it holds, so the files are surveyed first.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;

use super::event::Event;
use super::limits::{LeftOut, MAX_SURVEYED_RANGES, Omissions};
use super::operation::{Kind, Operation};
use super::progress::Progress;
use super::reader::{self, Sink};
use crate::failure::{Failure, Outcome};

const MAX_SUGGESTED_NAMES: usize = 10;

#[derive(clap::Args, Default)]
pub struct Selection {
    /// Count only what starts this long after the first event or later, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// Count only what starts before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<u64>,
    /// Count only what is asked for inside the ranges of this name
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
}

/// By the file's index, and the `pid` in it.
pub type Scopes = HashMap<(usize, u64), Scope>;

/// What is selected of one process.
pub struct Scope {
    /// On its own clock.
    pub window: Range<u64>,
    /// The ids of the named ranges and of all within them, in order.
    ranges: Option<Vec<u64>>,
}

impl Default for Scope {
    fn default() -> Self {
        let (window, ranges) = (0..u64::MAX, None);
        Self { window, ranges }
    }
}

impl Scope {
    pub fn selects(&self, operation: &Operation) -> bool {
        let Operation { start, end, .. } = *operation;
        let (range, is_in_window) = match operation.kind {
            Kind::Range => (
                operation.address,
                start < self.window.end && end >= self.window.start,
            ),
            _ => (operation.range, self.window.contains(&start)),
        };
        is_in_window && (self.ranges.as_ref()).is_none_or(|ids| ids.binary_search(&range).is_ok())
    }

    pub fn is_of_ranges(&self) -> bool {
        self.ranges.is_some()
    }

    pub fn clip(&self, time: u64) -> u64 {
        time.clamp(self.window.start, self.window.end)
    }
}

impl Selection {
    pub fn survey(&self, files: &[PathBuf], omissions: &mut Omissions) -> Outcome<Scopes> {
        if self.from.is_none() && self.to.is_none() && self.range.is_none() {
            return Ok(Scopes::new());
        }
        let (from, to) = (self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX));
        if from >= to {
            return Err(Failure::new("--from must be earlier than --to"));
        }
        let mut survey = Survey {
            wanted: self.range.as_deref(),
            ..Survey::default()
        };
        let mut progress = Progress::new("surveying", files);
        for (index, file) in files.iter().enumerate() {
            if file.metadata().is_ok_and(|about| !about.is_file()) {
                return Err(Failure::about(
                    file,
                    "--from, --to and --range take plain files only",
                ));
            }
            survey.file_index = index;
            reader::read(file, &mut survey, &mut progress)?;
            survey
                .processes
                .values_mut()
                .for_each(Surveyed::close_ranges);
            survey.ranges_kept = survey
                .processes
                .values()
                .map(|process| process.ids.len())
                .sum();
        }
        if survey.is_partial {
            omissions.note(LeftOut::SurveyedRanges);
        }
        survey.check_range()?;
        let origin = survey
            .processes
            .values()
            .filter_map(Surveyed::first_wall_clock)
            .min();
        let scope = |process: Surveyed| {
            let origin = origin.unwrap_or(0) - process.wall_clock_offset;
            let local = |time| (origin + i128::from(time)).clamp(0, u64::MAX.into()) as u64;
            Scope {
                window: local(from)..local(to),
                ranges: self.range.is_some().then_some(process.ids),
            }
        };
        let processes = survey.processes.into_iter();
        Ok(processes
            .map(|(key, process)| (key, scope(process)))
            .collect())
    }
}

fn parse_time(text: &str) -> Result<u64, String> {
    const UNITS: [(&str, f64); 6] = [
        ("ns", 1.0),
        ("us", 1e3),
        ("µs", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("min", 6e10),
    ];
    let with_unit =
        |(unit, scale)| Some(text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let ns = UNITS
        .into_iter()
        .find_map(with_unit)
        .or((text == "0").then_some(0.0));
    let ns = ns.filter(|ns| *ns >= 0.0).map(|ns| ns.round() as u64);
    ns.ok_or_else(|| "give a number and ns, us, ms, s or min, such as 1.5s".into())
}

#[derive(Default)]
struct Survey<'a> {
    wanted: Option<&'a str>,
    file_index: usize,
    processes: HashMap<(usize, u64), Surveyed>,
    ranges_kept: usize,
    is_partial: bool,
    some_names: BTreeSet<String>,
}

#[derive(Default)]
struct Surveyed {
    first: Option<u64>,
    wall_clock_offset: i128,
    ids: Vec<u64>,
    /// The id of each other range that is in one, and the id of that.
    inner: Vec<(u64, u64)>,
}

impl Surveyed {
    fn first_wall_clock(&self) -> Option<i128> {
        Some(i128::from(self.first?) + self.wall_clock_offset)
    }

    /// Adds the ranges within the named ones. A range's id is above that of the one around it.
    fn close_ranges(&mut self) {
        let mut inner = std::mem::take(&mut self.inner);
        if inner.is_empty() {
            return self.ids.sort_unstable();
        }
        inner.sort_unstable();
        self.ids.sort_unstable();
        let mut within = Vec::new();
        for (id, outer) in inner {
            if [&self.ids, &within]
                .iter()
                .any(|ids| ids.binary_search(&outer).is_ok())
            {
                within.push(id);
            }
        }
        self.ids.append(&mut within);
        self.ids.sort_unstable();
    }
}

impl Survey<'_> {
    fn check_range(&self) -> Outcome<()> {
        let is_found = self
            .processes
            .values()
            .any(|process| !process.ids.is_empty());
        let Some(wanted) = self.wanted.filter(|_| !is_found) else {
            return Ok(());
        };
        let others = Vec::from_iter(self.some_names.iter().map(|name| format!("{name:?}")));
        Err(Failure::new(match others.is_empty() {
            true => format!("no range is called {wanted:?}: there are no ranges"),
            false => format!(
                "no range is called {wanted:?}; some are {}",
                others.join(", ")
            ),
        }))
    }
}

impl Sink for Survey<'_> {
    type Event<'a> = Event<'a>;

    fn add(&mut self, event: &Event) -> Result<(), String> {
        let process = self
            .processes
            .entry((self.file_index, event.pid))
            .or_default();
        if let Some(offset) = event.args.wall_clock_offset_us {
            process.wall_clock_offset = i128::from(offset) * 1000;
        }
        if let Some(start) = event.start.filter(|_| event.phase != "M") {
            process.first = Some(process.first.map_or(start.0, |first| first.min(start.0)));
        }
        let Some(wanted) = self.wanted.filter(|_| event.category == "range") else {
            return Ok(());
        };
        if self.some_names.len() < MAX_SUGGESTED_NAMES {
            self.some_names.insert(event.name.to_string());
        }
        if event.name != wanted && event.args.range == 0 {
            return Ok(());
        }
        self.ranges_kept += 1;
        if event.name == wanted && self.ranges_kept <= 2 * MAX_SURVEYED_RANGES {
            process.ids.push(event.args.id);
        } else if self.ranges_kept <= MAX_SURVEYED_RANGES {
            process.inner.push((event.args.id, event.args.range));
        } else {
            self.is_partial = true;
        }
        Ok(())
    }
}
