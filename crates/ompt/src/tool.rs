//! Stands between the OpenMP runtime and the tool that it would have started. So we hold the tool's
//! device callbacks, give the answers when it sets them, and end its devices before it ends.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use libc::{RTLD_LAZY, RTLD_NOLOAD};
use offload_support::process::{call_loader, call_out};
use offload_support::settings;
use offload_support::sync::holds_lock;

use crate::abi::*;
use crate::device::finalize_devices;
use crate::libomp::start_tool_in;
use crate::{callbacks, exit};

pub const LIST: &CStr = c"OMP_TOOL_LIBRARIES";

/// What differs between our runtime and the observer.
pub struct Role {
    /// Runs before the tool's initialiser. It gives the set of events whose callbacks we make.
    pub initialize: unsafe fn(SetCallback) -> u64,
    /// Runs after the devices have ended, and before the tool's finaliser.
    pub finalize: fn(),
    /// Whether we stay with no tool behind us.
    pub runs_alone: bool,
}

/// The arguments of `ompt_start_tool`.
#[derive(Clone, Copy)]
pub struct Versions(pub u32, pub *const c_char);

static STARTED: OnceLock<(&Role, Option<&Tool>)> = OnceLock::new();
static RUNTIME: OnceLock<(Lookup, SetCallback, GetCallback)> = OnceLock::new();
/// Sets of events: those whose callbacks we make, and those that the tool has set in the runtime.
static HELD: AtomicU64 = AtomicU64::new(0);
static PASSED_ON: AtomicU64 = AtomicU64::new(0);
static HAS_DECLINED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static ENDS_AT_EXIT: AtomicBool = AtomicBool::new(true);

/// Asks a tool whether it wants to run.
///
/// # Safety
///
/// The versions are those that the runtime has passed.
pub unsafe fn ask(start: Option<StartTool>, versions: Versions) -> Option<&'static Tool> {
    // SAFETY: passed on to the caller.
    call_out(|| unsafe { start?(versions.0, versions.1) })
}

/// Asks each of these libraries in turn, as the runtime would.
///
/// # Safety
///
/// As for [`ask`].
pub unsafe fn ask_listed(paths: &[PathBuf], versions: Versions) -> Option<&'static Tool> {
    // SAFETY: the user has named the libraries as tools. One that declines has given us nothing.
    paths.iter().find_map(|path| unsafe {
        let library = open(path, RTLD_LAZY)
            .map_err(|cause| settings::warn(LIST, cause))
            .ok()?;
        let start = start_tool_in(library);
        if start.is_none() {
            let path = path.display();
            settings::warn(LIST, format_args!("{path} does not define ompt_start_tool"));
        }
        let tool = ask(start, versions);
        if tool.is_none() {
            call_loader(|| libc::dlclose(library));
        }
        tool
    })
}

/// The `ompt_start_tool` of a library that is loaded already.
pub fn start_tool_of(path: &Path) -> Option<StartTool> {
    // SAFETY: `RTLD_NOLOAD` runs no code, and the handle stays open.
    unsafe { start_tool_in(open(path, RTLD_LAZY | RTLD_NOLOAD).ok()?) }
}

unsafe fn open(path: &Path, mode: c_int) -> Result<*mut c_void, String> {
    let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the caller vouches for the library, and the error is null or a C string.
    call_loader(|| unsafe {
        let library = libc::dlopen(path.as_ptr(), mode);
        let cause = || (libc::dlerror().as_ref()).map_or(c"", |text| CStr::from_ptr(text));
        (!library.is_null())
            .then_some(library)
            .ok_or_else(|| cause().to_string_lossy().into())
    })
}

/// The tool that the runtime is to start in place of `tool`.
pub fn stand_in(role: &'static Role, tool: Option<&'static Tool>) -> &'static Tool {
    static OURS: Tool = Tool {
        initialize,
        finalize: Some(finalize),
        data: Data::new(0),
    };
    STARTED.get_or_init(|| (role, tool));
    &OURS
}

