//! The locked half of a pool: growing, waiting, trimming and destroying.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::{Allocator, Pool};
use crate::Result;
use crate::error::{bail, error};
use crate::lockfree::sync::{self, AtomicU32, MutexGuard, Ordering::*, between_seq_cst, global};
use crate::process::thread_id;

/// Slot indices are 32 bits, and the index table is twice the pool's size.
pub const MAX_SIZE: usize = 1 << 30;

global! {
    /// Threads that sleep in any pool, for a release that has not looked at its own.
    pub(super) static SLEEPERS: AtomicU32 = AtomicU32::new(0);
}

/// How long a caller waits at the pool's bound.
#[derive(Clone, Copy)]
pub enum Patience {
    None,
    Until(Instant),
    Endless,
}

#[derive(Default)]
pub struct Ledger {
    pub slot_of: FxHashMap<usize, u32>,
    pub created: u64,
    pub create_failures: u64,
    empty_slots: Vec<u32>,
    /// The one thread that is making resources.
    grower: Option<u32>,
    /// Threads that are destroying trimmed resources, and how many each has.
    trimmers: Vec<(u32, usize)>,
    is_destroyed: bool,
}

impl Ledger {
    /// Resources that exist, those on their way out included.
    fn size(&self) -> usize {
        self.slot_of.len() + self.trimmers.iter().map(|(_, count)| count).sum::<usize>()
    }

    fn threads_in_callbacks(&self) -> impl Iterator<Item = u32> {
        (self.trimmers.iter().map(|&(thread, _)| thread)).chain(self.grower)
    }
}

