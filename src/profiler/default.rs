//! The profilers that are attached unasked, once, when the library is first used.

use std::cell::Cell;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Acquire;

use super::foreign::{self, ForeignFactory};
use super::registry::{self, SUMMARY, UNRESOLVED};
use super::{Profiler, ProfilerHandle};
use crate::error::bail;
use crate::plugin::plugin_entry;
use crate::process::{self, PerProcess, keep_mapped};
use crate::sync::{Mutex, global, holds_lock, per_thread, poll_within_grace};
use crate::{Result, settings};

const LIBRARIES: &CStr = c"OFFLOAD_PROFILER";

/// What makes a default profiler.
pub enum Factory {
    Rust(Box<dyn FnOnce() -> Option<Box<dyn Profiler>> + Send>),
    /// It keeps the contract in the header.
    Foreign(ForeignFactory),
}

#[derive(Default)]
struct Defaults {
    is_claimed: bool,
    /// The factories are taking too long, and other threads no longer wait for them.
    is_overdue: bool,
    registered: Option<Factory>,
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
    set_default_factory(Factory::Rust(Box::new(make)))
}

pub fn set_default_factory(factory: Factory) -> Result<()> {
    let code = factory.code();
    let mut defaults = DEFAULTS.get().lock();
    if defaults.is_claimed {
        bail!(Duplicate, "the default profiler has been resolved already");
    } else if defaults.registered.is_some() {
        bail!(Duplicate, "a default profiler is registered already");
    }
    defaults.registered = Some(factory);
    drop(defaults);
    code.into_iter().for_each(keep_mapped);
    Ok(())
}

impl Factory {
    fn code(&self) -> Option<usize> {
        match *self {
            Self::Rust(_) => None,
            Self::Foreign(factory) => Some(factory as usize),
        }
    }
}

/// Returns once the default profilers are attached, unless called from one of their factories.
pub fn resolve() {
    let is_resolved = || SUMMARY.wanted.load(Acquire) != UNRESOLVED;
    if is_resolved()
        || DEFAULTS.get().lock().is_overdue
        || IS_RESOLVING.with(|flag| flag.replace(true))
    {
        return;
    }
    // The loader is used only before the claim and after the end, since a thread that holds its
    // lock may be waiting below.
    let named = named_factories();
    registry::forget_all_in_forked_children();
    let mut defaults = DEFAULTS.get().lock();
    let registered = defaults.registered.take();
    let is_first = !std::mem::replace(&mut defaults.is_claimed, true);
    drop(defaults);
    if is_first {
        let code = catch_unwind(AssertUnwindSafe(|| attach_all(registered, named)));
        registry::lock().mark_resolved();
        code.into_iter().flatten().for_each(keep_mapped);
    } else if !poll_within_grace(is_resolved) {
        DEFAULTS.get().lock().is_overdue = true;
    }
    IS_RESOLVING.with(|flag| flag.set(false));
}

/// Returns the addresses of the callbacks that are now ours for good.
fn attach_all(registered: Option<Factory>, named: Vec<Result<ForeignFactory>>) -> Vec<usize> {
    unsafe extern "C" {
        /// In weak_hook.c, since stable Rust has no weak references.
        safe fn offload_weak_default_profiler() -> Option<ForeignFactory>;
    }
    // It comes first, to hear of what the factories do.
    if let Some(recorder) = super::trace::from_settings() {
        let _ = registry::attach(recorder);
    }
    let own = registered.or(offload_weak_default_profiler().map(Factory::Foreign));
    let (mut factories, mut code) = (Vec::from_iter(own), Vec::new());
    for factory in named {
        match factory.map(Factory::Foreign) {
            // A library may be named twice, or be preloaded as well.
            Ok(factory) if factories.iter().any(|known| known.code() == factory.code()) => {}
            Ok(factory) => factories.push(factory),
            Err(error) => settings::warn(LIBRARIES, error),
        }
    }
    for factory in factories {
        let made = match factory {
            Factory::Rust(make) => make(),
            // SAFETY: the program, or a library that the user named, defines it as the header says.
            Factory::Foreign(factory) => unsafe { foreign::make_or_warn(factory) }
                .inspect(|made| code.extend(made.code()))
                .map(|made| Box::new(made) as _),
        };
        if let Some(Err(error)) = made.map(attach_until_exit) {
            settings::warn(LIBRARIES, error);
        }
    }
    code
}

fn attach_until_exit(profiler: Box<dyn Profiler>) -> Result<()> {
    // Registered after the factory has run, so that it runs before the destructors of whatever
    // the profiler has constructed.
    extern "C" fn detach_one() {
        let _ = catch_unwind(|| {
            let next = (!holds_lock()).then(|| DEFAULTS.get().lock().attached.pop());
            next.flatten().map(ProfilerHandle::detach_at_exit)
        });
    }
    let profiler = registry::attach(profiler)?;
    DEFAULTS.get().lock().attached.push(profiler);
    process::at_exit(detach_one);
    Ok(())
}

fn named_factories() -> Vec<Result<ForeignFactory>> {
    let paths = settings::paths(LIBRARIES).into_iter();
    // SAFETY: the user asked for this library to be run in the process, and the header gives the
    // function this type.
    let open = |path: PathBuf| unsafe { plugin_entry(&path, c"offload_default_profiler") };
    paths.map(open).collect()
}
