//! Streams and events, each of which goes back to its device's pool when it is dropped.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::Result;

use crate::status::{check, checked, fetch};
use crate::{Device, Direction, ffi};
use offload_support::span::{Rows, Span};

struct Pooled {
    pool: usize,
    handle: usize,
}

impl Pooled {
    fn acquire(pool: ffi::offload_pool_t) -> Result<Self> {
        let handle = fetch(|out| checked!(pool_acquire(pool, out)))?;
        Ok(Self {
            pool: pool as usize,
            handle: handle as usize,
        })
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        checked!(pool_release(self.pool as _, self.handle as _));
    }
}

pub struct Stream(Pooled);
pub struct Event(Pooled);

impl Device {
    pub fn stream(self) -> Result<Stream> {
        let pool = fetch(|out| checked!(offload_device_pools(self.0 as _, out, ptr::null_mut())))?;
        Pooled::acquire(pool).map(Stream)
    }

    /// Opens the device now, and not at its first use.
    pub fn open(self) -> Result<()> {
        let unwanted = ptr::null_mut();
        check(checked!(offload_device_pools(
            self.0 as _,
            unwanted,
            unwanted
        )))
    }

    /// A stream whose work goes to a stream of the driver's.
    ///
    /// # Safety
    ///
    /// `native` is a stream of this device, and outlasts the result.
    pub unsafe fn adopt(self, native: usize) -> Result<Stream> {
        let pool = fetch(|out| checked!(offload_device_pools(self.0 as _, out, ptr::null_mut())))?;
        // SAFETY: passed on to the caller.
        let stream =
            fetch(|out| unsafe { ffi::offload_stream_adopt(self.0 as _, native as _, out) })?;
        let (pool, handle) = (pool as usize, stream as usize);
        Ok(Stream(Pooled { pool, handle }))
    }
}

impl Stream {
    /// The `offload_stream_t`.
    pub fn handle(&self) -> usize {
        self.0.handle
    }

    /// The driver's own handle.
    pub fn native(&self) -> Result<usize> {
        fetch(|out| checked!(offload_stream_native(self.handle() as _, out)))
            .map(|native| native as usize)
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
                    stream as _,
                    to.first.start as _,
                    from.first.start as _,
                    width,
                    direction,
                    0,
                )
            });
        }
        let copy = ffi::offload_strided_copy_t {
            to: to.first.start as _,
            from: from.first.start as _,
            width,
            height: from.count,
            to_row_pitch: to.pitch,
            from_row_pitch: from.pitch,
            direction,
            ..Default::default()
        };
        // SAFETY: passed on to the caller.
        check(unsafe { ffi::offload_memory_copy_strided(stream as _, &copy) })
    }

    /// Queues a copy that a runtime makes for itself.
    ///
    /// # Safety
    ///
    /// Both ends are where `direction` says until the copy is over.
    pub unsafe fn copy_implicit(&self, to: usize, from: Span, direction: Direction) -> Result<()> {
        let (stream, flags) = (self.handle() as _, ffi::OFFLOAD_FLAG_IMPLICIT);
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy(
                stream,
                to as _,
                from.start as _,
                from.size,
                direction as u32,
                flags,
            )
        })
    }

    /// Profilers hear of what `queue` puts on the stream as `record`.
    ///
    /// # Safety
    ///
    /// The record's pointers are null or valid, and bytes that it calls readable last until the work is over.
    pub unsafe fn submit(
        &self,
        record: &ffi::offload_record_t,
        queue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        type Call<'a> = (&'a mut dyn FnMut() -> Result<()>, Result<()>);
        unsafe extern "C" fn run(user: *mut c_void, _native: *mut c_void) -> c_int {
            // SAFETY: `user` is the call below, and this runs within it.
            let (queue, outcome) = unsafe { &mut *user.cast::<Call>() };
            *outcome = queue();
            outcome.is_err().into()
        }
        let mut call: Call = (queue, Ok(()));
        // SAFETY: passed on to the caller.
        let status = unsafe {
            ffi::offload_stream_submit(
                self.handle() as _,
                record,
                Some(run),
                (&raw mut call).cast(),
            )
        };
        call.1.and_then(|()| check(status))
    }

    /// # Safety
    ///
    /// `to` is on this stream's device and `from` on `source`, until the copy is over.
    pub unsafe fn copy_peer(&self, to: usize, source: Device, from: Span) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_copy_peer(
                self.handle() as _,
                to as _,
                source.0 as _,
                from.start as _,
                from.size,
            )
        })
    }

    /// # Safety
    ///
    /// `to` is on this stream's device, until the fill is over.
    pub unsafe fn fill(&self, to: Span, byte: u8) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe {
            ffi::offload_memory_fill(
                self.handle() as _,
                to.start as _,
                to.size,
                (&raw const byte).cast(),
                1,
            )
        })
    }

    /// Marks the end of its work so far. `device` is its own.
    pub fn record(&self, device: Device) -> Result<Event> {
        let pool =
            fetch(|out| checked!(offload_device_pools(device.0 as _, ptr::null_mut(), out)))?;
        let event = Pooled::acquire(pool)?;
        check(checked!(offload_event_record(
            event.handle as _,
            self.handle() as _
        )))?;
        Ok(Event(event))
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        check(checked!(offload_stream_wait(
            self.handle() as _,
            event.0.handle as _
        )))
    }

    pub fn is_idle(&self) -> Result<bool> {
        fetch(|out| checked!(offload_stream_query(self.handle() as _, out)))
    }

    pub fn synchronize(&self) -> Result<()> {
        check(checked!(offload_stream_synchronize(self.handle() as _)))
    }
}
