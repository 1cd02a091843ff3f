//! Modules: images that are loaded on a device.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::call::{self, Stage};
use super::context::Context;
use super::driver::OwnedModule;
use super::kernel::Kernel;
use super::progress::Mark;
use crate::Result;
use crate::backend::Address;
use crate::binary::Loaded;
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Table};
use crate::profiler::{self, KeptRecord, Kind};
use crate::sync::{Mutex, global};

global! { static MODULES: Table<ModuleState, false> = Table::new(HandleKind::Module); }

/// The loaded images of a binary, from [`Device::load`](super::Device::load).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Module(pub(crate) Handle);

struct ModuleState {
    owned: Loaded<OwnedModule>,
    kernels: Mutex<FxHashMap<CString, Kernel>>,
    context: Arc<Context>,
}

impl Module {
    pub(super) fn create(context: &Arc<Context>, owned: Loaded<OwnedModule>) -> Result<Self> {
        let (kernels, owner) = (Mutex::default(), context.clone());
        let handle = MODULES.insert(ModuleState {
            owned,
            kernels,
            context: owner,
        })?;
        context.modules.add(handle);
        Ok(Self(handle))
    }

    pub(super) fn inherit(self, context: &Arc<Context>) -> Result<Self> {
        if MODULES
            .pin(self.0)
            .is_ok_and(|own| Arc::ptr_eq(&own.context, context))
        {
            return Ok(self);
        }
        let is_host = |context: &Context| context.info.properties.backend == "host";
        let owned = MODULES.inherited(self.0, |parents| {
            let is_possible = is_host(&parents.context) && is_host(context);
            is_possible.then(|| parents.owned.map(|unit| unit.inherited_by(&context.driver)))
        });
        match owned {
            Some(Some(owned)) => Self::create(context, owned),
            Some(None) => bail!(Unsupported, "only the host's modules survive a fork"),
            None => bail!(InvalidHandle, "the module is not one of a parent process"),
        }
    }

    /// Waits for the device's queued work, and unloads the module. Its kernels go with it.
    pub fn unload(self) -> Result<()> {
        MODULES.pin(self.0)?;
        call::refuse_in_host_function()?;
        call::enter(|| self.destroy())
    }

    pub(super) fn destroy(self) -> Result<()> {
        let removed = MODULES.remove(self.0)?;
        removed.get().context.modules.remove(self.0);
        call::defer(Stage::Objects, move || {
            let ModuleState {
                owned,
                kernels,
                context,
            } = removed.take();
            let (mut record, driver) = (context.record(Kind::Unload), context.driver.clone());
            record.address = self.0.0 as usize;
            profiler::begin(&mut record);
            let kernels = std::mem::take(&mut *kernels.lock());
            if let Err(error) = kernels.into_values().try_for_each(Kernel::destroy) {
                // A kernel can still be launched, so its image must stay.
                std::mem::forget(owned);
                record.failure = Some(error.status());
                return profiler::end(&mut record);
            }
            context.busy.fence().iter().for_each(Mark::wait);
            // The last stop must not wait for the loader, whose lock it may hold.
            drop(context);
            match driver.quirks.uses_system_loader {
                true => {
                    let record = KeptRecord::new(&record);
                    call::defer(Stage::Loader, move || {
                        call::enter_loader(|| drop(owned));
                        profiler::end(&mut record.get());
                    });
                }
                false => {
                    drop(owned);
                    profiler::end(&mut record);
                }
            }
        });
        Ok(())
    }

    /// The kernel with this name, as it stands in the image.
    pub fn kernel(self, name: &CStr) -> Result<Kernel> {
        call::enter(|| {
            let module = MODULES.pin(self.0)?;
            if let Some(&kernel) = module.kernels.lock().get(name) {
                return Ok(kernel);
            }
            let cache = &module.context.cache;
            let found = module
                .owned
                .find(|unit| cache.retrying(|| unit.kernel(name)));
            let found =
                found.map_err(|error| error.context(format_args!("finding kernel {name:?}")))?;
            let mut kernels = module.kernels.lock();
            let raced = kernels.get(name).copied();
            let kernel = raced.map_or_else(|| Kernel::create(&module.context, name, found), Ok)?;
            kernels.insert(name.into(), kernel);
            Ok(kernel)
        })
    }

    /// The device address and size of the variable with this name.
    pub fn global(self, name: &CStr) -> Result<(Address, usize)> {
        call::enter(|| {
            let module = MODULES.pin(self.0)?;
            let cache = &module.context.cache;
            match module
                .owned
                .find(|unit| cache.retrying(|| unit.global(name)))
            {
                Ok((0, _)) => bail!(NotFound, "global {name:?} has no address"),
                found => {
                    found.map_err(|error| error.context(format_args!("finding global {name:?}")))
                }
            }
        })
    }
}
