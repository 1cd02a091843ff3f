//! Hazard pointers: each thread publishes the handles that it is using, with plain stores.
//!
//! A reader publishes a handle and then checks that it is live; a remover marks it dead and then
//! scans the hazard pointers. That needs a full fence on both sides. Removal is rare, so the
//! remover pays for both: `membarrier` makes every running thread of the process execute one.
//!
//! Where the kernel refuses that call from the start, no hazard pointer is given out. If a sandbox
//! refuses it only later, nothing can show that another thread is done with a handle, and so
//! removals are refused.

use std::cell::Cell;
use std::ptr;

pub use system::light_fence;

use super::Segments;
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, Ordering::*, fence, global, per_thread};

const HAZARDS_PER_THREAD: usize = if cfg!(loom) { 1 } else { 7 };

#[derive(Default)]
#[repr(align(128))]
struct HazardList {
    hazards: [AtomicU64; HAZARDS_PER_THREAD],
    is_taken: AtomicBool,
}

global! { static LISTS: Segments<HazardList> = Segments::new(); }
global! {
    /// No list from this index on was ever taken.
    static LISTS_USED: AtomicU32 = AtomicU32::new(0);
}
per_thread! { static OWN_LIST: Cell<Option<&'static HazardList>> = Cell::new(None); }

/// An unused hazard pointer of this thread's. `None` if calls nest too deep or the kernel lacks the fence.
#[inline(always)]
pub fn unused() -> Option<&'static AtomicU64> {
    let list = OWN_LIST.with(Cell::get).or_else(take_list)?;
    list.hazards.iter().find(|hazard| hazard.load(Relaxed) == 0)
}

#[cold]
fn take_list() -> Option<&'static HazardList> {
    if !system::is_ready() {
        return None;
    }
    for index in 0.. {
        let list = LISTS.get_or_make(index).ok()?;
        if list.is_taken.load(Relaxed) || list.is_taken.swap(true, Acquire) {
            continue;
        }
        LISTS_USED.fetch_max(index + 1, Release);
        // Pairs with the first fence in `heavy_fence`: the remover sees this list, or this thread
        // sees the removal.
        fence(SeqCst);
        OWN_LIST.with(|own| own.set(Some(list)));
        system::give_back_at_thread_exit();
        return Some(list);
    }
    None
}

fn lists() -> impl Iterator<Item = &'static HazardList> {
    (0..LISTS_USED.load(Acquire)).filter_map(|index| LISTS.get(index))
}

/// How many hazard pointers, of all threads, hold `handle`.
pub fn count(handle: u64) -> usize {
    let hazards = lists().flat_map(|list| &list.hazards);
    hazards
        .filter(|hazard| hazard.load(Acquire) == handle)
        .count()
}

/// How many of this thread's hazard pointers hold `handle`.
pub fn own_count(handle: u64) -> usize {
    let hazards = OWN_LIST
        .with(Cell::get)
        .into_iter()
        .flat_map(|list| &list.hazards);
    hazards
        .filter(|hazard| hazard.load(Relaxed) == handle)
        .count()
}

/// The remover's half of the fence. False if it cannot be made.
#[must_use]
pub fn heavy_fence() -> bool {
    fence(SeqCst);
    let own = OWN_LIST.with(Cell::get).map_or(ptr::null(), ptr::from_ref);
    let is_alone = lists().all(|list| ptr::eq(list, own) || !list.is_taken.load(Acquire));
    !system::has_refused() && (is_alone || system::fence_all_threads())
}

#[cfg(not(loom))]
mod system {
    use std::ffi::{c_int, c_void};

    use once_cell::race::OnceBool;

    use super::*;
    use crate::process::ThreadKey;

    static EXIT: ThreadKey = ThreadKey::new(give_back);
    static HAS_REFUSED: AtomicBool = AtomicBool::new(false);

    fn membarrier(command: c_int) -> bool {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub fn is_ready() -> bool {
        static IS_REGISTERED: OnceBool = OnceBool::new();
        IS_REGISTERED.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
    }

    /// The reader's half of the fence.
    #[inline(always)]
    pub fn light_fence() {
        std::sync::atomic::compiler_fence(SeqCst);
    }

    pub fn fence_all_threads() -> bool {
        let is_done = membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        if !is_done {
            HAS_REFUSED.store(true, Relaxed);
        }
        is_done
    }

    /// One refusal holds for all later removals. Otherwise a device could be removed, and its
    /// teardown would wait for ever for a stream that could not be.
    pub fn has_refused() -> bool {
        HAS_REFUSED.load(Relaxed)
    }

    pub fn give_back_at_thread_exit() {
        // Without a key the list stays taken, which costs only its memory.
        EXIT.set(ptr::dangling_mut());
    }

    unsafe extern "C" fn give_back(_: *mut c_void) {
        if let Some(list) = OWN_LIST.take() {
            list.is_taken.store(false, Release);
        }
    }
}

/// Loom has no asymmetric fence, so each half is a full one.
#[cfg(loom)]
mod system {
    use super::*;

    pub fn is_ready() -> bool {
        true
    }
    pub fn light_fence() {
        fence(SeqCst);
    }
    pub fn fence_all_threads() -> bool {
        fence(SeqCst);
        true
    }
    pub fn has_refused() -> bool {
        false
    }
    pub fn give_back_at_thread_exit() {}
}
