//! Doing and adding things once, with no lock. The work may be a tool's, and the caller may be a
//! constructor under the loader's lock, or a forked child.

use std::iter;
use std::sync::atomic::{AtomicU32, Ordering::*};

use offload_support::process::thread_id;
use offload_support::sync::poll_within_grace;
use once_cell::race::OnceBox;

/// Holds `NEW`, `DONE`, or the id of the thread that is doing the work.
#[derive(Default)]
pub struct Gate(AtomicU32);

const NEW: u32 = 0;
const DONE: u32 = u32::MAX;

impl Gate {
    pub const fn new() -> Self {
        Self(AtomicU32::new(NEW))
    }

    /// The first thread does the work. Others wait for that, but not beyond the grace period, since
    /// the work may be waiting for them.
    #[inline]
    pub fn pass(&self, work: impl FnOnce()) {
        let state = &self.0;
        if state.load(Acquire) == DONE {
            return;
        }
        match state.compare_exchange(NEW, thread_id(), Acquire, Acquire) {
            Ok(_) => work(),
            Err(worker) if worker == thread_id() => return,
            Err(worker) => _ = poll_within_grace(|| state.load(Acquire) != worker),
        }
        let _ = state.fetch_update(Release, Relaxed, |now| (now != NEW).then_some(DONE));
    }

    pub fn reset(&self) {
        self.0.store(NEW, Release);
    }
}

/// A list that only grows.
pub struct List<T>(OnceBox<(T, List<T>)>);

impl<T> List<T> {
    #[allow(clippy::new_without_default, reason = "each list is a static")]
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(self.0.get(), |(_, rest)| rest.0.get()).map(|(item, _)| item)
    }

    /// `make` gives an item that matches. Threads that race may each call it, and all get one item.
    pub fn find_or_add(&self, matches: impl Fn(&T) -> bool, make: impl Fn() -> T) -> &T {
        let mut list = self;
        loop {
            let (item, rest) = list.0.get_or_init(|| Box::new((make(), List::new())));
            if matches(item) {
                return item;
            }
            list = rest;
        }
    }
}
