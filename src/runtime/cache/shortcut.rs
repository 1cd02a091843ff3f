//! The usual allocation and free: from a device's handle straight to the calling thread's arena.
//!
//! Arenas are recycled and never freed, so a thread can keep a bookmark on one, and needs no pin.
//! Under its lock, the arena says whose it is by now.

use std::cell::Cell;
use std::ops::DerefMut;
use std::sync::Arc;

use super::arena::Arena;
use super::class::{Classes, is_alignment};
use super::{ARENAS, Locked, Request};
use crate::backend::Address;
use crate::lockfree::sync::{Mutex, global};
use crate::process::PerProcess;
use crate::runtime::Device;
use crate::runtime::owned::Driver;
use crate::runtime::progress::BusyStreams;

const BOOKMARKS: usize = 8;

pub type Arenas = &'static [Locked; ARENAS];

global! { static SPARE: PerProcess<Mutex<Vec<Arenas>>> = PerProcess::new(); }
thread_local! {
    static BOOKMARK: [Cell<Option<&'static Locked>>; BOOKMARKS] =
        const { [const { Cell::new(None) }; BOOKMARKS] };
}

/// What a shortcut must know of the device that an arena serves.
#[derive(Clone)]
pub struct Owner {
    pub device: Device,
    pub driver: Arc<Driver>,
    pub busy: Arc<BusyStreams>,
    pub classes: Classes,
}

/// Empty arenas that serve `owner`.
pub fn take_arenas(owner: &Owner) -> Arenas {
    let spare = SPARE.get().lock().pop();
    let arenas = spare.unwrap_or_else(|| Box::leak(Box::default()));
    for arena in arenas {
        arena.0.lock().owner = Some(owner.clone());
    }
    arenas
}

/// The arenas have been emptied.
pub fn recycle(arenas: Arenas) {
    SPARE.get().lock().push(arenas);
}

#[inline(always)]
fn with_bookmark<T>(device: Device, visit: impl FnOnce(&Cell<Option<&'static Locked>>) -> T) -> T {
    BOOKMARK.with(|all| visit(&all[device.0.0 as usize % BOOKMARKS]))
}

#[inline(always)]
pub fn bookmark(device: Device, arena: &'static Locked) {
    with_bookmark(device, |bookmark| bookmark.set(Some(arena)));
}

#[inline(always)]
fn bookmarked(device: Device) -> Option<impl DerefMut<Target = Arena>> {
    with_bookmark(device, Cell::get)?.0.try_lock()
}

impl Owner {
    #[inline(always)]
    fn takes_work_as(&self, device: Device) -> bool {
        self.device == device && self.driver.takes_work()
    }
}

/// Takes a block that this thread freed of late. `None` leaves it all to the full call.
#[inline(always)]
pub fn alloc(device: Device, request: Request, alignment: usize) -> Option<Address> {
    let mut arena = bookmarked(device)?;
    let owner = arena.owner.as_ref()?;
    if !owner.takes_work_as(device) || !is_alignment(alignment) {
        return None;
    }
    let class = owner.classes.of(&request, alignment)?;
    arena.lend_latest(class, request)
}

/// Frees a block that this thread allocated of late, if no work is queued on the device. False
/// leaves it all to the full call.
#[inline(always)]
pub fn free(device: Device, address: Address) -> bool {
    if let Some(mut arena) = bookmarked(device)
        && let Some(owner) = &arena.owner
    {
        return owner.takes_work_as(device) && owner.busy.is_empty() && arena.keep_recent(address);
    }
    false
}