/// Whether the runtime has started a tool through [`stand_in`].
pub(crate) fn is_relayed() -> bool {
    RUNTIME.get().is_some()
}

/// From now on the tool, if there is one, hears of devices, until it is finalised or the process exits.
pub(crate) fn begin_devices(has_tool: bool) {
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Relaxed);
        // A signal handler may have called `exit`.
        if ENDS_AT_EXIT.load(Relaxed) && !holds_lock() {
            end_devices();
        }
    }
    callbacks::set_has_tool(has_tool);
    exit::run_before_destructors(at_exit);
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// For a runtime that has the tool's trace, and so must be the one to end its devices.
pub fn leave_exit_to_runtime() {
    ENDS_AT_EXIT.store(false, Relaxed);
}

fn end_devices() {
    finalize_devices();
    callbacks::set_has_tool(false);
}

unsafe extern "C" fn initialize(runtime: Lookup, host: c_int, _: Option<&Data>) -> c_int {
    let Some(&(role, tool)) = STARTED.get() else {
        return 0;
    };
    // SAFETY: every runtime has these two entry points, with these types. The tool gets the
    // arguments that OpenMP promises.
    unsafe {
        let set = transmute::<Function, SetCallback>(runtime(c"ompt_set_callback".as_ptr()));
        let get = transmute::<Function, GetCallback>(runtime(c"ompt_get_callback".as_ptr()));
        RUNTIME.get_or_init(|| (runtime, set, get));
        HELD.store((role.initialize)(set), Relaxed);
        let initialize =
            |tool: &Tool| call_out(|| (tool.initialize)(lookup, host, Some(&tool.data)));
        let has_tool = tool.is_some_and(|tool| initialize(tool) != 0);
        begin_devices(has_tool);
        if has_tool {
            return 1;
        }
        // The runtime would drop the callbacks of a tool that declines, were it the only one.
        HAS_DECLINED.store(true, Relaxed);
        for event in (0..EVENT_LIMIT).filter(|event| PASSED_ON.load(Relaxed) & 1 << event != 0) {
            set(event, 0);
        }
        role.runs_alone.into()
    }
}

unsafe extern "C" fn finalize(_: Option<&Data>) {
    end_devices();
    let Some(&(role, tool)) = STARTED.get() else {
        return;
    };
    (role.finalize)();
    if let Some(Tool {
        finalize: Some(finalize),
        data,
        ..
    }) = tool
        && !HAS_DECLINED.load(Relaxed)
    {
        // SAFETY: the tool was initialised with that data.
        call_out(|| unsafe { finalize(Some(data)) });
    }
}

fn is_held(event: u32) -> bool {
    event < EVENT_LIMIT && HELD.load(Relaxed) & 1 << event != 0
}

unsafe extern "C" fn lookup(name: *const c_char) -> Function {
    // SAFETY: the tool passes a C string.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"ompt_set_callback" => set_callback as SetCallback as Function,
            b"ompt_get_callback" => get_callback as GetCallback as Function,
            _ => RUNTIME.get().map_or(0, |(lookup, ..)| lookup(name)),
        }
    }
}

unsafe extern "C" fn set_callback(event: u32, callback: Function) -> u32 {
    // SAFETY: the tool passes a callback of the event's type.
    unsafe {
        match RUNTIME.get() {
            Some((_, set, _)) if !is_held(event) => {
                PASSED_ON.fetch_or(1_u64.checked_shl(event).unwrap_or(0), Relaxed);
                set(event, callback)
            }
            _ => {
                callbacks::set(event, callback);
                SET_ALWAYS
            }
        }
    }
}

unsafe extern "C" fn get_callback(event: u32, callback: *mut Function) -> c_int {
    // SAFETY: the tool passes a place for the callback.
    unsafe {
        match RUNTIME.get() {
            Some((.., get)) if !is_held(event) => get(event, callback),
            _ if callbacks::get(event) == 0 => 0,
            _ => {
                callback.write(callbacks::get(event));
                1
            }
        }
    }
}
