//! What the data environment needs of a device.

use std::sync::Weak;

use anyhow::Result;
use offload_support::span::{Rows, Span};

use crate::item::Label;

/// Storage that a construct needs.
#[derive(Clone, Copy)]
pub struct Request<L> {
    /// The host data that the storage stands for.
    pub host: Span,
    pub alignment: usize,
    /// How far after an aligned address the data is to start.
    pub padding: usize,
    pub label: L,
}

impl<L> Request<L> {
    /// The compiler passes no alignment, yet its code relies on the one that the base has on the
    /// host. So a section or a member keeps its distance from the last aligned address before it.
    #[inline]
    pub(crate) fn new(host: Span, base: usize, label: L) -> Self {
        const WIDEST_VECTOR: usize = 64;
        const PAGE: usize = 4096;
        let alignment_of = |bits: usize| 1_usize << bits.trailing_zeros();
        let padding = host.start.wrapping_sub(base) & (alignment_of(base | WIDEST_VECTOR) - 1);
        // The host address shows the most that the data can need. Beyond a page, that is chance.
        let alignment = alignment_of(host.start | PAGE).max(WIDEST_VECTOR);
        Self {
            host,
            alignment,
            padding,
            label,
        }
    }
}

/// What a block that is no longer needed has held.
pub struct Spent<L> {
    pub host: Span,
    /// The device address of the data.
    pub device: usize,
    /// The block may be in use on the program's own streams.
    pub is_exposed: bool,
    pub label: L,
}

/// A copy between host data and its storage. Both ends have the shape of `host`.
#[derive(Clone, Copy)]
pub struct Transfer<L> {
    pub host: Rows,
    /// The device address of the first row.
    pub device: usize,
    /// Transfers with the same number lie in one allocation on the device.
    pub allocation: usize,
    /// This construct made the storage, so the bytes of it that are not copied to have no meaning.
    pub is_fresh: bool,
    pub label: L,
}

impl<L: Copy> Transfer<&L> {
    /// For a transfer that is kept for later.
    #[inline]
    pub fn copied(self) -> Transfer<L> {
        Transfer {
            host: self.host,
            device: self.device,
            allocation: self.allocation,
            is_fresh: self.is_fresh,
            label: *self.label,
        }
    }
}

/// A device's memory, as one construct uses it. Work may be queued until the next [`Memory::wait`],
/// and takes effect in order. No function is called under a lock.
pub trait Memory: Sized + 'static {
    type Label: Label;
    type Block: Send;
    /// A point in one construct's work, which other constructs can wait for.
    type Event: Send + Sync;

    /// The number for [`Transfer::allocation`]: any address in the allocation that holds `block`.
    fn allocation(block: &Self::Block) -> usize;

    /// Gives a block, and the device address of the data in it.
    fn alloc(&mut self, request: Request<&Self::Label>) -> Result<(Self::Block, usize)>;

    /// No construct has work on the block any more.
    fn free(&mut self, block: Self::Block, spent: Spent<&Self::Label>) -> Result<()>;

    /// # Safety
    ///
    /// Both ends are valid until the next wait.
    unsafe fn copy_to_device(&mut self, transfer: Transfer<&Self::Label>) -> Result<()>;

    /// Sets the pointer at the device end of `place`, whose host end is not read.
    ///
    /// # Safety
    ///
    /// The device end is valid until the next wait.
    unsafe fn write_pointer(&mut self, place: Transfer<&Self::Label>, value: usize) -> Result<()>;

    /// Copies, but the host's pointers at the ascending addresses `kept` have the same values
    /// afterwards. If `is_prefetched`, the bytes from [`Memory::prefetch`] are still the device's.
    ///
    /// # Safety
    ///
    /// Both ends and the pointers are valid until the next wait.
    unsafe fn copy_to_host(
        &mut self,
        transfer: Transfer<&Self::Label>,
        kept: &[usize],
        is_prefetched: bool,
    ) -> Result<()>;

    /// May fetch bytes that are likely to be copied to the host, and says whether it does. It must
    /// not write the host's data.
    ///
    /// # Safety
    ///
    /// The device end is valid until the next wait.
    unsafe fn prefetch(&mut self, transfer: Transfer<&Self::Label>) -> Result<bool>;

    /// The end of the work so far, unless that is over. The event lasts until it is reached.
    fn record(&mut self) -> Result<Option<Weak<Self::Event>>>;

    /// Holds later work back until another construct's event is reached.
    fn follow(&mut self, event: &Self::Event) -> Result<()>;

    fn wait(&mut self) -> Result<()>;
}
