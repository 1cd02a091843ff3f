//! Serves LLVM's GPU libc, whose functions call the host through ports in pinned memory.
//!
//! A kernel spins while it waits for an answer, and the thread that launched it may be blocked in
//! the driver. So a thread of ours answers, for as long as the image has kernels in flight. That
//! thread never calls the driver, since a driver may make any call wait for the kernel.

mod calls;
mod heap;
mod ports;
mod printf;

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use offload_support::process::spawn;
use offload_support::span::Span;
use offload_support::sync::Backoff;
use offload_sys::{Block, Direction, MemoryKind, Module};

use super::variables::{allocate_heap, write};
use crate::dialect::Rpc;
use crate::hardware::{Hardware, Vendor};
use calls::Calls;
use ports::{Client, Ports};

/// A launch counts in `Shared::state` by this much. The lowest bit says that the thread runs.
const LAUNCH: u32 = 2;
const RUNNING: u32 = 1;
/// How long the thread waits for the next launch before it ends.
const LINGER: Duration = Duration::from_millis(20);
/// The thread polls without a pause for this long after a call, since calls come in bursts.
const EAGERNESS: Duration = Duration::from_micros(500);
const PAUSE: Duration = Duration::from_micros(100);

/// The server of one image on one device.
pub struct Server {
    shared: Arc<Shared>,
    /// The ports and the heap.
    _blocks: Vec<Block>,
}

struct Shared {
    state: AtomicU32,
    is_closed: AtomicBool,
    ports: Ports,
    calls: Calls,
}

/// What a launch needs of a server. It keeps none of the driver's memory alive.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

/// Keeps the server's thread running. It must last until its kernel is over.
pub struct Attendance(Arc<Shared>);

impl Server {
    /// Connects the module's client. `warps` is how many the device can hold at once: with a port
    /// for each, no warp waits for another.
    pub fn connect(device: &Hardware, module: Module, rpc: Rpc, warps: u64) -> Result<Self> {
        let (count, lanes) = (
            warps.clamp(1, ports::MOST) as usize,
            device.info.warp_size as usize,
        );
        let memory =
            (device.handle()).alloc_implicit(MemoryKind::Pinned, Ports::size(count, lanes), 0)?;
        // SAFETY: the block has that size, and `drop` ends all use of the ports before it goes.
        let ports = unsafe { Ports::new(memory.address(), count, lanes) };
        write(
            device.handle(),
            find_client(device, module, rpc)?,
            &[ports.client()],
        )?;

        let has_heap = device.vendor != Some(Vendor::Nvidia) || rpc.allocates_on_nvidia();
        let heap = has_heap.then(|| allocate_heap(device)).transpose()?;
        let range = (heap.as_ref()).map_or(0..0, |(block, size)| {
            block.address()..block.address() + size
        });
        let calls = Calls::new(device.number, rpc, range);
        let shared = Shared {
            state: AtomicU32::new(0),
            is_closed: AtomicBool::new(false),
            ports,
            calls,
        };
        let blocks = [memory].into_iter().chain(heap.map(|(block, _)| block));
        Ok(Self {
            shared: shared.into(),
            _blocks: blocks.collect(),
        })
    }

    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }
}

impl Drop for Server {
    /// A thread that starts after this sees `is_closed`, and leaves the ports alone.
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Release);
        let mut backoff = Backoff::default();
        while self.shared.state.fetch_or(0, AcqRel) & RUNNING != 0 {
            backoff.pause();
        }
    }
}

fn find_client(device: &Hardware, module: Module, rpc: Rpc) -> Result<Span> {
    let variable = module
        .global(rpc.client_symbol())?
        .context("the driver does not find its client")?;
    if !rpc.names_client_by_pointer() {
        return Ok(variable);
    }
    let mut address = 0_usize;
    let to = std::ptr::from_mut(&mut address).expose_provenance();
    ensure!(
        variable.size == size_of::<usize>(),
        "its client's variable is no pointer"
    );
    // SAFETY: both ends hold a pointer.
    unsafe { (device.handle()).copy_implicit(to, variable, Direction::ToHost) }?;
    Ok(Span::new(address, size_of::<Client>()))
}

impl Handle {
    /// Comes before each launch of one of the image's kernels.
    pub fn attend(&self) -> Result<Attendance> {
        self.0.state.fetch_add(LAUNCH, AcqRel);
        let attendance = Attendance(self.0.clone());
        if self.0.state.fetch_or(RUNNING, AcqRel) & RUNNING == 0 {
            let shared = self.0.clone();
            if !spawn(c"offload libc", move || shared.serve()) {
                self.0.state.fetch_and(!RUNNING, AcqRel);
                anyhow::bail!("no thread can be started to serve the GPU's libc");
            }
        }
        Ok(attendance)
    }
}

impl Drop for Attendance {
    /// A kernel that calls `exit` or `abort` does not wait for that to happen. Its region must not end.
    fn drop(&mut self) {
        while self.0.calls.is_ending_process() {
            std::thread::sleep(LINGER);
        }
        self.0.state.fetch_sub(LAUNCH, AcqRel);
    }
}

impl Shared {
    fn serve(&self) {
        let (mut last_call, mut last_launch) = (Instant::now(), Instant::now());
        while !self.is_closed.load(Acquire) {
            for port in self.ports.calling(&self.is_closed) {
                self.calls.answer(port);
                last_call = Instant::now();
            }
            if self.state.load(Acquire) != RUNNING {
                last_launch = Instant::now();
            } else if last_launch.elapsed() > LINGER
                && self
                    .state
                    .compare_exchange(RUNNING, 0, AcqRel, Acquire)
                    .is_ok()
            {
                return;
            }
            match last_call.elapsed() < EAGERNESS {
                true => std::thread::yield_now(),
                false => std::thread::sleep(PAUSE),
            }
        }
        self.state.fetch_and(!RUNNING, AcqRel);
    }
}
