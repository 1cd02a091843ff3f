//! A construct's stream, and all that must last until the stream's work is over.

use std::mem;
use std::sync::{Arc, Weak};

use anyhow::Result;
use offload_support::span::Span;
use offload_sys::{Block, Device, Event, Stream, Users};

use super::staging::Staging;
use crate::annotation::Annotation;

pub struct Streamed {
    device: Device,
    has_work: bool,
    /// What other constructs wait for before they use what this one has copied.
    event: Option<Arc<Event>>,
    /// The sources of copies.
    #[allow(clippy::vec_box, reason = "a word must not move while it is copied")]
    words: Vec<Box<usize>>,
    kept: Vec<Kept>,
    scratch: Vec<Block>,
    pub guard: Option<Box<dyn Send>>,
    pub staging: Staging,
    stream: Stream,
}

impl Streamed {
    pub fn new(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            has_work: false,
            event: None,
            words: Vec::new(),
            kept: Vec::new(),
            scratch: Vec::new(),
            guard: None,
            staging: Staging::default(),
            stream: device.stream()?,
        })
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.has_work || self.staging.has_gathered()
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The stream, for work that the next wait must cover.
    pub fn busy_stream(&mut self) -> &Stream {
        self.has_work = true;
        &self.stream
    }

    /// Gives the block's address.
    pub fn keep_until_end(&mut self, block: Block) -> usize {
        let address = block.address();
        self.scratch.push(block);
        address
    }

    /// Gives bytes that hold `value` until the next wait.
    pub fn keep_word(&mut self, value: usize) -> Span {
        self.words.push(Box::new(value));
        Span::of(std::slice::from_ref(&*self.words[self.words.len() - 1]))
    }

    pub fn restore_after_wait(&mut self, kept: Kept) {
        if !kept.0.is_empty() {
            self.kept.push(kept);
        }
    }

    pub fn flush(&mut self, annotation: Option<&mut Annotation>) -> Result<()> {
        if !self.staging.has_gathered() {
            return Ok(());
        }
        self.has_work = true;
        self.staging.flush(self.device, &self.stream, annotation)
    }

    /// The end of the work so far. A construct asks for that once.
    pub fn record(&mut self) -> Result<Weak<Event>> {
        let event = Arc::new(self.stream.record(self.device)?);
        Ok(Arc::downgrade(self.event.insert(event)))
    }

    pub fn wait(&mut self) -> Result<()> {
        self.settle(self.stream.synchronize())
    }

    pub fn poll(&mut self) -> Result<bool> {
        match self.has_work.then(|| self.stream.is_idle()) {
            None => Ok(true),
            Some(Ok(false)) => Ok(false),
            Some(answer) => self.settle(answer.map(drop)).map(|()| true),
        }
    }

    /// The work is over, or waiting for it has failed.
    fn settle(&mut self, waited: Result<()>) -> Result<()> {
        (self.has_work, self.event, self.guard) = (false, None, None);
        if waited.is_err() {
            // Copies may still be queued, and nothing will say when they have read their sources.
            mem::forget(mem::take(&mut self.words));
        }
        self.words.clear();
        // If a pointer was saved twice, its first value is the host's.
        while self.kept.pop().is_some() {}
        self.staging.settle(waited.is_ok());
        waited
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        // Only a construct that has an error to report leaves work behind.
        if self.has_work {
            let _ = self.wait();
        }
        for block in self.scratch.drain(..) {
            let _ = block.free(Users::Stream(&self.stream));
        }
        self.staging.free_buffers(&self.stream);
    }
}

/// Pointers on the host that a copy overwrites. Dropping this gives them their values back.
pub struct Kept(Vec<(usize, usize)>);

impl Kept {
    /// # Safety
    ///
    /// The pointers at these addresses can be read and written until the result is dropped.
    pub unsafe fn save(addresses: &[usize]) -> Self {
        // SAFETY: passed on to the caller.
        let read = |address| unsafe { (address as *const usize).read_unaligned() };
        Self(addresses.iter().map(|&at| (at, read(at))).collect())
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        for &(address, value) in &self.0 {
            // SAFETY: the caller of `save` vouches for the pointer.
            unsafe { (address as *mut usize).write_unaligned(value) };
        }
    }
}
