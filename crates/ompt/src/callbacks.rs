//! The tool's device and target callbacks.

use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use crate::abi::{self, Data, EMI, EVENT_LIMIT, Function, Lookup};
use crate::exit::enter_tool;

static TABLE: [AtomicUsize; EVENT_LIMIT as usize] =
    [const { AtomicUsize::new(0) }; EVENT_LIMIT as usize];
static HAS_TOOL: AtomicBool = AtomicBool::new(false);

/// Whether there is a tool that still hears of devices.
#[inline]
pub fn has_tool() -> bool {
    HAS_TOOL.load(Acquire)
}

pub(crate) fn set_has_tool(has_tool: bool) {
    HAS_TOOL.store(has_tool, Release);
}

/// # Safety
///
/// `callback` is 0, or has the type that OpenMP gives that event.
pub(crate) unsafe fn set(event: u32, callback: Function) {
    TABLE[event as usize].store(callback, Release);
}

pub(crate) fn get(event: u32) -> Function {
    TABLE[event as usize].load(Acquire)
}

/// Declares a function for each callback, which is false if the tool has not set that callback.
macro_rules! callbacks {
    ($($visibility:vis $name:ident = $event:expr, ($($parameter:ident: $type:ty),+);)+) => {
        /// The set of events that have a function here.
        pub(crate) const EVENTS: u64 = $(1 << $event)|+;
    $(
        #[allow(clippy::too_many_arguments)]
        $visibility fn $name($($parameter: $type),+) -> bool {
            type Callback = Option<extern "C" fn($($type),+)>;
            // SAFETY: `set` demands this type.
            let callback = unsafe { transmute::<Function, Callback>(get($event)) };
            let callback = callback.filter(|_| has_tool());
            callback.inspect(|call| enter_tool($event, || call($($parameter),+))).is_some()
        }
    )+ };
}

/// Null, or a C string that the tool may keep.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const NONE: Self = Self(std::ptr::null());

    pub fn new(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    pub fn get(&self) -> Option<&CStr> {
        // SAFETY: the text is from `new`, or from a runtime that called us with a C string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

callbacks! {
    pub device_initialize = abi::DEVICE_INITIALIZE,
        (device: i32, kind: Text, handle: usize, lookup: Option<Lookup>, documentation: Text);
    pub device_finalize = abi::DEVICE_FINALIZE, (device: i32);
    pub device_load = abi::DEVICE_LOAD, (device: i32, file: Text, offset: i64, in_file: usize,
        size: usize, on_host: usize, on_device: usize, module: u64);
    pub(crate) device_unload = abi::DEVICE_UNLOAD, (device: i32, module: u64);
    pub(crate) target = abi::TARGET,
        (kind: u32, endpoint: u32, device: i32, task: Option<&Data>, region: u64, code: usize);
    pub(crate) target_emi = abi::TARGET + EMI, (kind: u32, endpoint: u32, device: i32,
        task: Option<&Data>, target_task: Option<&Data>, region: &Data, code: usize);
    pub(crate) data_op = abi::DATA_OP, (region: u64, id: u64, kind: u32, from: usize,
        from_device: i32, to: usize, to_device: i32, size: usize, code: usize);
    pub(crate) data_op_emi = abi::DATA_OP + EMI, (endpoint: u32, target_task: Option<&Data>,
        region: &Data, id: &Data, kind: u32, from: usize, from_device: i32, to: usize,
        to_device: i32, size: usize, code: usize);
    pub(crate) submit = abi::SUBMIT, (region: u64, id: u64, teams: u32);
    pub(crate) submit_emi = abi::SUBMIT + EMI, (endpoint: u32, region: &Data, id: &Data, teams: u32);
    pub(crate) map = abi::MAP, (region: u64, count: u32, host: &usize, device: &usize, size: &usize,
        flags: &u32, code: usize);
    pub(crate) map_emi = abi::MAP_EMI, (region: &Data, count: u32, host: &usize, device: &usize,
        size: &usize, flags: &u32, code: usize);
}
