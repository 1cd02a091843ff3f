//! Whether a device can serve the program, and the words for why none does.

use std::sync::Arc;

use offload_sys::DeviceInfo;
use offload_sys::binary::Target;

use crate::hardware::Vendor;
use crate::library::{self, Library};

pub fn meets_requirements(info: &DeviceInfo) -> bool {
    info.reaches_pageable_memory || !library::requires_unified_memory()
}

pub fn why_no_device() -> String {
    let is_unfit = |info: &DeviceInfo| {
        let has_image = |library: &Arc<Library>| {
            library
                .images_for(info)
                .is_ok_and(|images| !images.is_empty())
        };
        !meets_requirements(info) && library::all().iter().any(has_image)
    };
    if let Some((_, info)) = offload_sys::devices()
        .into_iter()
        .flatten()
        .find(|(_, info)| is_unfit(info))
    {
        let cure = match Vendor::of_triple(&info.triple) {
            Some(Vendor::Nvidia) => "; that takes a driver with HMM or ATS",
            Some(Vendor::Amd) => {
                "; that takes XNACK, which HSA_XNACK=1 turns on where a GPU has it"
            }
            None => "",
        };
        return format!(
            "the program requires unified_shared_memory, and {} cannot reach the host's pageable memory{cure}",
            info.name
        );
    }
    let why = |target: &Target| match Vendor::of_triple(&target.triple) {
        Some(vendor) if !target.is_bitcode => {
            format!(
                "no device runs its image for {target} ({})",
                offload_sys::describe_backend(vendor.driver())
            )
        }
        None if !target.is_bitcode && target.triple.starts_with(std::env::consts::ARCH) => {
            format!("no backend that is in use runs its image for {target}")
        }
        _ => format!("its image for {target} needs LLVM's runtime"),
    };
    let libraries = library::all();
    let mut reasons = Vec::from_iter(
        libraries
            .iter()
            .flat_map(|library| library.targets())
            .map(why),
    );
    reasons.sort();
    reasons.dedup();
    match reasons.is_empty() {
        true => "the program has no device code".into(),
        false => reasons.join("; "),
    }
}
