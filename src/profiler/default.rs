//! The profilers that are attached unasked, once, when the library is first used.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::Ordering::Acquire;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::foreign::{self, Factory};
use super::registry::{self, SUMMARY, UNRESOLVED};
use super::{Flush, Profiler, ProfilerHandle};
use crate::error::{bail, error};
use crate::lockfree::sync::{Mutex, global, per_thread, poll_until};
use crate::process::{self, PerProcess};
use crate::{Result, settings};

const LIBRARIES: &CStr = c"OFFLOAD_PROFILER";

type Maker = Box<dyn FnOnce() -> Option<Box<dyn Profiler>> + Send>;

#[derive(Default)]
struct Defaults {
    is_claimed: bool,
    registered: Option<Maker>,
    attached: Vec<ProfilerHandle>,
}

global! { static DEFAULTS: PerProcess<Mutex<Defaults>> = PerProcess::new(); }
per_thread! { static IS_RESOLVING: Cell<bool> = Cell::new(false); }

/// Registers what makes the default profiler, in place of the program's weak hook.
///
/// It fails once the default has been resolved, which the first use of a profiler call or of a
/// device does.
pub fn set_default(
    make: impl FnOnce() -> Option<Box<dyn Profiler>> + Send + 'static,
) -> Result<()> {
    let mut defaults = DEFAULTS.get().lock();
    if defaults.is_claimed {
        bail!(Duplicate, "the default profiler has been resolved already");
    } else if defaults.registered.is_some() {
        bail!(Duplicate, "a default profiler is registered already");
    }
    defaults.registered = Some(Box::new(make));
    Ok(())
}

/// Returns once the default profilers are attached, unless called from one of their factories.
pub fn resolve() {
    let is_resolved = || SUMMARY.wanted.load(Acquire) != UNRESOLVED;
    if is_resolved() || IS_RESOLVING.with(|flag| flag.replace(true)) {
        return;
    }
    // Before the claim: a thread that holds the loader's lock must not wait for one that needs it.
    let named = named_factories();
    let mut defaults = DEFAULTS.get().lock();
    let registered = defaults.registered.take();
    let is_first = !std::mem::replace(&mut defaults.is_claimed, true);
    drop(defaults);
    if is_first {
        registry::forget_all_in_forked_children();
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            attach_all(registered, named);
        }));
        registry::lock().mark_resolved();
    }
    poll_until(is_resolved);
    IS_RESOLVING.with(|flag| flag.set(false));
}

fn attach_all(registered: Option<Maker>, named: Vec<Result<Factory>>) {
    // It takes the first seat for good, and hears of what the factories do.
    if let Some(recorder) = super::trace::from_settings() {
        let _ = registry::attach(recorder);
    }
    let mut factories = Vec::from_iter(weak_factory().filter(|_| registered.is_none()));
    for factory in named {
        match factory {
            // A library may be named twice, or be preloaded as well.
            Ok(factory)
                if factories
                    .iter()
                    .any(|&known| ptr::fn_addr_eq(known, factory)) => {}
            Ok(factory) => factories.push(factory),
            Err(error) => settings::warn(LIBRARIES, error),
        }
    }
    // SAFETY: the program, or a library that the user named, defines each as the header says.
    let made = factories
        .into_iter()
        .map(|factory| unsafe { foreign::make_or_warn(factory) });
    for profiler in registered
        .map(|make| make())
        .into_iter()
        .chain(made)
        .flatten()
    {
        if let Err(error) = attach_until_exit(profiler) {
            settings::warn(LIBRARIES, error);
        }
    }
}

fn attach_until_exit(profiler: Box<dyn Profiler>) -> Result<()> {
    // Registered after the factory has run, so that it runs before the destructors of whatever
    // the profiler has constructed.
    extern "C" fn detach_one() {
        let _ = std::panic::catch_unwind(|| {
            let Some(profiler) = DEFAULTS.get().lock().attached.pop() else {
                return;
            };
            super::collect(Flush::AtExit);
            let _ = profiler.detach_now();
        });
    }
    let profiler = registry::attach(profiler)?;
    DEFAULTS.get().lock().attached.push(profiler);
    process::at_exit(detach_one);
    Ok(())
}

fn weak_factory() -> Option<Factory> {
    unsafe extern "C" {
        /// In weak_hook.c, since stable Rust has no weak references.
        safe fn offload_weak_default_profiler() -> Option<Factory>;
    }
    offload_weak_default_profiler()
}

fn named_factories() -> Vec<Result<Factory>> {
    let list = settings::variable(LIBRARIES).unwrap_or_default();
    let paths = std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty());
    let open = |path: std::path::PathBuf| {
        // SAFETY: the user asked for this library to be run in the process.
        let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
        let library =
            library.map_err(|cause| error!(NotFound, "{}", crate::error::cause(&cause)))?;
        // SAFETY: the header gives the symbol this type.
        let factory = unsafe { library.get::<Factory>(c"offload_default_profiler") }.map(|f| *f);
        // Its callbacks may run until the process ends.
        library.into_raw();
        let path = path.display();
        factory.map_err(|_| error!(NotFound, "{path} does not define offload_default_profiler"))
    };
    paths.map(open).collect()
}
