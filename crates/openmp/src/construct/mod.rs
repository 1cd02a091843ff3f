//! OpenMP's device constructs, from their items to a device's work.

mod ending;
mod launch;

use std::ffi::CStr;
use std::fmt;

use anyhow::Result;
use offload_mapping::Reentered;
use offload_support::process::uncancellable;
use offload_sys::ffi::*;
use offload_sys::profiler;

use crate::annotation::{Annotation, Outline};
use crate::device::Device;
use crate::diagnostics::{say, terminate};
use crate::dialect::Version;
use crate::gpu::Request;
use crate::hardware::DriverEnded;
use crate::info::Topic;
use crate::label::Label;
use crate::listeners::Listeners;
use crate::queue::{Queue, Sequel};
use crate::workspace::{Items, Workspace};
use crate::{devices, exit, libomp, library};
pub use ending::Suspended;
use launch::Launch;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Kind {
    Target = OFFLOAD_CONSTRUCT_TARGET,
    /// Also the start of `target data`.
    EnterData = OFFLOAD_CONSTRUCT_ENTER_DATA,
    /// Also the end of `target data`.
    ExitData = OFFLOAD_CONSTRUCT_EXIT_DATA,
    Update = OFFLOAD_CONSTRUCT_UPDATE,
}

#[derive(Clone, Copy)]
pub struct Construct {
    pub kind: Kind,
    pub is_nowait: bool,
    /// Its site, with the name of its first item.
    pub label: Label,
    /// The return address of the program's call.
    pub caller: usize,
    /// The value of the `device` clause.
    pub device: i64,
}

/// A construct's clauses, in the form that its compiler gave them.
///
/// # Safety
///
/// The arguments that `read` gives for a region are those of the region's kernel.
pub unsafe trait Clauses {
    /// Fills `items`, which are empty.
    fn read(&self, construct: &Construct, items: &mut Items) -> Result<()>;

    /// After entering: answers `use_device_ptr` and `use_device_addr`.
    fn answer(&self, items: &Items);

    /// Whether the construct gives the host anything.
    fn has_results(&self) -> bool;

    /// A line for each item, as the program would spell it.
    fn describe(&self, construct: &Construct) -> String;
}

/// What a `target` construct has beside its clauses.
pub trait Region {
    /// The host address that stands for the kernel.
    fn kernel(&self) -> usize;

    fn version(&self) -> Version;

    fn request(&self) -> Request;
}

impl Construct {
    /// Runs a `target` region. False if the program is to run its host version instead.
    #[inline(always)]
    pub fn run_region(&mut self, region: &impl Region, clauses: &impl Clauses) -> bool {
        self.on_device(clauses, |construct, device| {
            let mut workspace = Workspace::take(device)?;
            let Workspace {
                queue,
                items,
                environment,
                kernels,
                ..
            } = &mut *workspace;
            let known = kernels.get(device, region.kernel(), &construct.label, region.version())?;
            construct.label = construct.label.moved_to(known.site);
            let may_move = construct.may_move(device) && !known.kernel.shares_variables;
            queue.begin(Sequel::Kernel);
            let listeners =
                construct.announce(device, queue, || region.request().teams[0], may_move);
            construct.read(device, clauses, items)?;
            let launch = || Launch {
                construct,
                device,
                kernel: &known.kernel,
                convention: known.convention,
            };
            match known.is_plain {
                true => launch().run_plainly(queue, items, &listeners),
                false => launch().run(region.request(), queue, items, environment, &listeners),
            }?;
            construct.go_on(workspace, may_move)
        })
    }

    /// Runs any of the other constructs.
    pub fn move_data(&mut self, clauses: &impl Clauses) {
        self.on_device(clauses, |construct, device| {
            let (mut workspace, may_move) = (Workspace::take(device)?, construct.may_move(device));
            let Workspace { queue, items, .. } = &mut *workspace;
            queue.begin(match may_move {
                true => Sequel::OtherWork,
                false => Sequel::Wait,
            });
            let listeners = construct.announce(device, queue, || 0, may_move);
            construct.read(device, clauses, items)?;
            let (table, list) = (&device.table, &mut items.list);
            match construct.kind {
                Kind::Update => table.update(list, queue, &listeners),
                Kind::ExitData => table.exit(list, queue, &listeners),
                Kind::EnterData | Kind::Target => {
                    (table.enter(list, queue, &listeners)).map(|()| clauses.answer(items))
                }
            }?;
            construct.go_on(workspace, may_move)
        });
    }

