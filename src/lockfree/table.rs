//! Values behind generation-checked handles.
//!
//! A call pins its handle's value while it works. Removal makes the handle stale at once, so it
//! may race with anything. The remover then waits for the other pins and takes the value, if that
//! has a teardown. Otherwise whoever lets go last drops it.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Segments, hazard};
use crate::error::{bail, error};
use crate::process::{Origin, ThreadKey};
use crate::sync::{
    AtomicU32, AtomicU64, Ordering::*, UnsafeCell, const_fn, fence, holds_lock, poll_until,
};
use crate::{Error, Result};

/// What a table holds. It is part of each handle, so a handle of another kind is never found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleKind {
    Pool = 1,
    Profiler,
    #[cfg(feature = "capi")]
    Binary,
    Device = 4,
    Stream,
    Event,
    Module,
    Kernel,
}

/// From the top: 32 bits of generation, 4 of kind, 28 of index. The generation's top 10 bits name
/// the copy of the library that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

const INDEX_BITS: u32 = 28;
const COPY_SHIFT: u32 = 54;

// An entry's state, from the top: 32 bits of generation, 2 of phase, 30 of counted pins.
const GENERATION: u64 = !0 << 32;
const PINS: u64 = (1 << 30) - 1;
const LIVE: u64 = 1 << 30;
/// Stale, but a reader's hazard pointer may not be visible yet.
const REMOVED: u64 = 2 << 30;
/// Stale, and every hazard pointer is visible. The phase after this is 0: vacant.
const FENCED: u64 = 3 << 30;

struct Entry<T> {
    state: AtomicU64,
    value: UnsafeCell<Option<T>>,
    /// The [`Origin`] of the value.
    origin: AtomicU32,
    /// The next vacant index, plus one.
    next_vacant: AtomicU32,
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self {
            state: AtomicU64::new(0),
            value: UnsafeCell::new(None),
            origin: AtomicU32::new(0),
            next_vacant: AtomicU32::new(0),
        }
    }
}

// SAFETY: the value is written only while no pin exists, and is shared or dropped on any thread.
unsafe impl<T: Send + Sync> Sync for Entry<T> {}

/// With `HOT`, a pin is two plain stores and a removal may be a system call. Without, both are
/// atomic updates.
pub struct Table<T, const HOT: bool = true> {
    entries: Segments<Entry<T>>,
    kind: HandleKind,
    length: AtomicU32,
    /// The top of the stack of vacant entries: a change count, then its index plus one.
    vacant: AtomicU64,
}

impl<T, const HOT: bool> Table<T, HOT> {
    const_fn! {
        pub fn new(kind: HandleKind) -> Self {
            let (length, vacant) = (AtomicU32::new(0), AtomicU64::new(0));
            Self { entries: Segments::new(), kind, length, vacant }
        }
    }

    pub fn insert(&self, value: T) -> Result<Handle> {
        self.insert_with(|_| value)
    }

    /// Inserts a value that knows its own handle.
    #[inline(always)]
    pub fn insert_with(&self, make: impl FnOnce(Handle) -> T) -> Result<Handle> {
        let index = match self.pop_vacant() {
            Some(index) => index,
            None => self.extend()?,
        };
        let entry = self.entries.get_or_make(index)?;
        let generation = match entry.state.load(Relaxed) & GENERATION {
            0 => copy_number() << COPY_SHIFT,
            used => used,
        };
        entry.origin.store(Origin::here().0, Relaxed);
        let handle = Handle(generation | u64::from(index | (self.kind as u32) << INDEX_BITS));
        let value = Some(make(handle));
        // SAFETY: a vacant entry off the stack is ours alone, and holds `None`.
        entry.value.with_mut(|cell| unsafe { cell.write(value) });
        entry.state.store(generation | LIVE, Release);
        Ok(handle)
    }

