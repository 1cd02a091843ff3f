//! The work that one construct gives a device, in order.
//!
//! Mapping code never reads what it has asked for here, and lends no buffer of its own. So it does
//! not depend on when the work is done. On the host that is at once, on the caller's thread. On a
//! GPU it is queued on one stream from the device's pool.

use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::annotation::Annotation;
use crate::compiler::{Component, Name, Site};
use crate::device::Device;
use crate::info::info;
use crate::offload::{Block, Direction, Event, Geometry, Kernel, MemoryKind, Stream, Users};
use crate::span::{Rows, Span};

/// A point in one queue's work that others can wait for. It is empty once that is reached.
pub type Fence = Arc<Mutex<Option<Event>>>;

pub struct Queue {
    pub device: &'static Device,
    pub site: Site,
    streamed: Option<Box<Streamed>>,
    /// After the stream, so that the range ends after its work.
    annotation: Option<Box<Annotation>>,
}

/// A stream, and all that must last until its work is over.
struct Streamed {
    stream: Stream,
    is_busy: bool,
    fence: Option<Fence>,
    /// The sources of copies.
    staged: Vec<Box<[usize]>>,
    /// Pointers on the host that a copy overwrites, and the values that they are to get back.
    kept: Vec<(usize, usize)>,
    scratch: Vec<Block>,
}

impl Queue {
    #[inline]
    pub fn new(device: &'static Device, site: Site, annotation: Option<Box<Annotation>>) -> Self {
        Self {
            device,
            site,
            streamed: None,
            annotation,
        }
    }

