//! The end of a construct: at once, or when libomp polls one that has `nowait`.

use anyhow::Result;
use offload_mapping::Memory;
use offload_support::process::uncancellable;

use super::{Construct, Kind};
use crate::device::Device;
use crate::hardware::DriverEnded;
use crate::info::{self, Topic};
use crate::listeners::Listeners;
use crate::queue::Queue;
use crate::workspace::{Items, Workspace};
use crate::{exit, libomp};

/// A `nowait` construct that its thread has left, for libomp to poll.
pub struct Suspended {
    construct: Construct,
    workspace: Box<Workspace>,
}

impl Construct {
    /// Ends the construct, or leaves a `nowait` one for libomp to poll.
    #[inline(always)]
    pub(super) fn go_on(&self, mut workspace: Box<Workspace>, may_move: bool) -> Result<()> {
        let device = workspace.device;
        let Workspace { queue, items, .. } = &mut *workspace;
        if may_move
            && queue.is_busy()
            && let Some(handle) = libomp::handle_of_task()
        {
            (queue.suspend()).map_err(|error| self.abandon(device, queue, items, error))?;
            let construct = *self;
            let suspended = Box::new(Suspended {
                construct,
                workspace,
            });
            // SAFETY: the task is running on this thread, and libomp gives the handle to `resume`.
            unsafe { handle.write(Box::into_raw(suspended).cast()) };
            return Ok(());
        }
        self.finish(device, queue, items)?;
        queue.end();
        workspace.put_back();
        if Topic::Table.is_wanted() {
            info::print_table(device.number(), &device.table.summaries(), self.label);
        }
        Ok(())
    }

    /// Waits for the work, and releases what a region has mapped.
    #[inline(always)]
    fn finish(&self, device: &Device, queue: &mut Queue, items: &mut Items) -> Result<()> {
        let is_region = self.kind == Kind::Target;
        if queue.is_busy() {
            let listeners = self.listeners_at_end(device);
            let copied =
                is_region.then(|| (device.table).release_early(&mut items.list, queue, &listeners));
            let waited = copied.transpose().and_then(|_| queue.wait());
            waited.map_err(|error| self.abandon(device, queue, items, error))?;
        }
        match items.list.has_entered() && is_region {
            true => (device.table).release(&mut items.list, queue, &self.listeners_at_end(device)),
            false => Ok(()),
        }
    }

    /// Releases what a failed region has mapped. Only its first error is worth reporting.
    #[cold]
    pub(super) fn abandon(
        &self,
        device: &Device,
        queue: &mut Queue,
        items: &mut Items,
        error: anyhow::Error,
    ) -> anyhow::Error {
        if self.kind == Kind::Target {
            items.list.discard_results();
            let _ = queue.wait();
            let _ = (device.table).release(&mut items.list, queue, &self.listeners_at_end(device));
        }
        error
    }

    /// A tool has heard of a region's items at its start.
    #[inline(always)]
    fn listeners_at_end(&self, device: &Device) -> Listeners {
        Listeners {
            device: device.number(),
            range: 0,
            caller: self.caller,
        }
    }
}

impl Suspended {
    /// Ends the construct if its work is over, and otherwise gives it back.
    pub fn resume(mut self: Box<Self>) -> Option<Box<Self>> {
        let (construct, device) = (self.construct, self.workspace.device);
        uncancellable(|| {
            let outcome = match (device.hardware.enter())
                .and_then(|in_use| Ok((self.workspace.queue.poll()?, in_use)))
            {
                // At exit libomp may never ask again.
                Ok((false, _)) if !exit::has_begun() => {
                    // libomp asks again at once, from each of its helper threads.
                    std::thread::yield_now();
                    return Some(self);
                }
                Ok((_, _in_use)) => construct.go_on(self.workspace, false),
                Err(error) if error.is::<DriverEnded>() => {
                    std::mem::forget(self);
                    return None;
                }
                Err(error) => Err(construct.abandon(
                    device,
                    &mut self.workspace.queue,
                    &mut self.workspace.items,
                    error,
                )),
            };
            outcome.unwrap_or_else(|error| construct.fail(error, true));
            None
        })
    }
}
