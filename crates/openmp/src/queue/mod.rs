//! The work that one construct gives a device, in order.
//!
//! On a GPU the work is queued on one stream from the device's pool, and small items travel
//! together. On any other device each operation is over when its call returns. A queue passes from
//! one construct to the next, with the parcels that it is filling.

mod parcels;
mod route;
mod runs;
mod staging;
mod storage;
mod streamed;

use std::sync::Weak;

use anyhow::{Context, Result};
use offload_mapping::{Memory, Request, Spent, Transfer};
use offload_support::span::{Rows, Span};
use offload_sys::{Direction, Event, Geometry, Kernel, MemoryKind};

use crate::annotation::Annotation;
use crate::hardware::Hardware;
use crate::label::Label;
use parcels::Packer;
pub use parcels::Shelf;
pub use route::Route;
use storage::Block;
use streamed::{Kept, Streamed};

/// What follows a construct's copies to the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    /// A kernel, at whose end the construct releases all that it has mapped.
    Kernel,
    /// The construct's wait.
    Wait,
    /// Other work of the thread's, since the construct has `nowait`.
    OtherWork,
}

/// Its fields are dropped in this order, so the stream's work is over before the range ends or a
/// parcel is freed.
pub struct Queue {
    device: &'static Hardware,
    sequel: Sequel,
    route: Route,
    streamed: Option<Box<Streamed>>,
    annotation: Option<Box<Annotation>>,
    /// For the items of other constructs, and for those of regions.
    packers: Option<[Packer; 2]>,
}

impl Queue {
    pub fn new(device: &'static Hardware, route: Route, shelves: &'static [Shelf; 2]) -> Self {
        let packers = || shelves.each_ref().map(|shelf| Packer::new(device, shelf));
        Self {
            device,
            sequel: Sequel::Wait,
            route,
            streamed: None,
            annotation: None,
            packers: (route != Route::Single).then(packers),
        }
    }

    #[inline(always)]
    pub fn begin(&mut self, sequel: Sequel) {
        self.sequel = sequel;
    }

    /// Profilers are to hear of this construct's work.
    pub fn annotate_with(&mut self, annotation: Box<Annotation>) {
        self.annotation = Some(annotation);
    }

    /// Gives the stream back, and ends the construct's range. The test spares most constructs two calls.
    #[inline(always)]
    pub fn end(&mut self) {
        if self.streamed.is_some() || self.annotation.is_some() {
            self.streamed = None;
            self.annotation = None;
        }
    }

