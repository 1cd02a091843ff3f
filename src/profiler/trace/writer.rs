//! Empties the buffers into the file, merged by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::buffers::Buffers;
use super::entry::Texts;
use super::events::Events;
use super::file::TraceFile;
use crate::profiler::now;

/// How much of the buffers a round writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Entries from before the round began. A later one could depend on an entry that the round
    /// missed, as a free does on its allocation.
    Settled,
    Everything,
    /// Everything, and the mark of an orderly exit.
    Exit,
}

pub struct Writer {
    events: Events,
    dropped: u64,
}

impl Writer {
    pub fn new(file: TraceFile, pid: u32) -> Self {
        let events = Events::new(file, pid);
        Self { events, dropped: 0 }
    }

    pub fn write(&mut self, buffers: &Buffers, dropped: u64, reach: Reach) {
        let (began, mut parts, looked) = (now(), buffers.unread(), now());
        let is_due = |order: &u64| reach != Reach::Settled || !(began..=looked).contains(order);
        for (thread, name) in buffers.take_thread_names() {
            self.events.name_thread(thread, name);
        }

        let mut firsts = BinaryHeap::new();
        for (index, part) in parts.iter().enumerate() {
            match part.first().map(|entry| entry.order()).filter(is_due) {
                Some(order) => firsts.push(Reverse((order, index))),
                None => buffers.mark_read(part),
            }
        }
        let mut texts = Texts::default();
        while let Some(mut first) = firsts.peek_mut() {
            let part = &mut parts[first.0.1];
            if let Some(entry) = part.first() {
                part.skip(entry);
                if let Some(record) = entry.load(&mut texts) {
                    self.events.add(&record, &texts);
                }
            }
            match part.first().map(|entry| entry.order()).filter(is_due) {
                Some(order) => first.0.0 = order,
                None => {
                    buffers.mark_read(part);
                    PeekMut::pop(first);
                }
            }
        }

        if dropped > self.dropped {
            self.dropped = dropped;
            self.events.add_dropped(dropped, began);
        }
        match reach {
            Reach::Exit => self.events.add_exit(began),
            Reach::Settled | Reach::Everything => self.events.commit(),
        }
    }
}
