//! Reads and checks the table that a backend in C gives.

use std::ffi::{CStr, c_char};
use std::path::Path;

use super::Foreign;
use crate::abi::{self, *};
use crate::backend::{EventTimes, Offer, Properties, Quirks};
use crate::error::{bail, error};
use crate::plugin::plugin_entry;
use crate::process::{call_out, keep_mapped};
use crate::{Error, Result, Status};

const DEFAULT_ALIGNMENT: usize = 16;
const MAX_DEVICES: usize = 4096;

/// The backend that a library's `offload_backend_table` returns.
///
/// # Safety
///
/// The library's code runs, and keeps the contract in the header.
pub unsafe fn from_library(path: &Path) -> Result<Offer> {
    type Entry = unsafe extern "C" fn() -> *const offload_backend_t;
    // SAFETY: passed on to the caller.
    unsafe {
        let entry: Entry = plugin_entry(path, c"offload_backend_table")?;
        from_table(call_out(|| entry())).map_err(|error| error.context(path.display()))
    }
}

/// # Safety
///
/// `table` is null, or keeps the contract in the header.
pub unsafe fn from_table(table: *const offload_backend_t) -> Result<Offer> {
    // SAFETY: passed on to the caller.
    let table = unsafe { abi::read(table, "backend") }?;
    macro_rules! require {
        ($($function:ident)+) => { $(
            let missing = || error!(InvalidArgument, "the backend has no {}", stringify!($function));
            keep_mapped(table.$function.ok_or_else(missing)? as usize);
        )+ };
    }
    require!(device_info device_open device_close);
    require!(stream_create stream_destroy stream_synchronize stream_query stream_wait stream_call);
    require!(event_create event_destroy event_record event_synchronize event_query);
    require!(memory_alloc memory_free memory_copy memory_fill);
    require!(module_unload module_kernel module_global kernel_launch);
    if table.module_load_kind.is_none() {
        require!(module_load);
    }
    if table.device_count > MAX_DEVICES {
        bail!(
            InvalidArgument,
            "a backend has at most {MAX_DEVICES} devices"
        );
    }
    // SAFETY: passed on to the caller.
    let (name, reason) = unsafe { (text(table.name), text(table.reason)) };
    let devices = (0..table.device_count as u32).map(|ordinal| {
        // SAFETY: passed on to the caller.
        let properties = call_out(|| unsafe { describe(&table, &name, ordinal) })?;
        let (device, is_open) = Default::default();
        Ok(Box::new(Foreign {
            table,
            properties,
            device,
            is_open,
        }) as _)
    });
    let devices = devices.collect::<Result<_>>()?;
    Ok(Offer {
        name,
        devices,
        reason,
    })
}

/// Calls one of the table's functions, and turns its status into an error.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),*)) => {
        match $table.$function.map(|function| function($($argument),*)) {
            Some(OFFLOAD_OK) => Ok(()),
            status => Err(failure(&$table, stringify!($function), status)),
        }
    };
}

pub(super) use call;

#[cold]
pub unsafe fn failure(table: &offload_backend_t, function: &str, code: Option<i32>) -> Error {
    let Some(code) = code else {
        return error!(Unsupported, "the backend has no {function}");
    };
    let status = Status::from_code(code);
    // SAFETY: the table keeps the contract in the header.
    let why = match table.last_error.map(|why| unsafe { text(why(table.user)) }) {
        Some(why) if !why.is_empty() => why,
        _ => status
            .map_or(c"unknown status", Status::name)
            .to_string_lossy()
            .into(),
    };
    let message = format_args!("the backend's {function} failed: {why} ({code})");
    Error::new(status.unwrap_or(Status::Driver), message)
}

unsafe fn text(string: *const c_char) -> String {
    match string.is_null() {
        true => String::new(),
        // SAFETY: the table's strings are C strings.
        false => unsafe { CStr::from_ptr(string) }.to_string_lossy().into(),
    }
}

unsafe fn describe(table: &offload_backend_t, backend: &str, ordinal: u32) -> Result<Properties> {
    let mut room = abi::WithRoom::<offload_device_info_t>::new();
    // SAFETY: the table keeps the contract in the header.
    let (name, triple, arch) = unsafe {
        call!(table, device_info(table.user, ordinal, room.pointer()))?;
        (text(room.0.name), text(room.0.triple), text(room.0.arch))
    };
    if name.is_empty() || triple.is_empty() {
        bail!(
            InvalidArgument,
            "device {ordinal} of the backend has no name or no triple"
        );
    }
    let info = room.0;
    let limit = |value: u32| if value == 0 { u32::MAX } else { value };
    Ok(Properties {
        backend: backend.into(),
        ordinal,
        name,
        triple,
        arch,
        total_memory: info.total_memory,
        compute_units: info.compute_units.max(1),
        warp_size: info.warp_size.max(1),
        max_threads_per_block: limit(info.max_threads_per_block),
        max_threads_per_unit: info.max_threads_per_unit,
        uuid: info.uuid,
        reaches_pageable_memory: info.reaches_pageable_memory != 0,
        max_block: info.max_block.map(limit),
        max_grid: info.max_grid.map(limit),
        max_shared_memory: match info.max_shared_memory {
            0 => u32::MAX as usize,
            bytes => bytes,
        },
        alignment: match info.alignment {
            0 => DEFAULT_ALIGNMENT,
            bytes => bytes,
        },
        quirks: Quirks {
            no_record_while_pending: true,
            streams_hold_errors: true,
            no_peer_copies: table.memory_copy_peer.is_none(),
            callable_at_exit: false,
            runs_work_in_place: false,
            devices_on_heap: 0,
            is_memory_checked: false,
            uses_system_loader: false,
            has_timestamps: table.event_timestamps.is_some() && table.event_elapsed.is_some(),
            event_times: table
                .event_elapsed
                .map_or(EventTimes::None, |_| EventTimes::Device),
        },
    })
}
