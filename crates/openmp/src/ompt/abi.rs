//! The part of OpenMP 5.2's tool interface that we use, as in `crates/observer/ompt_abi.h`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicU64;

/// An `ompt_data_t` or an `ompt_id_t` that the tool may write.
pub type Data = AtomicU64;
pub type Lookup = unsafe extern "C" fn(name: *const c_char) -> *const c_void;

pub const EVENT_TARGET: u32 = 8;
pub const EVENT_DATA_OP: u32 = 9;
pub const EVENT_SUBMIT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Endpoint {
    Begin = 1,
    End = 2,
    BeginEnd = 3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum DataOpType {
    Alloc = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
}

/// Declares the functions that libomp gives by name, each of which may be missing.
macro_rules! looked_up {
    ($($field:ident = $name:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        #[allow(clippy::type_complexity)]
        pub struct Functions {
            $(pub $field: Option<extern "C" fn($($parameter),*) $(-> $result)?>,)+
        }

        impl Functions {
            /// # Safety
            ///
            /// `lookup` is the one that libomp gives to an offloading runtime.
            #[allow(clippy::missing_transmute_annotations)]
            pub unsafe fn look_up(lookup: Lookup) -> Self {
                // SAFETY: it takes a C string.
                let find = |name: &CStr| unsafe { lookup(name.as_ptr()) };
                // SAFETY: each is null, or has the type that the specification gives it.
                unsafe { Self { $($field: std::mem::transmute(find($name)),)+ } }
            }
        }
    };
}

looked_up! {
    task_data = c"ompt_get_task_data": fn() -> usize;
    target_task_data = c"ompt_get_target_task_data": fn() -> usize;
    device_initialize = c"ompt_callback_device_initialize": fn(i32, *const c_char, usize, Lookup, *const c_char);
    device_finalize = c"ompt_callback_device_finalize": fn(i32);
    device_load = c"ompt_callback_device_load": fn(i32, usize, i64, usize, usize, usize, usize, u64);
    device_unload = c"ompt_callback_device_unload": fn(i32, u64);
    target = c"ompt_callback_target": fn(u32, Endpoint, i32, usize, u64, usize);
    target_emi = c"ompt_callback_target_emi": fn(u32, Endpoint, i32, usize, usize, &Data, usize);
    data_op = c"ompt_callback_target_data_op": fn(u64, u64, DataOpType, usize, i32, usize, i32, usize, usize);
    data_op_emi = c"ompt_callback_target_data_op_emi": fn(Endpoint, usize, &Data, &Data, DataOpType, usize, i32, usize, i32, usize, usize);
    submit = c"ompt_callback_target_submit": fn(u64, u64, u32);
    submit_emi = c"ompt_callback_target_submit_emi": fn(Endpoint, &Data, &Data, u32);
    map = c"ompt_callback_target_map": fn(u64, u32, &usize, &usize, &usize, &u32, usize);
    map_emi = c"ompt_callback_target_map_emi": fn(&Data, u32, &usize, &usize, &usize, &u32, usize);
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TargetRecord {
    pub kind: u32,
    pub endpoint: Endpoint,
    pub device: i32,
    pub task_id: u64,
    pub region_id: u64,
    pub code: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataOpRecord {
    pub id: u64,
    pub op_type: DataOpType,
    pub from: usize,
    pub from_device: i32,
    pub to: usize,
    pub to_device: i32,
    pub size: usize,
    pub end_time: u64,
    pub code: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelRecord {
    pub id: u64,
    pub requested_teams: u32,
    pub granted_teams: u32,
    pub end_time: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Details {
    pub target: TargetRecord,
    pub data_op: DataOpRecord,
    pub kernel: KernelRecord,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TraceRecord {
    pub event: u32,
    pub time: u64,
    pub thread: u64,
    pub region_id: u64,
    pub details: Details,
}
