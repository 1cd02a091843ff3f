//! OpenMP's device constructs, from their clauses to a device's work.

use std::cell::Cell;
use std::ffi::CStr;
use std::fmt;

use anyhow::Result;
use offload_sys::ffi::{OFFLOAD_CONSTRUCT_NOWAIT, OFFLOAD_CONSTRUCT_TARGET};

use crate::annotation::Annotation;
use crate::cancellation::Uncancellable;
use crate::compiler::{Clauses, KernelArguments, Site};
use crate::device::Device;
use crate::diagnostics::terminate;
use crate::info::{self, Topic, info};
use crate::mapping::{self, List, Purpose};
use crate::offload::profiler;
use crate::queue::Queue;
use crate::{libomp, library, runtime};

/// In the order of `OFFLOAD_CONSTRUCT_*`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Target,
    /// Also the start of `target data`.
    EnterData,
    /// Also the end of `target data`.
    ExitData,
    Update,
}

/// The names of ranges: by kind, and then again with `nowait`.
pub const NAMES: [[&CStr; 4]; 2] = [
    [
        c"target",
        c"target enter data",
        c"target exit data",
        c"target update",
    ],
    [
        c"target nowait",
        c"target enter data nowait",
        c"target exit data nowait",
        c"target update nowait",
    ],
];

#[derive(Clone, Copy)]
pub struct Construct {
    pub kind: Kind,
    pub is_nowait: bool,
    pub site: Site,
    /// The return address of the program's call.
    pub caller: usize,
    /// The value of the `device` clause.
    pub device: i64,
}

/// A construct that has started.
pub struct Running {
    construct: Construct,
    list: Box<List>,
    queue: Queue,
}

thread_local!(static SPARE_LIST: Cell<Option<Box<List>>> = const { Cell::new(None) });

impl Construct {
    /// Runs a `target` region. False if the program is to run its host version instead.
    #[inline]
    pub fn run_region(
        self,
        kernel_address: usize,
        has_teams: bool,
        arguments: &KernelArguments,
    ) -> bool {
        let region = arguments.read(has_teams);
        let region = region.unwrap_or_else(|error| self.fail(error));
        let construct = Self {
            is_nowait: region.is_nowait,
            ..self
        };
        construct.run(
            region.request.teams[0],
            |Running { queue, list, .. }| {
                let kernel = queue.device.kernel(kernel_address)?;
                construct.describe(queue, &region.clauses);
                list.read(Purpose::Region, &region.clauses)?;
                mapping::enter(queue, list)?;
                let (number, name) = (queue.device.number, || library::kernel_name(kernel_address));
                info!(Launches, number, "launching {}{}", name(), self.site);
                let launched = kernel.launch(queue, &region, list.kernel_arguments());
                launched.map_err(|error| abandon(queue, list, error))
            },
        )
    }

    /// Runs any of the other constructs.
    pub fn move_data(self, clauses: &Clauses) {
        self.run(0, |Running { queue, list, .. }| {
            self.describe(queue, clauses);
            match self.kind {
                Kind::Update => mapping::update(queue, clauses),
                Kind::ExitData => {
                    list.read(Purpose::Exit, clauses)?;
                    mapping::exit(queue, list)
                }
                Kind::EnterData | Kind::Target => {
                    list.read(Purpose::Enter, clauses)?;
                    mapping::enter(queue, list)?;
                    list.return_addresses(clauses);
                    Ok(())
                }
            }
        });
    }

    /// Starts the construct and sees to its end, unless its device is the host. Any failure ends
    /// the program.
    #[inline]
    fn run(self, teams: u32, start: impl FnOnce(&mut Running) -> Result<()>) -> bool {
        // The library does this for each driver call, which costs little once it is done here.
        let _uncancellable = Uncancellable::begin();
        let device = runtime::device_of_construct(self.device);
        let Some(device) = device.unwrap_or_else(|error| self.fail(error)) else {
            return false;
        };
        // OMPT tools expect a construct to end on the thread that it began on.
        let may_move = self.is_nowait && device.gpu.is_some() && !offload_ompt::has_tool();
        let annotation =
            profiler::is_anybody_listening().then(|| self.annotation(device, teams, may_move));
        let mut running = Running {
            construct: self,
            list: SPARE_LIST
                .try_with(Cell::take)
                .ok()
                .flatten()
                .unwrap_or_default(),
            queue: Queue::new(device, self.site, annotation),
        };
        let started = start(&mut running);
        if may_move
            && started.is_ok()
            && running.queue.is_busy()
            && let Some(handle) = libomp::handle_of_task()
        {
            running.queue.suspend();
            // SAFETY: the task is running on this thread, and libomp gives the handle to `resume`.
            unsafe { handle.write(Box::into_raw(Box::new(running)).cast()) };
            return true;
        }
        let outcome = started.and_then(|()| running.finish());
        running.end(outcome);
        true
    }