/// Runs when dropped, so that a panic in an allocator leaves nobody waiting.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl<A: Allocator> Pool<A> {
    pub(super) fn open_ledger(&self) -> Result<MutexGuard<'_, Ledger>> {
        self.origin.check("pool")?;
        let ledger = self.ledger.lock();
        if ledger.is_destroyed {
            return Err(destroyed());
        }
        Ok(ledger)
    }

    #[cold]
    pub(super) fn wake_waiters(&self) {
        if let Ok(_ledger) = self.open_ledger() {
            self.changed.notify_all();
        }
    }

    #[cold]
    pub(super) fn acquire_when_empty(&self, patience: Patience) -> Result<usize> {
        let mut ledger = self.open_ledger()?;
        let mut waiting = None;
        loop {
            if let Some(resource) = self.slots.take_any() {
                return Ok(resource);
            }
            let (size, me) = (ledger.size(), thread_id());
            if ledger.grower.is_none() && size < self.max_size {
                drop(waiting);
                return self.grow(ledger, size.clamp(1, self.max_size - size), true);
            }
            if ledger.threads_in_callbacks().any(|thread| thread == me) {
                bail!(
                    Exhausted,
                    "the pool cannot grow from within its own callback"
                );
            }
            // Room that a trim is making, or a resource that is being made, is worth a wait.
            let is_final = size >= self.max_size && ledger.trimmers.is_empty();
            let timeout = match patience {
                Patience::None if is_final => bail!(Exhausted, "all {size} resources are out"),
                Patience::None | Patience::Endless => None,
                Patience::Until(deadline) => {
                    match deadline.checked_duration_since(Instant::now()) {
                        Some(left) => Some(left),
                        None => bail!(Timeout, "none of {size} resources became free in time"),
                    }
                }
            };
            if waiting.is_none() {
                waiting = Some(self.count_waiter());
                continue;
            }
            ledger = sync::wait(&self.changed, ledger, timeout);
            if ledger.is_destroyed {
                return Err(destroyed());
            }
        }
    }

    /// Either a release sees these counts, or the next search sees its resource.
    fn count_waiter(&self) -> Finally<impl FnMut()> {
        let counts = [&self.waiters, &SLEEPERS];
        counts
            .iter()
            .for_each(|count| _ = count.fetch_add(1, SeqCst));
        between_seq_cst();
        Finally(move || {
            counts
                .iter()
                .for_each(|count| _ = count.fetch_sub(1, Relaxed))
        })
    }

    /// Makes the first resources.
    pub(super) fn stock(&self, count: usize) -> Result<()> {
        match count {
            0 => Ok(()),
            _ => self.grow(self.open_ledger()?, count, false).map(drop),
        }
    }

    /// Makes up to `count` resources and returns the first. Each is shared as soon as it exists.
    fn grow(
        &self,
        mut ledger: MutexGuard<Ledger>,
        count: usize,
        lend_first: bool,
    ) -> Result<usize> {
        ledger.grower = Some(thread_id());
        drop(ledger);
        let _growing = Finally(|| {
            self.ledger.lock().grower = None;
            self.changed.notify_all();
        });
        let first = self.add_one(lend_first)?;
        // What was made is used. The failure shows in the counters, and again if it lasts.
        let _ = (1..count).try_for_each(|_| self.add_one(false).map(drop));
        self.open_ledger().map(|_| first)
    }

    fn add_one(&self, is_lent: bool) -> Result<usize> {
        let made = self.allocator.create();
        let mut ledger = self.ledger.lock();
        let resource = made.inspect_err(|_| ledger.create_failures += 1)?;
        if ledger.slot_of.contains_key(&resource) {
            ledger.create_failures += 1;
            bail!(
                Duplicate,
                "create returned {resource:#x}, which the pool holds already"
            );
        }
        if let Err(error) = self.enter(&mut ledger, resource, is_lent) {
            drop(ledger);
            let _ = self.allocator.destroy(resource);
            return Err(error);
        }
        if self.waiters.load(Relaxed) != 0 {
            self.changed.notify_all();
        }
        Ok(resource)
    }

    fn enter(&self, ledger: &mut Ledger, resource: usize, is_lent: bool) -> Result<()> {
        if ledger.is_destroyed {
            return Err(destroyed());
        }
        let reserved = ledger.slot_of.try_reserve(1);
        reserved.map_err(|_| error!(OutOfMemory, "no host memory for a larger pool"))?;
        let index = ledger
            .empty_slots
            .last()
            .copied()
            .unwrap_or(self.slots.length());
        self.slots.fill(index, resource, is_lent)?;
        ledger.empty_slots.pop();
        ledger.slot_of.insert(resource, index);
        ledger.created += 1;
        Ok(())
    }

    /// Destroys free resources until at most `keep` of them are left.
    pub fn trim(&self, keep: usize) -> Result<()> {
        let mut ledger = self.open_ledger()?;
        let surplus = self.slots.census().free.saturating_sub(keep);
        let resources = self.slots.empty(surplus, false);
        for resource in &resources {
            let slot = ledger.slot_of.remove(resource);
            ledger.empty_slots.extend(slot);
        }
        let trimmer = (thread_id(), resources.len());
        ledger.trimmers.push(trimmer);
        drop(ledger);
        let _trimming = Finally(|| {
            let trimmers = &mut self.ledger.lock().trimmers;
            if let Some(place) = trimmers.iter().position(|&other| other == trimmer) {
                trimmers.swap_remove(place);
            }
            self.changed.notify_all();
        });
        self.destroy_each(resources)
    }

    /// Destroys every resource, those still out included, and refuses all later calls.
    ///
    /// When it returns, no other thread is inside the allocator's `create` or `destroy`.
    pub fn destroy(&self) -> Result<()> {
        let mut ledger = self.open_ledger()?;
        ledger.is_destroyed = true;
        let resources = self.slots.empty(usize::MAX, true);
        self.changed.notify_all();
        while ledger
            .threads_in_callbacks()
            .any(|thread| thread != thread_id())
        {
            ledger = sync::wait(&self.changed, ledger, None);
        }
        drop(ledger);
        self.destroy_each(resources)
    }

    /// Goes on after a failure, and reports the first.
    fn destroy_each(&self, resources: Vec<usize>) -> Result<()> {
        let results = resources
            .into_iter()
            .map(|resource| self.allocator.destroy(resource));
        results.reduce(Result::and).unwrap_or(Ok(()))
    }
}

fn destroyed() -> crate::Error {
    error!(InvalidHandle, "the pool has been destroyed")
}
