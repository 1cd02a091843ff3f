//! Settings from the environment. docs/settings.md lists them.
//!
//! Threads that race may each read a setting, since a fork must not find a lock held here.

use std::ffi::CStr;

use offload_support::settings::{parsed, size, variable};
use once_cell::race::OnceBox;

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Default,
    Mandatory,
    Disabled,
}

/// libomp reads this too, and warns of a bad value. It asks us for the devices while it starts, so
/// we cannot ask back.
pub fn policy() -> Policy {
    static POLICY: OnceBox<Policy> = OnceBox::new();
    *POLICY.get_or_init(|| {
        let text = variable(c"OMP_TARGET_OFFLOAD").unwrap_or_default();
        Box::new(
            match text.to_string_lossy().trim().to_ascii_lowercase().as_str() {
                "mandatory" => Policy::Mandatory,
                "disabled" => Policy::Disabled,
                _ => Policy::Default,
            },
        )
    })
}

/// The settings that only a GPU needs. On the host the teams' settings are libomp's to follow. A
/// limit of 0 is none.
pub struct GpuSettings {
    pub teams: u32,
    pub thread_limit: u32,
    pub stack_size: Option<u64>,
    pub heap_size: Option<u64>,
    pub shared_memory: u32,
    pub debug_flags: u32,
}

pub fn gpu() -> &'static GpuSettings {
    static GPU: OnceBox<GpuSettings> = OnceBox::new();
    let number =
        |name: &CStr| parsed(name, "a whole number", |text| text.parse().ok()).unwrap_or(0);
    let bytes = |name: &CStr| size(name).map(|size| size as u64);
    GPU.get_or_init(|| {
        let shared_memory = bytes(c"LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0);
        Box::new(GpuSettings {
            teams: number(c"OMP_NUM_TEAMS"),
            thread_limit: number(c"OMP_TEAMS_THREAD_LIMIT"),
            stack_size: bytes(c"LIBOMPTARGET_STACK_SIZE"),
            heap_size: bytes(c"LIBOMPTARGET_HEAP_SIZE"),
            shared_memory: shared_memory.try_into().unwrap_or(u32::MAX),
            debug_flags: number(c"LIBOMPTARGET_DEVICE_RTL_DEBUG"),
        })
    })
}
