//! The part of OpenMP 5.2's tool interface that we use, so that building needs no omp-tools.h. A test
//! compares the numbers and layouts with that header.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicU64;

/// An `ompt_data_t` or an `ompt_id_t` that the tool may write.
pub type Data = AtomicU64;
/// The address of a function, or 0.
pub type Function = usize;

pub type Lookup = unsafe extern "C" fn(name: *const c_char) -> Function;
pub type SetCallback = unsafe extern "C" fn(event: u32, callback: Function) -> u32;
pub type GetCallback = unsafe extern "C" fn(event: u32, callback: *mut Function) -> c_int;
pub type StartTool = unsafe extern "C" fn(u32, runtime: *const c_char) -> Option<&'static Tool>;

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub struct Tool {
    pub initialize: unsafe extern "C" fn(Lookup, host: c_int, Option<&Data>) -> c_int,
    pub finalize: Option<unsafe extern "C" fn(Option<&Data>)>,
    pub data: Data,
}

pub const TARGET: u32 = 8;
pub const DATA_OP: u32 = 9;
pub const SUBMIT: u32 = 10;
pub const DEVICE_INITIALIZE: u32 = 12;
pub const DEVICE_FINALIZE: u32 = 13;
pub const DEVICE_LOAD: u32 = 14;
pub const DEVICE_UNLOAD: u32 = 15;
pub const MAP: u32 = 22;
pub const MAP_EMI: u32 = 36;
/// Added to one of the first three events, for its form with a begin and an end.
pub const EMI: u32 = 25;
/// Above every event's number, so that a set of events is one word.
pub const EVENT_LIMIT: u32 = u64::BITS;

pub const SET_ERROR: u32 = 0;
pub const SET_NEVER: u32 = 1;
pub const SET_ALWAYS: u32 = 5;

pub const RECORD_OMPT: u32 = 1;
pub const RECORD_INVALID: u32 = 3;

pub const BEGIN: u32 = 1;
pub const END: u32 = 2;
pub const BEGIN_END: u32 = 3;

pub const ALLOC: u32 = 1;
pub const TO_DEVICE: u32 = 2;
pub const FROM_DEVICE: u32 = 3;
pub const DELETE: u32 = 4;
pub const ASSOCIATE: u32 = 5;
pub const DISASSOCIATE: u32 = 6;
/// Added to one of the first four operations.
pub const ASYNC: u32 = 16;

pub const MAP_TO: u32 = 0x1;
pub const MAP_FROM: u32 = 0x2;
pub const MAP_ALLOC: u32 = 0x4;
pub const MAP_RELEASE: u32 = 0x8;
pub const MAP_DELETE: u32 = 0x10;
pub const MAP_IMPLICIT: u32 = 0x20;

pub type BufferRequest = extern "C" fn(device: i32, buffer: &mut usize, size: &mut usize);
pub type BufferComplete = extern "C" fn(device: i32, buffer: usize, usize, first: u64, c_int);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Target {
    /// `ompt_target_t`, whose numbers are those of `OFFLOAD_CONSTRUCT_*`.
    pub kind: u32,
    pub endpoint: u32,
    pub device: i32,
    pub task_id: u64,
    pub region_id: u64,
    pub code: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DataOp {
    pub id: u64,
    pub kind: u32,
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
pub struct Kernel {
    pub id: u64,
    pub requested_teams: u32,
    pub granted_teams: u32,
    pub end_time: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Details {
    pub target: Target,
    pub data_op: DataOp,
    pub kernel: Kernel,
}

/// `ompt_record_ompt_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TraceRecord {
    pub event: u32,
    pub time: u64,
    pub thread: u64,
    pub region_id: u64,
    pub details: Details,
}
