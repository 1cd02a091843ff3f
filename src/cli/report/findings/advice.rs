//! What to do about a finding.
//!
//! Followed as written, advice must keep a program's results. A mapping that is hoisted stops the
//! copies of the constructs within, so such advice says how to ask for them again.
//! tests/openmp/trace/advice.sh follows each piece.

use super::Fault;
use super::causes::{Cause, Request, place_of};
use super::idle::Activity;
use crate::report::names;
use crate::report::operation::Origin;
use crate::report::sites::{Site, Sites};

/// More names than this would bury the advice, and the finding lists them all.
const MAX_NAMES: usize = 4;

pub fn on(cause: &Cause, sites: &Sites) -> String {
    use Fault::*;
    use Request::*;
    let at = lines(&cause.places);
    let names = Vec::from_iter(
        cause
            .variables
            .iter()
            .take(MAX_NAMES)
            .map(|name| names::demangled(name)),
    );
    let x = match cause.variables.len() {
        0 => "...".into(),
        1..=MAX_NAMES => names.join(", "),
        _ => names.join(", ") + ", ...",
    };
    match (cause.fault, cause.request()) {
        (DuplicateTransfer, Region | Mapping) => format!(
            "Put `target data map(to: {x})` around the loop that reaches {at}. That stops the copies \
             within, so add `target update from({x})` after each construct that copied the data back, \
             and `target update to({x})` wherever the host's bytes may differ from the device's."
        ),
        (DuplicateTransfer, Update) => format!(
            "Give `target update to({x})` at {at} an `if` clause, so that it runs the first time, and \
             then only when the host or a kernel has changed the data since."
        ),
        (DuplicateTransfer, Call) => format!(
            "Keep the data on the device, and repeat the copy at {at} only when the host or a kernel \
             has changed the data since."
        ),
        (RoundTrip, Region | Mapping) => format!(
            "Put `target data map(tofrom: {x})` around the loop that reaches {at}. That stops the \
             copies within, so add `target update from({x})` before the host uses the data there, and \
             `target update to({x})` after the host changes it."
        ),
        (RoundTrip, Update) => format!(
            "Give `target update to({x})` at {at} and the `from` before it the same `if` clause, so \
             that they run only when the host uses the data, or a kernel writes it between the two."
        ),
        (RoundTrip, Call) => format!(
            "Keep the data on the device. Make the copy at {at} and the copy back before it only when \
             the host uses the data, or a kernel writes it between the two."
        ),
        (UnchangedTransfer, _) if cause.is_partial => format!(
            "Other copies at {at} do bring results. Find the data that no kernel writes (-g or a \
             location would name it), and stop only its copy back."
        ),
        (UnchangedTransfer, Region) => format!(
            "Write `map(to: {x})` at {at}, in place of `tofrom` or of the implicit map, unless some \
             other input makes the kernel write the data."
        ),
        (UnchangedTransfer, Mapping) => format!(
            "At {at}, write `map(to: {x})` in place of `tofrom`, or `map(release: {x})` in place of \
             `from`, unless a kernel or the host may write the data while it is mapped."
        ),
        (UnchangedTransfer, Update) => format!(
            "Remove `from({x})` from the `target update` at {at}, unless a kernel or the host may \
             write the data after it is sent."
        ),
        (UnchangedTransfer, Call) => format!(
            "Drop the copy back at {at}, unless a kernel or the host may write the data after it is sent."
        ),
        (UnusedTransfer, request) => {
            let remedy = match request {
                _ if cause.is_partial => format!(
                    "Other copies at {at} are used, so keep those. Skip a copy only when no kernel \
                     runs before the data is replaced or freed"
                ),
                Region | Mapping => format!(
                    "At {at}, write `map(alloc: {x})` in place of `to`, or `map(from: {x})` in place \
                     of `tofrom`"
                ),
                Update => format!("Remove `to({x})` from the `target update` at {at}"),
                Call => format!("Drop the copy at {at}"),
            };
            format!(
                "{remedy}. If nothing else writes the data on the device, drop its copy back too. \
                 Change nothing if a library that the trace cannot see reads the data."
            )
        }
        (RepeatedAllocation, Region | Mapping) => format!(
            "Put `target data map(alloc: {x})` around the loop that reaches {at}. That stops the copies \
             within, so add `always` to each `map` clause for the data there, and write an implicit \
             map as `map(always, tofrom: {x})`."
        ),
        (RepeatedAllocation, Update | Call) => format!(
            "Move the allocation at {at} before the loop, and its free after the loop. Keep every copy \
             where it is; for a `map` clause that takes `always`."
        ),
        (SmallTransfers, Region | Mapping) => format!(
            "Put the small items of {at} into one struct, and `map` that with `tofrom` if any of them \
             comes back. Pass a scalar that the kernel only reads as `firstprivate`."
        ),
        (SmallTransfers, Update) => format!(
            "Gather what {at} would copy between two kernels into one array or struct for each \
             direction, and give that one `target update`. Leave out what the receiving side has changed."
        ),
        (SmallTransfers, Call) => format!(
            "Gather what {at} would copy between two kernels into one copy for each direction, or pass \
             scalars as arguments. Leave out what the receiving side has changed."
        ),
        (TinyKernels, Region) => format!(
            "Move the loop that reaches {at} into one `target` region. Spread only its independent \
             iterations over `teams`, and keep steps that depend on each other in order."
        ),
        (TinyKernels, _) => format!(
            "Let one launch do the work of many at {at}. Run only independent work in parallel, and \
             keep steps that depend on each other in order."
        ),
        (NoOverlap, _) => format!(
            "Where the streams share no data that is written, queue work on all of them before the \
             wait at {at}, and copy from pinned memory. Still wait before the host uses a result."
        ),
        (IdleDevice(activity), _) => on_gaps(activity, sites),
    }
}

fn on_gaps(activity: Activity, sites: &Sites) -> String {
    let can_defer = |work: Origin| {
        !work.is_nowait && matches!(Request::of(work), Request::Region | Request::Update)
    };
    match activity {
        Activity::OwnCode(earlier) if can_defer(earlier) => format!(
            "Shorten the host's part. If that part uses none of the data of the construct at {}, give \
             the construct `nowait`, and put `taskwait` after the host's part.",
            lines(&[place_of(earlier, sites)])
        ),
        Activity::Deferred(_) => "The construct may have waited for a helper thread, or the program may \
             have reached it late; the trace cannot tell which. Shorten the host's part before it. If \
             `taskwait` follows at once, remove `nowait`, so that the construct needs no other thread."
            .into(),
        _ => "Shorten the host's part. If that part and the device's next work share no data that is \
              written, queue the work first, and wait for it afterwards."
            .into(),
    }
}

fn lines(places: &[&Site]) -> String {
    let (first, last) = (places[0], places[places.len() - 1]);
    let is_one_function = (places.iter()).all(|place| {
        place.line != 0 && (&place.file, &place.function) == (&first.file, &first.function)
    });
    match places.len() {
        1 if is_one_function => format!("line {}", first.line),
        1 => "that place".into(),
        _ if is_one_function => format!("lines {} to {}", first.line, last.line),
        _ => "those places".into(),
    }
}