    /// Keeps the handle's value alive for as long as the result lives.
    #[inline(always)]
    pub fn pin(&self, handle: Handle) -> Result<Pinned<'_, T, HOT>> {
        self.try_pin(handle).ok_or_else(|| self.refuse(handle))
    }

    #[inline(always)]
    pub fn try_pin(&self, handle: Handle) -> Option<Pinned<'_, T, HOT>> {
        let entry = self.entries.get(self.index_of(handle))?;
        let pinned = match HOT.then(hazard::unused).flatten() {
            Some(hazard) => {
                hazard.store(handle.0, Release);
                hazard::light_fence();
                let pinned = self.pinned(entry, handle, Some(hazard));
                Self::is_live(entry.state.load(Acquire), handle).then_some(pinned)
            }
            None => Self::count_pin(entry, handle, LIVE).then(|| self.pinned(entry, handle, None)),
        };
        pinned.filter(|_| Origin(entry.origin.load(Relaxed)).is_here())
    }

    /// Makes the handle stale. Of several racing calls one succeeds.
    #[inline]
    pub fn remove(&self, handle: Handle) -> Result<Removed<'_, T, HOT>> {
        let phase = if HOT { REMOVED } else { FENCED };
        let entry = self.entries.get(self.index_of(handle));
        let entry = entry.filter(|entry| Origin(entry.origin.load(Relaxed)).is_here());
        let Some(entry) = entry.filter(|entry| Self::count_pin(entry, handle, phase)) else {
            return Err(self.refuse(handle));
        };
        if HOT {
            if !hazard::heavy_fence() {
                // The entry is live again, and loses the remover's pin.
                entry.state.fetch_sub(REMOVED - LIVE + 1, AcqRel);
                bail!(
                    Unsupported,
                    "a sandbox has refused membarrier since the library began to rely on it, so \
                     nothing can safely be destroyed"
                );
            }
            entry.state.fetch_or(FENCED, AcqRel);
        }
        Ok(Removed(self.pinned(entry, handle, None)))
    }

    #[inline(always)]
    fn pinned<'a>(
        &'a self,
        entry: &'a Entry<T>,
        handle: Handle,
        hazard: Option<&'static AtomicU64>,
    ) -> Pinned<'a, T, HOT> {
        Pinned {
            table: self,
            entry,
            handle,
            hazard,
            stays_on_thread: PhantomData,
        }
    }

    /// A handle of another kind gives an index that no table reaches.
    #[inline(always)]
    fn index_of(&self, handle: Handle) -> u32 {
        handle.0 as u32 ^ (self.kind as u32) << INDEX_BITS
    }

    #[inline(always)]
    fn is_live(state: u64, handle: Handle) -> bool {
        state & !PINS == handle.0 & GENERATION | LIVE
    }

    /// Adds a counted pin to a live entry, and moves it to `phase`.
    #[inline(never)]
    fn count_pin(entry: &Entry<T>, handle: Handle, phase: u64) -> bool {
        let pin = |state| Self::is_live(state, handle).then(|| (state & !LIVE | phase) + 1);
        entry.state.fetch_update(AcqRel, Relaxed, pin).is_ok()
    }

    #[inline(never)]
    fn drop_counted_pin(&self, entry: &Entry<T>, handle: Handle) {
        let only_ours = handle.0 & GENERATION | FENCED | 1;
        if !HOT && entry.state.load(Acquire) == only_ours {
            // No pin can be added any more, so there is nobody to race with.
            entry.state.store(next_generation(handle), Relaxed);
            self.vacate(entry, handle);
        } else if !Self::is_live(entry.state.fetch_sub(1, AcqRel), handle) {
            self.reclaim_if_last(entry, handle);
        }
    }

    #[cold]
    fn reclaim_if_last(&self, entry: &Entry<T>, handle: Handle) {
        // Of two threads that let go at once, at least one must see that the other has.
        fence(SeqCst);
        let (state, unpinned) = (&entry.state, handle.0 & GENERATION | FENCED);
        if state.load(Acquire) == unpinned
            && !(HOT && hazard::count(handle.0) > 0)
            && (state.compare_exchange(unpinned, next_generation(handle), AcqRel, Relaxed)).is_ok()
        {
            self.vacate(entry, handle);
        }
    }

    fn vacate(&self, entry: &Entry<T>, handle: Handle) {
        debug_assert!(!holds_lock(), "a value's destructor would run under a lock");
        // SAFETY: the handle is stale, its last pin is gone, and one thread gets here.
        entry.value.with_mut(|cell| unsafe { *cell = None });
        // An entry whose generations are used up is retired, so no handle ever comes back.
        if next_generation(handle) >> COPY_SHIFT == handle.0 >> COPY_SHIFT {
            let top = u64::from(self.index_of(handle) + 1);
            let _ = self.vacant.fetch_update(Release, Relaxed, |old| {
                entry.next_vacant.store(old as u32, Relaxed);
                Some((old & GENERATION).wrapping_add(1 << 32) | top)
            });
        }
    }

    fn pop_vacant(&self) -> Option<u32> {
        let popped = self.vacant.fetch_update(Acquire, Acquire, |old| {
            let top = self.entries.get((old as u32).checked_sub(1)?)?;
            Some(old & GENERATION | u64::from(top.next_vacant.load(Relaxed)))
        });
        popped.ok().map(|old| old as u32 - 1)
    }

    fn extend(&self) -> Result<u32> {
        // Half of the index space, so that no segment reaches into the kind's bits.
        let grow = |length| (length < 1 << (INDEX_BITS - 1)).then_some(length + 1);
        match self.length.fetch_update(Relaxed, Relaxed, grow) {
            Ok(index) => Ok(index),
            Err(length) => bail!(Exhausted, "{length} handles of one kind are in use"),
        }
    }

    /// In a forked child: shows `look` the value of a handle that was live in the parent. No thread
    /// of the child can remove that value, but a thread of the parent may have left its locks held.
    pub fn inherited<R>(&self, handle: Handle, look: impl FnOnce(&T) -> R) -> Option<R> {
        let entry = self.entries.get(self.index_of(handle))?;
        let is_live = Self::is_live(entry.state.load(Acquire), handle);
        let is_inherited = is_live && !Origin(entry.origin.load(Relaxed)).is_here();
        // SAFETY: a live entry's value is written only after its removal, which a child is refused.
        let read = |cell: *const Option<T>| unsafe { (*cell).as_ref() }.map(look);
        is_inherited.then(|| entry.value.with(read))?
    }

    #[cold]
    fn refuse(&self, handle: Handle) -> Error {
        let kind = format!("{:?}", self.kind).to_lowercase();
        let entry = self.entries.get(self.index_of(handle));
        let entry = entry.filter(|entry| Self::is_live(entry.state.load(Acquire), handle));
        match handle.0 {
            0 => error!(InvalidHandle, "the {kind} handle is null"),
            bits if self.index_of(handle) >> INDEX_BITS != 0 => {
                error!(InvalidHandle, "{bits:#x} is no {kind} handle")
            }
            bits if bits >> COPY_SHIFT != copy_number() => {
                error!(
                    InvalidHandle,
                    "{bits:#x} is no {kind} of this copy of the library"
                )
            }
            _ => (entry.and_then(|entry| Origin(entry.origin.load(Relaxed)).check(&kind).err()))
                .unwrap_or_else(|| error!(InvalidHandle, "the {kind} has been destroyed")),
        }
    }
}

