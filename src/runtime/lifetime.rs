//! Starting and stopping, which are counted so that several plugins can share the library.

use std::sync::Arc;

use super::call;
use super::device::Device;
use super::discovery::{self, BackendInfo, Inventory};
use crate::backend::Devices;
use crate::binary::{Binary, Target};
use crate::error::{bail, error};
use crate::process::{Origin, PerProcess};
use crate::profiler::{self, Flush};
use crate::sync::{Mutex, global};
use crate::{Error, Result};

#[derive(Default)]
struct State {
    starts: usize,
    inventory: Inventory,
}

global! { static STATE: PerProcess<Mutex<State>> = PerProcess::new(); }

/// One start of the runtime. Dropping the last destroys all that was made on its devices.
#[derive(Debug)]
pub struct Runtime(Origin);

impl Runtime {
    /// Starts the runtime. The first start looks for devices; each is opened at its first use.
    pub fn start() -> Result<Self> {
        start();
        Ok(Self(Origin::here()))
    }

    /// Sets how many host devices a first start makes from now on, unless the user has said.
    pub fn set_host_devices(count: usize) -> Result<()> {
        crate::backend::host::set_default_count(count)
    }

    /// The devices, the best first: those of registered backends, then GPUs, then the host.
    pub fn devices(&self) -> Vec<Device> {
        devices().unwrap_or_default()
    }

    /// Each backend, and why it has no device if it has none.
    pub fn backends(&self) -> Vec<Arc<BackendInfo>> {
        backends().unwrap_or_default()
    }

    /// The best device that can run an image of `binary`, and that image's index.
    pub fn select(&self, binary: &Binary) -> Result<(Device, usize)> {
        select(binary)
    }

    /// Adds a backend's devices, until the last stop.
    pub fn register(&self, name: &str, devices: Devices) -> Result<()> {
        register(name, devices)
    }

    /// Registers the backend that a shared library offers through `offload_backend_table`.
    ///
    /// # Safety
    ///
    /// The library's code runs, and keeps the contract of `offload_backend_t`.
    pub unsafe fn register_library(&self, path: &std::path::Path) -> Result<()> {
        // SAFETY: passed on to the caller.
        let (name, devices) = unsafe { crate::backend::foreign::from_library(path) }?;
        register(&name, devices)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.0.is_here() {
            let _ = stop();
        }
    }
}

pub fn start() {
    profiler::set_collector(&(collect as _));
    let mut found = None;
    loop {
        let mut state = STATE.get().lock();
        if state.starts > 0 || found.take().map(|found| state.inventory = found).is_some() {
            state.starts += 1;
            break;
        }
        drop(state);
        // Looking takes the loader, so no thread waits for another's: each looks, and one wins.
        found = Some(Inventory::discover());
    }
    found.inspect(|unused| destroy(unused.devices()));
}

pub fn stop() -> Result<()> {
    let mut state = STATE.get().lock();
    state.starts = state.starts.checked_sub(1).ok_or_else(not_started)?;
    if state.starts == 0 {
        let inventory = std::mem::take(&mut state.inventory);
        drop(state);
        destroy(inventory.devices());
    }
    Ok(())
}

fn destroy(devices: impl Iterator<Item = Device>) {
    call::enter(|| Device::destroy_all(devices));
}

fn with_inventory<T>(read: impl FnOnce(&mut Inventory) -> T) -> Result<T> {
    let mut state = STATE.get().lock();
    match state.starts {
        0 => Err(not_started()),
        _ => Ok(read(&mut state.inventory)),
    }
}

fn not_started() -> Error {
    error!(NotStarted, "the runtime is not started in this process")
}

pub fn devices() -> Result<Vec<Device>> {
    with_inventory(|inventory| inventory.devices().collect())
}

pub fn backends() -> Result<Vec<Arc<BackendInfo>>> {
    with_inventory(|inventory| inventory.backends())
}

pub fn register(name: &str, devices: Devices) -> Result<()> {
    with_inventory(|_| ())?;
    let backend = discovery::admit_registered(name, devices)?;
    let registered = with_inventory(|inventory| inventory.register(backend.clone()));
    registered
        .and_then(|result| result)
        .inspect_err(|_| destroy(backend.devices.iter().copied()))
}

pub fn select(binary: &Binary) -> Result<(Device, usize)> {
    let mut refusals = Vec::new();
    for device in devices()? {
        let info = device.info()?;
        match binary.select(&Target::new(&info.properties.triple, &info.properties.arch)) {
            Ok(image) => return Ok((device, image)),
            Err(refusal) => refusals.push(refusal.to_string()),
        }
    }
    refusals.dedup();
    match refusals.is_empty() {
        true => bail!(NotFound, "there is no device"),
        false => bail!(NotFound, "{}", refusals.join("\n")),
    }
}

fn collect(which: Flush, waits_for_callbacks: bool) {
    for device in devices()
        .into_iter()
        .flatten()
        .filter(|_| !call::in_host_function())
    {
        call::enter(|| device.collect_records(which, waits_for_callbacks));
    }
}
