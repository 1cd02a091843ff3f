//! A stream of the host backend: jobs that run one at a time, in order.
//!
//! A worker thread starts with the first job. A thread that waits for the queue runs its jobs
//! itself, so the usual launch-then-wait never crosses threads.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::job::Job;
use crate::{clock, process};

/// An idle worker looks for jobs this often, so that a busy stream pays for no wake-up call.
const NAP: Duration = Duration::from_micros(100);
/// After this many naps with no new job, it sleeps until it is woken.
const NAPS_BEFORE_SLEEP: u32 = 20;
/// Kernels expect the stack of a main thread.
const WORKER_STACK: usize = 16 << 20;

/// When a timed event was reached; 0 until then.
pub type Stamp = Arc<AtomicU64>;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    /// How many jobs have been added, and how many have ended. Both change under the lock.
    added: AtomicU64,
    ended: AtomicU64,
    job_ended: Condvar,
    job_added: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<(Job, Option<Stamp>)>,
    /// Gets the time at which the next job starts.
    opening: Option<Stamp>,
    is_running_job: bool,
    waiters: usize,
    worker: Option<JoinHandle<()>>,
    is_worker_asleep: bool,
    is_closing: bool,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Queue {
    fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The position after the last job added so far.
    pub fn end(&self) -> u64 {
        self.added.load(Acquire)
    }

    pub fn has_reached(&self, position: u64) -> bool {
        self.ended.load(Acquire) >= position
    }

    pub fn stamp_next_start(&self, stamp: Stamp) {
        self.lock().opening = Some(stamp);
    }

    /// Adds a job, and returns the position after it.
    #[inline(always)]
    pub fn push(self: &Arc<Self>, job: Job) -> u64 {
        let mut state = self.lock();
        let is_idle = state.jobs.is_empty() && !state.is_running_job;
        let (opening, position) = (state.opening.take(), self.end() + 1);
        self.added.store(position, Release);
        if is_idle && job.is_quicker_than_a_handover() {
            // It is too brief to be worth letting go of the lock.
            stamp_and_run(job, opening);
            self.ended.store(position, Release);
        } else if is_idle && job.is_awaited() {
            drop(self.run(state, job, opening));
        } else {
            self.defer(state, job, opening);
        }
        position
    }

    #[inline(never)]
    fn defer(self: &Arc<Self>, mut state: Locked, job: Job, opening: Option<Stamp>) {
        let is_awaited = job.is_awaited();
        state.jobs.push_back((job, opening));
        // With no thread to be had, the stream is merely synchronous.
        if is_awaited || !self.has_worker(&mut state) {
            self.run_until(state, self.end());
        }
    }

    fn has_worker(self: &Arc<Self>, state: &mut State) -> bool {
        if state.worker.is_none() {
            let builder = thread::Builder::new().name("offload stream".into());
            let queue = self.clone();
            state.worker =
                process::spawn(builder.stack_size(WORKER_STACK), move || queue.work()).ok();
        } else if std::mem::take(&mut state.is_worker_asleep) {
            self.job_added.notify_one();
        }
        state.worker.is_some()
    }

    pub fn wait_until(&self, position: u64) {
        if !self.has_reached(position) {
            self.run_until(self.lock(), position);
        }
    }

    pub fn wait_for_all(&self) {
        self.wait_until(self.end());
    }

    fn run_until<'a>(&'a self, mut state: Locked<'a>, position: u64) {
        while !self.has_reached(position) {
            if let Some((job, opening)) = state.next_job() {
                state = self.run(state, job, opening);
            } else {
                state.waiters += 1;
                state = (self.job_ended.wait(state)).unwrap_or_else(PoisonError::into_inner);
                state.waiters -= 1;
            }
        }
    }

    #[inline(always)]
    fn run<'a>(&'a self, mut state: Locked<'a>, job: Job, opening: Option<Stamp>) -> Locked<'a> {
        state.is_running_job = true;
        drop(state);
        stamp_and_run(job, opening);
        let mut state = self.lock();
        state.is_running_job = false;
        self.ended.store(self.ended.load(Relaxed) + 1, Release);
        if state.waiters != 0 {
            self.job_ended.notify_all();
        }
        state
    }

    fn work(&self) {
        let (mut state, mut naps, mut seen) = (self.lock(), 0, 0);
        while !(state.is_closing && state.jobs.is_empty()) {
            if let Some((job, opening)) = state.next_job() {
                state = self.run(state, job, opening);
                continue;
            }
            let is_active = !state.jobs.is_empty() || self.end() != seen;
            (naps, seen) = (if is_active { 0 } else { naps + 1 }, self.end());
            state.is_worker_asleep = naps > NAPS_BEFORE_SLEEP;
            let rest = if state.is_worker_asleep {
                Duration::MAX
            } else {
                NAP
            };
            let woken = self.job_added.wait_timeout(state, rest);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Ends the worker, once it has run what is left.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closing = true;
        let worker = state.worker.take();
        drop(state);
        if let Some(worker) = worker {
            self.job_added.notify_one();
            if worker.thread().id() != thread::current().id() {
                let _ = worker.join();
            }
        }
    }
}

#[inline(always)]
fn stamp_and_run(job: Job, opening: Option<Stamp>) {
    if let Some(stamp) = opening {
        stamp.store(clock::now(), Relaxed);
    }
    job.run();
}

impl State {
    fn next_job(&mut self) -> Option<(Job, Option<Stamp>)> {
        match self.is_running_job {
            true => None,
            false => self.jobs.pop_front(),
        }
    }
}
