//! Which backends and devices there are.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::context::c_string;
use super::device::Device;
use crate::Result;
use crate::backend::{self, Devices, Offer, foreign};
use crate::error::{bail, error};
use crate::process::call_loader;
use crate::settings::{self, BackendChoice, settings};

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

/// Where backends are looked for, the best first: the user's libraries, then each of [`BUILT_IN`].
/// A source that nobody has looked at is `None`.
#[derive(Default)]
pub struct Sources([Option<Vec<Arc<BackendInfo>>>; 1 + BUILT_IN.len()]);

impl Sources {
    /// The first source that `wanted` needs, and that neither these nor `others` have.
    pub fn next_missing(&self, others: &Self, wanted: &BackendChoice) -> Option<usize> {
        // A library's backend has no name until it is loaded.
        let needs_libraries =
            wanted.picked.is_empty() || !wanted.picked.iter().all(|name| is_built_in(name));
        let needs =
            std::iter::once(needs_libraries).chain(BUILT_IN.map(|(name, _)| wanted.allows(name)));
        let is_missing = |source: usize| self.0[source].is_none() && others.0[source].is_none();
        (0..)
            .zip(needs)
            .find_map(|(source, is_needed)| (is_needed && is_missing(source)).then_some(source))
    }

    pub fn look_at(&mut self, source: usize) {
        self.0[source] = Some(match source.checked_sub(1).map(|index| BUILT_IN[index]) {
            Some((name, find)) => vec![admit(name, || call_loader(find))],
            None => from_libraries(),
        });
    }

    fn backends(&self) -> impl Iterator<Item = &Arc<BackendInfo>> {
        self.0.iter().flatten().flatten()
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.backends()
            .flat_map(|backend| &backend.devices)
            .copied()
    }
}

pub struct Inventory {
    registered: Vec<Arc<BackendInfo>>,
    pub sources: Sources,
    /// What stands in the list for each built-in backend until a start wants it.
    unwanted: [Arc<BackendInfo>; BUILT_IN.len()],
}

impl Default for Inventory {
    fn default() -> Self {
        let unwanted = |(name, _)| BackendInfo {
            name: c_string(name),
            devices: Vec::new(),
            reason: Some(c"no start has asked for it".into()),
        };
        Self {
            registered: Vec::new(),
            sources: Sources::default(),
            unwanted: BUILT_IN.map(|backend| Arc::new(unwanted(backend))),
        }
    }
}

impl Inventory {
    /// Takes from `found` the sources that it lacks.
    pub fn add(&mut self, found: &mut Sources) {
        for (own, found) in self.sources.0.iter_mut().zip(&mut found.0) {
            *own = own.take().or_else(|| found.take());
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.backends().any(|known| known.is_called(name))
    }

    pub fn register(&mut self, backend: Arc<BackendInfo>) -> Result<()> {
        let name = backend.name.to_string_lossy();
        if self.has(&name) {
            bail!(Duplicate, "there is a backend called {name} already");
        }
        self.registered.push(backend);
        Ok(())
    }

    pub fn backends(&self) -> impl Iterator<Item = &Arc<BackendInfo>> {
        let [libraries, built_in @ ..] = &self.sources.0;
        let built_in = (built_in.iter().zip(&self.unwanted)).flat_map(|(found, unwanted)| {
            found.as_deref().unwrap_or(std::slice::from_ref(unwanted))
        });
        self.registered
            .iter()
            .chain(libraries.iter().flatten())
            .chain(built_in)
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.backends()
            .flat_map(|backend| &backend.devices)
            .copied()
    }
}

impl BackendInfo {
    fn is_called(&self, name: &str) -> bool {
        self.name.as_bytes().eq_ignore_ascii_case(name.as_bytes())
    }
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN
        .iter()
        .any(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// No call of the user's is at fault if one does not load, so that gets a warning.
fn from_libraries() -> Vec<Arc<BackendInfo>> {
    const LIBRARIES: &CStr = c"OFFLOAD_BACKEND_LIBRARIES";
    let mut found = Vec::<Arc<BackendInfo>>::new();
    for path in settings::paths(LIBRARIES) {
        // SAFETY: the user asked for this library to be run in the process.
        let admitted = unsafe { foreign::from_library(&path) }.and_then(|offer| {
            let name = &offer.name;
            let is_taken = is_built_in(name) || found.iter().any(|known| known.is_called(name));
            match is_taken {
                true => Err(error!(
                    Duplicate,
                    "there is a backend called {name} already"
                )),
                false => admit_offer(offer),
            }
            .map_err(|error| error.context(path.display()))
        });
        match admitted {
            Ok(backend) => found.push(backend),
            Err(error) => settings::warn(LIBRARIES, error),
        }
    }
    warn_if_nothing_known_is_picked(&found);
    found
}

/// Checks a third party's backend, and gives its devices their handles.
pub fn admit_offer(
    Offer {
        name,
        devices,
        reason,
    }: Offer,
) -> Result<Arc<BackendInfo>> {
    if !settings::is_backend_name(&name) {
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
    Ok(admit(&name, || {
        match devices.is_empty() && !reason.is_empty() {
            true => bail!(NotFound, "{reason}"),
            false => Ok(devices),
        }
    }))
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
fn warn_if_nothing_known_is_picked(loaded: &[Arc<BackendInfo>]) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let picked = &settings().backends.picked;
    let is_known =
        |name: &String| is_built_in(name) || loaded.iter().any(|own| own.is_called(name));
    if !picked.is_empty() && !picked.iter().any(is_known) && !HAS_WARNED.swap(true, Relaxed) {
        let names = picked.join(",");
        let problem = "names none of cuda, hip and host, so only a registered backend can be used";
        settings::warn(c"OFFLOAD_BACKENDS", format_args!("{names:?} {problem}"));
    }
}