    /// Whether some of its work may still be running.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.streamed.as_ref().is_some_and(|own| own.is_busy())
    }

    /// Device memory for the runtime's own use, until the construct ends.
    pub fn scratch(&mut self, size: usize) -> Result<usize> {
        self.annotate(None);
        let block = (self.device.handle()).alloc(MemoryKind::Device, Span::new(0, size), 0)?;
        Ok(self.streamed()?.0.keep_until_end(block))
    }

    /// Drops `guard` once the work so far, and the next launch, are over.
    #[cold]
    pub fn hold_until_wait(&mut self, guard: impl Send + 'static) -> Result<()> {
        self.streamed()?.0.guard = Some(Box::new(guard));
        Ok(())
    }

    /// With no geometry the kernel is one call, which starts its own teams through libomp.
    ///
    /// # Safety
    ///
    /// `arguments` are the addresses of the values that the kernel takes.
    #[inline(always)]
    pub unsafe fn launch(
        &mut self,
        kernel: Kernel,
        geometry: Option<&Geometry>,
        arguments: &[usize],
    ) -> Result<()> {
        let Some(geometry) = geometry else {
            self.annotate(None);
            // SAFETY: passed on to the caller.
            return unsafe { kernel.run(arguments) };
        };
        self.flush()?;
        self.annotate(None);
        // SAFETY: passed on to the caller.
        unsafe { kernel.launch(self.streamed()?.0.busy_stream(), geometry, arguments) }
    }

    /// Whether its work is over, without waiting.
    pub fn poll(&mut self) -> Result<bool> {
        self.streamed.as_mut().map_or(Ok(true), |own| own.poll())
    }

    /// The thread turns to other work, and any thread may go on with this queue.
    pub fn suspend(&mut self) -> Result<()> {
        self.flush()?;
        self.shelve_parcels();
        if let Some(annotation) = &mut self.annotation {
            annotation.suspend();
        }
        Ok(())
    }

    /// Lets other queues go on filling this one's parcels.
    pub fn shelve_parcels(&mut self) {
        self.packers.iter_mut().flatten().for_each(Packer::shelve);
    }

    /// Queues the copies that have been gathered.
    fn flush(&mut self) -> Result<()> {
        let annotation = self.annotation.as_deref_mut();
        (self.streamed.as_mut()).map_or(Ok(()), |own| own.flush(annotation))
    }

    /// Copies here and now if the device's memory is this process's own, and no profiler listens. False
    /// leaves the copy to the library, which also words the error for a null address.
    ///
    /// # Safety
    ///
    /// Both ends have the shape of `from`.
    #[inline(always)]
    unsafe fn copy_in_place(&self, to: usize, from: Rows) -> bool {
        let Span { start, size } = from.first;
        let is_unwatched = self.route == Route::InPlace && self.annotation.is_none();
        let is_done = is_unwatched && from.count == 1 && to != 0 && start != 0;
        if is_done {
            // SAFETY: passed on to the caller.
            unsafe { std::ptr::copy(start as *const u8, to as *mut u8, size) };
        }
        is_done
    }

    /// # Safety
    ///
    /// As for [`Memory::copy_to_device`].
    #[inline(never)]
    unsafe fn send(&mut self, transfer: Transfer<Label>) -> Result<()> {
        let (host, device) = (transfer.host, transfer.device);
        if host.first.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            if self.is_staged(transfer.host) {
                self.streamed()?.0.staging.write(transfer, None);
                return Ok(());
            } else if self.route == Route::Staged {
                self.streamed()?.0.staging.note_direct_write(transfer);
            }
            self.copy_directly(device, host, Direction::ToDevice, &transfer.label)
        }
    }

    /// # Safety
    ///
    /// As for [`Memory::copy_to_host`].
    #[inline(never)]
    unsafe fn fetch(
        &mut self,
        transfer: Transfer<Label>,
        kept: &[usize],
        is_prefetched: bool,
    ) -> Result<()> {
        let (host, device) = (transfer.host, transfer.device);
        if host.first.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            if self.is_staged(transfer.host) {
                let staging = &mut self.streamed()?.0.staging;
                staging.read(transfer, kept, is_prefetched);
                return Ok(());
            }
            let (to, from, kept) = (host.first.start, host.moved_to(device), Kept::save(kept));
            let copied = self.copy_directly(to, from, Direction::ToHost, &transfer.label);
            if let Some(streamed) = self.streamed.as_mut().filter(|own| own.is_busy()) {
                streamed.restore_after_wait(kept);
            }
            copied
        }
    }

    /// # Safety
    ///
    /// Both ends have the shape of `from`, and are valid until the next wait.
    unsafe fn copy_directly(
        &mut self,
        to: usize,
        from: Rows,
        direction: Direction,
        label: &Label,
    ) -> Result<()> {
        self.annotate(Some(label));
        // SAFETY: passed on to the caller.
        let copied = unsafe {
            match self.device.vendor.is_some() || from.count != 1 {
                true => self.queue_copy(from.moved_to(to), from, direction),
                false => self.device.handle().copy(to, from.first, direction),
            }
        };
        copied.with_context(|| staging::copying(label, direction))
    }

    /// # Safety
    ///
    /// As for `copy_directly`.
    unsafe fn queue_copy(&mut self, to: Rows, from: Rows, direction: Direction) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.streamed()?.0.busy_stream().copy(to, from, direction) }?;
        match self.device.vendor {
            Some(_) => Ok(()),
            None => self.wait(),
        }
    }

    /// A copy from or to a null address is not staged, so that the library refuses it with an error.
    fn is_staged(&self, Rows { first, count, .. }: Rows) -> bool {
        let is_small = count == 1 && first.size <= parcels::SMALL_ITEM;
        self.route == Route::Staged && is_small && first.start != 0
    }

    #[inline]
    fn annotate(&mut self, item: Option<&Label>) {
        if let Some(annotation) = &mut self.annotation {
            annotation.name_next(item);
        }
    }

    fn streamed(&mut self) -> Result<(&mut Streamed, Option<&mut Annotation>)> {
        let streamed = match &mut self.streamed {
            Some(streamed) => streamed,
            none => none.insert(Box::new(Streamed::new(self.device.handle())?)),
        };
        Ok((streamed, self.annotation.as_deref_mut()))
    }
}

