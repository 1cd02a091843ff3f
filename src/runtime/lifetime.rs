//! Starting and stopping, which are counted so that several plugins can share the library.

use std::sync::Arc;

use super::call;
use super::device::Device;
use super::discovery::{self, BackendInfo, Inventory, Sources};
use crate::backend::{Address, BlockInfo, Devices, Offer};
use crate::binary::{Binary, Target};
use crate::error::{bail, error};
use crate::process::{Origin, PerProcess};
use crate::profiler::{self, Flush};
use crate::settings::BackendChoice;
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
        start(&BackendChoice::default());
        Ok(Self(Origin::here()))
    }

    /// As [`Self::start`], but no driver is loaded except for the backends in a list such as
    /// `"cuda,host"` or `"-hip"`. A later start adds those that it wants.
    pub fn start_backends(list: &str) -> Result<Self> {
        start_backends(list).map(|()| Self(Origin::here()))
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
        let (name, reason) = (name.into(), String::new());
        register(Offer {
            name,
            devices,
            reason,
        })
    }

    /// Adds a backend that has no device, to say why.
    pub fn register_absent(&self, name: &str, reason: &str) -> Result<()> {
        let (name, devices, reason) = (name.into(), Devices::new(), reason.into());
        register(Offer {
            name,
            devices,
            reason,
        })
    }

    /// The device and the block that hold `address`: one that is in use, pinned memory, or one that
    /// the program has from the driver.
    pub fn find_block(&self, address: Address) -> Result<(Device, BlockInfo)> {
        find_block(address)
    }

    /// Registers the backend that a shared library offers through `offload_backend_table`.
    ///
    /// # Safety
    ///
    /// The library's code runs, and keeps the contract of `offload_backend_t`.
    pub unsafe fn register_library(&self, path: &std::path::Path) -> Result<()> {
        // SAFETY: passed on to the caller.
        register(unsafe { crate::backend::foreign::from_library(path) }?)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.0.is_here() {
            let _ = stop();
        }
    }
}

pub fn start(wanted: &BackendChoice) {
    profiler::set_collector(&(collect as _));
    let mut found = Sources::default();
    loop {
        let mut state = STATE.get().lock();
        let Some(source) = state.inventory.sources.next_missing(&found, wanted) else {
            state.inventory.add(&mut found);
            state.starts += 1;
            break;
        };
        drop(state);
        // Looking takes the loader, so no thread waits for another's: each looks, and one wins.
        found.look_at(source);
    }
    if found.devices().next().is_some() {
        destroy(found.devices());
    }
}

pub fn start_backends(list: &str) -> Result<()> {
    let Some(wanted) = BackendChoice::parse(list) else {
        bail!(
            InvalidArgument,
            "{list:?} is not a list such as cuda,host or -hip"
        );
    };
    start(&wanted);
    match with_inventory(|inventory| wanted.picked.iter().find(|name| !inventory.has(name)))? {
        Some(name) => stop().and(Err(error!(NotFound, "there is no backend called {name}"))),
        None => Ok(()),
    }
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
    with_inventory(|inventory| inventory.backends().cloned().collect())
}

pub fn find_block(address: Address) -> Result<(Device, BlockInfo)> {
    Device::find_block(&devices()?, address)
}

pub fn register(offer: Offer) -> Result<()> {
    with_inventory(|_| ())?;
    let backend = discovery::admit_offer(offer)?;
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
