//! loom's models of the handle table. scripts/suites/loom.sh runs them, and those of its users.

use std::sync::Arc;

use loom::thread;

use super::{HandleKind, Table};
use crate::sync::{AtomicUsize, Ordering::Relaxed};

/// Tries every schedule with up to `preemptions` forced switches.
pub fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 20_000;
    builder.check(model);
}

/// A count that comes out short unless its users are ordered by something else.
#[derive(Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }
}

struct Value(Arc<Tally>);

impl Drop for Value {
    fn drop(&mut self) {
        self.0.add();
    }
}

fn use_while_removing<const HOT: bool>(readers: usize) {
    let table = Arc::new(Table::<Value, HOT>::new(HandleKind::Pool));
    let drops = Arc::new(Tally::default());
    let handle = table.insert(Value(drops.clone())).unwrap();
    let read = |_| {
        let table = table.clone();
        thread::spawn(move || assert!(table.try_pin(handle).is_none_or(|value| value.0.get() == 0)))
    };
    let readers: Vec<_> = (0..readers).map(read).collect();
    table.remove(handle).unwrap();
    for reader in readers {
        reader.join().unwrap();
    }
    assert_eq!(drops.get(), 1);
}

#[test]
fn a_value_outlives_its_hazard_pointers_and_is_dropped_once() {
    check(4, || use_while_removing::<true>(1));
    check(2, || use_while_removing::<true>(2));
}

#[test]
fn a_value_outlives_its_counted_pins_and_is_dropped_once() {
    check(3, || use_while_removing::<false>(2));
}

#[test]
fn a_remover_that_takes_the_value_comes_after_every_reader() {
    check(3, || {
        let table = Arc::new(Table::<Tally>::new(HandleKind::Pool));
        let (handle, shared) = (table.insert(Tally::default()).unwrap(), table.clone());
        let reader = thread::spawn(move || shared.try_pin(handle).map(|uses| uses.add()).is_some());
        let uses = table.remove(handle).unwrap().take().get();
        assert_eq!(uses, usize::from(reader.join().unwrap()));
    });
}

#[test]
fn one_removal_wins_and_the_old_handle_never_finds_the_next_value() {
    check(3, || {
        let table = Arc::new(Table::<u32>::new(HandleKind::Pool));
        let old = table.insert(0).unwrap();
        let replace = move |table: &Table<u32>, value| {
            let has_won = table.remove(old).is_ok();
            let new = table.insert(value).unwrap();
            assert!(table.try_pin(old).is_none_or(|value| *value == 0));
            assert_eq!(*table.pin(new).unwrap(), value);
            has_won
        };
        let shared = table.clone();
        let other = thread::spawn(move || replace(&shared, 1));
        assert!(replace(&table, 2) != other.join().unwrap());
    });
}
