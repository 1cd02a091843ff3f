//! loom's models of the pool.

use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use super::{Allocator, Pool, PoolHandle, Sizes};
use crate::lockfree::models::{Tally, check};
use crate::{Result, Status};

/// Resources are the numbers from 0.
#[derive(Default)]
struct Books {
    made: Tally,
    uses: [Tally; 4],
    destroyed: [Tally; 4],
}

impl Books {
    fn assert_each_destroyed_once(&self) {
        for (resource, destroyed) in self.destroyed.iter().enumerate() {
            assert_eq!(destroyed.get(), usize::from(resource < self.made.get()));
        }
    }
}

impl Allocator for Arc<Books> {
    fn create(&self) -> Result<usize> {
        self.made.add();
        Ok(self.made.get() - 1)
    }

    fn destroy(&self, resource: usize) -> Result<()> {
        self.destroyed[resource].add();
        Ok(())
    }
}

type Shared = Arc<Pool<Arc<Books>>>;

fn pool(initial: usize, max: usize) -> Shared {
    let max = Some(max);
    Arc::new(Pool::new(Arc::default(), Sizes { initial, max }).unwrap())
}

fn beside<T: 'static>(pool: &Shared, work: impl FnOnce(&Shared) -> T + 'static) -> JoinHandle<T> {
    let pool = pool.clone();
    thread::spawn(move || work(&pool))
}

fn use_once(pool: &Shared, resource: Result<usize>) {
    let resource = resource.unwrap();
    pool.allocator.uses[resource].add();
    pool.release(resource).unwrap();
}

fn uses(pool: &Shared) -> usize {
    pool.allocator.uses.iter().map(Tally::get).sum()
}

#[test]
fn a_waiter_is_woken_and_sees_the_last_holders_writes() {
    check(4, || {
        let pool = pool(1, 1);
        let other = beside(&pool, |pool| use_once(pool, pool.acquire_wait(None)));
        use_once(&pool, pool.acquire_wait(None));
        other.join().unwrap();
        assert_eq!(uses(&pool), 2);
    });
}

#[test]
fn a_pool_with_room_for_each_thread_is_never_exhausted() {
    for initial in 0..=2 {
        check(2, move || {
            let pool = pool(initial, 2);
            let other = beside(&pool, |pool| use_once(pool, pool.acquire()));
            use_once(&pool, pool.acquire());
            use_once(&pool, pool.acquire());
            other.join().unwrap();
            assert_eq!(uses(&pool), 3);
        });
    }
}

#[test]
fn of_two_releases_one_succeeds() {
    check(4, || {
        let pool = pool(1, 1);
        let resource = pool.acquire().unwrap();
        let other = beside(&pool, move |pool| pool.release(resource).is_ok());
        assert!(pool.release(resource).is_ok() != other.join().unwrap());
    });
}

#[test]
fn a_trim_never_takes_a_resource_that_is_out() {
    check(3, || {
        let pool = pool(1, 2);
        let other = beside(&pool, |pool| pool.trim(0).unwrap());
        let resource = pool.acquire().unwrap();
        other.join().unwrap();
        assert_eq!(pool.allocator.destroyed[resource].get(), 0);
        pool.destroy().unwrap();
        pool.allocator.assert_each_destroyed_once();
    });
}

#[test]
fn destroy_races_with_growth_and_release() {
    for initial in 0..=1 {
        check(3, move || {
            let books = Arc::<Books>::default();
            let pool = PoolHandle::new(books.clone(), Sizes { initial, max: None }).unwrap();
            let other = thread::spawn(move || pool.release(pool.acquire()?));
            pool.destroy().unwrap();
            books.assert_each_destroyed_once();
            let refusal = other.join().unwrap().err();
            assert!(refusal.is_none_or(|error| error.status() == Status::InvalidHandle));
            books.assert_each_destroyed_once();
        });
    }
}

fn shared() -> PoolHandle {
    let (initial, max) = (1, Some(1));
    PoolHandle::new(Arc::<Books>::default(), Sizes { initial, max }).unwrap()
}

#[test]
fn a_release_by_the_fast_path_wakes_a_waiter() {
    check(3, || {
        let pool = shared();
        let first = pool.acquire().unwrap();
        let other = thread::spawn(move || pool.acquire_wait(None).unwrap());
        // A waiter unlists the slot, so only a later loan can end by the fast path.
        pool.release(first).unwrap();
        if let Ok(second) = pool.acquire() {
            pool.release(second).unwrap();
        }
        other.join().unwrap();
        pool.destroy().unwrap();
    });
}

#[test]
fn a_hint_takes_nothing_from_the_pool_that_gets_its_slot() {
    check(3, || {
        let old = shared();
        old.release(old.acquire().unwrap()).unwrap();
        let other = thread::spawn(move || {
            old.destroy().unwrap();
            shared()
        });
        let _ = old.acquire();
        let new = other.join().unwrap();
        assert_eq!(new.stats().unwrap().acquires, 0);
        new.destroy().unwrap();
    });
}
