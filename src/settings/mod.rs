//! Settings from the environment, read once. docs/settings.md lists them.

mod environment;

use std::sync::OnceLock;

pub use environment::*;

use crate::process::PerProcess;

const MAX_INITIAL_POOL_SIZE: usize = 65536;
pub const MAX_HOST_DEVICES: usize = 64;

/// The settings of devices. Those of profilers are read when the default one is resolved.
#[derive(Debug)]
pub struct Settings {
    pub backends: BackendChoice,
    pub host_devices: Option<usize>,
    pub initial_streams: usize,
    pub initial_events: usize,
    pub synchronous: bool,
    pub cache_budget: Option<usize>,
    pub cache_threshold: usize,
}

pub fn settings() -> &'static Settings {
    crate::sync::global! {
        static SETTINGS: PerProcess<OnceLock<Settings>> = PerProcess::new();
    }
    SETTINGS.get().get_or_init(|| {
        let count = |name, least, most| {
            let expected = format!("a number from {least} to {most}");
            let in_range = |count: &usize| (least..=most).contains(count);
            parsed(name, &expected, |text| text.parse().ok().filter(in_range))
        };
        let pool_size = |name| count(name, 0, MAX_INITIAL_POOL_SIZE).unwrap_or(32);
        let backends = parsed(
            c"OFFLOAD_BACKENDS",
            "a list such as cuda,host or -hip",
            BackendChoice::parse,
        );
        Settings {
            backends: backends.unwrap_or_default(),
            host_devices: count(c"OFFLOAD_HOST_DEVICES", 1, MAX_HOST_DEVICES),
            initial_streams: pool_size(c"LIBOMPTARGET_NUM_INITIAL_STREAMS"),
            initial_events: pool_size(c"LIBOMPTARGET_NUM_INITIAL_EVENTS"),
            synchronous: switch(c"OFFLOAD_SYNCHRONOUS").unwrap_or(false),
            cache_budget: size(c"OFFLOAD_CACHE_BUDGET"),
            cache_threshold: match switch(c"OFFLOAD_SANITIZE") {
                // To the sanitizer, a cached block would have the bounds and the past of another.
                Some(true) => 0,
                _ => size(c"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").unwrap_or(usize::MAX),
            },
        }
    })
}

/// Whether pools and the memory cache may take their fast paths. Pools ask before the settings of
/// devices are final.
pub fn fast_paths() -> bool {
    static IS_ON: once_cell::race::OnceBool = once_cell::race::OnceBool::new();
    IS_ON.get_or_init(|| switch(c"OFFLOAD_FAST_PATHS").unwrap_or(true))
}

/// Which backends may be used: those named, or all if none is, less those named with a `-`.
#[derive(Debug, Default)]
pub struct BackendChoice {
    pub picked: Vec<String>,
    pub excluded: Vec<String>,
}

impl BackendChoice {
    pub fn parse(text: &str) -> Option<Self> {
        let mut choice = Self::default();
        for word in text.split(',').map(str::trim) {
            let (list, name) = match word.strip_prefix('-') {
                Some(name) => (&mut choice.excluded, name),
                None => (&mut choice.picked, word),
            };
            if !is_backend_name(name) {
                return None;
            }
            list.push(name.to_ascii_lowercase());
        }
        Some(choice)
    }

    pub fn allows(&self, backend: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name.eq_ignore_ascii_case(backend));
        (self.picked.is_empty() || names(&self.picked)) && !names(&self.excluded)
    }
}

/// Letters, digits and underscores, so that the name fits in `OFFLOAD_BACKENDS`.
pub fn is_backend_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn backends_are_picked_and_excluded() {
        let allowed = |text| {
            let choice = BackendChoice::parse(text).unwrap();
            ["cuda", "hip", "host"].map(|name| choice.allows(name))
        };
        assert_eq!(allowed("CUDA, host"), [true, false, true]);
        assert_eq!(allowed("-hip"), [true, false, true]);
        assert_eq!(allowed("hip,-hip"), [false, false, false]);
        assert!(BackendChoice::parse("cuda;hip").is_none());
    }
}
