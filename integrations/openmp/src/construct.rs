//! OpenMP's device constructs, from their clauses to a device's work.

use std::fmt;

use anyhow::Result;

use crate::compiler::{Clauses, KernelArguments, Site};
use crate::diagnostics::terminate;
use crate::info::{self, Topic, info};
use crate::mapping::{self, List, Purpose};
use crate::queue::Queue;
use crate::{library, runtime};

#[derive(Clone, Copy)]
pub enum Kind {
    Target,
    /// Also the start of `target data`.
    EnterData,
    /// Also the end of `target data`.
    ExitData,
    Update,
}

pub struct Construct {
    pub kind: Kind,
    pub site: Site,
    /// The value of the `device` clause.
    pub device: i64,
}

impl Construct {
    /// Runs a `target` region. False if the program is to run its host version instead.
    #[inline]
    pub fn run_region(&self, kernel_address: usize, arguments: &KernelArguments) -> bool {
        self.on_device(|queue| {
            let (clauses, convention) = arguments.read()?;
            let kernel = queue.device.kernel(kernel_address)?;
            self.describe(queue, &clauses);
            let mut list = List::new(Purpose::Region);
            list.read(&clauses)?;
            mapping::enter(queue, &mut list)?;
            let (number, name) = (queue.device.number, || library::kernel_name(kernel_address));
            info!(Launches, number, "launching {}{}", name(), self.site);
            let launched = queue.launch(kernel, convention, list.kernel_arguments());
            if launched.is_err() {
                list.discard_results();
            }
            launched.and(mapping::exit(queue, &mut list))
        })
    }

    /// Runs any of the other constructs.
    pub fn move_data(&self, clauses: &Clauses) {
        self.on_device(|queue| {
            self.describe(queue, clauses);
            match self.kind {
                Kind::Update => mapping::update(queue, clauses),
                Kind::ExitData => {
                    let mut list = List::new(Purpose::Exit);
                    list.read(clauses)?;
                    mapping::exit(queue, &mut list)
                }
                Kind::EnterData | Kind::Target => {
                    let mut list = List::new(Purpose::Enter);
                    list.read(clauses)?;
                    mapping::enter(queue, &mut list)?;
                    list.return_addresses(clauses);
                    Ok(())
                }
            }
        });
    }

    /// Does the construct's work, unless its device is the host. Any failure ends the program.
    #[inline]
    fn on_device(&self, work: impl FnOnce(&Queue) -> Result<()>) -> bool {
        let device = runtime::device_of_construct(self.device);
        let Some(device) = device.unwrap_or_else(|error| self.fail(error)) else {
            return false;
        };
        let outcome = work(&Queue::new(device, self.site));
        if Topic::Table.is_wanted() {
            device.table.print(device.number, self.site);
        }
        outcome.unwrap_or_else(|error| self.fail(error));
        true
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

impl fmt::Display for Construct {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = match self.kind {
            Kind::Target => "target",
            Kind::EnterData => "target enter data",
            Kind::ExitData => "target exit data",
            Kind::Update => "target update",
        };
        write!(out, "{name}{}", self.site)
    }
}
