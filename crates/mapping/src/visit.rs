//! What a construct knows of one of its mappings while it holds no lock.

use std::sync::Arc;

use anyhow::Result;
use offload_support::span::{Rows, Span};

use crate::mapping::{Mapping, Phase, Pointers, Summary};
use crate::memory::{Memory, Transfer};
use crate::shards::Key;

/// The index of a visit in its plan, if there is a mapping.
pub type Slot = Option<u32>;

/// The fields keep this order. With `block` first, the compiler builds each visit on the stack and copies it.
#[repr(C)]
pub struct Visit<M: Memory> {
    /// Its counts are those from before the plan, for a rollback. They are updated only for a listener.
    pub summary: Summary<M::Label>,
    pub key: Key<M>,
    pub allocation: usize,
    /// What this construct is doing to the mapping. Unless that is `Settled`, it has the mapping in
    /// hand. At a region's end, `Vacant` means that the plan leaves the mapping out.
    pub phase: Phase,
    /// A construct changes each count once, however many of its items lie in the mapping. The
    /// second count is that of `ompx_hold`.
    pub is_counted: [bool; 2],
    /// The region has made the mapping, and is to copy from it what was not prefetched.
    pub may_leave_early: bool,
    /// At a region's end: nobody else has got at the mapping since the region's start.
    pub is_undisturbed: bool,
    pub uses: u32,
    pub generation: u32,
    /// The mapping's attached pointers, while it is in hand.
    pub pointers: Option<Arc<Pointers>>,
    /// The storage of a new mapping until that is settled, or of one that has been removed.
    pub block: Option<M::Block>,
}

impl<M: Memory> Visit<M> {
    #[inline(always)]
    pub fn new(
        key: Key<M>,
        mapping: &Mapping<M>,
        summary: Summary<M::Label>,
        phase: Phase,
    ) -> Self {
        Self {
            key,
            summary,
            allocation: mapping.allocation,
            phase,
            is_counted: [false; 2],
            may_leave_early: false,
            is_undisturbed: false,
            uses: mapping.uses,
            generation: mapping.generation,
            block: None,
            pointers: None,
        }
    }

    /// A transfer of the mapping's part of `data`.
    #[inline(always)]
    pub fn transfer<'a>(&self, mut data: Rows, label: &'a M::Label) -> Transfer<&'a M::Label> {
        data.first = data.first.intersection(self.summary.host);
        Transfer {
            host: data,
            device: self.summary.translate(data.first.start),
            allocation: self.allocation,
            is_fresh: self.phase == Phase::Arriving,
            label,
        }
    }

    /// Copies the mapping's part of `data`. Attached pointers keep their device values.
    ///
    /// # Safety
    ///
    /// The data is valid, and the mapping is in hand.
    #[inline(always)]
    pub unsafe fn copy_to_device(
        &self,
        memory: &mut M,
        data: Rows,
        label: &M::Label,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { memory.copy_to_device(self.transfer(data, label)) }?;
        if self.pointers.is_some() {
            for (address, value) in self.pointers_in(self.transfer(data, label).host) {
                let place = self.transfer(Span::of_pointer(address).into(), label);
                // SAFETY: an attached pointer lies within its mapping.
                unsafe { memory.write_pointer(place, value) }?;
            }
        }
        Ok(())
    }

    /// Copies the mapping's part of `data`. Attached pointers keep their host values.
    ///
    /// # Safety
    ///
    /// The data is valid, and the mapping is in hand.
    #[inline(always)]
    pub unsafe fn copy_to_host(
        &self,
        memory: &mut M,
        data: Rows,
        label: &M::Label,
        is_prefetched: bool,
    ) -> Result<()> {
        let transfer = self.transfer(data, label);
        if self.pointers.is_none() {
            // SAFETY: passed on to the caller.
            return unsafe { memory.copy_to_host(transfer, &[], is_prefetched) };
        }
        let kept = Vec::from_iter(self.pointers_in(transfer.host).map(|(address, _)| address));
        // SAFETY: passed on to the caller; an attached pointer lies within its mapping.
        unsafe { memory.copy_to_host(transfer, &kept, is_prefetched) }
    }

    /// The attached pointers that a copy of `data` may overwrite.
    fn pointers_in(&self, data: Rows) -> impl Iterator<Item = (usize, usize)> {
        let extent = data.extent();
        let range = extent.start.saturating_sub(size_of::<usize>() - 1)..extent.end();
        let pointers = self.pointers.iter().filter(move |_| !extent.is_empty());
        (pointers.flat_map(move |pointers| pointers.range(range.clone())))
            .map(|(&address, &value)| (address, value))
    }
}
