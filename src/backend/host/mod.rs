//! The host as a device: its memory, and ELF shared objects whose functions are the kernels.
//!
//! A kernel is called once, whatever the grid, as by libomptarget's host plugin.

mod call;
pub mod exiting;
mod image_file;
mod job;
mod module;
mod queue;
mod tools;

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::error::{bail, error};
use crate::process::call_loader;
use crate::settings::{MAX_HOST_DEVICES, settings};
use crate::sync::Mutex;
use job::Job;
use module::Module;
pub use queue::is_worker;
use queue::{Queue, Stamp};
use tools::Tools;

/// As on a GPU, so that a program which relies on it runs on both.
const ALIGNMENT: usize = 256;

static DEFAULT_COUNT: AtomicUsize = AtomicUsize::new(1);

/// Sets how many devices later starts find, where the user has not said.
pub fn set_default_count(count: usize) -> Result<()> {
    if !(1..=MAX_HOST_DEVICES).contains(&count) {
        bail!(
            InvalidArgument,
            "there can be 1 to {MAX_HOST_DEVICES} host devices, not {count}"
        );
    }
    DEFAULT_COUNT.store(count, Relaxed);
    Ok(())
}

pub fn devices() -> Result<Devices> {
    let default = DEFAULT_COUNT.load(Relaxed);
    let (count, tools) = (settings().host_devices.unwrap_or(default), Tools::present());
    let (ordinals, shared) = (0..count as u32, properties(count, tools));
    let device = |ordinal| Properties {
        ordinal,
        ..shared.clone()
    };
    Ok(ordinals
        .map(|ordinal| Box::new(Host(device(ordinal), tools)) as _)
        .collect())
}

fn properties(count: usize, tools: Tools) -> Properties {
    // SAFETY: the calls take no pointers but to the set, which is plain data.
    let (pages, page_size, cores) = unsafe {
        let mut allowed = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
        let (pages, page_size) = (libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE);
        (
            libc::sysconf(pages),
            libc::sysconf(page_size),
            libc::CPU_COUNT(&allowed),
        )
    };
    let arch = match std::env::consts::ARCH {
        "powerpc64" => "powerpc64le",
        other => other,
    };
    Properties {
        backend: "host".into(),
        ordinal: 0,
        name: format!("{arch} host"),
        triple: format!("{arch}-unknown-linux-gnu"),
        arch: String::new(),
        total_memory: pages.max(0) as u64 * page_size as u64,
        compute_units: cores.max(1) as u32,
        warp_size: 1,
        max_threads_per_block: u32::MAX,
        max_threads_per_unit: 0,
        max_block: [u32::MAX; 3],
        max_grid: [u32::MAX; 3],
        max_shared_memory: u32::MAX as usize,
        alignment: ALIGNMENT,
        uuid: [0; 16],
        reaches_pageable_memory: true,
        quirks: Quirks {
            callable_at_exit: true,
            runs_work_in_place: true,
            uses_system_loader: true,
            devices_on_heap: count,
            is_memory_checked: tools.checks_memory,
            event_times: EventTimes::Host,
            ..Quirks::default()
        },
    }
}

struct Host(Properties, Tools);

/// A place in a queue.
#[derive(Default)]
struct Event {
    mark: Mutex<Option<(Arc<Queue>, u64)>>,
    stamp: Option<Stamp>,
}

impl Event {
    fn pending(&self) -> Option<(Arc<Queue>, u64)> {
        let mark = self.mark.lock();
        mark.as_ref()
            .filter(|(queue, position)| !queue.has_reached(*position))
            .cloned()
    }
}

unsafe fn queue(stream: RawStream) -> ManuallyDrop<Arc<Queue>> {
    // SAFETY: a live stream is a counted reference from `stream_create`, which is only borrowed.
    ManuallyDrop::new(unsafe { Arc::from_raw(stream.0 as *const Queue) })
}