/// Tells the static copies of the library in one process apart. Each takes one of the C library's
/// 1024 thread keys, for its number alone.
#[cold]
fn copy_number() -> u64 {
    extern "C" fn never_set(_: *mut std::ffi::c_void) {}
    static KEY: ThreadKey = ThreadKey::new(never_set);
    KEY.key().map_or(0, u64::from)
}

fn next_generation(handle: Handle) -> u64 {
    (handle.0 & GENERATION).wrapping_add(1 << 32)
}

/// A borrow of a table's value that outlasts its removal.
pub struct Pinned<'a, T, const HOT: bool = true> {
    table: &'a Table<T, HOT>,
    entry: &'a Entry<T>,
    handle: Handle,
    /// Without a hazard pointer, the pin is counted in the entry.
    hazard: Option<&'static AtomicU64>,
    stays_on_thread: PhantomData<*const ()>,
}

impl<T, const HOT: bool> Deref for Pinned<'_, T, HOT> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the entry was live when pinned, and its value stays until the last pin goes.
        (self.entry.value).with(|cell| unsafe { (*cell).as_ref().unwrap_unchecked() })
    }
}

impl<T, const HOT: bool> Drop for Pinned<'_, T, HOT> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(hazard) = self.hazard else {
            return self.table.drop_counted_pin(self.entry, self.handle);
        };
        hazard.store(0, Release);
        hazard::light_fence();
        if !Table::<T, HOT>::is_live(self.entry.state.load(Relaxed), self.handle) {
            self.table.reclaim_if_last(self.entry, self.handle);
        }
    }
}

/// The remover's pin on a value whose handle is stale.
pub struct Removed<'a, T, const HOT: bool = true>(Pinned<'a, T, HOT>);

// SAFETY: the pin is a counted one, which any thread may drop.
unsafe impl<T: Send + Sync, const HOT: bool> Send for Removed<'_, T, HOT> {}

impl<T, const HOT: bool> Removed<'_, T, HOT> {
    pub fn get(&self) -> &T {
        &self.0
    }

    /// How many other pins the value has. It is never too low.
    pub fn readers(&self) -> usize {
        (self.0.entry.state.load(Acquire) & PINS) as usize - 1 + hazard::count(self.0.handle.0)
    }

    /// How many of those pins are known to be this thread's own.
    pub fn own_readers(&self) -> usize {
        hazard::own_count(self.0.handle.0)
    }

    /// Waits for the other pins, of which this thread must have none.
    pub fn take(self) -> T {
        poll_until(|| self.readers() == 0);
        // SAFETY: no reader is left and none can come, and the value stays until this pin goes.
        (self.0.entry.value).with_mut(|cell| unsafe { (*cell).take().unwrap_unchecked() })
    }
}
