//! Per-thread notes of the handles in use, written with plain stores.
//!
//! A reader notes a handle and then checks that it is live; a remover marks it dead and then
//! looks for notes. That needs a full fence on both sides. Removal is rare, so the remover pays
//! for both: `membarrier` makes every running thread of the process execute one.

use std::cell::Cell;
use std::ptr;

use super::Segments;
use super::sync::{AtomicBool, AtomicU32, AtomicU64, Ordering::*, fence, global, per_thread};

const NOTES_PER_THREAD: usize = if cfg!(loom) { 1 } else { 7 };

#[derive(Default)]
#[repr(align(128))]
struct Sheet {
    notes: [AtomicU64; NOTES_PER_THREAD],
    is_taken: AtomicBool,
}

global! { static SHEETS: Segments<Sheet> = Segments::new(); }
global! {
    /// No sheet from this index on was ever taken.
    static SHEETS_USED: AtomicU32 = AtomicU32::new(0);
}
per_thread! { static OWN_SHEET: Cell<Option<&'static Sheet>> = Cell::new(None); }

/// A blank note of this thread's. `None` if calls nest too deep or the kernel lacks the fence.
#[inline(always)]
pub fn blank_note() -> Option<&'static AtomicU64> {
    let sheet = OWN_SHEET.with(Cell::get).or_else(take_sheet)?;
    sheet.notes.iter().find(|note| note.load(Relaxed) == 0)
}

#[cold]
fn take_sheet() -> Option<&'static Sheet> {
    if !system::is_ready() {
        return None;
    }
    for index in 0.. {
        let sheet = SHEETS.get_or_make(index).ok()?;
        if sheet.is_taken.load(Relaxed) || sheet.is_taken.swap(true, Acquire) {
            continue;
        }
        SHEETS_USED.fetch_max(index + 1, Release);
        // Pairs with the first fence in `heavy_fence`: it sees this sheet, or we see its removal.
        fence(SeqCst);
        OWN_SHEET.with(|own| own.set(Some(sheet)));
        system::give_back_at_thread_exit(sheet);
        return Some(sheet);
    }
    None
}

fn sheets() -> impl Iterator<Item = &'static Sheet> {
    (0..SHEETS_USED.load(Acquire)).filter_map(|index| SHEETS.get(index))
}

/// How many notes, of all threads, hold `handle`.
pub fn count(handle: u64) -> usize {
    let notes = sheets().flat_map(|sheet| &sheet.notes);
    notes.filter(|note| note.load(Acquire) == handle).count()
}

/// The reader's half of the fence.
#[inline(always)]
pub fn light_fence() {
    match cfg!(loom) {
        true => fence(SeqCst),
        false => std::sync::atomic::compiler_fence(SeqCst),
    }
}

/// The remover's half of the fence.
pub fn heavy_fence() {
    fence(SeqCst);
    let own = OWN_SHEET.with(Cell::get).map_or(ptr::null(), ptr::from_ref);
    if sheets().any(|sheet| !ptr::eq(sheet, own) && sheet.is_taken.load(Acquire)) {
        system::fence_all_threads();
    }
}

#[cfg(not(loom))]
mod system {
    use std::ffi::{c_int, c_void};
    use std::time::Duration;

    use once_cell::race::OnceBool;

    use super::*;
    use crate::process::ThreadKey;

    static EXIT: ThreadKey = ThreadKey::new(give_back);

    fn membarrier(command: c_int) -> bool {
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub fn is_ready() -> bool {
        static IS_REGISTERED: OnceBool = OnceBool::new();
        IS_REGISTERED.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
    }

    pub fn fence_all_threads() {
        if !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
            // A sandbox closed in after we registered. No store stays buffered past a timer tick.
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(super) fn give_back_at_thread_exit(sheet: &'static Sheet) {
        // Without a key the sheet stays taken, which costs only its memory.
        EXIT.set(ptr::from_ref(sheet).cast_mut().cast());
    }

    unsafe extern "C" fn give_back(_: *mut c_void) {
        if let Some(sheet) = OWN_SHEET.take() {
            sheet.is_taken.store(false, Release);
        }
    }
}

#[cfg(loom)]
mod system {
    pub fn is_ready() -> bool {
        true
    }
    pub fn fence_all_threads() {}
    pub(super) fn give_back_at_thread_exit(_: &'static super::Sheet) {}
}
