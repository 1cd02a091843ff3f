//! The usual allocation and free: from a device's handle straight to the calling thread's arena.
//!
//! Arenas are recycled and never freed, so a thread can remember one, and needs no pin. Under its
//! lock, the arena says which device it serves by now.

use std::cell::Cell;
use std::sync::Arc;

use super::arena::Arena;
use super::class::{Classes, Request};
use crate::backend::Address;
use crate::lockfree::Handle;
use crate::process::{ForkHandlers, PerProcess};
use crate::runtime::driver::Driver;
use crate::runtime::progress::BusyStreams;
use crate::sync::{Mutex, SpinLock, global, per_thread};

pub const ARENAS: usize = if cfg!(loom) { 2 } else { 16 };
const HINTS: usize = 8;

/// An arena, and the device that the fast path may use it for.
#[derive(Default)]
#[repr(align(128))]
pub struct Shard(pub SpinLock<(Arena, Option<Owner>)>);

pub type Shards = &'static [Shard; ARENAS];

global! { static SPARE: PerProcess<Mutex<Vec<Shards>>> = PerProcess::new(); }
per_thread! {
    /// The shard that this thread used last, for each of several devices.
    static LAST: [Cell<Option<&'static Shard>>; HINTS] = [const { Cell::new(None) }; HINTS];
}

/// What the fast path must know of a device.
#[derive(Clone)]
pub struct Owner {
    pub device: Handle,
    pub driver: Arc<Driver>,
    pub busy: Arc<BusyStreams>,
    pub classes: Classes,
}

impl Owner {
    #[inline(always)]
    fn serves(&self, device: Handle) -> bool {
        self.device == device && !self.driver.is_lost()
    }
}

/// Empty shards.
pub fn take_spare() -> Shards {
    // The fast path does not check for a fork, so a child must not find its parent's shards.
    extern "C" fn forget_hints() {
        LAST.with(|all| all.iter().for_each(|hint| hint.set(None)));
    }
    static FORGET: ForkHandlers = ForkHandlers::in_child(forget_hints);
    FORGET.install();
    let spare = SPARE.get().lock().pop();
    spare.unwrap_or_else(|| Box::leak(Box::default()))
}

pub fn give_spare(shards: Shards) {
    SPARE.get().lock().push(shards);
}

#[inline(always)]
pub fn remember(device: Handle, shard: &'static Shard) {
    LAST.with(|all| all[device.0 as usize % HINTS].set(Some(shard)));
}

/// The shard that this thread last used for the device. It may serve another by now.
#[inline(always)]
fn remembered(device: Handle) -> Option<&'static Shard> {
    LAST.with(|all| all[device.0 as usize % HINTS].get())
}

/// Takes a block from this thread's arena. `None` leaves it all to the full call.
#[inline(always)]
pub fn alloc(device: Handle, request: Request, alignment: usize) -> Option<Address> {
    let (arena, owner) = &mut *remembered(device)?.0.lock();
    let owner = owner.as_ref().filter(|owner| owner.serves(device))?;
    arena.reuse(owner.classes.of(&request, alignment)?, request, None)
}

/// Frees a block of this thread's arena, if no work is queued on the device. False leaves it all
/// to the full call.
#[inline(always)]
pub fn free(device: Handle, address: Address) -> bool {
    let Some(shard) = remembered(device) else {
        return false;
    };
    let (arena, owner) = &mut *shard.0.lock();
    (owner.as_ref()).is_some_and(|owner| owner.serves(device) && owner.busy.is_empty())
        && arena.keep(address, &[])
}
