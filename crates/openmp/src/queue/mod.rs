//! The work that one construct gives a device, in order.
//!
//! On a GPU the work is queued on one stream from the device's pool, and small items travel
//! together. On any other device each operation is over when its call returns.

mod parcels;
mod runs;
mod staging;
mod streamed;

use std::sync::Weak;

use anyhow::{Context, Result};
use offload_mapping::{Memory, Request, Transfer};
use offload_support::span::{Rows, Span};
use offload_sys::{Direction, Event, Geometry, Kernel, MemoryKind, Users};

use crate::annotation::Annotation;
use crate::hardware::Hardware;
use crate::label::Label;
pub use parcels::Block;
use parcels::Layout;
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

pub struct Queue {
    device: &'static Hardware,
    sequel: Sequel,
    /// Whether small items share allocations and copies.
    packs: bool,
    streamed: Option<Box<Streamed>>,
    /// After the stream, so that the range ends after its work.
    annotation: Option<Box<Annotation>>,
}

impl Queue {
    #[inline]
    pub fn new(
        device: &'static Hardware,
        sequel: Sequel,
        packs: bool,
        annotation: Option<Box<Annotation>>,
    ) -> Self {
        Self {
            device,
            sequel,
            packs,
            streamed: None,
            annotation,
        }
    }

    /// Whether some of its work may still be running.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.streamed.as_ref().is_some_and(|own| own.is_busy())
    }

    /// Device memory for the runtime's own use, for as long as the queue lasts.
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
        if let Some(annotation) = &mut self.annotation {
            annotation.suspend();
        }
        Ok(())
    }

    /// Queues the copies that have been gathered.
    fn flush(&mut self) -> Result<()> {
        let annotation = self.annotation.as_deref_mut();
        (self.streamed.as_mut()).map_or(Ok(()), |own| own.flush(annotation))
    }

    /// # Safety
    ///
    /// Both ends have the shape of `from`, and are valid until the next wait.
    #[inline(always)]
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
    #[inline(never)]
    unsafe fn queue_copy(&mut self, to: Rows, from: Rows, direction: Direction) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.streamed()?.0.busy_stream().copy(to, from, direction) }?;
        match self.device.vendor {
            Some(_) => Ok(()),
            None => self.wait(),
        }
    }

    #[inline]
    fn is_staged(&self, transfer: &Transfer<Label>) -> bool {
        self.packs && transfer.host.count == 1 && transfer.host.first.size <= parcels::SMALL_ITEM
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

    #[inline(never)]
    fn alloc_in_parcel(&mut self, request: &Request<Label>) -> Result<Option<(Block, usize)>> {
        let device = self.device.handle();
        match &mut self.streamed {
            Some(own) => own
                .layout
                .place(device, request, self.annotation.as_deref()),
            None => Ok(None),
        }
    }

    #[inline(never)]
    fn free_on_gpu(&mut self, block: Block, is_exposed: bool) -> Result<()> {
        let (streamed, annotation) = self.streamed()?;
        block.free(streamed.stream(), is_exposed, annotation.as_deref())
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
    fn expect(&mut self, requests: impl Iterator<Item = Request<Label>>) -> Result<()> {
        if self.packs {
            let layout = Layout::of(requests, self.sequel == Sequel::Kernel);
            if !layout.is_empty() {
                self.streamed()?.0.layout = layout;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn alloc(&mut self, request: Request<Label>) -> Result<(Block, usize)> {
        let Request {
            host,
            alignment,
            padding,
            label,
        } = request;
        let allocating = || format!("allocating {label}");
        self.annotate(Some(&label));
        if self.packs
            && let Some(placed) = self.alloc_in_parcel(&request).with_context(allocating)?
        {
            return Ok(placed);
        }
        let padded = Span::new(host.start, host.size.saturating_add(padding));
        let block = (self.device.handle()).alloc(MemoryKind::Device, padded, alignment);
        let block = block.with_context(allocating)?;
        let address = block.address() + padding;
        Ok((Block::Own(block), address))
    }

    #[inline(always)]
    fn free(&mut self, block: Block, is_exposed: bool, label: Label) -> Result<()> {
        self.annotate(Some(&label));
        let freed = match block {
            Block::Own(block) if self.device.vendor.is_none() => block.free(if is_exposed {
                Users::AnyStream
            } else {
                Users::OurStreams
            }),
            block => self.free_on_gpu(block, is_exposed),
        };
        match freed {
            // A forked child can use its parent's blocks on the host, but cannot give them back.
            Err(error) if !offload_sys::is_from_fork(&error) => {
                Err(error.context(format!("freeing {label}")))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    unsafe fn copy_to_device(&mut self, transfer: Transfer<Label>) -> Result<()> {
        if transfer.host.first.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            if self.is_staged(&transfer) {
                self.streamed()?.0.staging.write(transfer, None);
                return Ok(());
            }
            if self.packs {
                self.streamed()?.0.staging.note_direct_write(transfer);
            }
            self.copy_directly(
                transfer.device,
                transfer.host,
                Direction::ToDevice,
                &transfer.label,
            )
        }
    }

    unsafe fn write_pointer(&mut self, place: Transfer<Label>, value: usize) -> Result<()> {
        let mut source = Span::of(std::slice::from_ref(&value));
        if self.packs {
            // SAFETY: passed on to the caller.
            unsafe { self.streamed()?.0.staging.write(place, Some(value)) };
            return Ok(());
        } else if self.device.vendor.is_some() {
            source = self.streamed()?.0.keep_word(value);
        }
        // SAFETY: the caller vouches for the device end, and the word lasts until the copy is over.
        unsafe {
            self.copy_directly(
                place.device,
                source.into(),
                Direction::ToDevice,
                &place.label,
            )
        }
    }

    #[inline(always)]
    unsafe fn copy_to_host(
        &mut self,
        transfer: Transfer<Label>,
        kept: &[usize],
        is_prefetched: bool,
    ) -> Result<()> {
        let Transfer {
            host,
            device,
            label,
            ..
        } = transfer;
        if host.first.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            if self.is_staged(&transfer) {
                self.streamed()?
                    .0
                    .staging
                    .read(transfer, kept, is_prefetched);
                return Ok(());
            }
            let (to, from) = (host.first.start, host.moved_to(device));
            if kept.is_empty() {
                return self.copy_directly(to, from, Direction::ToHost, &label);
            }
            let kept = Kept::save(kept);
            let copied = self.copy_directly(to, from, Direction::ToHost, &label);
            if let Some(streamed) = self.streamed.as_mut().filter(|own| own.is_busy()) {
                streamed.restore_after_wait(kept);
            }
            copied
        }
    }

    unsafe fn prefetch(&mut self, transfer: Transfer<Label>) -> Result<bool> {
        let is_staged = self.is_staged(&transfer) && !transfer.host.first.is_empty();
        // SAFETY: passed on to the caller.
        Ok(is_staged && unsafe { self.streamed()?.0.staging.prefetch(transfer) })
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
