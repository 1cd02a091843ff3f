//! Pools of costly handles, each destroyed exactly once.
//!
//! ```
//! use std::sync::atomic::{AtomicUsize, Ordering};
//! use offload::pool::{Allocator, Pool, Sizes};
//!
//! struct Tickets(AtomicUsize);
//!
//! impl Allocator for Tickets {
//!     fn create(&self) -> offload::Result<usize> {
//!         Ok(self.0.fetch_add(1, Ordering::Relaxed))
//!     }
//!     fn destroy(&self, _ticket: usize) -> offload::Result<()> {
//!         Ok(())
//!     }
//! }
//!
//! let pool = Pool::new(Tickets(0.into()), Sizes { initial: 4, max: None })?;
//! let ticket = pool.acquire()?;
//! pool.release(ticket)?;
//! assert!(pool.release(ticket).is_err());
//! # Ok::<(), offload::Error>(())
//! ```

#![forbid(unsafe_code)]

mod growth;
#[cfg(all(test, loom))]
mod models;
mod shared;
mod slot;
mod slots;

use std::time::{Duration, Instant};

use smallvec::SmallVec;

pub use shared::PoolHandle;

use crate::Result;
use crate::error::{bail, error};
use crate::process::Origin;
use crate::sync::{AtomicU32, Condvar, Mutex, Ordering::SeqCst, between_seq_cst};
use growth::{State, Timeout};
use slots::{Loan, Slots};

/// Makes and destroys a pool's resources. Any pointer-sized value is one, 0 included.
///
/// The pool holds no lock while it calls these, so they may use it.
pub trait Allocator: Send + Sync {
    /// Makes a resource.
    fn create(&self) -> Result<usize>;
    /// Destroys a resource. It is called once for each that `create` made.
    fn destroy(&self, resource: usize) -> Result<()>;

    /// Calls `trim`, which destroys one resource. The pool's own destruction waits for that, and not
    /// for what this does afterwards.
    fn around_trim(&self, trim: &mut dyn FnMut()) {
        trim();
    }

    /// Whether to call `cost`, `lend` and `take_back`. Asked once.
    fn follows_loans(&self) -> bool {
        false
    }
    /// How much worse than the best a resource would serve a new holder; the pool prefers the
    /// lowest. The resource was free a moment ago, and may be out or destroyed by now.
    fn cost(&self, _resource: usize) -> u32 {
        0
    }
    /// A resource is about to go to a new holder. An error refuses the loan.
    fn lend(&self, _resource: usize) -> Result<()> {
        Ok(())
    }
    /// A resource is about to become free.
    fn take_back(&self, _resource: usize) {}
}

/// How many resources a pool has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    /// How many to make at the start.
    pub initial: usize,
    /// The most that there may be.
    pub max: Option<usize>,
}

/// A pool's counters. While other threads work they are not of one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Resources that exist.
    pub size: usize,
    /// Resources that are out.
    pub in_use: usize,
    /// Resources ever handed out.
    pub acquires: u64,
    /// Resources ever made.
    pub created: u64,
    /// Resources ever destroyed.
    pub destroyed: u64,
    /// Calls of `create` that failed.
    pub create_failures: u64,
}

/// A pool. Taking or returning a free resource needs no lock, system call or allocation.
pub struct Pool<A: Allocator> {
    slots: Slots,
    follows_loans: bool,
    /// Threads that sleep on `changed` until a resource is free.
    waiters: AtomicU32,
    allocator: A,
    max_size: usize,
    origin: Origin,
    state: Mutex<State>,
    changed: Condvar,
}

impl<A: Allocator> Pool<A> {
    /// Makes a pool and its first resources. It fails only if it can make none of them.
    pub fn new(allocator: A, sizes: Sizes) -> Result<Self> {
        let max_size = sizes.max.unwrap_or(usize::MAX).min(growth::MAX_SIZE);
        if sizes.initial > max_size {
            let initial = sizes.initial;
            bail!(
                InvalidArgument,
                "the initial size {initial} is above the bound {max_size}"
            );
        }
        let pool = Self {
            slots: Slots::new(),
            follows_loans: allocator.follows_loans(),
            waiters: AtomicU32::new(0),
            allocator,
            max_size,
            origin: Origin::here(),
            state: Mutex::default(),
            changed: Condvar::new(),
        };
        pool.stock(sizes.initial)?;
        Ok(pool)
    }

    /// Takes a resource. An empty pool doubles; one at its bound says `Exhausted` at once.
    #[inline(always)]
    pub fn acquire(&self) -> Result<usize> {
        self.acquire_with(|| Timeout::Zero)
    }

