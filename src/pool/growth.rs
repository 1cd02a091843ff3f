//! The locked half of a pool: growing, waiting, trimming and destroying.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::{Allocator, Pool};
use crate::Result;
use crate::error::{bail, error};
use crate::process::{call_out, thread_id};
use crate::sync::{AtomicU32, Finally, MutexGuard, Ordering::*, between_seq_cst, global};

/// Slot indices are 32 bits, and the index table is twice the pool's size.
pub const MAX_SIZE: usize = 1 << 30;

global! {
    /// How many threads are waiting, in all pools together. The fast path of a release reads this,
    /// since it has not pinned its pool and so cannot read that one's count.
    pub(super) static SLEEPERS: AtomicU32 = AtomicU32::new(0);
}

/// How long a caller waits at the pool's bound.
#[derive(Clone, Copy)]
pub enum Timeout {
    Zero,
    At(Instant),
    Never,
}

#[derive(Default)]
pub struct State {
    pub slot_of: FxHashMap<usize, u32>,
    pub created: u64,
    pub create_failures: u64,
    empty_slots: Vec<u32>,
    /// The one thread that is making resources.
    grower: Option<u32>,
    /// The threads that are each destroying one trimmed resource.
    trimmers: Vec<u32>,
    is_destroyed: bool,
}

impl State {
    fn threads_in_callbacks(&self) -> impl Iterator<Item = u32> {
        self.trimmers.iter().copied().chain(self.grower)
    }
}

