//! The CUDA and HIP backends. Their drivers are nearly the same, so the logic is here once.
//!
//! Each `unsafe` block in these files calls the driver with the types in its header, pointers to
//! live locals, and handles and addresses that the contract of [`Backend`] vouches for.

#![allow(clippy::undocumented_unsafe_blocks)]

#[cfg(feature = "hip")]
mod amd_metadata;
mod api;
#[cfg(feature = "cuda")]
pub mod cuda;
mod devices;
#[cfg(feature = "hip")]
pub mod hip;
#[cfg(feature = "cuda")]
mod nvptx_arrays;
mod queries;
mod vendor;

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::sync::Mutex;
use api::{Code, Raw};
use vendor::{Parameters, SUCCESS, Vendor, call, get, needed};

const JIT_LOG_SIZE: usize = 16 << 10;
// These are the same in CUDA and HIP.
const PER_THREAD_STREAM: Raw = 2;
const PIN_FOR_ALL_DEVICES: c_uint = 1;
const RELAXED_CAPTURE_MODE: c_uint = 2;

pub struct Gpu<V> {
    vendor: Arc<V>,
    properties: Properties,
    device: c_int,
    context: AtomicUsize,
    /// The devices whose memory we have asked to reach.
    peers: Mutex<BTreeSet<c_int>>,
}

/// A module, with its image: aligned, ended by a NUL, and kept for a driver that loads lazily.
struct Module {
    raw: Raw,
    parameters: Parameters,
    /// Device memory from [`Vendor::link`].
    linked: Option<Address>,
    _image: Vec<u128>,
}

impl<V: Vendor> Gpu<V> {
    /// Runs `work` with this device current, and then puts back what the caller had.
    #[inline(always)]
    fn inside<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let previous = self.vendor.enter(self.context.load(Relaxed))?;
        let result = work();
        // The work is done, and must not be reported as failed.
        if let Some(previous) = previous
            && self.vendor.leave(previous).is_err()
        {
            let _ = self.vendor.leave(previous);
        }
        result
    }

    /// As [`Self::inside`], for a call that is refused while any thread of the program captures a
    /// graph, and spoils that capture, unless this thread says that it is no part of it.
    fn beside_captures<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (vendor, mut mode) = (&*self.vendor, RELAXED_CAPTURE_MODE);
        self.inside(|| {
            let Some(swap) = &vendor.common().swap_capture_mode else {
                return work();
            };
            unsafe { call!(vendor, swap, (&mut mode)) }?;
            let result = work();
            let _ = unsafe { call!(vendor, swap, (&mut mode)) };
            result
        })
    }

    /// Copies work without it, through the host, so a refusal is no error.
    fn ask_for_peer_access(&self, peer: &Self) {
        let vendor = &*self.vendor;
        let is_first = self.peers.lock().insert(peer.device);
        if is_first {
            let can = unsafe {
                get!(
                    vendor,
                    vendor.common().can_access_peer,
                    (self.device, peer.device)
                )
            };
            if can.is_ok_and(|can| can != 0) {
                let _ = vendor.enable_peer(peer.context.load(Relaxed));
            }
        }
    }
}

/// Runs `call!` or `get!` on one of the common functions, with the device current.
macro_rules! on_device {
    ($self:ident, $how:ident, $function:ident $($rest:tt)+) => {
        $self.inside(|| unsafe { $how!($self.vendor, $self.vendor.common().$function, $($rest)+) })
    };
}

unsafe impl<V: Vendor> Backend for Gpu<V> {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn native(&self) -> usize {
        self.context.load(Relaxed)
    }

    fn open(&self) -> Result<()> {
        self.context.store(self.vendor.open(self.device)?, Relaxed);
        Ok(())
    }

    unsafe fn close(&self) -> Result<()> {
        self.vendor.close(self.device)
    }

    unsafe fn property(&self, key: Property) -> Result<u64> {
        self.read_property(key)
    }

    unsafe fn set_property(&self, key: Property, value: u64) -> Result<()> {
        self.write_property(key, value)
    }

