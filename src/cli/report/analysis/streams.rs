//! What each stream of a device did, and how much of it beside other work.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Shared;
use crate::report::limits::{LeftOut, MAX_STREAMS};
use crate::report::operation::{Kind, Operation};
use crate::report::summary::{AddUp, Stream};

/// It takes operations in the order of their starts.
#[derive(Default)]
pub struct Streams {
    pub by_number: BTreeMap<u64, Stream>,
    /// For how long two or more operations have run at once, up to `now`.
    pub overlap_ns: u64,
    now: u64,
    /// Each one's end and stream, and `overlap_ns` at its start.
    running: BinaryHeap<Reverse<(u64, u64, u64)>>,
}

impl Streams {
    pub fn add(&mut self, operation: &Operation, shared: &mut Shared) {
        let (kind, number) = (operation.kind, operation.stream);
        if !self.by_number.contains_key(&number) {
            if shared.stream_count == MAX_STREAMS {
                return shared.omissions.note(LeftOut::Streams);
            }
            shared.stream_count += 1;
        }
        let stream = self.by_number.entry(number).or_default();
        match kind {
            Kind::Synchronize => return stream.synchronize_ns.add_up(operation.ns()),
            Kind::Wait => return stream.event_wait_ns.add_up(operation.ns()),
            _ => stream.operations += 1,
        }
        let Some(ns) = operation.duration() else {
            return stream.untimed += 1;
        };
        stream.busy_ns.add_up(ns);
        stream.queue_delay_ns = operation.has_issue_time.then(|| {
            let delay = operation.start - operation.issued;
            stream.queue_delay_ns.unwrap_or(0).saturating_add(delay)
        });
        self.advance(operation.start);
        if self.running.len() < shared.room.entries {
            let end = operation.end.max(self.now);
            self.running.push(Reverse((end, number, self.overlap_ns)));
        } else {
            shared.omissions.note(LeftOut::Streams);
        }
    }

    pub fn advance(&mut self, time: u64) {
        while let Some(&Reverse((end, number, overlap_before))) = self.running.peek() {
            let until = end.min(time).max(self.now);
            if self.running.len() > 1 {
                self.overlap_ns += until - self.now;
            }
            self.now = until;
            if end > time {
                break;
            }
            self.running.pop();
            let stream = self.by_number.entry(number).or_default();
            stream.overlap_ns.add_up(self.overlap_ns - overlap_before);
        }
        self.now = self.now.max(time);
    }
}
