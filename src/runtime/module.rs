//! Modules: images that are loaded on a device.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::context::Context;
use super::owned::OwnedModule;
use super::{Address, Device, Kernel, stream};
use crate::Result;
use crate::binary::{Target, with_loadable_image};
use crate::error::bail;
use crate::lockfree::sync::{Mutex, global};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::profiler::Kind;

global! { static MODULES: Table<ModuleState, false> = Table::new(HandleKind::Module); }

/// A loaded image, from [`Device::load`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Module(pub(crate) Handle);

struct ModuleState {
    code: Arc<Code>,
    kernels: Mutex<FxHashMap<CString, Kernel>>,
}

/// A module's code, which stays loaded while any of its kernels is being launched or is queued.
pub(super) struct Code {
    owned: OwnedModule,
    pub context: Arc<Context>,
}

impl Drop for Code {
    fn drop(&mut self) {
        self.context
            .busy
            .fence()
            .iter()
            .for_each(|mark| mark.wait());
    }
}

impl Drop for ModuleState {
    fn drop(&mut self) {
        self.kernels
            .lock()
            .values()
            .for_each(|kernel| kernel.destroy());
    }
}

impl Device {
    /// Loads a bare image, or the best one from any container. `bytes` are not kept.
    ///
    /// # Safety
    ///
    /// The image is code that will run: on the host, its constructors do so at once.
    pub unsafe fn load(self, bytes: &[u8]) -> Result<Module> {
        let device = self.pin()?;
        let context = &device.open()?.context;
        let properties = &context.info.properties;
        let target = Target::new(&properties.triple, &properties.arch);
        let mut record = context.record(Kind::Load);
        record.size = bytes.len() as u64;
        Context::observe(&mut record, |record| {
            let owned = with_loadable_image(bytes, &target, |image| {
                record.size = image.len() as u64;
                // SAFETY: passed on to the caller; the headers have just been checked.
                unsafe { OwnedModule::load(&context.driver, image) }
            })?;
            let code = Arc::new(Code {
                owned,
                context: context.clone(),
            });
            let module = Module(MODULES.insert(ModuleState {
                code,
                kernels: Mutex::default(),
            })?);
            context.modules.lock().push(module);
            record.address = module.0.0 as usize;
            Ok(module)
        })
    }
}

impl Module {
    fn pin(self) -> Result<Pinned<'static, ModuleState, false>> {
        let module = MODULES.pin(self.0)?;
        module.code.context.driver.check_process()?;
        Ok(module)
    }

    /// Waits for the device's queued work, and unloads the module. Its kernels go with it.
    pub fn unload(self) -> Result<()> {
        let context = self.pin()?.code.context.clone();
        stream::refuse_in_host_function()?;
        let module = MODULES.remove(self.0)?;
        context.modules.lock().retain(|&other| other != self);
        let mut record = context.record(Kind::Unload);
        record.address = self.0.0 as usize;
        Context::observe(&mut record, |_| {
            drop(module);
            Ok(())
        })
    }

    /// The kernel with this name, as it stands in the image.
    pub fn kernel(self, name: &CStr) -> Result<Kernel> {
        let module = self.pin()?;
        let mut kernels = module.kernels.lock();
        if let Some(&kernel) = kernels.get(name) {
            return Ok(kernel);
        }
        let found = module.code.owned.kernel(name);
        let found =
            found.map_err(|error| error.context(format_args!("finding kernel {name:?}")))?;
        let kernel = Kernel::create(module.code.clone(), name, found)?;
        kernels.insert(name.into(), kernel);
        Ok(kernel)
    }

    /// The device address and size of the variable with this name.
    pub fn global(self, name: &CStr) -> Result<(Address, usize)> {
        let found = self.pin()?.code.owned.global(name);
        match found {
            Ok((0, _)) => bail!(NotFound, "global {name:?} has no address"),
            _ => found.map_err(|error| error.context(format_args!("finding global {name:?}"))),
        }
    }
}