    unsafe fn synchronize_all(&self) -> Result<()> {
        let wait = needed(&self.vendor.common().synchronize, "wait for the device")?;
        self.inside(|| unsafe { call!(self.vendor, wait, ()) })
    }

    unsafe fn stream_check(&self, stream: RawStream) -> Result<()> {
        if stream.0 == PER_THREAD_STREAM {
            bail!(
                Unsupported,
                "the per-thread stream is another stream on each thread"
            );
        }
        match self.inside(|| unsafe { self.vendor.owner_of(stream.0) })? {
            Some(owner) if owner != self.native() => {
                bail!(
                    InvalidArgument,
                    "the stream is of another device or context"
                )
            }
            _ => Ok(()),
        }
    }

    unsafe fn stream_create(&self) -> Result<RawStream> {
        on_device!(self, get, stream_create(V::NUMBERS.stream_non_blocking)).map(RawStream)
    }

    unsafe fn stream_destroy(&self, stream: RawStream) -> Result<()> {
        on_device!(self, call, stream_destroy(stream.0))
    }

    unsafe fn stream_synchronize(&self, stream: RawStream) -> Result<()> {
        on_device!(self, call, stream_synchronize(stream.0))
    }

    unsafe fn stream_query(&self, stream: RawStream) -> Result<bool> {
        let query = &self.vendor.common().stream_query;
        self.beside_captures(|| unsafe { call!(self.vendor, query, (stream.0)?) })
    }

    unsafe fn stream_wait(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        on_device!(self, call, stream_wait(stream.0, event.0, 0))
    }

    unsafe fn stream_call(&self, stream: RawStream, function: HostFunction) -> Result<()> {
        unsafe extern "C" fn run_unless_faulted(_: Raw, status: Code, boxed: *mut c_void) {
            match status {
                SUCCESS => unsafe { run_host_function(boxed) },
                _ => drop(unsafe { Box::from_raw(boxed.cast::<HostFunction>()) }),
            }
        }
        let (vendor, common) = (&*self.vendor, self.vendor.common());
        let queue = |boxed| match (&common.add_callback, &common.launch_host_function) {
            (Some(add), _) => unsafe {
                call!(vendor, add, (stream.0, run_unless_faulted, boxed, 0))
            },
            (_, Some(launch)) => unsafe {
                call!(vendor, launch, (stream.0, run_host_function, boxed))
            },
            (None, None) => bail!(Unsupported, "the driver runs no host functions"),
        };
        self.inside(|| queue_host_function(function, queue))
    }

    unsafe fn event_create(&self, timed: bool) -> Result<RawEvent> {
        let flags = if timed {
            0
        } else {
            V::NUMBERS.event_disable_timing
        };
        on_device!(self, get, event_create(flags)).map(RawEvent)
    }

    unsafe fn event_destroy(&self, event: RawEvent) -> Result<()> {
        on_device!(self, call, event_destroy(event.0))
    }

    unsafe fn event_record(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        on_device!(self, call, event_record(event.0, stream.0))
    }

    unsafe fn event_synchronize(&self, event: RawEvent) -> Result<()> {
        on_device!(self, call, event_synchronize(event.0))
    }

    unsafe fn event_query(&self, event: RawEvent) -> Result<bool> {
        let query = &self.vendor.common().event_query;
        self.beside_captures(|| unsafe { call!(self.vendor, query, (event.0)?) })
    }

    unsafe fn event_elapsed(&self, start: RawEvent, end: RawEvent) -> Result<f64> {
        let common = self.vendor.common();
        let Some(elapsed) = common
            .event_elapsed_v2
            .as_ref()
            .or(common.event_elapsed.as_ref())
        else {
            bail!(Unsupported, "the driver does not time events");
        };
        let milliseconds =
            self.inside(|| unsafe { get!(self.vendor, elapsed, (start.0, end.0)) })?;
        Ok(f64::from(milliseconds) * 1e6)
    }

