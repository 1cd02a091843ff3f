//! Wasted work, added up by its kind and its place.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Fault;
use crate::report::analysis::Shared;
use crate::report::limits::{LeftOut, MAX_FINDING_PLACES};
use crate::report::operation::{Operation, Origin};
use crate::report::summary::AddUp;

#[derive(Clone, Copy, Default)]
pub struct Waste {
    pub count: u64,
    pub bytes: u64,
    pub ns: u64,
    /// The copies and launches that a GPU's driver would be asked for.
    pub trips: u64,
}

impl Waste {
    /// The whole of an operation.
    pub fn of(operation: &Operation) -> Self {
        let whole = Self {
            count: 1,
            bytes: operation.bytes,
            ns: operation.ns(),
            trips: u64::from(operation.kind.is_device_work() && !operation.shares_trip),
        };
        if operation.is_selected {
            whole
        } else {
            Self::default()
        }
    }

    pub fn add(&mut self, more: Self) {
        self.count += more.count;
        self.bytes.add_up(more.bytes);
        self.add_cost(more);
    }

    /// Adds what goes with the counted operations, and is not counted itself.
    pub fn add_cost(&mut self, more: Self) {
        self.ns.add_up(more.ns);
        self.trips += more.trips;
    }

    /// The whole of an operation, with the cost of `companion`.
    pub fn of_both(operation: &Operation, companion: Self) -> Self {
        let mut both = Self::of(operation);
        both.add_cost(companion);
        both
    }
}

#[derive(Default)]
pub struct Ledger {
    pub entries: FxHashMap<(Fault, Origin), Waste>,
    /// The places at which some operation did not have that fault, and so must stay.
    needed: FxHashSet<(Fault, Origin)>,
    pub has_overflowed: bool,
}

impl Ledger {
    pub fn note_needed(&mut self, fault: Fault, origin: Origin) {
        if self.needed.len() < MAX_FINDING_PLACES {
            self.needed.insert((fault, origin));
        }
    }

    /// Past the limit, no place is known to be free of needed operations.
    pub fn is_needed(&self, fault: Fault, origin: Origin) -> bool {
        self.needed.len() >= MAX_FINDING_PLACES || self.needed.contains(&(fault, origin))
    }

    pub fn take_needed_from(&mut self, other: &Self) {
        for &(fault, origin) in &other.needed {
            self.note_needed(fault, origin);
        }
    }

    pub fn add(&mut self, fault: Fault, origin: Origin, waste: Waste) {
        if waste.count == 0 {
            return;
        }
        if self.entries.len() < MAX_FINDING_PLACES || self.entries.contains_key(&(fault, origin)) {
            self.entries.entry((fault, origin)).or_default().add(waste);
        } else {
            self.has_overflowed = true;
        }
    }
}

/// How often one piece of data has suffered one fault. A single repeat is no finding.
#[derive(Default)]
pub enum Repeats {
    #[default]
    None,
    One(Origin, Waste),
    More,
}

impl Repeats {
    pub fn add(&mut self, fault: Fault, origin: Origin, waste: Waste, ledger: &mut Ledger) {
        match std::mem::replace(self, Self::More) {
            Self::None => return *self = Self::One(origin, waste),
            Self::One(origin, waste) => ledger.add(fault, origin, waste),
            Self::More => {}
        }
        ledger.add(fault, origin, waste);
    }
}

/// The entry for `key` in a table that starts afresh when it is full.
pub fn recall<'a, Key: Eq + Hash, Value: Default>(
    history: &'a mut FxHashMap<Key, Value>,
    key: Key,
    shared: &mut Shared,
) -> &'a mut Value {
    if history.len() >= shared.room.entries && !history.contains_key(&key) {
        shared.omissions.note(LeftOut::History);
        history.clear();
    }
    history.entry(key).or_default()
}
