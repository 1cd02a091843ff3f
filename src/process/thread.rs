//! The program's threads, and ours.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{mem, panic, ptr};

use once_cell::race::OnceNonZeroUsize;

use super::callout::call_out;
use super::fork::ForkHandlers;
use crate::sync::per_thread;

/// Kernels expect the stack of a main thread.
const STACK_SIZE: usize = 16 << 20;

per_thread! { static THREAD_ID: Cell<u32> = Cell::new(0); }
thread_local! { static IS_OURS: Cell<bool> = const { Cell::new(false) }; }

/// The kernel's number for this thread.
#[inline]
pub fn thread_id() -> u32 {
    #[cold]
    fn ask() -> u32 {
        static NEXT_MODEL_THREAD: AtomicU32 = AtomicU32::new(1);
        static FORGET: ForkHandlers = ForkHandlers::in_child(forget);
        extern "C" fn forget() {
            THREAD_ID.with(|id| id.set(0));
        }
        FORGET.install();
        let id = match cfg!(loom) {
            true => NEXT_MODEL_THREAD.fetch_add(1, Relaxed),
            // SAFETY: the call takes no arguments.
            false => (unsafe { libc::syscall(libc::SYS_gettid) }) as u32,
        };
        THREAD_ID.with(|cached| cached.set(id));
        id
    }
    match THREAD_ID.with(Cell::get) {
        0 => ask(),
        id => id,
    }
}

/// A number for this thread that is never 0. Unlike its id, the number is the same in a forked child.
#[allow(dead_code, reason = "only the other crates keep state across a fork")]
#[inline]
pub fn this_thread() -> usize {
    // SAFETY: the call has no arguments, and cannot fail.
    (unsafe { libc::pthread_self() }) as usize
}

/// Starts a thread that takes none of the program's asynchronous signals. False if it cannot.
///
/// Nobody joins it, and it is not one of Rust's: those need the loader's lock to start and to end,
/// which a constructor or destructor that waits for us is holding.
pub fn spawn(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    type Start = (&'static CStr, Box<dyn FnOnce()>);
    extern "C" fn run(start: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` made the box for this thread alone, and the name is a C string.
        let work = unsafe {
            let (name, work) = *Box::from_raw(start.cast::<Start>());
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            work
        };
        IS_OURS.set(true);
        let _ = panic::catch_unwind(panic::AssertUnwindSafe(work));
        ptr::null_mut()
    }
    let start = Box::into_raw(Box::<Start>::new((name, Box::new(work))));
    // SAFETY: all four are plain data, and the caller's mask is put back. With no thread, the box
    // is still ours.
    call_out(|| unsafe {
        let (mut blocked, mut callers, mut attributes, mut thread) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_SIZE);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::sigfillset(&mut blocked);
        for own in [
            SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP,
        ] {
            libc::sigdelset(&mut blocked, own);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut callers);
        let has_started = libc::pthread_create(&mut thread, &attributes, run, start.cast()) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, &callers, ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if !has_started {
            drop(Box::from_raw(start));
        }
        has_started
    })
}

/// Whether [`spawn`] started this thread.
pub fn is_own_thread() -> bool {
    IS_OURS.get()
}

/// A pointer per thread, with a destructor at thread exit.
///
/// Unlike a `thread_local!` with a destructor, it works in `atexit` handlers and in other
/// threads' own destructors.
pub struct ThreadKey {
    key_plus_one: OnceNonZeroUsize,
    destructor: unsafe extern "C" fn(*mut c_void),
}

impl ThreadKey {
    pub const fn new(destructor: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self {
            key_plus_one: OnceNonZeroUsize::new(),
            destructor,
        }
    }

    /// The number is unique in the process.
    pub fn key(&self) -> Option<libc::pthread_key_t> {
        let made = self.key_plus_one.get_or_try_init(|| {
            let mut key = 0;
            // SAFETY: the library is never unloaded, so the destructor stays valid.
            match unsafe { libc::pthread_key_create(&mut key, Some(self.destructor)) } {
                0 => Ok(std::num::NonZeroUsize::MIN.saturating_add(key as usize)),
                code => Err(code),
            }
        });
        made.ok().map(|key| (key.get() - 1) as libc::pthread_key_t)
    }

    #[allow(dead_code, reason = "only the C API and the other crates read one")]
    pub fn get(&self) -> *mut c_void {
        // SAFETY: the key was made and is never deleted.
        let read = |key| unsafe { libc::pthread_getspecific(key) };
        self.key().map_or(ptr::null_mut(), read)
    }

    /// False if the process has run out of keys or memory.
    pub fn set(&self, value: *mut c_void) -> bool {
        // SAFETY: the key was made and is never deleted.
        (self.key()).is_some_and(|key| unsafe { libc::pthread_setspecific(key, value) } == 0)
    }
}