    unsafe fn alloc(&self, kind: MemoryKind, size: usize) -> Result<Address> {
        let (vendor, common, numbers) = (&*self.vendor, self.vendor.common(), V::NUMBERS);
        self.beside_captures(|| unsafe {
            match kind {
                MemoryKind::Device => get!(vendor, common.alloc, (size)),
                MemoryKind::Pinned => get!(vendor, common.alloc_pinned, (size, numbers.pinned)),
                MemoryKind::Managed => {
                    get!(vendor, common.alloc_managed, (size, numbers.managed_global))
                }
            }
        })
    }

    unsafe fn free(&self, kind: MemoryKind, block: Address) -> Result<()> {
        let free = match kind {
            MemoryKind::Pinned => &self.vendor.common().free_pinned,
            MemoryKind::Device | MemoryKind::Managed => &self.vendor.common().free,
        };
        self.beside_captures(|| unsafe { call!(self.vendor, free, (block)) })
    }

    unsafe fn pin(&self, start: Address, size: usize) -> Result<()> {
        let pin = needed(&self.vendor.common().pin, "pin memory")?;
        self.beside_captures(|| unsafe {
            call!(self.vendor, pin, (start, size, PIN_FOR_ALL_DEVICES))
        })
    }

    unsafe fn unpin(&self, start: Address) -> Result<()> {
        let unpin = needed(&self.vendor.common().unpin, "unpin memory")?;
        self.beside_captures(|| unsafe { call!(self.vendor, unpin, (start)) })
    }

    fn find_block(&self, address: Address) -> Option<BlockInfo> {
        self.block_at(address)
    }

    unsafe fn copy_strided(&self, stream: RawStream, copy: &StridedCopy) -> Result<()> {
        self.inside(|| unsafe { self.vendor.copy_strided(stream.0, copy) })
    }

    unsafe fn copy(&self, stream: RawStream, span: CopySpan, direction: Direction) -> Result<()> {
        let (CopySpan { to, from, size }, stream) = (span, stream.0);
        match direction {
            Direction::ToDevice => on_device!(self, call, copy_to_device(to, from, size, stream)),
            Direction::ToHost => on_device!(self, call, copy_to_host(to, from, size, stream)),
            Direction::OnDevice => on_device!(self, call, copy_on_device(to, from, size, stream)),
        }
    }

    unsafe fn copy_peer(
        &self,
        stream: RawStream,
        span: CopySpan,
        from: &dyn Backend,
    ) -> Result<()> {
        let peer = same_backend::<Self>(from)?;
        let (to, from) = (self.context.load(Relaxed), peer.context.load(Relaxed));
        self.inside(|| {
            self.ask_for_peer_access(peer);
            unsafe { self.vendor.copy_peer(stream.0, span, to, from) }
        })
    }

    unsafe fn fill(
        &self,
        stream: RawStream,
        to: Address,
        pattern: Pattern,
        count: usize,
    ) -> Result<()> {
        match pattern {
            Pattern::U8(value) => on_device!(self, call, fill_8(to, value, count, stream.0)),
            Pattern::U16(value) => on_device!(self, call, fill_16(to, value, count, stream.0)),
            Pattern::U32(value) => on_device!(self, call, fill_32(to, value, count, stream.0)),
        }
    }

