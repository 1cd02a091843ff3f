//! A device's mappings, and what is done to them outside constructs.

use anyhow::{Result, bail, ensure};
use offload_support::process::this_thread;
use offload_support::span::Span;
use offload_support::sync::Backoff;

use crate::mapping::{Phase, Storage, Summary};
use crate::memory::Memory;
use crate::shards::{Locked, Shards};
use crate::stripes::ShardSet;

/// A table's own memory is never freed, since its device lasts as long as the process.
pub struct Table<M: Memory> {
    pub(crate) shards: Shards<M>,
}

/// A mapping that has left the table, and its block if it had one.
type Removed<M> = (Summary<<M as Memory>::Label>, Option<<M as Memory>::Block>);

impl<M: Memory> Default for Table<M> {
    fn default() -> Self {
        Self {
            shards: Shards::default(),
        }
    }
}

impl<M: Memory> Table<M> {
    /// The mapping that holds a byte. With `exposes`, the program may use the storage as it likes.
    pub fn find(&self, address: usize, exposes: bool) -> Option<Summary<M::Label>> {
        self.shards.with(address, |locked| {
            let Some(key) = locked.find(Span::new(address, 1))? else {
                return Ok(None);
            };
            let mapping = locked.get(key)?;
            if !mapping.is_present() {
                return Ok(None);
            }
            mapping.summary.is_exposed |= exposes;
            mapping.uses = mapping.uses.wrapping_add(exposes.into());
            Ok(Some(mapping.summary))
        })
    }

    /// All mappings, in ascending order.
    pub fn summaries(&self) -> Vec<Summary<M::Label>> {
        let mut locked = self.shards.lock(ShardSet::ALL, this_thread());
        let mut summaries = Vec::from_iter(locked.keys().into_iter().filter_map(|key| {
            let mapping = locked.get(key).ok()?;
            mapping.is_present().then_some(mapping.summary)
        }));
        drop(locked);
        summaries.sort_unstable_by_key(|summary| summary.host.start);
        summaries
    }

    /// Maps a variable of an image, or gives the mapping that is in its way.
    ///
    /// # Safety
    ///
    /// `device` is storage of that size, until the mapping is removed.
    pub unsafe fn declare(
        &self,
        host: Span,
        device: usize,
        label: M::Label,
    ) -> Result<(), Summary<M::Label>> {
        self.insert(Summary::new(host, device, Storage::Declared, label))
    }

    /// Undoes `declare`.
    pub fn undeclare(&self, host: Span) {
        self.remove_if(host.start, |summary| {
            (summary.host, summary.storage) == (host, Storage::Declared)
        });
    }

    /// Maps host data to storage of the program's. To do the same again is no error.
    ///
    /// # Safety
    ///
    /// As for `declare`.
    pub unsafe fn associate(&self, host: Span, device: usize) -> Result<()> {
        ensure!(!host.is_empty(), "the size is 0");
        match self.insert(Summary::new(
            host,
            device,
            Storage::Associated,
            M::Label::default(),
        )) {
            Err(other) if (other.host, other.device) != (host, device) => {
                bail!("{host} overlap a mapping: {other}")
            }
            _ => Ok(()),
        }
    }

    /// Undoes `associate`, and gives the mapping that it has removed.
    pub fn disassociate(&self, start: usize) -> Result<Summary<M::Label>> {
        let is_associated =
            |own: &Summary<_>| own.storage == Storage::Associated && own.host.start == start;
        if let Some((removed, _block)) =
            self.remove_if(start, |own| is_associated(own) && own.holds == 0)
        {
            return Ok(removed);
        }
        match self.find(start, false) {
            None => bail!("{start:#x} is not mapped"),
            Some(other) if other.holds != 0 => bail!("ompx_hold keeps the mapping: {other}"),
            Some(other) if is_associated(&other) => bail!("a construct is copying {other}"),
            Some(other) => {
                bail!("{start:#x} was not given to omp_target_associate_ptr, and lies in {other}")
            }
        }
    }

    /// Removes every mapping. `on_removed` sees each just before its block is dropped.
    pub fn clear(&self, mut on_removed: impl FnMut(&Summary<M::Label>)) {
        for summary in self.summaries() {
            if let Some((removed, _block)) = self.remove_if(summary.host.start, |_| true) {
                on_removed(&removed);
            }
        }
    }

    /// Locks the whole table, so that a `fork` copies it in a whole state. None if the fork is
    /// from a signal handler that has interrupted this thread under a lock of the table.
    pub fn freeze(&self) -> Option<Frozen<'_, M>> {
        self.shards.lock_for_fork().map(Frozen)
    }

    fn insert(&self, summary: Summary<M::Label>) -> Result<(), Summary<M::Label>> {
        self.shards.with(summary.host.start, |locked| {
            let key = match locked.search(summary.host)? {
                Ok(other) => return Ok(Err(locked.get(other)?.summary)),
                Err(position) => locked.insert(summary.host, summary.host.start, position)?,
            };
            let mapping = locked.get(key)?;
            (mapping.summary, mapping.phase) = (summary, Phase::Settled);
            mapping.allocation = summary.device;
            Ok(Ok(()))
        })
    }

    /// Waits until no other thread has the mapping of a byte in hand, and removes it if `is_meant`.
    fn remove_if(
        &self,
        address: usize,
        is_meant: impl Fn(&Summary<M::Label>) -> bool,
    ) -> Option<Removed<M>> {
        let mut backoff = Backoff::default();
        loop {
            let outcome = self.shards.with(address, |locked| {
                let Some(key) = locked.find(Span::new(address, 1))? else {
                    return Ok(Some(None));
                };
                let mapping = locked.get(key)?;
                Ok(match mapping.phase {
                    _ if !is_meant(&mapping.summary) => Some(None),
                    Phase::Settled => Some(Some((mapping.summary, locked.remove(key)?.take()))),
                    _ => (mapping.thread == this_thread()).then_some(None),
                })
            });
            match outcome {
                Some(removed) => return removed,
                None => backoff.pause(),
            }
        }
    }
}

/// A table whose shards are all locked. Dropping this unlocks them.
pub struct Frozen<'a, M: Memory>(Locked<'a, M>);

impl<M: Memory> Frozen<'_, M> {
    /// In a forked child: takes mappings out of the hands of threads that the child does not have.
    /// A mapping that was being made or removed is gone, and its block is not freed.
    pub fn thaw_in_child(mut self) {
        for key in self.0.keys() {
            match self.0.get(key) {
                Ok(own) if own.phase == Phase::Settled || own.thread == this_thread() => {}
                Ok(own) if own.phase == Phase::Copying => own.phase = Phase::Settled,
                _ => std::mem::forget(self.0.remove(key).map(Option::take)),
            }
        }
    }
}
