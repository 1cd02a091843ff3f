//! OpenMP's device constructs, from their items to a device's work.

use std::ffi::CStr;
use std::fmt;

use anyhow::Result;
use offload_mapping::{Item, MapKind, Memory, Reentered, Role};
use offload_support::process::uncancellable;
use offload_support::span::Span;
use offload_sys::ffi::*;
use offload_sys::profiler;
use smallvec::SmallVec;

use crate::annotation::{Annotation, Outline};
use crate::device::{Device, Kernel};
use crate::diagnostics::{say, terminate};
use crate::dialect::Version;
use crate::gpu::Request;
use crate::hardware::{DriverEnded, InUse};
use crate::info::{self, Topic};
use crate::label::Label;
use crate::listeners::Listeners;
use crate::queue::{Queue, Sequel};
use crate::workspace::{Argument, Items, Workspace};
use crate::{devices, exit, libomp, library, sanitizer};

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
pub struct Region {
    /// The host address that stands for the kernel.
    pub kernel: usize,
    pub version: Version,
    pub request: Request,
}

/// A construct that has started.
pub struct Running {
    construct: Construct,
    device: &'static Device,
    listeners: Listeners,
    workspace: Box<Workspace>,
    queue: Queue,
}

impl Construct {
    /// Runs a `target` region. False if the program is to run its host version instead.
    #[inline(always)]
    pub fn run_region(mut self, region: &Region, clauses: &impl Clauses) -> bool {
        self.on_device(clauses, |construct, device| {
            let mut workspace = Workspace::take();
            let Workspace {
                items,
                environment,
                kernels,
            } = &mut *workspace;
            let (kernel, site) = kernels.get(device, region.kernel, construct.label)?;
            construct.label = construct.label.moved_to(*site);
            let may_move = construct.may_move(device) && !kernel.shares_variables;
            let (mut queue, listeners) =
                construct.begin(device, Sequel::Kernel, region.request.teams[0], may_move);
            construct.read(device, clauses, items)?;
            let launch = Launch {
                construct,
                device,
                kernel,
                region,
                listeners: &listeners,
            };
            launch.run(&mut queue, items, environment)?;
            Running {
                construct: *construct,
                device,
                listeners,
                workspace,
                queue,
            }
            .go_on(may_move)
        })
    }

