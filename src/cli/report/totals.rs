//! Counts and times by name, for kernels and for the directions of copies.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::findings::MAX_SMALL_COPY_BYTES;
use super::limits::{LeftOut, MAX_DURATION_CLASSES, MAX_NAME_BYTES, Omissions};
use super::operation::{Kind, Operation};
use super::summary::{AddUp, Kernel, Transfers};

const ENTRY_OVERHEAD: usize = 384;
const OVERFLOW_NAME: &str = "(all further names)";
/// Durations in one class agree in this many leading bits, and so to within 1%.
const CLASS_BITS: u32 = 8;

#[derive(Default)]
struct Total {
    count: u64,
    untimed: u64,
    small: u64,
    bytes: u64,
    timed_bytes: u64,
    total_ns: u64,
    min_ns: Option<u64>,
    max_ns: u64,
}

#[derive(Default)]
pub struct Totals {
    numbers: FxHashMap<Box<str>, u32>,
    totals: Vec<Total>,
    bytes_used: usize,
    /// The count and the sum of a kernel's durations, by its number and their class.
    classes: FxHashMap<(u32, u32), (u64, u64)>,
}

impl Totals {
    pub fn add(&mut self, name: &str, operation: &Operation, omissions: &mut Omissions) {
        let number = self.number_of(name, omissions);
        let total = &mut self.totals[number as usize];
        total.count += 1;
        total.small += u64::from(operation.bytes <= MAX_SMALL_COPY_BYTES);
        total.bytes.add_up(operation.bytes);
        let Some(ns) = operation.duration() else {
            return total.untimed += 1;
        };
        total.timed_bytes.add_up(operation.bytes);
        total.total_ns.add_up(ns);
        total.min_ns = Some(total.min_ns.map_or(ns, |min| min.min(ns)));
        total.max_ns = total.max_ns.max(ns);
        if operation.kind == Kind::Kernel {
            self.classify(number, ns, omissions);
        }
    }

    fn number_of(&mut self, name: &str, omissions: &mut Omissions) -> u32 {
        if let Some(&known) = self.numbers.get(name) {
            return known;
        } else if self.bytes_used > MAX_NAME_BYTES && name != OVERFLOW_NAME {
            omissions.note(LeftOut::Names);
            return self.number_of(OVERFLOW_NAME, omissions);
        }
        self.bytes_used += name.len() + ENTRY_OVERHEAD;
        let number = self.totals.len() as u32;
        self.totals.push(Total::default());
        self.numbers.insert(name.into(), number);
        number
    }

    fn classify(&mut self, kernel: u32, ns: u64, omissions: &mut Omissions) {
        let shift = (u64::BITS - ns.leading_zeros()).saturating_sub(CLASS_BITS);
        let key = (kernel, shift << CLASS_BITS | (ns >> shift) as u32);
        if self.classes.len() >= MAX_DURATION_CLASSES && !self.classes.contains_key(&key) {
            return omissions.note(LeftOut::Medians);
        }
        let (count, sum) = self.classes.entry(key).or_default();
        *count += 1;
        sum.add_up(ns);
    }

    /// By the kernel's number. One that has durations in no class has none.
    fn medians(&mut self) -> Vec<Option<u64>> {
        let mut classes = Vec::from_iter(std::mem::take(&mut self.classes));
        classes.sort_unstable();
        let mut medians = vec![None; self.totals.len()];
        for classes in classes.chunk_by(|one, next| one.0.0 == next.0.0) {
            let kernel = classes[0].0.0 as usize;
            let timed = self.totals[kernel].count - self.totals[kernel].untimed;
            let nth = |rank| {
                let mut seen = 0;
                let class = classes.iter().find(|(_, (count, _))| {
                    seen += count;
                    seen > rank
                });
                class.map(|(_, (count, sum))| sum / count)
            };
            let middles = nth(timed - 1).and(nth((timed - 1) / 2).zip(nth(timed / 2)));
            medians[kernel] = middles.map(|(low, high)| low.midpoint(high));
        }
        medians
    }

    pub fn into_kernels(mut self) -> Vec<Kernel> {
        let medians = self.medians();
        let all_ns: f64 = self.totals.iter().map(|total| total.total_ns as f64).sum();
        let mut kernels = self.by_name(|name, number, total| Kernel {
            name,
            count: total.count,
            total_ns: total.total_ns,
            mean_ns: total.total_ns / (total.count - total.untimed).max(1),
            max_ns: total.max_ns,
            min_ns: total.min_ns,
            median_ns: medians[number],
            share: total.total_ns as f64 / all_ns.max(1.0),
            untimed: total.untimed,
        });
        kernels.sort_by_key(|kernel| Reverse(kernel.total_ns));
        kernels
    }

    pub fn into_transfers(self) -> Vec<Transfers> {
        self.by_name(|direction, _, total| Transfers {
            direction,
            count: total.count,
            bytes: total.bytes,
            total_ns: total.total_ns,
            bytes_per_second: (total.total_ns != 0)
                .then(|| total.timed_bytes as f64 * 1e9 / total.total_ns as f64),
            small: total.small,
            untimed: total.untimed,
        })
    }

    fn by_name<Row>(self, row: impl Fn(String, usize, &Total) -> Row) -> Vec<Row> {
        let mut all = Vec::from_iter(self.numbers);
        all.sort_unstable();
        let row = |(name, number): (Box<str>, u32)| {
            row(name.into(), number as usize, &self.totals[number as usize])
        };
        all.into_iter().map(row).collect()
    }
}
