//! The one path of a kernel or copy, which may name a stream or not.

use std::sync::Arc;

use super::call;
use super::context::Context;
use super::flags::Flags;
use super::lease::Lease;
use super::stream::{Stream, StreamState};
use crate::Result;
use crate::backend::{Backend, RawStream};
use crate::error::{bail, error};
use crate::profiler::{self, Kind, Record, Timing};

/// Queues `operation` on `stream`. With none it is over on return: a device that works in place
/// does it on this thread, and any other on a spare stream.
#[inline(always)]
pub fn submit<'name>(
    context: &Arc<Context>,
    stream: Option<&StreamState>,
    (kind, mut flags): (Kind, Flags),
    describe: impl FnOnce(&mut Record<'name>),
    operation: impl Fn(&dyn Backend, Option<RawStream>) -> Result<()>,
) -> Result<()> {
    call::refuse_in_host_function()?;
    let (lease, spare);
    let is_streamless = stream.is_none();
    let stream = match stream {
        Some(stream) if Arc::ptr_eq(context, &stream.context) => stream,
        Some(_) => bail!(InvalidArgument, "the stream is of another device"),
        None if context.driver.quirks.runs_work_in_place => {
            let record = || {
                let mut record = context.record(kind);
                (record.timing, record.is_implicit) = (Timing::Device, flags.is_implicit);
                describe(&mut record);
                record
            };
            let run = |_: Option<&mut Record>| {
                context.call(
                    #[inline(always)]
                    |backend| operation(backend, None),
                )
            };
            return profiler::observe_if_wanted(kind, flags.is_implicit, record, run);
        }
        None => {
            let pool = context
                .spare_streams
                .get()
                .ok_or_else(|| error!(Internal, "the device has no pools"))?;
            lease = Lease::new(*pool, Stream)?;
            spare = lease.pin()?;
            flags.is_blocking = true;
            &spare
        }
    };
    let describe = |record: &mut Record<'name>| {
        record.is_streamless = is_streamless;
        describe(record);
    };
    stream.submit(
        kind,
        flags,
        describe,
        #[inline(always)]
        |backend, raw| operation(backend, Some(raw)),
    )
}
