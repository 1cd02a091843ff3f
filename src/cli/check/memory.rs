//! Memory, copies and the cache.

use offload::Status;
use offload::runtime::{AllocOptions, Direction, MemoryKind};

use super::Check;
use super::bench::{Bench, Block, Gate, Problem, Span, Verdict, ensure, noise, optional, refused};

pub const CHECKS: &[Check] = &[
    ("copies go each way, at any offset", copies),
    ("fills of each width", fills),
    ("pinned memory", |bench| {
        shared_with_host(bench, MemoryKind::Pinned)
    }),
    ("managed memory", |bench| {
        shared_with_host(bench, MemoryKind::Managed)
    }),
    ("blocks are aligned as asked", alignment),
    ("a second or foreign free is refused", bad_frees),
    ("a request too large fails cleanly", out_of_memory),
    ("a freed block is reused in stream order", reuse),
    ("copies and events between devices", peers),
];

fn copies(bench: &Bench) -> Verdict {
    let stream = bench.device.stream()?;
    for size in [1, 255, 4097, (3 << 20) + 5] {
        let (first, second, bytes) = (bench.block(size + 3)?, bench.block(size + 2)?, noise(size));
        second.fill(*stream, &[0xee])?;
        first.part(3, size).write(*stream, &bytes)?;
        (second.part(1, size)).copy_from(*stream, first.part(3, size), Direction::OnDevice)?;
        let expected = [&[0xee], &*bytes, &[0xee]].concat();
        ensure!(
            second.read(*stream)? == expected,
            "{size} bytes came back changed"
        );
    }
    Ok(())
}

fn fills(bench: &Bench) -> Verdict {
    let (stream, block) = (bench.device.stream()?, bench.block(100_008)?);
    for pattern in [&[1][..], &[2, 3], &[4, 5, 6, 0xf7]] {
        block.fill(*stream, &[0])?;
        block.part(4, 100_000).fill(*stream, pattern)?;
        let expected = [
            vec![0; 4],
            pattern.repeat(100_000 / pattern.len()),
            vec![0; 4],
        ]
        .concat();
        ensure!(
            block.read(*stream)? == expected,
            "the pattern {pattern:?} came out wrong"
        );
    }
    refused(
        block.part(1, 4).fill(*stream, &[1, 2]),
        Status::InvalidArgument,
        "an unaligned fill",
    )
}

fn shared_with_host(bench: &Bench, kind: MemoryKind) -> Verdict {
    const SIZE: usize = 200_000;
    let (stream, middle) = (bench.device.stream()?, bench.block(SIZE)?);
    let (from, to) = (
        Block::new(bench.device, SIZE, kind)?,
        Block::new(bench.device, SIZE, kind)?,
    );
    let (there, back) = match kind {
        MemoryKind::Pinned => (Direction::ToDevice, Direction::ToHost),
        _ => (Direction::OnDevice, Direction::OnDevice),
    };
    // SAFETY: the host may touch both kinds of block, and does so only while no work is queued.
    let on_host =
        |span: Span| unsafe { std::slice::from_raw_parts_mut(span.address as *mut u8, SIZE) };
    on_host(*from).copy_from_slice(&noise(SIZE));
    middle.copy_from(*stream, *from, there)?;
    to.copy_from(*stream, *middle, back)?;
    stream.synchronize()?;
    ensure!(*on_host(*to) == noise(SIZE), "the bytes came back changed");
    Ok(())
}

fn alignment(bench: &Bench) -> Verdict {
    let stream = bench.device.stream()?;
    for alignment in [0, 512, 4096, 1 << 20] {
        let options = AllocOptions {
            alignment,
            ..AllocOptions::default()
        };
        let address = bench.device.alloc(1000, &options)?;
        Span {
            address,
            size: 1000,
        }
        .write(*stream, &noise(1000))?;
        bench.device.free(address, None)?;
        let least = alignment.max(bench.info.properties.alignment);
        ensure!(
            address % least == 0,
            "{address:#x} is not aligned to {least}"
        );
    }
    let options = AllocOptions {
        alignment: 3,
        ..AllocOptions::default()
    };
    refused(
        bench.device.alloc(8, &options),
        Status::InvalidArgument,
        "an alignment of 3",
    )
}

fn bad_frees(bench: &Bench) -> Verdict {
    let (device, block) = (bench.device, bench.block(64)?);
    refused(
        device.free(block.address + 8, None),
        Status::NotHeld,
        "freeing within a block",
    )?;
    let address = block.address;
    drop(block);
    refused(device.free(address, None), Status::NotHeld, "a second free")
}

fn out_of_memory(bench: &Bench) -> Verdict {
    drop(bench.block(1 << 20)?);
    let huge = bench.device.alloc(1 << 50, &AllocOptions::default());
    refused(huge, Status::OutOfMemory, "a request for 1 PiB")?;
    ensure!(
        bench.device.memory_stats()?.bytes_cached == 0,
        "the cache was not emptied first"
    );
    bench.block(1 << 20).map(drop)
}

fn reuse(bench: &Bench) -> Verdict {
    const SIZE: usize = 300_000;
    let (device, stream) = (bench.device, bench.device.stream()?);
    let anywhere = AllocOptions::default();
    let on_stream = AllocOptions {
        stream: Some(*stream),
        ..anywhere
    };
    device.trim_memory(0)?;
    let (spare, busy) = (
        device.alloc(SIZE, &anywhere)?,
        device.alloc(SIZE, &anywhere)?,
    );
    device.free(spare, None)?;
    if device.memory_stats()?.bytes_cached == 0 {
        device.free(busy, None)?;
        return Err(Problem::Skipped("the cache is turned off".into()));
    }
    let gate = Gate::close(bench, *stream).inspect_err(|_| drop(device.free(busy, None)))?;
    Span {
        address: busy,
        size: SIZE,
    }
    .fill(*stream, &[1])?;
    device.free(busy, Some(*stream))?;
    let others = [bench.block(SIZE)?, bench.block(SIZE)?];
    ensure!(
        others.iter().all(|other| other.address != busy),
        "a block in use went to another stream"
    );
    ensure!(
        device.alloc(SIZE, &on_stream)? == busy,
        "its own stream did not get it at once"
    );
    device.free(busy, Some(*stream))?;
    drop(gate);
    stream.synchronize()?;
    ensure!(
        device.alloc(SIZE, &anywhere)? == busy,
        "it was not reused after its work"
    );
    Ok(device.free(busy, None)?)
}

fn peers(bench: &Bench) -> Verdict {
    const SIZE: usize = (17 << 20) + 1;
    if bench.all_devices.len() == 1 {
        return Err(Problem::DoesNotApply);
    }
    let (stream, to, bytes) = (bench.device.stream()?, bench.block(SIZE)?, noise(SIZE));
    for &peer in bench
        .all_devices
        .iter()
        .filter(|&&other| other != bench.device)
    {
        let (writer, written) = (peer.stream()?, peer.event()?);
        let (from, number) = (
            Block::new(peer, SIZE, MemoryKind::Device)?,
            peer.info()?.number,
        );
        from.write(*writer, &bytes)?;
        from.part(0, 4096).fill(*writer, &[number as u8])?;
        written.record(*writer)?;
        stream.wait(*written)?;
        optional(to.copy_from_peer(*stream, peer, *from))?;
        let seen = to.read(*stream)?;
        let is_whole = seen[..4096] == [number as u8; 4096] && seen[4096..] == bytes[4096..];
        ensure!(is_whole, "the bytes from device {number} came changed");
    }
    Ok(())
}
