//! Modules, globals and launches.

use offload::Status;

use super::Check;
use super::bench::{Bench, Problem, Run, Span, Verdict, ensure, noise, optional, refused};
use super::images;

pub const CHECKS: &[Check] = &[
    ("SAXPY from four threads", saxpy_from_threads),
    ("arguments of each width arrive", arguments),
    ("a grid and block of three sides", geometry),
    ("dynamic shared memory, up to the most", shared_memory),
    ("each module has its own globals", globals),
    ("unknown names and unloaded kernels are refused", lookups),
    ("a launch runs up to the limits, and no further", limits),
    ("a bad image is refused, with the reason", bad_images),
];

pub fn saxpy(bench: &Bench, module: &offload::runtime::Module, a: f32) -> Verdict {
    const COUNT: u32 = 10_001;
    let floats =
        |scale: f32| Vec::from_iter((0..COUNT).flat_map(|i| (scale * i as f32).to_ne_bytes()));
    let (stream, size) = (bench.device.stream()?, 4 * COUNT as usize);
    let (x, y) = (bench.block(size)?, bench.block(size)?);
    x.write(*stream, &floats(1.0))?;
    y.write(*stream, &floats(2.0))?;
    let (count, factor) = (COUNT.to_ne_bytes(), a.to_ne_bytes());
    let run = Run {
        name: c"saxpy",
        grid: [COUNT.div_ceil(128), 1, 1],
        block: [128, 1, 1],
        shared_memory: 0,
        arguments: &[
            &count,
            &factor,
            &x.address.to_ne_bytes(),
            &y.address.to_ne_bytes(),
        ],
    };
    run.launch(module, *stream)?;
    ensure!(y.read(*stream)? == floats(a + 2.0), "the numbers are wrong");
    Ok(())
}

fn saxpy_from_threads(bench: &Bench) -> Verdict {
    let module = &*bench.module()?;
    std::thread::scope(|scope| {
        let work = |a| scope.spawn(move || (0..8).try_for_each(|_| saxpy(bench, module, a)));
        let threads = [1.0, 2.0, 3.0, 4.0].map(work);
        let panicked = |_| Err(Problem::Failed("a thread panicked".into()));
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(panicked))
    })
}

fn arguments(bench: &Bench) -> Verdict {
    let (module, stream, out) = (bench.module()?, bench.device.stream()?, bench.block(32)?);
    let (bytes, address) = (noise(15), out.address.to_ne_bytes());
    let arguments = &[
        &address[..],
        &bytes[..1],
        &bytes[1..3],
        &bytes[3..7],
        &bytes[7..],
    ];
    Run {
        name: c"widen",
        arguments,
        ..Run::SINGLE
    }
    .launch(&module, *stream)?;
    let widened = arguments[1..]
        .iter()
        .flat_map(|value| [*value, &[0; 8][value.len()..]].concat());
    ensure!(
        widened.eq(out.read(*stream)?),
        "the kernel saw other values"
    );
    Ok(())
}

fn geometry(bench: &Bench) -> Verdict {
    if images::is_cpu(&bench.info.properties) {
        return Err(Problem::DoesNotApply);
    }
    let (module, stream, out) = (bench.module()?, bench.device.stream()?, bench.block(24)?);
    let (grid, block, arguments) = ([2, 3, 5], [7, 4, 2], &[&out.address.to_ne_bytes()[..]]);
    out.fill(*stream, &[0])?;
    Run {
        name: c"geometry",
        grid,
        block,
        arguments,
        shared_memory: 0,
    }
    .launch(&module, *stream)?;
    let expected = [grid, block]
        .concat()
        .into_iter()
        .flat_map(u32::to_ne_bytes);
    ensure!(
        expected.eq(out.read(*stream)?),
        "the kernel saw other sides"
    );
    Ok(())
}

fn shared_memory(bench: &Bench) -> Verdict {
    let (module, stream) = (bench.module()?, bench.device.stream()?);
    for size in [1000, bench.info.properties.max_shared_memory.min(1 << 20)] {
        let (data, bytes) = (bench.block(size)?, noise(size));
        data.write(*stream, &bytes)?;
        let arguments = &[
            &data.address.to_ne_bytes()[..],
            &(size as u32).to_ne_bytes(),
        ];
        let run = Run {
            name: c"reverse",
            block: [64, 1, 1],
            shared_memory: size,
            arguments,
            ..Run::SINGLE
        };
        optional(run.launch(&module, *stream))?;
        ensure!(
            data.read(*stream)?.iter().eq(bytes.iter().rev()),
            "{size} bytes came out wrong"
        );
    }
    Ok(())
}

