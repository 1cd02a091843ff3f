//! A stream of the host backend: jobs that run one at a time, in order.
//!
//! A worker thread starts with the first job, and ends when the stream goes quiet. A thread that
//! waits for the queue runs its jobs itself, so the usual launch-then-wait never crosses threads.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

use super::exiting;
use super::job::Job;
use crate::error::bail;
use crate::process::{self, thread_id};
use crate::sync::{Condvar, Mutex, MutexGuard};
use crate::{Result, clock};

/// An idle worker looks for jobs this often, so that a busy stream pays for no wake-up call.
const NAP: Duration = Duration::from_micros(100);
/// After this many naps with no new job, it sleeps until it is woken.
const NAPS_BEFORE_SLEEP: u32 = 20;
/// If nobody wakes it in this time it ends, or it would keep a process alive whose main thread has
/// called `pthread_exit`.
const SLEEP: Duration = Duration::from_millis(100);
/// How long an exit handler waits for a job that may be waiting for the handler's thread.
const WAIT_AT_EXIT: Duration = Duration::from_secs(2);
/// With this many jobs waiting, the caller waits too. Stamps have room of their own, so
/// that a profiler's never make it wait.
const MAX_JOBS: usize = 1 << 14;
const MAX_JOBS_AND_STAMPS: usize = 4 * MAX_JOBS;

thread_local! { static IS_WORKER: Cell<bool> = const { Cell::new(false) }; }

/// Whether this thread is a stream's worker.
pub fn is_worker() -> bool {
    IS_WORKER.get()
}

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
    counted_jobs: usize,
    /// The thread that is running a job.
    runner: Option<u32>,
    waiters: usize,
    has_worker: bool,
    is_worker_asleep: bool,
    is_closing: bool,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Queue {
    /// The position after the last job added so far.
    pub fn end(&self) -> u64 {
        self.added.load(Acquire)
    }

    pub fn has_reached(&self, position: u64) -> bool {
        self.ended.load(Acquire) >= position
    }

    pub fn stamp_next_start(&self, stamp: Stamp) {
        self.state.lock().opening = Some(stamp);
    }

    /// Adds a job, and returns the position after it.
    #[inline(always)]
    pub fn push(self: &Arc<Self>, job: Job) -> Result<u64> {
        let mut state = self.state.lock();
        while state.counted_jobs >= MAX_JOBS && !job.is_stamp()
            || state.jobs.len() >= MAX_JOBS_AND_STAMPS
        {
            if state.runner == Some(thread_id()) {
                bail!(
                    Exhausted,
                    "{MAX_JOBS} operations wait behind the one that makes this call"
                );
            }
            state = self.run_until(state, self.ended.load(Relaxed) + 1)?;
        }
        let is_idle = state.jobs.is_empty() && state.runner.is_none();
        let (opening, position) = (state.opening.take(), self.end() + 1);
        self.added.store(position, Release);
        if is_idle && job.is_quicker_than_a_handover() {
            // It is too brief to be worth letting go of the lock.
            stamp_and_run(job, opening);
            self.ended.store(position, Release);
        } else if is_idle && job.is_awaited() {
            drop(self.run(state, job, opening));
        } else {
            let is_awaited = job.is_awaited();
            state.counted_jobs += usize::from(!job.is_stamp());
            state.jobs.push_back((job, opening));
            match is_awaited {
                true => drop(self.run_until(state, position)?),
                false => self.wake_worker(state),
            }
        }
        Ok(position)
    }

    #[inline(never)]
    fn wake_worker(self: &Arc<Self>, mut state: Locked) {
        if std::mem::take(&mut state.is_worker_asleep) {
            self.job_added.notify_one();
        }
        if std::mem::replace(&mut state.has_worker, true) {
            return;
        }
        drop(state);
        let queue = self.clone();
        if !process::spawn(c"offload stream", move || queue.work()) {
            let mut state = self.state.lock();
            state.has_worker = false;
            // With no thread to be had, the stream is merely synchronous.
            drop(self.run_until(state, self.end()));
        }
    }

    pub fn wait_until(&self, position: u64) -> Result<()> {
        match self.has_reached(position) {
            true => Ok(()),
            false => self.run_until(self.state.lock(), position).map(drop),
        }
    }

    pub fn wait_for_all(&self) -> Result<()> {
        self.wait_until(self.end())
    }

    fn run_until<'a>(&'a self, mut state: Locked<'a>, position: u64) -> Result<Locked<'a>> {
        while !self.has_reached(position) {
            state = match state.next_job() {
                Some((job, opening)) => self.run(state, job, opening),
                None => self.wait_for_runner(state)?,
            };
        }
        Ok(state)
    }

    /// Waits a while for the running job to end. It fails if this thread's `exit` may be what keeps
    /// that job from ending.
    #[cold]
    fn wait_for_runner<'a>(&'a self, mut state: Locked<'a>) -> Result<Locked<'a>> {
        let is_own_job = state.runner == Some(thread_id());
        if !is_own_job && !exiting::has_given_up() {
            let began = Instant::now();
            state.waiters += 1;
            state = state.wait(&self.job_ended, Some(WAIT_AT_EXIT));
            state.waiters -= 1;
            if began.elapsed() < WAIT_AT_EXIT {
                return Ok(state);
            }
        }
        drop(state);
        if is_own_job && exiting::is_in_exit() || exiting::may_hold_up_a_kernel() {
            exiting::give_up();
            bail!(
                Driver,
                "the process is exiting, and a host kernel has not returned"
            );
        } else if is_own_job {
            // A job that waits for its own stream can never go on.
            crate::sync::sleep(100_000);
        }
        Ok(self.state.lock())
    }

    #[inline(always)]
    fn run<'a>(&'a self, mut state: Locked<'a>, job: Job, opening: Option<Stamp>) -> Locked<'a> {
        state.runner = Some(thread_id());
        drop(state);
        stamp_and_run(job, opening);
        let mut state = self.state.lock();
        state.runner = None;
        self.ended.store(self.ended.load(Relaxed) + 1, Release);
        if state.waiters != 0 {
            self.job_ended.notify_all();
        }
        state
    }

    fn work(&self) {
        IS_WORKER.set(true);
        let (mut state, mut naps, mut seen) = (self.state.lock(), 0, 0);
        while !state.jobs.is_empty() || !(state.is_closing || state.is_worker_asleep) {
            if let Some((job, opening)) = state.next_job() {
                state = self.run(state, job, opening);
                continue;
            }
            let is_active = !state.jobs.is_empty() || self.end() != seen;
            (naps, seen) = (if is_active { 0 } else { naps + 1 }, self.end());
            state.is_worker_asleep = naps > NAPS_BEFORE_SLEEP;
            let rest = if state.is_worker_asleep { SLEEP } else { NAP };
            state = state.wait(&self.job_added, Some(rest));
        }
        (state.has_worker, state.is_worker_asleep) = (false, false);
    }

    /// Ends the worker of a stream that is idle.
    pub fn close(&self) {
        self.state.lock().is_closing = true;
        self.job_added.notify_one();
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
        let next = self.runner.is_none().then(|| self.jobs.pop_front())??;
        self.counted_jobs -= usize::from(!next.0.is_stamp());
        Some(next)
    }
}
