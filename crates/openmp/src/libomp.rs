//! What we ask of the host's OpenMP runtime. It is found at run time, so any release will do.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use anyhow::anyhow;

use crate::compiler::Ident;
use crate::diagnostics::terminate;

/// One item of a `depend` clause.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence {
    address: usize,
    size: usize,
    kind: u8,
}

/// libomp's part of a task. `shared` points to as many bytes as its maker asked for.
#[repr(C)]
struct Task {
    shared: *mut c_void,
    rest: [usize; 4],
}

type Work = Box<dyn FnOnce() + Send>;
type TaskEntry = unsafe extern "C" fn(thread: i32, task: *mut Task) -> i32;

/// Declares functions of libomp, each of which is looked up at its first use.
macro_rules! imports {
    ($($name:ident = $symbol:literal: $type:ty;)+) => { $(
        static $name: LazyLock<$type> = LazyLock::new(|| {
            // SAFETY: that is the function's type.
            unsafe { std::mem::transmute::<*mut c_void, $type>(find($symbol)) }
        });
    )+ };
}

imports! {
    DEFAULT_DEVICE = c"omp_get_default_device": extern "C" fn() -> i32;
    THREAD = c"__kmpc_global_thread_num": extern "C" fn(Option<&Ident>) -> i32;
    HAS_TASK_TEAM = c"__kmpc_omp_has_task_team": extern "C" fn(i32) -> bool;
    TASK_HANDLE = c"__kmpc_omp_get_target_async_handle_ptr": extern "C" fn(i32) -> Option<NonNull<*mut c_void>>;
    WAIT = c"__kmpc_omp_wait_deps":
        unsafe extern "C" fn(&Ident, i32, i32, *const Dependence, i32, *const Dependence);
    NEW_TASK = c"__kmpc_omp_target_task_alloc":
        unsafe extern "C" fn(&Ident, i32, i32, usize, usize, TaskEntry, i64) -> *mut Task;
    START_TASK = c"__kmpc_omp_task_with_deps": unsafe extern "C" fn(
        &Ident, i32, *mut Task, i32, *const Dependence, i32, *const Dependence,
    ) -> i32;
}

fn look_up(symbol: &CStr) -> *mut c_void {
    // A libomp that came with a `dlopen` is out of our scope if we were preloaded. The handle stays
    // open, since we keep pointers into the library.
    // SAFETY: both names are C strings, and `RTLD_NOLOAD` runs no code.
    unsafe {
        let libomp = libc::dlopen(c"libomp.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        // Under any other name it leaves the handle null, which is `RTLD_DEFAULT`.
        libc::dlsym(libomp, symbol.as_ptr())
    }
}

fn find(symbol: &CStr) -> *mut c_void {
    let address = look_up(symbol);
    if address.is_null() {
        terminate(anyhow!(
            "this runtime needs LLVM's libomp beside it, and no loaded library has {symbol:?}"
        ));
    }
    address
}

#[inline]
pub fn default_device() -> i32 {
    DEFAULT_DEVICE()
}

/// The running task's place for a handle, if the task can be put off. While a handle is there libomp
/// holds back the tasks that depend on it, and keeps calling `__tgt_target_nowait_query`.
pub fn handle_of_task() -> Option<NonNull<*mut c_void>> {
    let thread = THREAD(None);
    HAS_TASK_TEAM(thread).then(|| TASK_HANDLE(thread))?
}

/// Waits for the earlier tasks that these dependences name.
pub fn wait_for(dependences: &[Dependence]) {
    if dependences.is_empty() {
        return;
    }
    let (count, first) = (dependences.len() as i32, dependences.as_ptr());
    // SAFETY: the count and the pointer are those of a slice.
    unsafe { WAIT(&Ident::UNKNOWN, THREAD(None), count, first, 0, ptr::null()) }
}

/// Runs `work` as a deferred target task with these dependences.
pub fn defer(dependences: &[Dependence], work: impl FnOnce() + Send + 'static) {
    unsafe extern "C" fn run(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: `defer` put it there, and a task runs once.
        let work = unsafe { (*task).shared.cast::<Work>().read() };
        work();
        0
    }
    static SITE: Ident = Ident::UNKNOWN;
    let (thread, flags, any_device) = (THREAD(None), 0, -1);
    let (count, first) = (dependences.len() as i32, dependences.as_ptr());
    // SAFETY: the task has room for the work, and libomp copies the dependences.
    unsafe {
        let (task_size, shared_size) = (size_of::<Task>(), size_of::<Work>());
        let task = NEW_TASK(
            &SITE,
            thread,
            flags,
            task_size,
            shared_size,
            run,
            any_device,
        );
        (*task).shared.cast::<Work>().write(Box::new(work));
        START_TASK(&SITE, thread, task, count, first, 0, ptr::null());
    }
}
