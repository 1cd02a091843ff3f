//! Whether the processes that are added up come from one run.
//!
//! A run with fewer ranks leaves the higher ranks' files of an earlier run in place. Ranks that no
//! one wrapper started each name a run of their own, so those names alone do not tell.

use std::collections::{BTreeMap, BTreeSet};

use super::summary::Process;

const LEFT_OVER: &str = "some files may be left over from an earlier run with more ranks";

pub fn warning(processes: &[Process]) -> Option<String> {
    let mut runs_by_rank: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for process in processes {
        let runs = runs_by_rank.entry(process.rank).or_default();
        runs.insert(&process.place.run);
    }
    let ranked = Vec::from_iter(processes.iter().filter(|process| process.rank.is_some()));
    let runs = (runs_by_rank.values().map(BTreeSet::len)).fold(launch_count(&ranked), usize::max);
    if runs > 1 {
        let hint = match runs_by_rank.len() {
            1 => "--compare sets two runs side by side",
            _ => LEFT_OVER,
        };
        return Some(format!(
            "these processes come from {runs} different runs, and are added up; {hint}"
        ));
    }
    let rank = first_rank_of_an_earlier_time(&ranked)?;
    Some(format!(
        "the ranks from {rank} on had ended before the lower ranks began, and all are added up; \
         {LEFT_OVER}"
    ))
}

/// How many launches the ranks must come from, by what their wrappers and launchers said.
fn launch_count(ranked: &[&Process]) -> usize {
    let runs = distinct(ranked, |process| &process.place.run);
    let sizes = distinct(ranked, |process| process.place.rank_count);
    // One wrapper's command may launch several jobs, and none of them is left over.
    if runs == 1 {
        return sizes;
    }
    let is_wrapped = distinct(ranked, |process| (&process.place.run, process.rank)) > runs;
    let jobs = distinct(ranked, |process| &process.place.job);
    sizes.max(jobs).max(if is_wrapped { runs } else { 0 })
}

fn distinct<'a, Key: Ord>(processes: &[&'a Process], key: impl Fn(&'a Process) -> Key) -> usize {
    BTreeSet::from_iter(processes.iter().copied().map(key)).len()
}

/// The lowest rank that, with all above it, had ended before any rank below it began. Hosts' clocks
/// may disagree, so times are asked only if nothing else shows the ranks to be of one launch.
fn first_rank_of_an_earlier_time(ranked: &[&Process]) -> Option<u32> {
    let place = &ranked.first()?.place;
    // A trace that 0.1.1 merged gives all its processes the same empty name for their run.
    let is_one_run =
        distinct(ranked, |process| &process.place.run) == 1 && place.run.as_deref() != Some("");
    if is_one_run || place.rank_count.is_some() || place.job.is_some() {
        return None;
    }
    let life = |process: &&Process| {
        let (rank, place) = (process.rank?, &process.place);
        Some((
            rank,
            place.first_wall_clock_ns()?,
            place.last_wall_clock_ns()?,
        ))
    };
    let mut lives = Vec::from_iter(ranked.iter().filter_map(life));
    lives.sort_unstable();
    let mut last_end_from = vec![i128::MIN; lives.len() + 1];
    for (index, &(_, _, end)) in lives.iter().enumerate().rev() {
        last_end_from[index] = last_end_from[index + 1].max(end);
    }
    let mut first_start = i128::MAX;
    (1..lives.len()).find_map(|index| {
        let ((rank_below, start, _), (rank, ..)) = (lives[index - 1], lives[index]);
        first_start = first_start.min(start);
        (rank != rank_below && last_end_from[index] < first_start).then_some(rank)
    })
}
