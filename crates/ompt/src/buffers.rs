//! The buffers that a tool lends for trace records.
//!
//! The tool's buffer callbacks run one at a time, yet under no lock. Threads queue jobs, and a thread
//! that finds the buffers unattended takes them and serves the queue until it is empty.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offload_support::process::PerProcess;
use offload_support::sync::{Mutex, poll_within_grace};

use crate::abi::{BufferComplete, BufferRequest, TraceRecord};
use crate::exit::{BUFFER_COMPLETE, BUFFER_REQUEST, enter_tool};

pub const RECORD_SIZE: usize = size_of::<TraceRecord>();
/// With so many jobs queued, threads wait for the tool to catch up.
const BACKLOG: usize = 4096;

/// One device's trace, with one pair of buffer callbacks.
pub struct Session {
    pub device: i32,
    pub request: BufferRequest,
    pub complete: BufferComplete,
    pub is_started: AtomicBool,
    /// The tool has refused a buffer, or its device is finalised. Jobs are dropped until the next start.
    pub is_over: AtomicBool,
}

enum Job {
    Add(TraceRecord),
    GiveBack,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(&'static Session, Job)>,
    /// How many jobs were ever queued, and how many are done.
    queued: u64,
    served: u64,
    is_attended: bool,
    /// Empty while the queue is attended.
    buffers: Vec<Buffer>,
}

/// A forked child starts with none of its parent's records.
static QUEUE: PerProcess<Mutex<Queue>> = PerProcess::new();

thread_local!(static IS_SERVING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in one of the tool's buffer callbacks.
pub fn is_in_callback() -> bool {
    IS_SERVING.get()
}

impl Session {
    pub fn add(&'static self, record: TraceRecord) {
        self.submit(Job::Add(record));
    }

    /// Hands the tool the records so far. From a buffer callback, that happens once the callback has
    /// returned. False if another thread's callback did not return within the grace period.
    pub fn give_back(&'static self) -> bool {
        self.submit(Job::GiveBack)
    }

    fn submit(&'static self, job: Job) -> bool {
        let shared = QUEUE.get();
        let mut queue = shared.lock();
        let must_wait = matches!(job, Job::GiveBack) || queue.jobs.len() % BACKLOG == BACKLOG - 1;
        queue.jobs.push_back((self, job));
        queue.queued += 1;
        if queue.is_attended {
            let (ticket, mut served) = (queue.queued, queue.served);
            drop(queue);
            while must_wait && served < ticket && !is_in_callback() {
                if !poll_within_grace(|| shared.lock().served != served) {
                    return false;
                }
                served = shared.lock().served;
            }
            return true;
        }
        queue.is_attended = true;
        IS_SERVING.set(true);
        let mut buffers = std::mem::take(&mut queue.buffers);
        while let Some((session, job)) = queue.jobs.pop_front() {
            drop(queue);
            session.serve(job, &mut buffers);
            queue = shared.lock();
            queue.served += 1;
        }
        IS_SERVING.set(false);
        (queue.buffers, queue.is_attended) = (buffers, false);
        true
    }

    fn serve(&'static self, job: Job, buffers: &mut Vec<Buffer>) {
        let own = (buffers.iter()).position(|buffer| std::ptr::eq(buffer.session, self));
        let own = own.map(|place| buffers.swap_remove(place));
        let buffer = match job {
            _ if self.is_over.load(Relaxed) => return,
            Job::GiveBack => own,
            Job::Add(record) => {
                let Some(mut buffer) = own.or_else(|| self.borrow()) else {
                    return self.is_over.store(true, Relaxed);
                };
                buffer.push(record);
                if buffer.has_room() {
                    return buffers.push(buffer);
                }
                Some(buffer)
            }
        };
        buffer.into_iter().for_each(Buffer::give_back);
    }

    fn borrow(&'static self) -> Option<Buffer> {
        let (mut start, mut size) = (0, 0);
        enter_tool(BUFFER_REQUEST, || {
            (self.request)(self.device, &mut start, &mut size)
        });
        let first = start.next_multiple_of(align_of::<TraceRecord>());
        (start != 0 && size != 0).then_some(Buffer {
            session: self,
            start,
            first,
            next: first,
            end: start.saturating_add(size),
        })
    }
}

/// A cursor is a record's address, and 0 stands for no record.
struct Buffer {
    session: &'static Session,
    start: usize,
    first: usize,
    next: usize,
    end: usize,
}

impl Buffer {
    fn has_room(&self) -> bool {
        self.next + RECORD_SIZE <= self.end
    }

    fn push(&mut self, record: TraceRecord) {
        if self.has_room() {
            // SAFETY: the place is aligned, and lies within what the tool has lent.
            unsafe { (self.next as *mut TraceRecord).write(record) };
            self.next += RECORD_SIZE;
        }
    }

    fn give_back(self) {
        let (size, cursor) = match self.next == self.first {
            true => (0, 0),
            false => (self.next - self.start, self.first as u64),
        };
        let (session, is_the_tools_again) = (self.session, 1);
        enter_tool(BUFFER_COMPLETE, || {
            (session.complete)(session.device, self.start, size, cursor, is_the_tools_again)
        });
    }
}
