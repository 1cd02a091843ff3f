//! How evenly the work was spread over the ranks.

use std::collections::BTreeMap;

use super::summary::{AddUp, Imbalance, Imbalances, Process, Rank};

/// A rank's children count towards it.
pub fn of(processes: &[Process]) -> Vec<Rank> {
    let mut ranks = BTreeMap::new();
    for process in processes {
        let Some(rank) = process.rank else { continue };
        let sum = ranks.entry(rank).or_insert_with(|| Rank {
            rank,
            host: process.host.clone(),
            ..Rank::default()
        });
        sum.kernels += process.kernels;
        sum.kernel_ns.add_up(process.kernel_ns);
        sum.transfer_ns.add_up(process.transfer_ns);
        sum.elapsed_ns = sum.elapsed_ns.max(process.elapsed_ns);
    }
    ranks.into_values().collect()
}

pub fn imbalances(ranks: &[Rank]) -> Option<Imbalances> {
    if ranks.len() < 2 {
        return None;
    }
    Some(Imbalances {
        kernels: imbalance(ranks, |rank| rank.kernel_ns)?,
        transfers: imbalance(ranks, |rank| rank.transfer_ns)?,
        elapsed: imbalance(ranks, |rank| rank.elapsed_ns)?,
    })
}

fn imbalance(ranks: &[Rank], time: fn(&Rank) -> u64) -> Option<Imbalance> {
    let slowest = ranks.iter().rev().max_by_key(|rank| time(rank))?;
    let mean = ranks.iter().map(|rank| time(rank) as f64).sum::<f64>() / ranks.len() as f64;
    Some(Imbalance {
        min_ns: ranks.iter().map(time).min()?,
        mean_ns: mean as u64,
        max_ns: time(slowest),
        slowest_rank: slowest.rank,
        max_over_mean: match time(slowest) {
            0 => 1.0,
            longest => longest as f64 / mean,
        },
    })
}
