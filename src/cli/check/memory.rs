//! Memory, copies and the cache.

use offload::Status;
use offload::runtime::{
    Address, AllocOptions, BlockInfo, Direction, Flags, MemoryKind, Rows, Runtime, StridedCopy,
};

use super::Check;
use super::bench::{Bench, Block, Gate, Problem, Span, Verdict, ensure, noise, optional, refused};

pub const CHECKS: &[Check] = &[
    ("copies go each way, at any offset", copies),
    ("strided copies go each way", strided),
    ("fills of each width", fills),
    ("pinned memory", |bench| {
        shared_with_host(bench, MemoryKind::Pinned)
    }),
    ("managed memory", |bench| {
        shared_with_host(bench, MemoryKind::Managed)
    }),
    ("the program's own memory can be pinned", pinning),
    ("an address leads to its block", finding),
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

fn strided(bench: &Bench) -> Verdict {
    const SHAPE: [usize; 3] = [13, 5, 3];
    const SIZE: usize = 2000;
    let (stream, first, second) = (
        bench.device.stream()?,
        bench.block(SIZE)?,
        bench.block(SIZE)?,
    );
    let (sent, mut seen) = (noise(SIZE), vec![0; SIZE]);
    // Slices that are a whole number of rows apart, and some that are not.
    let ends = [
        Rows::new(sent.as_ptr() as Address + 1, 20, 140),
        Rows::new(first.address + 2, 32, 256),
        Rows::new(second.address + 3, 13, 77),
        Rows::new(seen.as_mut_ptr() as Address + 4, 17, 300),
    ];
    let ways = [Direction::ToDevice, Direction::OnDevice, Direction::ToHost];
    for (pair, way) in ends.windows(2).zip(ways) {
        let copy = StridedCopy::new(pair[1], pair[0], SHAPE, way);
        // SAFETY: each end has `SIZE` bytes, and the copy is over on return.
        unsafe { stream.copy_strided(&copy, Flags::BLOCKING) }?;
    }
    let mut expected = vec![0; SIZE];
    let offsets = (Rows::new(4, 17, 300), Rows::new(1, 20, 140));
    for row in StridedCopy::new(offsets.0, offsets.1, SHAPE, Direction::ToHost).rows() {
        expected[row.to..][..row.size].copy_from_slice(&sent[row.from..][..row.size]);
    }
    ensure!(
        seen == expected,
        "the rows came back changed, or in other places"
    );
    Ok(())
}

fn fills(bench: &Bench) -> Verdict {
    let (stream, block) = (bench.device.stream()?, bench.block(100_016)?);
    for pattern in [&[1][..], &[2, 3], &[4, 5, 6, 0xf7], &[9; 8], &noise(8)] {
        block.fill(*stream, &[0])?;
        block.part(8, 100_000).fill(*stream, pattern)?;
        let expected = [
            vec![0; 8],
            pattern.repeat(100_000 / pattern.len()),
            vec![0; 8],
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

fn pinning(bench: &Bench) -> Verdict {
    const SIZE: usize = 300_000;
    let (device, stream, block) = (bench.device, bench.device.stream()?, bench.block(SIZE)?);
    let mut bytes = vec![0; SIZE];
    let own = Span {
        address: bytes.as_mut_ptr() as Address,
        size: SIZE,
    };
    block.write(*stream, &noise(SIZE))?;
    // SAFETY: it is unpinned below, before the bytes go.
    let pin = |span: Span| unsafe { device.pin_memory(span.address, span.size) };
    optional(pin(own))?;
    let (again, copied) = (
        pin(own.part(5, 5)),
        own.copy_from(*stream, *block, Direction::ToHost),
    );
    device.unpin_memory(own.address).and(copied)?;
    ensure!(
        bytes == noise(SIZE),
        "the bytes were not there after the unpin"
    );
    refused(again, Status::Duplicate, "a second pin")?;
    refused(
        device.unpin_memory(own.address),
        Status::NotHeld,
        "a second unpin",
    )
}

fn finding(bench: &Bench) -> Verdict {
    let (runtime, block) = (Runtime::start()?, bench.block(1000)?);
    let (start, expected) = (
        block.address,
        BlockInfo::new(block.address, 1000, MemoryKind::Device),
    );
    for address in [start, start + 999] {
        let found = runtime.find_block(address)?;
        ensure!(found == (bench.device, expected), "it found {found:?}");
    }
    let on_stack = &raw const start as Address;
    refused(
        runtime.find_block(on_stack),
        Status::NotFound,
        "a variable of the host's",
    )?;
    drop(block);
    refused(runtime.find_block(start), Status::NotFound, "a freed block")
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