    /// Whether some of its work may still be running.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.streamed.as_ref().is_some_and(|own| own.is_busy)
    }

    #[inline]
    pub fn alloc(&mut self, host: Span, alignment: usize, name: Name) -> Result<Block> {
        self.annotate(name);
        let block = (self.device.handle).alloc(MemoryKind::Device, host, alignment);
        block.with_context(|| format!("allocating {name}"))
    }

    /// Device memory for the runtime's own use, until the next wait.
    pub fn scratch(&mut self, size: usize) -> Result<usize> {
        let block = self.alloc(Span::new(0, size), 0, Name::default())?;
        let address = block.address();
        self.streamed()?.scratch.push(block);
        Ok(address)
    }

    /// An exposed block is one whose address the program may have given to streams of its own.
    #[inline]
    pub fn free(&mut self, block: Block, is_exposed: bool, name: Name) -> Result<()> {
        self.annotate(name);
        let users = match (is_exposed, self.device.gpu.is_some()) {
            (true, _) => Users::AnyStream,
            (false, true) => Users::Stream(&self.streamed()?.stream),
            (false, false) => Users::OurStreams,
        };
        block.free(users).with_context(|| format!("freeing {name}"))
    }

    #[inline]
    pub fn copy_to_device(&mut self, device: usize, host: Rows, name: Name) -> Result<()> {
        self.copy(device, host, Direction::ToDevice, name)
    }

    /// Sets a pointer on the device.
    pub fn write_pointer(&mut self, device: usize, value: usize, name: Name) -> Result<()> {
        self.write_words(device, &[value], name)
    }

    pub fn write_words(&mut self, device: usize, words: &[usize], name: Name) -> Result<()> {
        let mut source = Span::of(words);
        if self.device.gpu.is_some() {
            let staged = &mut self.streamed()?.staged;
            staged.push(words.into());
            source = Span::of(&staged[staged.len() - 1]);
        }
        self.copy(device, source.into(), Direction::ToDevice, name)
    }

    /// The host's pointers at the addresses `kept` have the same values afterwards.
    #[inline]
    pub fn copy_to_host(
        &mut self,
        host: Rows,
        device: usize,
        kept: &[usize],
        name: Name,
    ) -> Result<()> {
        let (to, from) = (host.first.start, host.moved_to(device));
        if kept.is_empty() {
            return self.copy(to, from, Direction::ToHost, name);
        }
        // SAFETY: the pointers lie in mapped host data.
        let read = |address| unsafe { (address as *const usize).read_unaligned() };
        let mut saved = Vec::from_iter(kept.iter().map(|&address| (address, read(address))));
        let copied = self.copy(to, from, Direction::ToHost, name);
        match &mut self.streamed {
            Some(streamed) if streamed.is_busy => streamed.kept.append(&mut saved),
            _ => restore(&mut saved),
        }
        copied
    }

    /// Both ends have the shape of `from`.
    #[inline]
    fn copy(&mut self, to: usize, from: Rows, direction: Direction, name: Name) -> Result<()> {
        if from.first.is_empty() {
            return Ok(());
        }
        let side = || match direction {
            Direction::ToHost => "host",
            _ => "device",
        };
        info!(
            Copies,
            self.device.number,
            "copying {name} ({from}) to the {}",
            side()
        );
        self.annotate(name);
        let copied = match self.device.gpu.is_some() || from.count != 1 {
            true => self.queue_copy(from.moved_to(to), from, direction),
            // SAFETY: one end is the program's data, and the other its storage on the device.
            false => unsafe { self.device.handle.copy(to, from.first, direction) },
        };
        copied.with_context(|| format!("copying {name} to the {}", side()))
    }

    #[inline(never)]
    fn queue_copy(&mut self, to: Rows, from: Rows, direction: Direction) -> Result<()> {
        // SAFETY: as in `copy`, and a construct keeps both until its work is over.
        unsafe { self.busy_stream()?.copy(to, from, direction) }?;
        match self.device.gpu {
            Some(_) => Ok(()),
            None => self.wait(),
        }
    }

    /// With no geometry it is a host kernel: one call, which starts its own teams through libomp.
    ///
    /// # Safety
    ///
    /// `arguments` point to the values that the kernel takes.
    #[inline(always)]
    pub unsafe fn launch(
        &mut self,
        kernel: Kernel,
        geometry: Option<&Geometry>,
        arguments: &[*const usize],
    ) -> Result<()> {
        self.annotate(Name::default());
        // SAFETY: passed on to the caller.
        unsafe {
            match geometry {
                None => kernel.run(arguments),
                Some(geometry) => kernel.launch(self.busy_stream()?, geometry, arguments),
            }
        }
    }

    /// The end of the work so far. A construct has one, so it is asked for after all filling.
    pub fn fence(&mut self) -> Result<Fence> {
        let (device, streamed) = (self.device.handle, self.streamed()?);
        if let Some(fence) = &streamed.fence {
            return Ok(fence.clone());
        }
        let event = streamed.stream.record(device)?;
        Ok(streamed
            .fence
            .insert(Arc::new(Mutex::new(Some(event))))
            .clone())
    }

    /// Holds later work back until a fence is reached.
    #[inline]
    pub fn follow(&mut self, fence: &Option<Fence>) -> Result<()> {
        fence
            .as_ref()
            .map_or(Ok(()), |fence| self.follow_now(fence))
    }

    fn follow_now(&mut self, fence: &Fence) -> Result<()> {
        match &*fence.lock() {
            Some(event) => self.busy_stream()?.wait_for(event),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        if !self.is_busy() {
            return Ok(());
        }
        self.annotate(Name::default());
        self.streamed()?.wait()
    }

    /// Whether its work is over, without waiting.
    pub fn poll(&mut self) -> Result<bool> {
        let Some(streamed) = self.streamed.as_mut().filter(|own| own.is_busy) else {
            return Ok(true);
        };
        match streamed.stream.is_idle() {
            Ok(false) => Ok(false),
            answer => streamed.settle(answer.map(drop)).map(|()| true),
        }
    }

    /// The thread turns to other work, and any thread may go on with this queue.
    pub fn suspend(&mut self) {
        if let Some(annotation) = &mut self.annotation {
            annotation.suspend();
        }
    }

    /// Tells profilers of an item that is mapped, or released.
    #[inline]
    pub fn note_map(&mut self, item: &Component, device: usize, is_exit: bool) {
        if let Some(annotation) = &mut self.annotation {
            annotation.note_map(item, device, is_exit);
        }
    }

    #[inline]
    fn annotate(&mut self, name: Name) {
        if let Some(annotation) = &mut self.annotation {
            annotation.name_next(name);
        }
    }

    fn busy_stream(&mut self) -> Result<&Stream> {
        let streamed = self.streamed()?;
        streamed.is_busy = true;
        Ok(&streamed.stream)
    }

    fn streamed(&mut self) -> Result<&mut Streamed> {
        Ok(match &mut self.streamed {
            Some(streamed) => streamed,
            none => none.insert(Box::new(Streamed {
                stream: self.device.handle.stream()?,
                is_busy: false,
                fence: None,
                staged: Vec::new(),
                kept: Vec::new(),
                scratch: Vec::new(),
            })),
        })
    }
}

impl Streamed {
    fn wait(&mut self) -> Result<()> {
        self.settle(self.stream.synchronize())
    }

    /// The work is over, or waiting for it has failed.
    fn settle(&mut self, waited: Result<()>) -> Result<()> {
        self.is_busy = false;
        if waited.is_err() {
            // Copies may still be queued, and nothing will say when they have read their sources.
            mem::forget(mem::take(&mut self.staged));
        }
        self.staged.clear();
        restore(&mut self.kept);
        if let Some(fence) = self.fence.take() {
            let event = fence.lock().take();
            drop(event);
        }
        let mut blocks = self.scratch.drain(..);
        let freed = blocks.try_for_each(|block| block.free(Users::Stream(&self.stream)));
        waited.and(freed)
    }
}

/// Only a construct that has an error to report leaves work behind.
impl Drop for Streamed {
    fn drop(&mut self) {
        if self.is_busy {
            let _ = self.wait();
        }
    }
}

/// If a pointer was saved twice, its first value is the host's.
fn restore(pointers: &mut Vec<(usize, usize)>) {
    while let Some((address, value)) = pointers.pop() {
        // SAFETY: the pointer lies in mapped host data.
        unsafe { (address as *mut usize).write_unaligned(value) };
    }
}