    fn annotation(&self, device: &Device, teams: u32, may_move: bool) -> Box<Annotation> {
        let nowait = OFFLOAD_CONSTRUCT_NOWAIT * u32::from(self.is_nowait);
        let construct = (OFFLOAD_CONSTRUCT_TARGET + self.kind as u32) | nowait;
        Annotation::of_construct(
            device,
            self.site,
            self.caller,
            (construct, self.name()),
            teams,
            may_move,
        )
    }

    fn name(&self) -> &'static CStr {
        NAMES[usize::from(self.is_nowait)][self.kind as usize]
    }

    #[inline]
    fn describe(&self, queue: &Queue, clauses: &Clauses) {
        if Topic::ListItems.is_wanted() {
            let items = clauses.components();
            let items = items.map(|item| format!("\n  {}: {item}", item.map_type));
            let items = String::from_iter(items);
            info::print(queue.device.number, format_args!("{self}{items}"));
        }
    }

    #[cold]
    fn fail(&self, error: anyhow::Error) -> ! {
        let hint = match self.site.file() {
            Some(_) => "",
            None => " (with -g this would name its line and data)",
        };
        terminate(error.context(format!("{self}{hint}")))
    }
}

impl Running {
    /// Ends a `nowait` construct if its work is over, and otherwise gives it back.
    ///
    /// Its copies back are queued only now. A driver may hold the thread in a copy to ordinary host
    /// memory until the kernel before it is over.
    pub fn resume(mut self: Box<Self>) -> Option<Box<Self>> {
        let polled = self
            .queue
            .device
            .make_current()
            .and_then(|()| self.queue.poll());
        let outcome = match polled {
            Ok(false) => {
                // libomp asks again at once, from each of its helper threads.
                std::thread::yield_now();
                return Some(self);
            }
            Ok(true) => self.finish(),
            Err(error) => Err(self.abandon(error)),
        };
        self.end(outcome);
        None
    }

    /// Waits for the work, and releases what a region has mapped.
    #[inline(always)]
    fn finish(&mut self) -> Result<()> {
        if self.construct.kind != Kind::Target {
            return self.queue.wait();
        }
        if self.queue.is_busy() {
            let copied = mapping::copy_back_early(&mut self.queue, &mut self.list);
            let waited = copied.and_then(|()| self.queue.wait());
            waited.map_err(|error| self.abandon(error))?;
        }
        mapping::exit(&mut self.queue, &mut self.list)
    }

    fn abandon(&mut self, error: anyhow::Error) -> anyhow::Error {
        match self.construct.kind {
            Kind::Target => abandon(&mut self.queue, &mut self.list, error),
            _ => error,
        }
    }

    #[inline(always)]
    fn end(self, outcome: Result<()>) {
        let Self {
            construct,
            list,
            queue,
        } = self;
        let device = queue.device;
        drop(queue);
        if Topic::Table.is_wanted() {
            device.table.print(device.number, construct.site);
        }
        if let Err(error) = outcome {
            drop(list);
            construct.fail(device.explain(error));
        }
        let _ = SPARE_LIST.try_with(|spare| spare.set(Some(list)));
    }
}

/// Releases what a failed region has mapped. Only its first error is worth reporting.
#[cold]
fn abandon(queue: &mut Queue, list: &mut List, error: anyhow::Error) -> anyhow::Error {
    list.discard_results();
    let _ = queue.wait();
    let _ = mapping::exit(queue, list);
    error
}

impl fmt::Display for Construct {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.name().to_string_lossy(), self.site)
    }
}