    /// Takes a resource, and at the bound waits for a release. `None` waits for ever.
    pub fn acquire_wait(&self, timeout: Option<Duration>) -> Result<usize> {
        self.acquire_with(|| {
            let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
            deadline.map_or(Timeout::Never, Timeout::At)
        })
    }

    /// Takes `count` resources or none. Once it has them all, it calls `give(index, resource)`.
    pub fn acquire_many(&self, count: usize, mut give: impl FnMut(usize, usize)) -> Result<()> {
        if count > self.max_size {
            let bound = self.max_size;
            bail!(
                Exhausted,
                "{count} resources are more than the bound {bound}"
            );
        }
        let mut taken = SmallVec::<[usize; 8]>::new();
        (taken.try_reserve_exact(count))
            .map_err(|_| error!(OutOfMemory, "no host memory to take {count} resources"))?;
        (0..count)
            .try_for_each(|_| self.acquire().map(|resource| taken.push(resource)))
            .inspect_err(|_| {
                taken
                    .iter()
                    .for_each(|&resource| _ = self.release(resource))
            })?;
        for (index, &resource) in taken.iter().enumerate() {
            give(index, resource);
        }
        Ok(())
    }

    #[inline(always)]
    fn acquire_with(&self, timeout: impl FnOnce() -> Timeout) -> Result<usize> {
        self.origin.check("pool")?;
        match self.follows_loans {
            true => self.lend(timeout),
            false => self.take(timeout),
        }
    }

    #[inline(always)]
    fn take(&self, timeout: impl FnOnce() -> Timeout) -> Result<usize> {
        (self.slots.take_hinted()).map_or_else(|| self.acquire_when_empty(timeout()), Ok)
    }

    #[inline(never)]
    fn lend(&self, timeout: impl FnOnce() -> Timeout) -> Result<usize> {
        let cheapest = self
            .slots
            .take_cheapest(|resource| self.allocator.cost(resource));
        let resource = cheapest.map_or_else(|| self.take(timeout), Ok)?;
        let refuse = |_: &_| {
            _ = self
                .find_loan(resource)
                .map(|loan| self.end_loan(loan, resource))
        };
        self.allocator
            .lend(resource)
            .inspect_err(refuse)
            .map(|()| resource)
    }

    /// Gives a resource back, from any thread. One that is not out is `NotHeld`.
    #[inline(always)]
    pub fn release(&self, resource: usize) -> Result<()> {
        self.origin.check("pool")?;
        let loan = self.find_loan(resource)?;
        if self.follows_loans {
            self.allocator.take_back(resource);
        }
        self.end_loan(loan, resource)
    }

    #[inline(always)]
    fn find_loan(&self, resource: usize) -> Result<Loan> {
        match self.slots.find_loan(resource) {
            Some(loan) => Ok(loan),
            None => (self.slots.loan_at(self.slot_of(resource)?, resource))
                .ok_or_else(|| self.why_not_out(resource)),
        }
    }

    #[cold]
    fn slot_of(&self, resource: usize) -> Result<u32> {
        let index = self.lock_state()?.slot_of.get(&resource).copied();
        index.ok_or_else(|| error!(NotHeld, "resource {resource:#x} is not from this pool"))
    }

    #[cold]
    fn why_not_out(&self, resource: usize) -> crate::Error {
        let released = || error!(NotHeld, "resource {resource:#x} has been released already");
        self.lock_state().err().unwrap_or_else(released)
    }

    #[inline(always)]
    fn end_loan(&self, loan: Loan, resource: usize) -> Result<()> {
        if !self.slots.end_loan(loan) {
            return Err(self.why_not_out(resource));
        }
        between_seq_cst();
        self.wake_any_waiters();
        Ok(())
    }

    #[inline(always)]
    fn wake_any_waiters(&self) {
        if self.waiters.load(SeqCst) != 0 {
            self.wake_waiters();
        }
    }

    /// The counters.
    pub fn stats(&self) -> Result<Stats> {
        let state = self.lock_state()?;
        let census = self.slots.census();
        Ok(Stats {
            size: census.held + census.free,
            in_use: census.held,
            acquires: census.acquires,
            created: state.created,
            destroyed: state.created - state.slot_of.len() as u64,
            create_failures: state.create_failures,
        })
    }
}

impl<A: Allocator> Drop for Pool<A> {
    fn drop(&mut self) {
        // Whoever wants to hear of a failure calls `destroy` first.
        let _ = self.destroy();
    }
}
