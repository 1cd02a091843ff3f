//! The process in which one of the sanitizer's devices runs its kernels. Its standard input is the
//! channel to the program.
//!
//! Given a file and an offset, it only prints the line of source that the offset belongs to.

mod access;
mod faults;
mod images;
mod kernel;
mod key;
mod lines;
mod pages;
mod program;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, ensure};
use libc::{MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_SHARED, PROT_NONE};
use offload_sanitizer::protocol::{Report, Request, Setup, path_of, read_own, write_own};
use serde::Serialize;

fn main() -> Result<()> {
    if let [_, file, offset] = &Vec::from_iter(std::env::args_os())[..] {
        lines::print(file.as_ref(), offset.to_string_lossy().parse()?);
        return Ok(());
    }
    let setup = program::connect().context("only `offload run --sanitize` starts this program")?;
    answer(map_arena(setup))?;
    faults::install(setup.own.clone());
    loop {
        // The program has ended.
        let Ok(request) = program::channel().receive() else {
            program::leave()
        };
        match request {
            Request::Load { image, libraries } => answer(images::load(image, &libraries)),
            Request::Unload { image } => answer(Ok(images::unload(image))),
            Request::Find { image, symbol } => answer(images::find(image, &symbol)),
            Request::Read(from) => {
                let mut bytes = vec![0; from.len()];
                answer(check_reach(read_own(from.start, &mut bytes), from.start).map(|()| bytes))
            }
            Request::Write { to, bytes } => {
                // SAFETY: the program says that the memory is its device code's.
                answer(check_reach(unsafe { write_own(to, &bytes) }, to))
            }
            Request::Launch {
                kernel,
                arguments,
                loans,
                close,
            } => {
                faults::with_pages(|pages| {
                    close.into_iter().for_each(|closed| pages.close(closed))
                });
                // SAFETY: the program says that these are the kernel's arguments.
                unsafe { kernel::call(kernel, arguments, loans) };
                answer(Ok(faults::with_pages(|pages| pages.end_launch())))
            }
            Request::Exit => program::exit(),
        }?;
    }
}

/// Ends a request, after all that its device code has printed.
fn answer<T: Serialize>(result: Result<T>) -> io::Result<()> {
    program::flush_output();
    program::channel()
        .send(&result.map_or_else(|error| Report::Failed(format!("{error:#}")), Report::Done))
}

fn check_reach(is_reached: bool, address: usize) -> Result<()> {
    ensure!(is_reached, "the device has no such memory at {address:#x}");
    Ok(())
}

fn map_arena(setup: &Setup) -> Result<()> {
    let path = path_of(setup.program, setup.memory);
    let file = (File::options().read(true).write(true).open(&path))
        .with_context(|| format!("opening {}", path.display()))?;
    let (start, size) = (setup.arena.start as *mut _, setup.arena.len());
    let flags = MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    // SAFETY: the mapping replaces nothing, and the advice changes no byte.
    unsafe {
        let is_mapped = libc::mmap(start, size, PROT_NONE, flags, file.as_raw_fd(), 0) == start;
        ensure!(
            is_mapped,
            "mapping the devices' memory: {}",
            io::Error::last_os_error()
        );
        libc::madvise(start, size, libc::MADV_DONTDUMP);
    }
    pages::protect(&setup.shared, true);
    Ok(())
}
