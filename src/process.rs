//! Living in someone else's process: its threads, its forks and its exit.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::thread::{self, JoinHandle};

use once_cell::race::OnceNonZeroUsize;

use crate::error::error;
use crate::lockfree::sync::{AtomicPtr, const_fn, per_thread};
use crate::{Error, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);
per_thread! { static THREAD_ID: Cell<u32> = Cell::new(0); }

/// The process that made an object. Its threads, and locks that they held, do not survive a fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u32);

impl Origin {
    pub fn here() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
            THREAD_ID.with(|id| id.set(0));
        }
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        // Racing threads may each register a handler, which is harmless.
        if !IS_WATCHING.load(Acquire) {
            in_forked_child(count_fork);
            IS_WATCHING.store(true, Release);
        }
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_here(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    #[inline]
    pub fn check(self, what: &str) -> Result<()> {
        #[cold]
        fn refuse(what: &str) -> Error {
            error!(Forked, "the {what} belongs to the parent of this process")
        }
        match self.is_here() {
            true => Ok(()),
            false => Err(refuse(what)),
        }
    }
}

/// Runs `handler` in the child of each later fork.
pub fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Runs `handler` when the process exits.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(handler) };
}

/// The kernel's number for this thread.
#[inline]
pub fn thread_id() -> u32 {
    #[cold]
    fn ask() -> u32 {
        static NEXT_MODEL_THREAD: AtomicU32 = AtomicU32::new(1);
        Origin::here();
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

/// Starts a thread that takes none of the program's asynchronous signals.
pub fn spawn(
    builder: thread::Builder,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: both sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut blocked, mut callers) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for own in [
            SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP,
        ] {
            libc::sigdelset(&mut blocked, own);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut callers);
        let spawned = builder.spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &callers, ptr::null_mut());
        spawned
    }
}

/// A global that a forked child gets anew, since the parent's may be in mid-change.
pub struct PerProcess<T> {
    current: AtomicPtr<(Origin, T)>,
    shares: PhantomData<T>,
}

impl<T: Default> PerProcess<T> {
    const_fn! {
        pub fn new() -> Self {
            Self { current: AtomicPtr::new(ptr::null_mut()), shares: PhantomData }
        }
    }

    #[inline]
    pub fn get(&self) -> &T {
        loop {
            let seen = self.current.load(Acquire);
            // SAFETY: a published value is never freed.
            match unsafe { seen.as_ref() } {
                Some((origin, value)) if origin.is_here() => return value,
                _ => self.renew(seen),
            }
        }
    }

    #[cold]
    fn renew(&self, seen: *mut (Origin, T)) {
        let made = Box::into_raw(Box::new((Origin::here(), T::default())));
        if (self.current.compare_exchange(seen, made, Release, Acquire)).is_err() {
            // SAFETY: another thread's value won, and ours was never shared.
            drop(unsafe { Box::from_raw(made) });
        }
    }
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

    fn key(&self) -> Option<libc::pthread_key_t> {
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

    #[cfg(feature = "capi")]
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