impl Memory for Queue {
    type Label = Label;
    type Block = Block;
    type Event = Event;

    #[inline]
    fn allocation(block: &Block) -> usize {
        block.allocation()
    }

    #[inline(always)]
    fn alloc(&mut self, request: Request<&Label>) -> Result<(Block, usize)> {
        self.alloc_storage(request)
    }

    #[inline(always)]
    fn free(&mut self, block: Block, spent: Spent<&Label>) -> Result<()> {
        self.free_storage(block, spent)
    }

    #[inline(always)]
    unsafe fn copy_to_device(&mut self, transfer: Transfer<&Label>) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.copy_in_place(transfer.device, transfer.host) {
                true => Ok(()),
                false => self.send(transfer.copied()),
            }
        }
    }

    unsafe fn write_pointer(&mut self, place: Transfer<&Label>, value: usize) -> Result<()> {
        let mut source = Span::of(std::slice::from_ref(&value));
        // SAFETY: the caller vouches for the device end, and the word lasts until the copy is over.
        unsafe {
            if self.copy_in_place(place.device, source.into()) {
                return Ok(());
            } else if self.route == Route::Staged {
                self.streamed()?
                    .0
                    .staging
                    .write(place.copied(), Some(value));
                return Ok(());
            } else if self.device.vendor.is_some() {
                source = self.streamed()?.0.keep_word(value);
            }
            self.copy_directly(
                place.device,
                source.into(),
                Direction::ToDevice,
                place.label,
            )
        }
    }

    #[inline(always)]
    unsafe fn copy_to_host(
        &mut self,
        transfer: Transfer<&Label>,
        kept: &[usize],
        is_prefetched: bool,
    ) -> Result<()> {
        let (to, from) = (
            transfer.host.first.start,
            transfer.host.moved_to(transfer.device),
        );
        // SAFETY: passed on to the caller.
        unsafe {
            match kept.is_empty() && self.copy_in_place(to, from) {
                true => Ok(()),
                false => self.fetch(transfer.copied(), kept, is_prefetched),
            }
        }
    }

    unsafe fn prefetch(&mut self, transfer: Transfer<&Label>) -> Result<bool> {
        let is_staged = self.is_staged(transfer.host) && !transfer.host.first.is_empty();
        // SAFETY: passed on to the caller.
        Ok(is_staged && unsafe { self.streamed()?.0.staging.prefetch(transfer.copied()) })
    }

    #[inline(always)]
    fn record(&mut self) -> Result<Option<Weak<Event>>> {
        match self.sequel {
            _ if !self.is_busy() => Ok(None),
            Sequel::Wait => self.wait().map(|()| None),
            Sequel::Kernel | Sequel::OtherWork => {
                self.flush()?;
                self.streamed()?.0.record().map(Some)
            }
        }
    }

    fn follow(&mut self, event: &Event) -> Result<()> {
        self.streamed()?.0.busy_stream().wait_for(event)
    }

    #[inline(always)]
    fn wait(&mut self) -> Result<()> {
        if !self.is_busy() {
            return Ok(());
        }
        let flushed = self.flush();
        self.annotate(None);
        flushed.and(self.streamed()?.0.wait())
    }
}
