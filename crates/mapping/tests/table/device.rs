//! A device whose memory is on the heap, and whose work is over at once.

use std::cell::RefCell;
use std::fmt;
use std::sync::Weak;

use anyhow::{Result, ensure};
use offload_mapping::*;
use offload_support::span::Span;
use offload_support::sync::holds_lock;

#[derive(Clone, Copy, Default)]
pub struct Name;

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("data")
    }
}

impl Label for Name {
    fn place(&self) -> Option<String> {
        None
    }
}

#[derive(Default)]
pub struct Heap {
    /// Allocations less frees.
    pub blocks: isize,
    /// The call of this number fails, counting from 1.
    pub failing_call: usize,
    pub calls: usize,
    pub before_copy: Option<Box<dyn FnMut()>>,
}

impl Heap {
    fn call(&mut self) -> Result<()> {
        assert!(!holds_lock(), "the device is called under a lock");
        self.calls += 1;
        ensure!(self.calls != self.failing_call, "the device has failed");
        Ok(())
    }

    unsafe fn copy(&mut self, to: usize, from: usize, size: usize) -> Result<()> {
        self.call()?;
        if let Some(before_copy) = &mut self.before_copy {
            before_copy();
        }
        // SAFETY: the table vouches for both ends.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, size) };
        Ok(())
    }
}

/// What a new block holds.
pub const UNWRITTEN: usize = usize::MAX;

impl Memory for Heap {
    type Label = Name;
    type Block = Vec<usize>;
    type Event = ();

    fn allocation(block: &Vec<usize>) -> usize {
        block.as_ptr().addr()
    }

    fn alloc(&mut self, request: Request<&Name>) -> Result<(Vec<usize>, usize)> {
        self.call()?;
        self.blocks += 1;
        let mut block = vec![UNWRITTEN; request.host.size.div_ceil(8)];
        let address = block.as_mut_ptr().expose_provenance();
        Ok((block, address))
    }

    fn free(&mut self, _: Vec<usize>, _: Spent<&Name>) -> Result<()> {
        self.blocks -= 1;
        self.call()
    }

    unsafe fn copy_to_device(&mut self, transfer: Transfer<&Name>) -> Result<()> {
        let host = transfer.host.first;
        // SAFETY: passed on to the caller.
        unsafe { self.copy(transfer.device, host.start, host.size) }
    }

    unsafe fn write_pointer(&mut self, place: Transfer<&Name>, value: usize) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.copy(place.device, (&raw const value).expose_provenance(), 8) }
    }

    unsafe fn copy_to_host(
        &mut self,
        transfer: Transfer<&Name>,
        kept: &[usize],
        _: bool,
    ) -> Result<()> {
        let host = transfer.host.first;
        for offset in (0..host.size)
            .step_by(8)
            .filter(|offset| !kept.contains(&(host.start + offset)))
        {
            // SAFETY: passed on to the caller; all data here is made of words.
            unsafe { self.copy(host.start + offset, transfer.device + offset, 8) }?;
        }
        Ok(())
    }

    unsafe fn prefetch(&mut self, _: Transfer<&Name>) -> Result<bool> {
        Ok(false)
    }

    fn record(&mut self) -> Result<Option<Weak<()>>> {
        self.call().map(|()| None)
    }

    fn follow(&mut self, (): &()) -> Result<()> {
        unreachable!("no event is recorded")
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Keeps a word for each event.
#[derive(Default)]
pub struct Log(pub RefCell<Vec<&'static str>>);

impl Listener<Name> for Log {
    fn is_listening(&self) -> bool {
        true
    }

    fn hear(&self, event: Event<Name>) {
        assert!(!holds_lock(), "an event is delivered under a lock");
        self.0.borrow_mut().push(match event {
            Event::Mapped(_) => "mapped",
            Event::Counted { .. } => "counted",
            Event::Private { .. } => "private",
            Event::NotFound(_) => "not found",
            Event::Copied { .. } => "copied",
            Event::Skipped { .. } => "skipped",
            Event::Attached { .. } => "attached",
            Event::Unmapped(_) => "unmapped",
        });
    }
}

pub fn item(data: Span, kind: MapKind) -> Item<Name> {
    Item {
        data,
        base: data.start,
        kind,
        role: Role::Map,
        label: Name,
    }
}

pub fn list_of(items: &[Item<Name>]) -> List<Heap> {
    let mut list = List::default();
    for &item in items {
        // SAFETY: the tests keep the items' data for as long as they use the list.
        unsafe { list.push(item) };
    }
    list
}

/// Words that are never freed, and are reached only by address.
pub fn words(count: usize) -> Span {
    Span::new(
        Vec::leak(vec![0_usize; count])
            .as_mut_ptr()
            .expose_provenance(),
        count * 8,
    )
}

pub fn read(address: usize) -> usize {
    // SAFETY: the tests pass words of the host's, or of a mapping that they keep.
    unsafe { *(address as *const usize) }
}

pub fn write(address: usize, value: usize) {
    // SAFETY: as in `read`.
    unsafe { *(address as *mut usize) = value }
}