unsafe fn unbox<'a, T>(raw: usize) -> &'a T {
    // SAFETY: a live event or module is a `Box` of that type.
    unsafe { &*(raw as *const T) }
}

fn boxed<T>(value: T) -> usize {
    Box::into_raw(Box::new(value)) as usize
}

// Each block below is sound by the trait's contract: handles are live and addresses valid.
#[allow(clippy::undocumented_unsafe_blocks)]
unsafe impl Backend for Host {
    fn properties(&self) -> &Properties {
        &self.0
    }

    fn open(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn close(&self) -> Result<()> {
        Ok(())
    }

    unsafe fn property(&self, key: Property) -> Result<u64> {
        let configured = |name| unsafe { libc::sysconf(name) }.max(0) as u64;
        Ok(match key {
            Property::FreeMemory => {
                configured(libc::_SC_AVPHYS_PAGES) * configured(libc::_SC_PAGESIZE)
            }
            Property::TimerRate => 1_000_000_000,
            Property::ThreadsPerUnit | Property::IsCurrent => 1,
            _ => bail!(Unsupported, "the host has none"),
        })
    }

    unsafe fn set_property(&self, key: Property, _value: u64) -> Result<()> {
        match key {
            Property::IsCurrent => Ok(()),
            _ => bail!(
                Unsupported,
                "a host kernel has its thread's stack and the program's heap"
            ),
        }
    }

    unsafe fn stream_check(&self, stream: RawStream) -> Result<()> {
        match stream.0 {
            0 => bail!(InvalidArgument, "the host has no default stream"),
            _ => Ok(()),
        }
    }

    unsafe fn stream_create(&self) -> Result<RawStream> {
        Ok(RawStream(Arc::into_raw(Arc::<Queue>::default()) as usize))
    }

    unsafe fn stream_destroy(&self, stream: RawStream) -> Result<()> {
        ManuallyDrop::into_inner(unsafe { queue(stream) }).close();
        Ok(())
    }

    unsafe fn stream_synchronize(&self, stream: RawStream) -> Result<()> {
        unsafe { queue(stream) }.wait_for_all()
    }

    unsafe fn stream_query(&self, stream: RawStream) -> Result<bool> {
        let queue = unsafe { queue(stream) };
        Ok(queue.has_reached(queue.end()))
    }

    unsafe fn stream_wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        if let Some((other, position)) = unsafe { unbox::<Event>(event.0) }.pending() {
            unsafe { queue(stream) }.push(Job::wait_for(other, position))?;
        }
        Ok(())
    }

    unsafe fn stream_call(&self, stream: RawStream, function: HostFunction) -> Result<()> {
        unsafe { queue(stream) }.push(Job::call(function)).map(drop)
    }

    unsafe fn event_create(&self, timed: bool) -> Result<RawEvent> {
        let (mark, stamp) = (Mutex::default(), timed.then(Stamp::default));
        Ok(RawEvent(boxed(Event { mark, stamp })))
    }

    unsafe fn event_destroy(&self, event: RawEvent) -> Result<()> {
        drop(unsafe { Box::from_raw(event.0 as *mut Event) });
        Ok(())
    }

