//! One device: its memory, and the worker that runs its kernels.
//!
//! A worker serves one request at a time, so a device runs one kernel at a time, and every fault
//! belongs to that kernel. Copies within the arena need no worker, and go on meanwhile.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{self, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use offload_support::sync::Mutex;
use serde::de::DeserializeOwned;

use crate::context;
use crate::diagnosis::{self, Deed};
use crate::finding::{Finding, Role};
use crate::image::{Image, Kernel};
use crate::launch::{Launch, damage_to};
use crate::link::Link;
use crate::memory::Memory;
use crate::place::Site;
use crate::protocol::{Addresses, Outcome, Request, Setup};

const NO_CHANNEL: i32 = -1;

pub struct Device {
    pub memory: &'static Memory,
    pub number: usize,
    /// It is held for the whole of a kernel, so it is a turn and has no rank.
    worker: sync::Mutex<Option<Link>>,
    /// The link's descriptor, which a forked child closes without the turn.
    channel: AtomicI32,
}

pub struct Module {
    image: Image,
    kernels: Mutex<HashMap<CString, Box<Kernel>>>,
}

impl Device {
    pub fn new(memory: &'static Memory, number: usize) -> Self {
        Self {
            memory,
            number,
            worker: None.into(),
            channel: NO_CHANNEL.into(),
        }
    }

    pub fn open(&self) -> Result<()> {
        let arena = self.memory.arena;
        let link = Link::start(&Setup {
            program: std::process::id(),
            device: self.number as i32,
            device_count: self.memory.device_count() as i32,
            memory: arena.descriptor(),
            arena: arena.addresses.clone(),
            own: arena.region(self.number),
            shared: arena.shared(),
        })?;
        self.channel.store(link.descriptor(), Relaxed);
        *self.turn() = Some(link);
        Ok(())
    }

    /// Has the worker run its images' destructors, unless another thread's kernel is running there.
    pub fn stop(&self) {
        if let Ok(Some(link)) = self.worker.try_lock().as_deref() {
            flush_output();
            // The worker answers only by ending.
            let _ = link.call::<()>(&Request::Exit, &mut Launch::new(self.memory, self.number));
        }
    }

    pub fn leave_worker(&self) {
        // SAFETY: the library never calls a parent's device in a child, so the link is not used again.
        unsafe { libc::close(self.channel.swap(NO_CHANNEL, Relaxed)) };
    }

    pub fn alloc(&self, size: usize, is_shared: bool) -> Option<usize> {
        match is_shared {
            true => self.memory.shared.lock().alloc(size, Site::Unknown),
            false => self.memory.heap(self.number).alloc(size, context::caller()),
        }
    }

    pub fn free(&self, address: usize) {
        if self.memory.arena.shared().contains(&address) {
            return self.memory.shared.lock().free(address);
        }
        let mut heap = self.memory.heap(self.number);
        let damage = heap.live(address).and_then(|block| {
            if context::caller() != Site::Unknown {
                block.released = context::caller();
            }
            damage_to(block)
        });
        heap.free(address);
        drop(heap);
        damage.map(Finding::tell);
    }

