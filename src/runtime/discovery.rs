//! Which backends and devices there are.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::context::c_string;
use super::device::Device;
use crate::Result;
use crate::backend::{self, Devices};
use crate::error::{bail, error};
use crate::process::call_loader;
use crate::settings::{self, settings};

type Finder = fn() -> Result<Devices>;

/// The best first.
const BUILT_IN: [(&str, Finder); 3] = [
    #[cfg(feature = "cuda")]
    ("cuda", backend::gpu::cuda::devices),
    #[cfg(not(feature = "cuda"))]
    ("cuda", || {
        bail!(Unsupported, "this build has no cuda feature")
    }),
    #[cfg(feature = "hip")]
    ("hip", backend::gpu::hip::devices),
    #[cfg(not(feature = "hip"))]
    ("hip", || {
        bail!(Unsupported, "this build has no hip feature")
    }),
    ("host", backend::host::devices),
];

/// A backend and its devices.
#[derive(Debug)]
#[non_exhaustive]
pub struct BackendInfo {
    /// Its name.
    pub name: CString,
    /// Its devices.
    pub devices: Vec<Device>,
    /// Why it has no device, if it has none.
    pub reason: Option<CString>,
}

#[derive(Default)]
pub struct Inventory {
    backends: Vec<Arc<BackendInfo>>,
    registered: usize,
}

impl Inventory {
    pub fn discover() -> Self {
        let backends = BUILT_IN
            .map(|(name, find)| admit(name, || call_loader(find)))
            .into();
        let inventory = Self {
            backends,
            registered: 0,
        };
        warn_if_nothing_known_is_picked();
        inventory
    }

    pub fn register(&mut self, backend: Arc<BackendInfo>) -> Result<()> {
        let name = backend.name.to_string_lossy();
        if self
            .backends
            .iter()
            .any(|known| known.name.as_bytes().eq_ignore_ascii_case(name.as_bytes()))
        {
            bail!(Duplicate, "there is a backend called {name} already");
        }
        self.backends.insert(self.registered, backend);
        self.registered += 1;
        Ok(())
    }

    pub fn backends(&self) -> Vec<Arc<BackendInfo>> {
        self.backends.clone()
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.backends
            .iter()
            .flat_map(|backend| &backend.devices)
            .copied()
    }
}

/// Checks a third party's backend, and gives its devices their handles.
pub fn admit_registered(name: &str, devices: Devices) -> Result<Arc<BackendInfo>> {
    if !settings::is_backend_name(name) {
        bail!(
            InvalidArgument,
            "a backend's name is letters, digits and _, not {name:?}"
        );
    }
    for properties in devices.iter().map(|device| device.properties()) {
        if properties.backend != name || !properties.alignment.is_power_of_two() {
            bail!(
                InvalidArgument,
                "each device must name its backend, {name}, and have a power of two as its alignment"
            );
        }
    }
    Ok(admit(name, || Ok(devices)))
}

fn admit(name: &str, find: impl FnOnce() -> Result<Devices>) -> Arc<BackendInfo> {
    let found = match settings().backends.allows(name) {
        true => find(),
        false => Err(error!(NotFound, "left out by OFFLOAD_BACKENDS")),
    };
    let found = found.and_then(|found| match found.is_empty() {
        true => bail!(NotFound, "no device"),
        false => found.into_iter().map(Device::new).collect(),
    });
    Arc::new(BackendInfo {
        name: c_string(name),
        reason: found.as_ref().err().map(|why| c_string(&why.to_string())),
        devices: found.unwrap_or_default(),
    })
}

/// A name may be that of a backend that is registered later, so it is kept, and may be a typo.
fn warn_if_nothing_known_is_picked() {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let picked = &settings().backends.picked;
    let is_built_in = |name: &String| BUILT_IN.iter().any(|(known, _)| known == name);
    if !picked.is_empty() && !picked.iter().any(is_built_in) && !HAS_WARNED.swap(true, Relaxed) {
        let names = picked.join(",");
        let problem = "names none of cuda, hip and host, so only a registered backend can be used";
        settings::warn(c"OFFLOAD_BACKENDS", format_args!("{names:?} {problem}"));
    }
}
