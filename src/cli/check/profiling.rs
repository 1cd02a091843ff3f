//! What a profiler hears of the device.

use std::sync::mpsc::{self, Sender};

use offload::profiler::{self, Flush, Interest, Kind, Profiler, Record, Timing};

use super::Check;
use super::bench::{Bench, GRACE, Gate, Problem, Verdict, ensure};
use super::kernels;

pub const CHECKS: &[Check] = &[
    ("a profiler hears each operation", operations),
    ("queued work is timed", timing),
    ("a flush delivers work that nobody waited for", flush),
];

#[derive(Debug)]
struct Heard {
    kind: Kind,
    times: [u64; 3],
    timing: Timing,
    uncertainty: u64,
    size: u64,
    is_saxpy: bool,
    has_own_data: bool,
}

struct Listener(i32, Sender<Heard>);

impl Profiler for Listener {
    fn interest(&self) -> Interest {
        let kinds = Kind::Alloc | Kind::Free | Kind::Transfer | Kind::Fill | Kind::Kernel;
        Interest {
            kinds,
            implicit: false,
            beginnings: true,
        }
    }

    fn begin(&self, record: &Record) -> usize {
        !record.correlation as usize
    }

    fn record(&self, record: &Record, data: usize) {
        if record.device == self.0 && record.failure.is_none() {
            let _ = self.1.send(Heard {
                kind: record.kind,
                times: [record.queued_ns, record.start_ns, record.end_ns],
                timing: record.timing,
                uncertainty: record.uncertainty_ns,
                size: record.size,
                is_saxpy: record.name == c"saxpy",
                has_own_data: data == !record.correlation as usize,
            });
        }
    }
}

/// What a profiler has heard by the time that `work` returns.
fn listen(bench: &Bench, work: impl FnOnce() -> Verdict) -> Verdict<Vec<Heard>> {
    let (sender, heard) = mpsc::channel();
    let (attached, before) = (
        profiler::attach(Listener(bench.info.number, sender))?,
        profiler::now(),
    );
    let outcome = work();
    let (heard, after) = (Vec::from_iter(heard.try_iter()), profiler::now());
    attached.detach()?;
    for one in outcome.map(|()| &heard)? {
        let [queued, start, end] = one.times;
        ensure!(
            [before, queued, start, end, after].is_sorted(),
            "times out of order: {one:?}"
        );
        ensure!(
            one.has_own_data,
            "the profiler's pointer did not come back: {one:?}"
        );
    }
    Ok(heard)
}

fn operations(bench: &Bench) -> Verdict {
    use Kind::*;
    let module = bench.module()?;
    let heard = listen(bench, || kernels::saxpy(bench, &module, 1.0))?;
    let kinds = Vec::from_iter(heard.iter().map(|one| one.kind));
    let expected = [
        Alloc, Alloc, Transfer, Transfer, Kernel, Transfer, Free, Free,
    ];
    ensure!(kinds == expected && heard[4].is_saxpy, "it heard {kinds:?}");
    Ok(())
}

/// No device fills this much in no time.
const LARGE: usize = 32 << 20;

/// The fill is held up for a while, which must not count as its own time.
fn timing(bench: &Bench) -> Verdict {
    let (stream, block) = (bench.device.stream()?, bench.block(LARGE)?);
    let mut earliest = 0;
    let heard = listen(bench, || {
        let gate = Gate::try_close(bench, *stream)?;
        block.fill(*stream, &[1])?;
        if gate.is_some() {
            std::thread::sleep(GRACE);
            earliest = profiler::now();
            std::thread::sleep(GRACE);
        }
        drop(gate);
        Ok(stream.synchronize()?)
    })?;
    let [fill] = &heard[..] else {
        return Err(Problem::Failed(format!("of one fill it heard {heard:?}")));
    };
    if fill.timing == Timing::Bounds {
        return Err(Problem::Skipped("the device gives no times".into()));
    }
    let [_, start, end] = fill.times;
    ensure!(end > start, "a fill of 32 MiB took no time: {fill:?}");
    ensure!(
        start + fill.uncertainty >= earliest,
        "it started while held up: {fill:?}"
    );
    Ok(())
}

fn flush(bench: &Bench) -> Verdict {
    let (stream, block) = (bench.device.stream()?, bench.block(LARGE)?);
    let heard = listen(bench, || {
        (0..3).try_for_each(|round| block.fill(*stream, &[round]))?;
        profiler::flush(Flush::All);
        Ok(())
    })?;
    ensure!(
        heard.len() == 3 && heard.iter().all(|one| one.size == LARGE as u64),
        "of 3 fills it heard {heard:?}"
    );
    Ok(())
}
