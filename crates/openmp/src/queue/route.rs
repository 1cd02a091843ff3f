//! How a device's small items are stored and copied.

use std::ffi::CStr;

use anyhow::Result;
use offload_support::settings::{byte_size, on_or_off, variable};

use super::parcels::REGION_PARCEL;
use crate::hardware::Hardware;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Each item has a block and copies of its own.
    Single,
    /// On a GPU: small items lie in parcels, and travel together through pinned memory.
    Staged,
    /// On the host: small items lie in parcels, and a copy that nobody watches needs no library.
    InPlace,
}

impl Route {
    /// Parcels need a cache that keeps them. A memory checker must see each item's own bounds.
    pub fn of(hardware: &Hardware) -> Result<Self> {
        // compute-sanitizer gives this to the program that it starts.
        let is_checked = variable(c"NV_SANITIZER_INJECTION_PORT_BASE").is_some();
        let threshold = setting(c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", byte_size);
        let has_fast_paths = setting(c"OFFLOAD_FAST_PATHS", on_or_off) != Some(false);
        let budget = hardware.handle().cache_budget()?;
        let has_cache = threshold.map_or(budget, |largest| largest.min(budget)) >= REGION_PARCEL;
        // A backend of a third party need not have pinned memory.
        let has_own_driver =
            (hardware.vendor).is_some_and(|vendor| vendor.driver() == hardware.info.backend);
        Ok(match has_cache && !is_checked {
            true if has_own_driver => Self::Staged,
            true if hardware.info.is_host() && has_fast_paths => Self::InPlace,
            _ => Self::Single,
        })
    }
}

/// One of the library's settings. The library warns of a bad value.
fn setting<T>(name: &CStr, parse: fn(&str) -> Option<T>) -> Option<T> {
    parse(variable(name)?.to_str()?.trim())
}
