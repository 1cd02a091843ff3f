//! Streams and events, each of which goes back to its device's pool when it is dropped.

use anyhow::Result;

use super::{Device, Direction, check, fetch, ffi};
use crate::span::{Rows, Span};

struct Pooled {
    pool: ffi::handle_t,
    handle: ffi::handle_t,
}

impl Pooled {
    fn acquire(pool: ffi::handle_t) -> Result<Self> {
        let handle = fetch(|out| ffi::pool_acquire(pool, out))?;
        Ok(Self { pool, handle })
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        ffi::pool_release(self.pool, self.handle);
    }
}

pub struct Stream(Pooled);
pub struct Event(Pooled);

impl Device {
    pub fn stream(self) -> Result<Stream> {
        let pool = fetch(|out| ffi::offload_device_pools(self.0, Some(out), None))?;
        Pooled::acquire(pool).map(Stream)
    }
}

impl Stream {
    /// The `offload_stream_t`.
    pub fn handle(&self) -> usize {
        self.0.handle
    }

    /// The driver's own handle.
    pub fn native(&self) -> Result<usize> {
        fetch(|out| ffi::offload_stream_native(self.handle(), out))
    }

    /// # Safety
    ///
    /// Both ends have as many rows, as wide, and are where `direction` says until the copy is over.
    pub unsafe fn copy(&self, to: Rows, from: Rows, direction: Direction) -> Result<()> {
        let (stream, direction, width) = (self.handle(), direction as u32, from.first.size);
        if from.count == 1 {
            // SAFETY: passed on to the caller.
            return check(unsafe {
                ffi::offload_memory_copy(
                    stream,
                    to.first.start,
                    from.first.start,
                    width,
                    direction,
                    0,
                )
            });
        }
        let copy = ffi::offload_strided_copy_t {
            to: to.first.start,
            from: from.first.start,
            width,
            height: from.count,
            to_row_pitch: to.pitch,
            from_row_pitch: from.pitch,
            direction,
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_copy_strided(stream, &copy) })
    }

    /// # Safety
    ///
    /// `to` is on this stream's device and `from` on `source`, until the copy is over.
    pub unsafe fn copy_peer(&self, to: usize, source: Device, from: Span) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy_peer(self.handle(), to, source.0, from.start, from.size)
        })
    }

    /// # Safety
    ///
    /// `to` is on this stream's device, until the fill is over.
    pub unsafe fn fill(&self, to: Span, byte: u8) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_fill(self.handle(), to.start, to.size, &byte, 1) })
    }

    /// Marks the end of its work so far. `device` is its own.
    pub fn record(&self, device: Device) -> Result<Event> {
        let pool = fetch(|out| ffi::offload_device_pools(device.0, None, Some(out)))?;
        let event = Pooled::acquire(pool)?;
        check(ffi::offload_event_record(event.handle, self.handle()))?;
        Ok(Event(event))
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        check(ffi::offload_stream_wait(self.handle(), event.0.handle))
    }

    pub fn is_idle(&self) -> Result<bool> {
        fetch(|out| ffi::offload_stream_query(self.handle(), out))
    }

    pub fn synchronize(&self) -> Result<()> {
        check(ffi::offload_stream_synchronize(self.handle()))
    }
}