    /// Runs any of the other constructs.
    pub fn move_data(mut self, clauses: &impl Clauses) {
        self.on_device(clauses, |construct, device| {
            let (mut workspace, may_move) = (Workspace::take(), construct.may_move(device));
            let sequel = if may_move {
                Sequel::OtherWork
            } else {
                Sequel::Wait
            };
            let ((mut queue, listeners), items) = (
                construct.begin(device, sequel, 0, may_move),
                &mut workspace.items,
            );
            construct.read(device, clauses, items)?;
            let (table, list) = (&device.table, &mut items.list);
            let moved = match construct.kind {
                Kind::Update => table.update(list, &mut queue, &listeners),
                Kind::ExitData => table.exit(list, &mut queue, &listeners),
                Kind::EnterData | Kind::Target => {
                    (table.enter(list, &mut queue, &listeners)).map(|()| clauses.answer(items))
                }
            };
            moved?;
            Running {
                construct: *construct,
                device,
                listeners,
                workspace,
                queue,
            }
            .go_on(may_move)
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
                let outcome = devices::of_construct(self.device).and_then(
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
    /// expect a construct to end on the thread that it began on.
    #[inline(always)]
    fn may_move(&self, device: &Device) -> bool {
        self.is_nowait && device.gpu.is_some() && !offload_ompt::has_tool() && libomp::polls_tasks()
    }

    #[inline(always)]
    fn begin(
        &self,
        device: &'static Device,
        sequel: Sequel,
        teams: u32,
        may_move: bool,
    ) -> (Queue, Listeners) {
        let annotation = profiler::is_anybody_listening().then(|| {
            let construct =
                self.kind as u32 | (OFFLOAD_CONSTRUCT_NOWAIT * u32::from(self.is_nowait));
            let outline = Outline {
                construct,
                name: self.name(),
                teams,
                may_move,
            };
            Annotation::of_construct(&device.hardware, self.label, self.caller, outline)
        });
        let range = (annotation.as_ref().filter(|_| offload_ompt::has_tool()))
            .map_or(0, |own| own.range_id());
        (
            device.queue(sequel, annotation),
            Listeners {
                device: device.number(),
                range,
                caller: self.caller,
            },
        )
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

/// The first half of a region.
struct Launch<'a> {
    construct: &'a Construct,
    device: &'static Device,
    kernel: &'a Kernel,
    region: &'a Region,
    listeners: &'a Listeners,
}

impl Launch<'_> {
    /// Maps the items and launches the kernel. A failure leaves nothing mapped.
    #[inline(always)]
    fn run(&self, queue: &mut Queue, items: &mut Items, words: &mut [usize; 2]) -> Result<()> {
        let Self {
            device,
            kernel,
            region,
            ..
        } = *self;
        let convention = kernel
            .dialect
            .convention(region.version, device.gpu.is_some())?;
        let (geometry, environment) = match device.gpu.as_ref().zip(kernel.profile.as_ref()) {
            Some((gpu, profile)) => (
                Some(gpu.geometry(profile, &region.request)?),
                self.environment(profile.reduction_buffer_size(), queue, items, words)?,
            ),
            None => (None, Argument::Literal(0)),
        };
        device.table.enter(&mut items.list, queue, self.listeners)?;
        Topic::Launches.tell(device.number(), || {
            format!(
                "launching {}{}",
                kernel.name.to_string_lossy(),
                self.construct.label.at_place()
            )
        });
        let mut values = SmallVec::<[usize; 16]>::new();
        values.push(items.value(environment));
        values.extend(
            items
                .arguments
                .iter()
                .map(|&argument| items.value(argument)),
        );
        let pointers =
            SmallVec::<[*const usize; 16]>::from_iter(values.iter().map(std::ptr::from_ref));
        if sanitizer::is_on() {
            sanitizer::enter_region(&self.construct.label, &values, &pointers);
        }
        let launch = |queue: &mut Queue| {
            if let Some(league) = kernel.league {
                return league.pass(&region.request, &values[1..], |pointers| {
                    // SAFETY: the clauses have listed these values for this kernel.
                    convention.pass(pointers, |arguments| unsafe {
                        queue.launch(kernel.handle, None, arguments)
                    })
                });
            }
            if let Some(profile) = &kernel.profile
                && let Some(attendance) = profile.attend()?
            {
                queue.hold_until_wait(attendance)?;
            }
            // SAFETY: the clauses have listed these values for this kernel.
            convention.pass(&pointers, |arguments| unsafe {
                queue.launch(kernel.handle, geometry.as_ref(), arguments)
            })
        };
        let launched = match kernel.shares_variables {
            true => self.in_turn(queue, launch),
            false => launch(queue),
        };
        let launched = match geometry {
            Some(_) => launched.and_then(|()| items.list.prefetch(queue)),
            None => launched,
        };
        launched.map_err(|error| abandon(device, queue, items, self.listeners, error))
    }

    /// The first argument of a GPU's kernel. Only a reduction across teams reads it, and finds there
    /// two counters of zero and the address of a buffer.
    #[inline(never)]
    fn environment(
        &self,
        buffer_size: Option<usize>,
        queue: &mut Queue,
        items: &mut Items,
        words: &mut [usize; 2],
    ) -> Result<Argument> {
        const UNUSED: usize = usize::MAX;
        let Some(buffer_size) = buffer_size else {
            return Ok(Argument::Literal(UNUSED));
        };
        *words = [0, queue.scratch(buffer_size)?];
        let (data, label) = (
            Span::of(words),
            self.construct.label.named(Default::default()),
        );
        let item = Item {
            data,
            base: data.start,
            kind: MapKind::TO,
            role: Role::Private,
            label,
        };
        // SAFETY: the words lie in the construct's workspace.
        Ok(Argument::Item(unsafe { items.list.push(item) }))
    }

    #[inline(never)]
    fn in_turn(
        &self,
        queue: &mut Queue,
        launch: impl FnOnce(&mut Queue) -> Result<()>,
    ) -> Result<()> {
        // A variable's home may have been among the copies so far.
        queue.wait()?;
        let turn = self.device.take_turn(self.kernel)?;
        launch(queue)?;
        queue.wait()?;
        turn.merge()
    }
}

impl Running {
    /// Ends the construct, or leaves a `nowait` one for libomp to poll.
    #[inline(always)]
    fn go_on(mut self, may_move: bool) -> Result<()> {
        if may_move
            && self.queue.is_busy()
            && let Some(handle) = libomp::handle_of_task()
        {
            self.queue.suspend().map_err(|error| self.abandon(error))?;
            // SAFETY: the task is running on this thread, and libomp gives the handle to `resume`.
            unsafe { handle.write(Box::into_raw(Box::new(self)).cast()) };
            return Ok(());
        }
        self.finish()
    }

    /// Ends a `nowait` construct if its work is over, and otherwise gives it back.
    pub fn resume(mut self: Box<Self>) -> Option<Box<Self>> {
        let construct = self.construct;
        uncancellable(|| {
            let in_use: Result<Option<InUse>> = self.device.hardware.enter();
            let outcome = match in_use.as_ref().map(|_| self.queue.poll()) {
                Ok(Ok(false)) => {
                    // libomp asks again at once, from each of its helper threads.
                    std::thread::yield_now();
                    return Some(self);
                }
                Ok(Ok(true)) => self.finish(),
                Ok(Err(error)) => Err(self.abandon(error)),
                Err(error) if error.is::<DriverEnded>() => {
                    std::mem::forget(self);
                    return None;
                }
                Err(_) => in_use.map(drop).map_err(|error| self.abandon(error)),
            };
            outcome.unwrap_or_else(|error| construct.fail(error, true));
            None
        })
    }

    /// Waits for the work, and releases what a region has mapped.
    #[inline(always)]
    fn finish(mut self) -> Result<()> {
        let is_region = self.construct.kind == Kind::Target;
        // A tool has heard of a region's items at its start.
        self.listeners.range = 0;
        if self.queue.is_busy() {
            let (table, list) = (&self.device.table, &mut self.workspace.items.list);
            let copied =
                is_region.then(|| table.exit_early(list, &mut self.queue, &self.listeners));
            let waited = copied.transpose().and_then(|_| self.queue.wait());
            waited.map_err(|error| self.abandon(error))?;
        }
        let Self {
            construct,
            device,
            listeners,
            mut workspace,
            mut queue,
        } = self;
        if is_region {
            (device
                .table
                .exit(&mut workspace.items.list, &mut queue, &listeners))?;
        }
        drop(queue);
        workspace.put_back();
        if Topic::Table.is_wanted() {
            info::print_table(device.number(), &device.table.summaries(), construct.label);
        }
        Ok(())
    }

    #[cold]
    fn abandon(&mut self, error: anyhow::Error) -> anyhow::Error {
        let Self {
            device,
            listeners,
            workspace,
            queue,
            ..
        } = self;
        match self.construct.kind {
            Kind::Target => abandon(device, queue, &mut workspace.items, listeners, error),
            _ => error,
        }
    }
}

/// Releases what a failed region has mapped. Only its first error is worth reporting.
#[cold]
fn abandon(
    device: &Device,
    queue: &mut Queue,
    items: &mut Items,
    listeners: &Listeners,
    error: anyhow::Error,
) -> anyhow::Error {
    items.list.discard_results();
    let _ = queue.wait();
    let _ = device.table.exit(
        &mut items.list,
        queue,
        &Listeners {
            range: 0,
            ..*listeners
        },
    );
    error
}