fn globals(bench: &Bench) -> Verdict {
    let (used, other, stream) = (bench.module()?, bench.module()?, bench.device.stream()?);
    let counter_of = |module: &offload::runtime::Module| {
        module
            .global(c"counter")
            .map(|(address, size)| Span { address, size })
    };
    optional(counter_of(&used))?.write(*stream, &40_u32.to_ne_bytes())?;
    let run = Run {
        name: c"count",
        ..Run::SINGLE
    };
    run.launch(&used, *stream)
        .and_then(|()| run.launch(&used, *stream))?;
    ensure!(
        counter_of(&used)?.read(*stream)? == 42_u32.to_ne_bytes(),
        "the count is wrong"
    );
    ensure!(
        counter_of(&other)?.read(*stream)? == 7_u32.to_ne_bytes(),
        "another module's changed"
    );
    Ok(())
}

fn lookups(bench: &Bench) -> Verdict {
    let (module, stream) = (bench.module()?, bench.device.stream()?);
    refused(
        module.kernel(c"puts"),
        Status::NotFound,
        "an unknown kernel",
    )?;
    match module.global(c"nothing") {
        Err(error) if error.status() == Status::Unsupported => {}
        found => refused(found, Status::NotFound, "an unknown global")?,
    }
    let kernel = module.kernel(c"count")?;
    ensure!(
        module.kernel(c"count")? == kernel,
        "one name gave two kernels"
    );
    // Still queued when its module goes.
    Run {
        name: c"count",
        ..Run::SINGLE
    }
    .launch(&module, *stream)?;
    module.unload()?;
    refused(
        kernel.info(),
        Status::InvalidHandle,
        "a kernel of an unloaded module",
    )?;
    Ok(stream.synchronize()?)
}

fn limits(bench: &Bench) -> Verdict {
    let (module, stream) = (bench.module()?, bench.device.stream()?);
    let fine = Run {
        name: c"count",
        ..Run::SINGLE
    };
    let shared_memory = bench.info.properties.max_shared_memory + 1;
    for run in [
        Run {
            block: [u32::MAX; 3],
            ..fine
        },
        Run {
            shared_memory,
            ..fine
        },
    ] {
        refused(
            run.launch(&module, *stream),
            Status::InvalidArgument,
            "the launch",
        )?;
    }
    let info = module.kernel(c"count")?.info()?;
    let (threads, best) = (info.max_threads_per_block, info.best_threads_per_block);
    ensure!(
        best <= threads,
        "the best block has {best} threads, and the largest {threads}"
    );
    // With no limit at all, any number will do.
    let threads = threads.min(bench.info.properties.max_block[0]).min(1 << 16);
    let block = [threads, 1, 1];
    Run { block, ..fine }.launch(&module, *stream)?;
    Ok(stream.synchronize()?)
}

fn bad_images(bench: &Bench) -> Verdict {
    // SAFETY: none of these is code that loads.
    let load = |bytes: &[u8]| unsafe { bench.device.load(bytes) };
    refused(
        load(b"\x7fELF\x02\x01\x01 and no more"),
        Status::InvalidBinary,
        "half a header",
    )?;
    let own = &bench.info.properties;
    if !images::is_known(own) {
        let nonsense = load(&images::labelled_for(own, b"this is no image")?);
        refused(nonsense, Status::InvalidBinary, "nonsense")?;
    }
    let broken_ptx = load(images::PTX.trim_end().trim_end_matches('}').as_bytes());
    if !own.triple.starts_with("nvptx") {
        return refused(broken_ptx, Status::NotFound, "PTX");
    }
    let has_log = broken_ptx
        .as_ref()
        .is_err_and(|error| error.to_string().contains("ptxas"));
    ensure!(has_log, "broken PTX gave no compiler's log: {broken_ptx:?}");
    refused(broken_ptx, Status::InvalidBinary, "broken PTX")
}
