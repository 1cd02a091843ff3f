//! What we ask of the host's OpenMP runtime. It is found at run time, so any release will do.

use std::ffi::{CStr, c_void};
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};

use anyhow::anyhow;
use offload_support::loaded::Loaded;
use once_cell::race::{OnceBool, OnceNonZeroUsize};

use crate::diagnostics::terminate;
use crate::label::Ident;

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

/// Declares functions of libomp, each of which is looked up at its first use. Threads that race
/// each look, since one of them may hold the loader's lock.
macro_rules! imports {
    ($($name:ident = $symbol:literal: $type:ty;)+) => { $(
        #[inline]
        fn $name() -> $type {
            static ADDRESS: OnceNonZeroUsize = OnceNonZeroUsize::new();
            // SAFETY: that is the function's type.
            unsafe { std::mem::transmute::<usize, $type>(ADDRESS.get_or_init(|| find($symbol)).get()) }
        }
    )+ };
}

imports! {
    get_default_device = c"omp_get_default_device": extern "C" fn() -> i32;
    thread_number = c"__kmpc_global_thread_num": extern "C" fn(Option<&Ident>) -> i32;
    has_task_team = c"__kmpc_omp_has_task_team": extern "C" fn(i32) -> bool;
    task_handle = c"__kmpc_omp_get_target_async_handle_ptr": extern "C" fn(i32) -> Option<NonNull<*mut c_void>>;
    wait_for_tasks = c"__kmpc_omp_wait_deps":
        unsafe extern "C" fn(&Ident, i32, i32, *const Dependence, i32, *const Dependence);
    new_task = c"__kmpc_omp_target_task_alloc":
        unsafe extern "C" fn(&Ident, i32, i32, usize, usize, TaskEntry, i64) -> *mut Task;
    start_task = c"__kmpc_omp_task_with_deps": unsafe extern "C" fn(
        &Ident, i32, *mut Task, i32, *const Dependence, i32, *const Dependence,
    ) -> i32;
}

#[cold]
fn find(symbol: &CStr) -> NonZeroUsize {
    NonZeroUsize::new(offload_ompt::libomp::function(symbol)).unwrap_or_else(|| {
        terminate(anyhow!(
            "this runtime needs LLVM's libomp beside it, and no loaded library has {symbol:?}"
        ))
    })
}

/// Whether libomp knows our `__tgt_target_nowait_query`. libomp looks for that once, as it starts.
/// If it was loaded ahead of a library with device code, it may have started without us.
pub fn polls_tasks() -> bool {
    static ANSWER: OnceBool = OnceBool::new();
    ANSWER.get_or_init(|| {
        let [libomp, own] = [
            find(c"omp_get_default_device").get(),
            polls_tasks as *const () as usize,
        ];
        let users = crate::library::all();
        let is_one_of_them = |loaded: &Loaded| {
            [libomp, own]
                .into_iter()
                .chain(users.iter().map(|user| user.id))
                .any(|address| loaded.has(address, 1))
        };
        !Loaded::find(&is_one_of_them).is_some_and(|first| first.has(libomp, 1))
    })
}

#[inline]
pub fn default_device() -> i32 {
    get_default_device()()
}

/// The running task's place for a handle, if the task can be put off. While a handle is there libomp
/// holds back the tasks that depend on it, and keeps calling `__tgt_target_nowait_query`.
pub fn handle_of_task() -> Option<NonNull<*mut c_void>> {
    let thread = thread_number()(None);
    has_task_team()(thread).then(|| task_handle()(thread))?
}

/// Waits for the earlier tasks that these dependences name.
pub fn wait_for(dependences: &[Dependence]) {
    if dependences.is_empty() {
        return;
    }
    let (count, first) = (dependences.len() as i32, dependences.as_ptr());
    // SAFETY: the count and the pointer are those of a slice.
    unsafe {
        wait_for_tasks()(
            &Ident::UNKNOWN,
            thread_number()(None),
            count,
            first,
            0,
            ptr::null(),
        )
    }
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
    let (thread, flags, any_device) = (thread_number()(None), 0, -1);
    let (count, first) = (dependences.len() as i32, dependences.as_ptr());
    // SAFETY: the task has room for the work, and libomp copies the dependences.
    unsafe {
        let (task_size, shared_size) = (size_of::<Task>(), size_of::<Work>());
        let task = new_task()(
            &SITE,
            thread,
            flags,
            task_size,
            shared_size,
            run,
            any_device,
        );
        (*task).shared.cast::<Work>().write(Box::new(work));
        start_task()(&SITE, thread, task, count, first, 0, ptr::null());
    }
}
