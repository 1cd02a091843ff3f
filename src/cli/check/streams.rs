//! Streams, events and their pools.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Instant;

use offload::runtime::{Direction, MemoryKind, Property};
use offload::{Error, Status};

use super::Check;
use super::bench::{Bench, Block, GRACE, Gate, Verdict, ensure, optional, refused};

pub const CHECKS: &[Check] = &[
    ("properties are sensible", properties),
    ("the pools grow, and refuse a second release", pools),
    ("a stream runs its work in order", order),
    ("a host function runs between the work around it", between),
    ("a stream does not hold up its caller", asynchrony),
    ("a synchronise waits for the work", waiting),
    ("an event orders two streams", events),
    ("a wait keeps to the record before it", recording_again),
    ("two events give the time between them", elapsed),
    ("a stream and an event can be adopted", adoption),
    ("a queued error comes at the next synchronise", queued_error),
    ("the next holder gets no such error", error_stays_behind),
];

fn properties(bench: &Bench) -> Verdict {
    let own = &bench.info.properties;
    ensure!(
        !own.name.is_empty() && !own.triple.is_empty(),
        "it has no name or no triple"
    );
    let counts = [own.compute_units, own.warp_size, own.max_threads_per_block];
    ensure!(
        ![counts, own.max_grid, own.max_block].concat().contains(&0),
        "a limit is 0: {own:?}"
    );
    ensure!(
        own.warp_size <= own.max_threads_per_block,
        "a warp does not fit in a block: {own:?}"
    );
    for &key in Property::ALL {
        match (key, bench.device.property(key)) {
            (_, Err(error)) if error.status() != Status::Unsupported => return Err(error.into()),
            (Property::FreeMemory, Ok(free)) if own.total_memory != 0 => {
                ensure!(
                    free <= own.total_memory,
                    "{free} bytes are free, of {}",
                    own.total_memory
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn pools(bench: &Bench) -> Verdict {
    let (streams, events) = bench.device.pools()?;
    for pool in [streams, events] {
        let size = pool.stats()?.size;
        let held = (0..=size)
            .map(|_| pool.acquire())
            .collect::<Result<Vec<_>, _>>()?;
        ensure!(
            pool.stats()?.in_use == size + 1,
            "it miscounts: {:?}",
            pool.stats()
        );
        held.iter()
            .try_for_each(|&resource| pool.release(resource))?;
        refused(pool.release(held[0]), Status::NotHeld, "a second release")?;
        pool.trim(size)?;
        ensure!(pool.stats()?.size == size, "a trim left {:?}", pool.stats());
    }
    Ok(())
}

fn order(bench: &Bench) -> Verdict {
    let (stream, block) = (bench.device.stream()?, bench.block(1 << 20)?);
    let (sender, steps) = mpsc::channel();
    for step in 0..50 {
        block.fill(*stream, &[step])?;
        let sender = sender.clone();
        optional(stream.call(move || sender.send(step).or(Ok(()))))?;
    }
    stream.synchronize()?;
    ensure!(
        steps.try_iter().eq(0..50),
        "the host functions ran out of order, or not all"
    );
    ensure!(
        block.read(*stream)?.iter().all(|&byte| byte == 49),
        "the last fill was not last"
    );
    Ok(())
}

fn between(bench: &Bench) -> Verdict {
    const SIZE: usize = 4 << 20;
    let (stream, block) = (bench.device.stream()?, bench.block(SIZE)?);
    let seen = Block::new(bench.device, SIZE, MemoryKind::Pinned)?;
    let last_byte = seen.part(SIZE - 1, 1).address;
    // SAFETY: the host may touch pinned memory, and the block's free waits for the stream.
    let peek = move || unsafe { (last_byte as *const u8).read_volatile() };
    let send = |value| {
        block.fill(*stream, &[value])?;
        seen.copy_from(*stream, *block, Direction::ToHost)
    };
    send(1).and_then(|()| stream.synchronize())?;
    let (sender, peeks) = mpsc::channel();
    send(2)?;
    optional(stream.call(move || {
        let at_first = peek();
        std::thread::sleep(GRACE);
        sender.send((at_first, peek())).or(Ok(()))
    }))?;
    send(3).and_then(|()| stream.synchronize())?;
    let (at_first, at_last) = peeks.try_recv().unwrap_or_default();
    ensure!(at_first >= 2, "it did not run after the work before it");
    ensure!(at_last == 2, "later work did not wait for it");
    Ok(())
}

fn asynchrony(bench: &Bench) -> Verdict {
    let (stream, event) = (bench.device.stream()?, bench.device.event()?);
    ensure!(
        event.query()?,
        "an event that was never recorded is pending"
    );
    let gate = Gate::close(bench, *stream)?;
    event.record(*stream)?;
    ensure!(
        !stream.query()? && !event.query()?,
        "work that is held up counts as over"
    );
    drop(gate);
    // Nobody waits for it, and yet it must get done.
    let start = Instant::now();
    while !(event.query()? && stream.query()?) {
        ensure!(
            start.elapsed().as_secs() < 20,
            "the work does not end unless it is waited for"
        );
        std::thread::yield_now();
    }
    Ok(())
}

fn waiting(bench: &Bench) -> Verdict {
    let (device, stream, event) = (bench.device, bench.device.stream()?, bench.device.event()?);
    let waits: [(_, &dyn Fn() -> offload::Result<()>); 3] = [
        ("an event", &|| event.synchronize()),
        ("a stream", &|| stream.synchronize()),
        ("the device", &|| device.synchronize()),
    ];
    for (what, wait) in waits {
        let (gate, is_open) = (Gate::close(bench, *stream)?, &AtomicBool::new(false));
        event.record(*stream)?;
        let was_open = std::thread::scope(|scope| {
            scope.spawn(move || {
                std::thread::sleep(GRACE);
                is_open.store(true, SeqCst);
                drop(gate);
            });
            wait().map(|()| is_open.load(SeqCst))
        })?;
        ensure!(was_open, "a wait for {what} ended before its work did");
    }
    Ok(())
}

fn events(bench: &Bench) -> Verdict {
    let device = bench.device;
    let (writer, reader, event) = (device.stream()?, device.stream()?, device.event()?);
    let (first, second) = (bench.block(4 << 20)?, bench.block(4 << 20)?);
    for round in 1..=8 {
        first.fill(*writer, &[round])?;
        event.record(*writer)?;
        reader.wait(*event)?;
        second.copy_from(*reader, *first, Direction::OnDevice)?;
        let is_whole = second.read(*reader)?.iter().all(|&byte| byte == round);
        ensure!(is_whole, "the copy ran before the fill that it waited for");
    }
    event.synchronize()?;
    Ok(device.synchronize()?)
}

fn recording_again(bench: &Bench) -> Verdict {
    let device = bench.device;
    let (held, waiting, idle) = (device.stream()?, device.stream()?, device.stream()?);
    let (event, gate) = (device.event()?, Gate::close(bench, *held)?);
    event.record(*held)?;
    waiting.wait(*event)?;
    event.record(*idle)?;
    let (sender, has_run) = mpsc::channel();
    waiting.call(move || sender.send(()).or(Ok(())))?;
    let early = has_run.recv_timeout(GRACE);
    ensure!(
        early.is_err() && !waiting.query()?,
        "the second record ended the wait"
    );
    drop(gate);
    Ok(device.synchronize()?)
}

fn elapsed(bench: &Bench) -> Verdict {
    let (device, stream) = (bench.device, bench.device.stream()?);
    let (start, end, began) = (device.event()?, device.event()?, Instant::now());
    optional(start.record_timed(*stream))?;
    start.synchronize()?;
    std::thread::sleep(GRACE);
    end.record_timed(*stream)?;
    let (ns, most) = (
        optional(end.since(*start))?,
        began.elapsed().as_nanos() as i64,
    );
    // A tenth is for the device's own clock.
    let possible = GRACE.as_nanos() as i64 * 9 / 10..=most * 11 / 10;
    ensure!(
        possible.contains(&ns),
        "they give {ns} ns, and it was {possible:?}"
    );
    Ok(())
}

/// The handles of one stream and event play the program's own.
fn adoption(bench: &Bench) -> Verdict {
    let device = bench.device;
    let (own_stream, own_event, block) = (device.stream()?, device.event()?, bench.block(1 << 20)?);
    let gate = Gate::close(bench, *own_stream)?;
    block.fill(*own_stream, &[1])?;
    own_event.record(*own_stream)?;
    // SAFETY: both outlast the leases below.
    let (stream, event) = unsafe {
        (
            device.adopt_stream(own_stream.native()?)?,
            device.adopt_event(own_event.native()?)?,
        )
    };
    block.part(0, 1).fill(*stream, &[2])?;
    ensure!(
        !stream.query()? && !event.query()?,
        "the program's work counts as over"
    );
    drop((stream, event, gate));
    ensure!(
        block.read(*own_stream)?[..2] == [2, 1],
        "the fills ran out of order"
    );
    Ok(device.synchronize()?)
}

fn fail() -> offload::Result<()> {
    Err(Error::new(Status::Callback, "on purpose"))
}

fn queued_error(bench: &Bench) -> Verdict {
    let stream = bench.device.stream()?;
    optional(stream.call(|| Ok(())))?;
    let outcome = stream.call(fail).and_then(|()| stream.synchronize());
    refused(
        outcome,
        Status::Callback,
        "a synchronise after a failed host function",
    )?;
    Ok(stream.synchronize()?)
}

fn error_stays_behind(bench: &Bench) -> Verdict {
    let first = bench.device.stream()?;
    optional(first.call(|| Ok(())))?;
    // With `OFFLOAD_SYNCHRONOUS` the error comes at once.
    let (same, _) = (*first, first.call(fail));
    drop(first);
    // The pool prefers idle streams, so it is sure to give this one only when all are taken.
    let count = bench.device.pools()?.0.stats()?.size;
    let all = (0..count).map(|_| bench.device.stream());
    let all = all.collect::<Result<Vec<_>, _>>()?;
    ensure!(
        all.iter().any(|stream| **stream == same),
        "the pool did not hand the stream out again"
    );
    Ok(all.iter().try_for_each(|stream| stream.synchronize())?)
}
