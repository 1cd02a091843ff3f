//! loom's models of attaching and detaching.

use std::sync::{Arc, OnceLock};

use loom::thread;

use super::*;
use crate::lockfree::models::{Tally, check};

#[derive(Default)]
struct Counts {
    records: Tally,
    detaches: Tally,
    /// If set, the profiler detaches itself from its callback.
    own_handle: OnceLock<ProfilerHandle>,
}

impl Profiler for Arc<Counts> {
    fn record(&self, _: &Record, _: usize) {
        assert_eq!(self.detaches.get(), 0);
        self.records.add();
        if let Some(handle) = self.own_handle.get() {
            let _ = handle.detach();
        }
    }

    fn detached(&self) {
        self.detaches.add();
    }
}

fn report_kernel() {
    deliver(&Record::new(Kind::Kernel, 0));
}

/// With no default profiler, whose settings are not loom's to make anew for each run.
fn start() -> Arc<Counts> {
    registry::lock().mark_resolved();
    Arc::default()
}

#[test]
fn no_callback_runs_after_detach_returns() {
    check(3, || {
        let counts = start();
        let reporter = thread::spawn(report_kernel);
        attach(counts.clone()).unwrap().detach().unwrap();
        let at_detach = (counts.records.get(), counts.detaches.get());
        reporter.join().unwrap();
        assert_eq!(at_detach, (counts.records.get(), 1));
    });
}

#[test]
fn callbacks_on_two_threads_may_detach_their_own_profiler() {
    check(2, || {
        let counts = start();
        let handle = attach(counts.clone()).unwrap();
        counts.own_handle.set(handle).unwrap();
        let reporter = thread::spawn(report_kernel);
        report_kernel();
        reporter.join().unwrap();
        assert_eq!(counts.detaches.get(), 1);
    });
}

#[test]
fn a_device_added_during_an_attach_is_heard_of_once() {
    check(3, || {
        let counts = start();
        let plugin = thread::spawn(|| deliver(&Record::new(Kind::DeviceInit, 0)));
        let handle = attach(counts.clone()).unwrap();
        plugin.join().unwrap();
        assert_eq!(counts.records.get(), 1);
        handle.detach().unwrap();
    });
}