    unsafe fn module_load(&self, image: &[u8], _: ImageKind) -> Result<RawModule> {
        let (mut copy, words) = (Vec::new(), image.len() / size_of::<u128>() + 1);
        let reserved = copy.try_reserve_exact(words);
        reserved.map_err(|_| error!(OutOfMemory, "no host memory for a copy of the image"))?;
        copy.resize(words, 0_u128);
        let start = copy.as_mut_ptr().cast::<u8>();
        unsafe { start.copy_from_nonoverlapping(image.as_ptr(), image.len()) };

        let mut log = vec![0_u8; JIT_LOG_SIZE + 1];
        // The size goes in the pointer's place itself.
        let mut values = [log.as_mut_ptr() as usize, JIT_LOG_SIZE];
        let count = V::NUMBERS.jit_log.map_or(0, |options| options.len() as u32);
        let mut options = V::NUMBERS.jit_log.unwrap_or_default();
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        let load = &self.vendor.common().module_load;
        let load = || unsafe { get!(self.vendor, load, (start.cast(), count, options, values)) };
        let raw = self.beside_captures(load).map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log)
                .unwrap_or_default()
                .to_string_lossy();
            let advice = self.vendor.explain_refusal(image).unwrap_or_default();
            let message = format!("{error}\n{log}{advice}");
            crate::Error::new(error.status(), message.trim_end())
        })?;
        let module = Box::into_raw(Box::new(Module {
            raw,
            parameters: V::read_parameters(image),
            linked: None,
            _image: copy,
        }));
        let handle = RawModule(module as usize);
        let linked = unsafe { V::link(self, handle, image) }
            .inspect_err(|_| _ = unsafe { self.module_unload(handle) })?;
        unsafe { (*module).linked = linked };
        Ok(handle)
    }

    unsafe fn module_unload(&self, module: RawModule) -> Result<()> {
        let module = module.0 as *mut Module;
        // After any other failure the thing is still there, and this call may come again.
        let is_gone = |result: &Result<()>| {
            (result.as_ref().err()).is_none_or(|error| error.status() == crate::Status::DeviceLost)
        };
        if let Some(block) = unsafe { (*module).linked } {
            let freed = unsafe { self.free(MemoryKind::Device, block) };
            if !is_gone(&freed) {
                return freed;
            }
            unsafe { (*module).linked = None };
        }
        let unload = &self.vendor.common().module_unload;
        let unloaded =
            self.beside_captures(|| unsafe { call!(self.vendor, unload, ((*module).raw)) });
        if is_gone(&unloaded) {
            drop(unsafe { Box::from_raw(module) });
        }
        unloaded
    }

    unsafe fn module_kernel(&self, module: RawModule, name: &CStr) -> Result<KernelDescription> {
        let (vendor, common) = (&*self.vendor, self.vendor.common());
        self.inside(|| unsafe {
            let module = &*(module.0 as *const Module);
            let kernel = get!(vendor, common.module_kernel, (module.raw, name.as_ptr()))?;
            let from_image = module.parameters.get(name.to_bytes()).cloned();
            let attribute = |which| get!(vendor, common.kernel_attribute, (which, kernel));
            Ok(KernelDescription {
                raw: RawKernel(kernel),
                max_threads_per_block: attribute(V::NUMBERS.kernel_max_threads)? as u32,
                static_shared_memory: attribute(V::NUMBERS.kernel_shared_memory)? as usize,
                parameter_sizes: vendor.parameter_sizes(kernel)?.or(from_image),
            })
        })
    }

    unsafe fn kernel_best_block(&self, kernel: &KernelDescription) -> Result<u32> {
        let most = kernel.max_threads_per_block as c_int;
        self.inside(|| unsafe { self.vendor.best_block(kernel.raw.0, most) })
            .map(|best| best as u32)
    }

    unsafe fn module_global(&self, module: RawModule, name: &CStr) -> Result<(Address, usize)> {
        let (module, mut size) = (module.0 as *const Module, 0);
        let address = on_device!(
            self,
            get,
            module_global(&mut size, (*module).raw, name.as_ptr())
        )?;
        Ok((address, size))
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &KernelDescription,
        launch: &Launch,
    ) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
        let (vendor, shared) = (&*self.vendor, launch.shared_memory as u32);
        let arguments = match launch.arguments {
            [] => std::ptr::null(),
            pointers => pointers.as_ptr(),
        };
        self.inside(|| unsafe {
            V::prepare_launch(self, kernel, launch)?;
            let (kernel, launch) = (kernel.raw.0, &vendor.common().launch);
            call!(
                vendor,
                launch,
                (
                    kernel, gx, gy, gz, bx, by, bz, shared, stream.0, arguments, 0
                )
            )
        })
    }
}