    /// # Safety
    ///
    /// The host has as many bytes at `from`.
    pub unsafe fn write(&self, to: Addresses, from: *const u8) -> Result<()> {
        match self.reach(&to, true)? {
            // SAFETY: `reach` vouches for one end, and the caller for the other.
            Some(window) => unsafe { window.copy_from(from, to.len()) },
            None => {
                // SAFETY: passed on to the caller.
                let bytes = unsafe { std::slice::from_raw_parts(from, to.len()) }.to_vec();
                self.call::<()>(&Request::Write {
                    to: to.start,
                    bytes,
                })?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The host has room for as many bytes at `to`.
    pub unsafe fn read(&self, to: *mut u8, from: Addresses) -> Result<()> {
        let size = from.len();
        match self.reach(&from, false)? {
            // SAFETY: `reach` vouches for one end, and the caller for the other.
            Some(window) => unsafe { to.copy_from(window, size) },
            None => {
                let bytes: Vec<u8> = self.call(&Request::Read(from))?;
                // SAFETY: passed on to the caller.
                unsafe { to.copy_from(bytes[..size].as_ptr(), size) };
            }
        }
        Ok(())
    }

    /// Checks one end of a copy, and gives its place in the window. None if only the worker has it.
    fn reach(&self, bytes: &Addresses, is_write: bool) -> Result<Option<*mut u8>> {
        let arena = self.memory.arena;
        if arena.shared().contains(&bytes.start) && arena.shared().contains(&(bytes.end - 1)) {
            return Ok(Some(arena.window(bytes)));
        }
        let deed = Deed::new(
            if is_write {
                "a copy writes"
            } else {
                "a copy reads"
            },
            bytes.clone(),
        );
        let mistake = self.memory.with_block_near(bytes.start, |block, owner| {
            if owner != self.number {
                return Some(diagnosis::other_device(&deed, block, owner));
            } else if block.has_ended || !block.holds(bytes) {
                return Some(diagnosis::outside(&deed, block));
            } else if is_write {
                block.shadow.note_write(bytes.clone());
            } else {
                block.shadow.poison();
            }
            None
        });
        match mistake {
            None => Ok(None),
            Some(None) => Ok(Some(arena.window(bytes))),
            Some(Some(finding)) => {
                finding.at(Role::Statement, context::caller()).tell();
                bail!("the copy was not made")
            }
        }
    }

    pub fn load(&self, bytes: &[u8]) -> Result<Box<Module>> {
        let image = Image::new(bytes)?;
        self.call::<()>(&Request::Load {
            image: image.file.as_raw_fd(),
            libraries: image.libraries.clone(),
        })?;
        Ok(Box::new(Module {
            image,
            kernels: Mutex::default(),
        }))
    }

    pub fn unload(&self, module: Module) -> Result<()> {
        let is_gone: bool = self.call(&Request::Unload {
            image: module.image.file.as_raw_fd(),
        })?;
        if !is_gone {
            // The loader would take the next image with this descriptor for the one that it has kept.
            std::mem::forget(module.image.file);
        }
        Ok(())
    }

    pub fn symbol(&self, module: &Module, name: &CStr) -> Result<Option<Addresses>> {
        let Some(size) = module.image.size_of(name) else {
            return Ok(None);
        };
        let start: usize = self.call(&Request::Find {
            image: module.image.file.as_raw_fd(),
            symbol: name.into(),
        })?;
        Ok(Some(start..start + size))
    }

    /// The result lasts as long as the module.
    pub fn kernel(&self, module: &Module, name: &CStr) -> Result<Option<*const Kernel>> {
        Ok(self.symbol(module, name)?.map(|code| {
            let mut kernels = module.kernels.lock();
            let kernel = kernels
                .entry(name.into())
                .or_insert_with(|| Kernel::new(code.start, name).into());
            &raw const **kernel
        }))
    }

    pub fn launch(&self, kernel: &Kernel, arguments: Vec<usize>) -> Result<()> {
        let (source, loans) =
            context::take_region().context("only OpenMP's regions run on this device")?;
        let mut launch = Launch::new(self.memory, self.number);
        launch.construct = Site::of_construct(if source.line == 0 {
            kernel.source
        } else {
            source
        });
        launch.strays = context::take_strays(source);
        launch.is_examined = kernel.allowance.has_credit();
        flush_output();

        let (turn, start, is_examined) = (self.turn(), Instant::now(), launch.is_examined);
        let mut close = std::mem::take(&mut self.memory.heap(self.number).to_close);
        if is_examined {
            close = vec![self.memory.arena.region(self.number)];
        }
        let request = Request::Launch {
            kernel: kernel.address,
            arguments,
            loans,
            close,
        };
        let outcome: Outcome = link_in(&turn)?.call(&request, &mut launch)?;
        let work = launch.finish(outcome);
        match is_examined {
            true => kernel.allowance.spend(work),
            false => kernel.allowance.earn(start.elapsed()),
        }
        Ok(())
    }

    fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        flush_output();
        link_in(&self.turn())?.call(request, &mut Launch::new(self.memory, self.number))
    }

    fn turn(&self) -> MutexGuard<'_, Option<Link>> {
        self.worker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn link_in(turn: &Option<Link>) -> Result<&Link> {
    turn.as_ref().context("the device is not open")
}

/// What the program has printed comes out before what its device code will print.
fn flush_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the stream is the C library's own.
    unsafe { libc::fflush(stdout) };
}