    /// Does the construct's work, unless its device is the host. A failure ends the program.
    #[inline(always)]
    fn on_device(
        &mut self,
        clauses: &impl Clauses,
        work: impl FnOnce(&mut Self, &'static Device) -> Result<()>,
    ) -> bool {
        // The library does this for each driver call, which costs little once it is done here.
        uncancellable(
            #[inline(always)]
            || {
                let outcome = devices::of_construct(self.device, self.is_nowait).and_then(
                    #[inline(always)]
                    |device| {
                        let Some(device) = device else {
                            return Ok(false);
                        };
                        let _in_use = device.hardware.enter()?;
                        work(self, device).map(|()| true)
                    },
                );
                outcome.unwrap_or_else(|error| {
                    self.fail(error, self.kind == Kind::Target || clauses.has_results());
                    true
                })
            },
        )
    }

    /// Whether the thread may turn to other work, and another thread end the construct. OMPT tools
    /// expect a construct to end on the thread that it began on, and libomp stops polling at exit.
    #[inline(always)]
    fn may_move(&self, device: &Device) -> bool {
        self.is_nowait
            && device.gpu.is_some()
            && !offload_ompt::has_tool()
            && !exit::has_begun()
            && libomp::polls_tasks()
    }

    /// Tells profilers of the construct, if any listen.
    #[inline(always)]
    fn announce(
        &self,
        device: &'static Device,
        queue: &mut Queue,
        teams: impl FnOnce() -> u32,
        may_move: bool,
    ) -> Listeners {
        let range = match profiler::is_anybody_listening() {
            true => self.annotate(device, queue, teams(), may_move),
            false => 0,
        };
        Listeners {
            device: device.number(),
            range,
            caller: self.caller,
        }
    }

    /// Gives the id of the construct's range if a tool is to hear of its items, and otherwise 0.
    #[inline(never)]
    fn annotate(&self, device: &Device, queue: &mut Queue, teams: u32, may_move: bool) -> u64 {
        let outline = Outline {
            construct: self.kind as u32 | (OFFLOAD_CONSTRUCT_NOWAIT * u32::from(self.is_nowait)),
            name: self.name(),
            teams,
            may_move,
        };
        let annotation =
            Annotation::of_construct(&device.hardware, self.label, self.caller, outline);
        let range = annotation.range_id();
        queue.annotate_with(annotation);
        if offload_ompt::has_tool() { range } else { 0 }
    }

    #[inline(always)]
    fn read(&self, device: &Device, clauses: &impl Clauses, items: &mut Items) -> Result<()> {
        Topic::ListItems.tell(device.number(), || {
            format!("{self}{}", clauses.describe(self))
        });
        items.list.clear(library::requires_unified_memory());
        items.arguments.clear();
        clauses.read(self, items)
    }

    fn name(&self) -> &'static CStr {
        match (self.kind, self.is_nowait) {
            (Kind::Target, false) => c"target",
            (Kind::Target, true) => c"target nowait",
            (Kind::EnterData, false) => c"target enter data",
            (Kind::EnterData, true) => c"target enter data nowait",
            (Kind::ExitData, false) => c"target exit data",
            (Kind::ExitData, true) => c"target exit data nowait",
            (Kind::Update, false) => c"target update",
            (Kind::Update, true) => c"target update nowait",
        }
    }

    /// Ends the program. It returns only if the exit itself is why the construct cannot be done, and
    /// the exiting thread is not left waiting for its results: that exit keeps its own status.
    #[cold]
    pub fn fail(&self, error: anyhow::Error, has_results: bool) {
        let is_for_exit =
            exit::has_begun() && (error.is::<DriverEnded>() || error.is::<Reentered>());
        let hint = match self.label.at_place().is_empty() {
            true => " (with -g this would name its line and data)",
            false => "",
        };
        let error = error.context(format!("{self}{hint}"));
        match is_for_exit {
            true if self.is_nowait || !has_results => {}
            true if !exit::is_this_threads() => say(error),
            _ => terminate(error),
        }
    }
}

impl fmt::Display for Construct {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.name().to_string_lossy(),
            self.label.at_place()
        )
    }
}