    unsafe fn event_record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let (event, queue) = unsafe { (unbox::<Event>(event.0), queue(stream)) };
        let position = match &event.stamp {
            Some(stamp) => queue.push(Job::stamp(stamp.clone()))?,
            None => queue.end(),
        };
        *event.mark.lock() = (!queue.has_reached(position)).then(|| (Arc::clone(&queue), position));
        Ok(())
    }

    unsafe fn event_record_start(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        // A job of its own would count the time that the next one waits for the worker.
        if let Some(stamp) = &unsafe { unbox::<Event>(event.0) }.stamp {
            stamp.store(0, Relaxed);
            unsafe { queue(stream) }.stamp_next_start(stamp.clone());
        }
        Ok(())
    }

    unsafe fn event_synchronize(&self, event: RawEvent) -> Result<()> {
        if let Some((queue, position)) = unsafe { unbox::<Event>(event.0) }.pending() {
            queue.wait_until(position)?;
        }
        Ok(())
    }

    unsafe fn event_query(&self, event: RawEvent) -> Result<bool> {
        Ok(unsafe { unbox::<Event>(event.0) }.pending().is_none())
    }

    unsafe fn event_host_time(&self, event: RawEvent) -> Option<u64> {
        let stamp = unsafe { unbox::<Event>(event.0) }.stamp.as_ref()?;
        Some(stamp.load(Relaxed)).filter(|&time| time != 0)
    }

    unsafe fn alloc(&self, _kind: MemoryKind, size: usize) -> Result<Address> {
        unsafe { self.alloc_aligned(size, ALIGNMENT) }
    }

    unsafe fn alloc_aligned(&self, size: usize, alignment: usize) -> Result<Address> {
        let mut block = std::ptr::null_mut();
        match unsafe { libc::posix_memalign(&mut block, alignment, size) } {
            0 => Ok(block as Address),
            _ => Err(error!(OutOfMemory, "the host has no block of {size} bytes")),
        }
    }

    unsafe fn free(&self, _kind: MemoryKind, block: Address) -> Result<()> {
        // The work that this thread gave up on may still touch the block.
        if !exiting::has_given_up() {
            unsafe { libc::free(block as *mut c_void) };
        }
        Ok(())
    }

    unsafe fn copy(&self, stream: RawStream, span: CopySpan, _: Direction) -> Result<()> {
        unsafe { queue(stream).push(Job::copy(span)) }.map(drop)
    }

    unsafe fn copy_strided(&self, stream: RawStream, copy: &StridedCopy) -> Result<()> {
        unsafe { queue(stream).push(Job::copy_strided(*copy)) }.map(drop)
    }

    unsafe fn pin(&self, _start: Address, _size: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn copy_peer(&self, stream: RawStream, span: CopySpan, _: &dyn Backend) -> Result<()> {
        unsafe { self.copy(stream, span, Direction::OnDevice) }
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        to: Address,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        unsafe { queue(stream).push(Job::fill(to, pattern, count)) }.map(drop)
    }

    unsafe fn module_load(&self, image: &[u8], _: ImageKind) -> Result<RawModule> {
        Ok(RawModule(boxed(call_loader(|| unsafe {
            Module::load(image, self.1.image_files)
        })?)))
    }

    unsafe fn module_unload(&self, module: RawModule) -> Result<()> {
        call_loader(|| drop(unsafe { Box::from_raw(module.0 as *mut Module) }));
        Ok(())
    }

    unsafe fn module_kernel(&self, module: RawModule, name: &CStr) -> Result<KernelDescription> {
        Ok(KernelDescription {
            raw: RawKernel(unsafe { unbox::<Module>(module.0) }.function(name)?),
            max_threads_per_block: self.0.max_threads_per_block,
            static_shared_memory: 0,
            parameter_sizes: None,
        })
    }

    unsafe fn kernel_best_block(&self, _kernel: &KernelDescription) -> Result<u32> {
        Ok(1)
    }

    unsafe fn module_global(&self, module: RawModule, name: &CStr) -> Result<(Address, usize)> {
        unsafe { unbox::<Module>(module.0) }.variable(name)
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()> {
        unsafe { queue(stream).push(Job::kernel(kernel.raw, launch)?) }.map(drop)
    }

    unsafe fn launch_in_place(&self, kernel: &KernelDescription, launch: &Launch) -> Result<()> {
        unsafe { call::in_place(kernel.raw, launch) }
    }

    unsafe fn copy_in_place(&self, span: CopySpan, _: Direction) -> Result<()> {
        unsafe { Job::copy(span) }.run();
        Ok(())
    }
}
