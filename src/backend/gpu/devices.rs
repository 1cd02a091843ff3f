//! Listing a driver's devices, without opening any.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::Gpu;
use super::vendor::{Vendor, call, get};
use crate::Result;
use crate::backend::{Devices, EventTimes, Properties, Quirks};
use crate::process::Origin;

/// What both vendors promise of every allocation.
const ALIGNMENT: usize = 256;

/// The process that first started a driver. Neither works in a child of that process.
pub struct FirstUser(OnceBox<Origin>);

impl FirstUser {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn claim(&self) -> Result<()> {
        self.0
            .get_or_init(|| Box::new(Origin::here()))
            .check("driver")
    }
}

/// A device that cannot be described is left out; its error is the reason if all are.
pub fn list<V: Vendor>(vendor: V) -> Result<Devices> {
    let vendor = Arc::new(vendor);
    let count = unsafe { get!(vendor, vendor.common().device_count, ()) }?;
    let (mut devices, mut first_error) = (Devices::new(), None);
    for ordinal in 0..count {
        match gpu(&vendor, ordinal) {
            Ok(gpu) => devices.push(Box::new(gpu)),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    first_error
        .filter(|_| devices.is_empty())
        .map_or(Ok(devices), Err)
}

fn gpu<V: Vendor>(vendor: &Arc<V>, ordinal: c_int) -> Result<Gpu<V>> {
    let (common, numbers) = (vendor.common(), V::NUMBERS);
    let device = unsafe { get!(vendor, common.device_get, (ordinal)) }?;
    let mut name = [0_u8; 257];
    unsafe {
        call!(
            vendor,
            common.device_name,
            (name.as_mut_ptr().cast(), 256, device)
        )
    }?;
    let one = |which| attribute(&**vendor, device, which);
    let three = |[x, y, z]: [u32; 3]| Ok::<_, crate::Error>([one(x)?, one(y)?, one(z)?]);
    let mut properties = Properties {
        backend: V::NAME.into(),
        ordinal: ordinal as u32,
        name: CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        triple: V::TRIPLE.into(),
        arch: String::new(),
        total_memory: unsafe { get!(vendor, common.device_memory, (device)) }? as u64,
        compute_units: one(numbers.compute_units)?,
        warp_size: one(numbers.warp_size)?,
        max_threads_per_block: one(numbers.max_threads_per_block)?,
        max_threads_per_unit: one(numbers.max_threads_per_unit)?,
        max_block: three(numbers.max_block)?,
        max_grid: three(numbers.max_grid)?,
        max_shared_memory: one(numbers.max_shared_memory)? as usize,
        alignment: ALIGNMENT,
        uuid: match &common.device_uuid {
            Some(ask) => unsafe { get!(vendor, ask, (device)) }.unwrap_or_default(),
            None => [0; 16],
        },
        reaches_pageable_memory: false,
        quirks: Quirks::default(),
    };
    if common.event_elapsed.is_none() && common.event_elapsed_v2.is_none() {
        properties.quirks.event_times = EventTimes::None;
    }
    vendor.describe(device, &mut properties)?;
    if properties.name.is_empty() {
        properties.name.clone_from(&properties.arch);
    }
    let (vendor, context, peers) = (vendor.clone(), 0.into(), Default::default());
    Ok(Gpu {
        vendor,
        properties,
        device,
        context,
        peers,
    })
}

pub fn attribute(vendor: &impl Vendor, device: c_int, which: u32) -> Result<u32> {
    unsafe { get!(vendor, vendor.common().device_attribute, (which, device)) }
        .map(|value| value as u32)
}
