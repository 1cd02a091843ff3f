//! Counts and times by name, for kernels and for the directions of copies.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::summary::{AddUp, Kernel, Transfers};

/// A program that makes up a name for each launch must not fill the memory.
const MAX_BYTES: usize = 32 << 20;
const ENTRY_OVERHEAD: usize = 256;
const OVERFLOW_NAME: &str = "(all further names)";

#[derive(Default)]
struct Total {
    count: u64,
    bytes: u64,
    total_ns: u64,
    max_ns: u64,
}

#[derive(Default)]
pub struct Totals {
    by_name: HashMap<String, Total>,
    bytes_used: usize,
}

impl Totals {
    pub fn add(&mut self, name: &str, ns: u64, bytes: u64) {
        let total = match self.by_name.get_mut(name) {
            Some(known) => known,
            None => {
                self.bytes_used += name.len() + ENTRY_OVERHEAD;
                let has_room = self.bytes_used <= MAX_BYTES;
                let name = if has_room { name } else { OVERFLOW_NAME };
                self.by_name.entry(name.into()).or_default()
            }
        };
        total.count += 1;
        total.bytes.add_up(bytes);
        total.total_ns.add_up(ns);
        total.max_ns = total.max_ns.max(ns);
    }

    pub fn into_kernels(self) -> Vec<Kernel> {
        let kernel = |(name, total): (String, Total)| Kernel {
            name,
            count: total.count,
            total_ns: total.total_ns,
            mean_ns: total.total_ns / total.count,
            max_ns: total.max_ns,
        };
        let mut kernels: Vec<_> = self.by_name().map(kernel).collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.total_ns));
        kernels
    }

    pub fn into_transfers(self) -> Vec<Transfers> {
        let transfers = |(direction, total): (String, Total)| Transfers {
            direction,
            count: total.count,
            bytes: total.bytes,
            total_ns: total.total_ns,
            bytes_per_second: (total.total_ns != 0)
                .then(|| total.bytes as f64 * 1e9 / total.total_ns as f64),
        };
        self.by_name().map(transfers).collect()
    }

    fn by_name(self) -> impl Iterator<Item = (String, Total)> {
        let mut all = Vec::from_iter(self.by_name);
        all.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        all.into_iter()
    }
}