impl<A: Allocator> Pool<A> {
    pub(super) fn lock_state(&self) -> Result<MutexGuard<'_, State>> {
        self.origin.check("pool")?;
        let state = self.state.lock();
        if state.is_destroyed {
            return Err(destroyed());
        }
        Ok(state)
    }

    #[cold]
    pub(super) fn wake_waiters(&self) {
        if let Ok(_state) = self.lock_state() {
            self.changed.notify_all();
        }
    }

    #[cold]
    pub(super) fn acquire_when_empty(&self, timeout: Timeout) -> Result<usize> {
        let mut state = self.lock_state()?;
        let mut waiting = None;
        loop {
            if let Some(resource) = self.slots.take_any() {
                return Ok(resource);
            }
            // Only what is out counts towards doubling, but the bound is on all that exist.
            let (out, me) = (state.slot_of.len(), thread_id());
            let size = out + state.trimmers.len();
            if state.grower.is_none() && size < self.max_size {
                drop(waiting);
                return self.grow(state, out.clamp(1, self.max_size - size), true);
            }
            if state.threads_in_callbacks().any(|thread| thread == me) {
                bail!(
                    Exhausted,
                    "the pool cannot grow from within its own callback"
                );
            }
            // Room that a trim is making, or a resource that is being made, is worth a wait.
            let is_final = size >= self.max_size && state.trimmers.is_empty();
            let timeout = match timeout {
                Timeout::Zero if is_final => bail!(Exhausted, "all {size} resources are out"),
                Timeout::Zero | Timeout::Never => None,
                Timeout::At(deadline) => match deadline.checked_duration_since(Instant::now()) {
                    Some(left) => Some(left),
                    None => bail!(Timeout, "none of {size} resources became free in time"),
                },
            };
            if waiting.is_none() {
                waiting = Some(self.count_waiter());
                continue;
            }
            state = state.wait(&self.changed, timeout);
            if state.is_destroyed {
                return Err(destroyed());
            }
        }
    }

    /// Either a release sees these counts, or the next search sees its resource.
    fn count_waiter(&self) -> Finally<impl FnMut()> {
        self.waiters.fetch_add(1, SeqCst);
        SLEEPERS.fetch_add(1, SeqCst);
        between_seq_cst();
        Finally(|| {
            self.waiters.fetch_sub(1, Relaxed);
            SLEEPERS.fetch_sub(1, Relaxed);
        })
    }

    /// Makes the first resources.
    pub(super) fn stock(&self, count: usize) -> Result<()> {
        match count {
            0 => Ok(()),
            _ => self.grow(self.lock_state()?, count, false).map(drop),
        }
    }

    /// Makes up to `count` resources and returns the first. Each is shared as soon as it exists.
    fn grow(&self, mut state: MutexGuard<State>, count: usize, lend_first: bool) -> Result<usize> {
        state.grower = Some(thread_id());
        drop(state);
        let _growing = Finally(|| {
            self.state.lock().grower = None;
            self.changed.notify_all();
        });
        let first = self.add_one(lend_first)?;
        // What was made is used. The failure shows in the counters, and again if it lasts.
        let _ = (1..count).try_for_each(|_| self.add_one(false).map(drop));
        self.lock_state().map(|_| first)
    }

    fn add_one(&self, is_lent: bool) -> Result<usize> {
        let made = call_out(|| self.allocator.create());
        let mut state = self.state.lock();
        let resource = made.inspect_err(|_| state.create_failures += 1)?;
        if state.slot_of.contains_key(&resource) {
            state.create_failures += 1;
            bail!(
                Duplicate,
                "create returned {resource:#x}, which the pool holds already"
            );
        }
        if let Err(error) = self.enter(&mut state, resource, is_lent) {
            drop(state);
            let _ = call_out(|| self.allocator.destroy(resource));
            return Err(error);
        }
        if self.waiters.load(Relaxed) != 0 {
            self.changed.notify_all();
        }
        Ok(resource)
    }

    fn enter(&self, state: &mut State, resource: usize, is_lent: bool) -> Result<()> {
        if state.is_destroyed {
            return Err(destroyed());
        }
        let reserved = state.slot_of.try_reserve(1);
        reserved.map_err(|_| error!(OutOfMemory, "no host memory for a larger pool"))?;
        let index = state
            .empty_slots
            .last()
            .copied()
            .unwrap_or(self.slots.length());
        self.slots.fill(index, resource, is_lent)?;
        state.empty_slots.pop();
        state.slot_of.insert(resource, index);
        state.created += 1;
        Ok(())
    }

    /// Destroys free resources until at most `keep` of them are left.
    ///
    /// They leave one at a time, so that others can still use those whose turn has not come.
    pub fn trim(&self, keep: usize) -> Result<()> {
        let surplus = self
            .stats()
            .map(|stats| (stats.size - stats.in_use).saturating_sub(keep))?;
        let (mut result, mut next_slot) = (Ok(()), 0);
        for _ in 0..surplus {
            let mut trimmed = None;
            (self.allocator).around_trim(&mut || trimmed = self.trim_one(&mut next_slot));
            let Some(outcome) = trimmed else { break };
            result = result.and(outcome);
        }
        result
    }

    /// `None` if no resource is free from `next_slot` on.
    fn trim_one(&self, next_slot: &mut u32) -> Option<Result<()>> {
        let (mut state, me) = (self.state.lock(), thread_id());
        let (slot, resource) = self.slots.empty(*next_slot, false).next()?;
        *next_slot = slot + 1;
        state.slot_of.remove(&resource);
        state.empty_slots.push(slot);
        state.trimmers.push(me);
        drop(state);
        let _trimming = Finally(|| {
            let trimmers = &mut self.state.lock().trimmers;
            let place = trimmers.iter().position(|&other| other == me);
            place.map(|place| trimmers.swap_remove(place));
            self.changed.notify_all();
        });
        Some(call_out(|| self.allocator.destroy(resource)))
    }

    /// Destroys every resource, those still out included, and refuses all later calls.
    ///
    /// When it returns, no other thread is inside the allocator's `create` or `destroy`.
    pub fn destroy(&self) -> Result<()> {
        let mut state = self.lock_state()?;
        state.is_destroyed = true;
        let emptied: Vec<_> = self.slots.empty(0, true).collect();
        self.changed.notify_all();
        while state
            .threads_in_callbacks()
            .any(|thread| thread != thread_id())
        {
            state = state.wait(&self.changed, None);
        }
        drop(state);
        // It goes on after a failure, and reports the first.
        let destroy = |(_, resource)| call_out(|| self.allocator.destroy(resource));
        emptied.into_iter().map(destroy).fold(Ok(()), Result::and)
    }
}

fn destroyed() -> crate::Error {
    error!(InvalidHandle, "the pool has been destroyed")
}
