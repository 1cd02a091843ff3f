//! A device: listed at the start, opened at its first use, and closed by the last stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use once_cell::sync::OnceCell;

use super::call::{self, Stage};
use super::context::{Context, DeviceInfo, c_string};
use super::driver::OwnedModule;
use super::event::Event;
use super::lease::Lease;
use super::module::Module;
use super::pools::Pools;
use super::progress::Mark;
use super::stream::Stream;
use crate::Result;
use crate::backend::{Backend, Properties, Property};
use crate::binary::{Target, load_units};
use crate::error::bail;
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::pool::PoolHandle;
use crate::profiler::{self, Flush, Kind, Record};
use crate::settings::settings;
use crate::sync::{global, poll_until, poll_within_grace};

global! { static DEVICES: Table<DeviceState> = Table::new(HandleKind::Device); }

/// Adoptions make a pool grow up to this size.
const MAX_BUSY_STREAMS: usize = 256;

/// A device, valid until the runtime's last stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(crate) Handle);

pub(super) struct DeviceState {
    handle: Handle,
    info: Arc<DeviceInfo>,
    pub backend: Arc<dyn Backend>,
    opened: OnceCell<Opened>,
    /// Profilers have been told of the device, or other threads have stopped waiting for that.
    is_announced: AtomicBool,
}

pub(super) struct Opened {
    pub context: Arc<Context>,
    pools: Pools,
}

impl Device {
    pub(super) fn new(backend: Box<dyn Backend>) -> Result<Self> {
        let properties = backend.properties().clone();
        let Properties {
            backend: family,
            name,
            triple,
            arch,
            ..
        } = &properties;
        let info = DeviceInfo {
            number: profiler::new_device_number(),
            c_strings: [family, name, triple, arch].map(|text| c_string(text)),
            is_synchronous: settings().synchronous,
            properties,
        };
        let state = |handle| DeviceState {
            handle,
            info: Arc::new(info),
            backend: backend.into(),
            opened: OnceCell::new(),
            is_announced: AtomicBool::new(false),
        };
        DEVICES.insert_with(state).map(Self)
    }

    /// Each step is done for all devices before the next, since one's work may use another's memory.
    pub(super) fn destroy_all(devices: impl Iterator<Item = Self>) {
        let removed: Vec<_> = devices
            .filter_map(|device| DEVICES.remove(device.0).ok())
            .collect();
        let opened = removed
            .iter()
            .filter_map(|device| device.get().opened.get());
        opened.for_each(|opened| opened.context.cache.disable_fast_path());
        call::defer(Stage::Objects, || {
            let opened = removed
                .into_iter()
                .filter_map(|device| device.take().opened.into_inner());
            let opened: Vec<_> = opened.collect();
            // An adopted stream may be another of ours, which is about to go.
            let streams = opened
                .iter()
                .flat_map(|opened| opened.context.streams.all());
            streams.for_each(|stream| _ = Stream(stream).enter(|stream| stream.end_adoption()));
            opened.iter().for_each(|opened| opened.pools.destroy());
            let modules = opened
                .iter()
                .flat_map(|opened| opened.context.modules.all());
            modules
                .rev()
                .for_each(|module| _ = Module(module).destroy());
            call::defer(Stage::Devices, || {
                // Other threads may still be destroying streams or modules.
                poll_until(|| {
                    opened
                        .iter()
                        .all(|opened| Arc::strong_count(&opened.context) == 1)
                });
                opened.into_iter().for_each(Opened::close);
            });
        });
    }

    #[inline(always)]
    pub(super) fn pin(self) -> Result<Pinned<'static, DeviceState>> {
        DEVICES.pin(self.0)
    }

    /// Runs the body of a call on the device, which is opened first if need be.
    #[inline(always)]
    pub(super) fn enter<T>(self, body: impl FnOnce(&Arc<Context>) -> Result<T>) -> Result<T> {
        self.enter_opened(|opened| body(&opened.context))
    }

    #[inline(always)]
    fn enter_opened<T>(self, body: impl FnOnce(&Opened) -> Result<T>) -> Result<T> {
        call::enter(|| {
            let mut device = self.pin()?;
            if !device.is_announced.load(Relaxed) {
                // Making the default profiler may take the loader, so it is done with no pin.
                drop(device);
                profiler::resolve_default();
                device = self.pin()?;
            }
            body(device.open()?)
        })
    }

    /// What it is. This does not open it.
    pub fn info(self) -> Result<Arc<DeviceInfo>> {
        Ok(self.pin()?.info.clone())
    }

    /// Its pool of streams and its pool of events, whose resources are their handles.
    pub fn pools(self) -> Result<(PoolHandle, PoolHandle)> {
        self.enter_opened(|Opened { pools, .. }| Ok((pools.streams, pools.events)))
    }

    /// The driver's own handle: a `CUcontext`, HIP's device number, or else 0.
    pub fn native(self) -> Result<usize> {
        self.enter(|context| Ok(context.driver.backend.native()))
    }

    /// A stream from its pool.
    pub fn stream(self) -> Result<Lease<Stream>> {
        Lease::new(self.pools()?.0, Stream)
    }

    /// An event from its pool.
    pub fn event(self) -> Result<Lease<Event>> {
        Lease::new(self.pools()?.1, Event)
    }

    /// A stream whose work goes to one of the program's own, a `CUstream` or a `hipStream_t`, until
    /// the lease ends. That does not wait for the work.
    ///
    /// # Safety
    ///
    /// `native` is a stream of this device, and outlasts the lease.
    pub unsafe fn adopt_stream(self, native: usize) -> Result<Lease<Stream>> {
        // The records of an earlier adoption may be on any of the pool's streams.
        if profiler::wanted(Kind::Kernel | Kind::Transfer | Kind::Fill) && !call::in_host_function()
        {
            call::enter(|| self.collect_records(Flush::Finished, false));
        }
        // Work that is left on a pooled stream would hold the program's up, so the pool is made to
        // grow while it has only busy ones.
        let (mut lease, mut busy) = (self.stream()?, Vec::new());
        while !lease.enter(|stream| Ok(stream.is_idle()))?
            && self.pools()?.0.stats()?.size < MAX_BUSY_STREAMS
        {
            busy.push(std::mem::replace(&mut lease, self.stream()?));
        }
        // SAFETY: passed on to the caller.
        lease.enter(|stream| unsafe { stream.adopt(native) })?;
        Ok(lease)
    }

    /// An event that stands for one of the program's own, a `CUevent` or a `hipEvent_t`.
    ///
    /// # Safety
    ///
    /// `native` is an event of this device, and outlasts the lease.
    pub unsafe fn adopt_event(self, native: usize) -> Result<Lease<Event>> {
        let lease = self.event()?;
        // SAFETY: passed on to the caller.
        lease.enter(|event| unsafe { event.adopt(native) })?;
        Ok(lease)
    }

    /// Reads a property. One that the device lacks is [`Status::Unsupported`].
    pub fn property(self, key: Property) -> Result<u64> {
        self.enter(|context| {
            call::refuse_in_host_function()?;
            match context.info.properties.max_threads_per_unit {
                known @ 1.. if key == Property::ThreadsPerUnit => Ok(known.into()),
                // SAFETY: the device is open.
                _ => context.call(|backend| unsafe { backend.property(key) }),
            }
        })
        .map_err(|error| error.context(format_args!("reading {key:?}")))
    }

    /// Sets a property. A limit is the device's, and so holds for the program's own kernels too.
    pub fn set_property(self, key: Property, value: u64) -> Result<()> {
        self.enter(|context| {
            call::refuse_in_host_function()?;
            match (key, value) {
                (Property::StackLimit | Property::HeapLimit, _) | (Property::IsCurrent, 1) => {
                    // SAFETY: the device is open.
                    context.call(|backend| unsafe { backend.set_property(key, value) })
                }
                _ => bail!(InvalidArgument, "it cannot be set so"),
            }
        })
        .map_err(|error| error.context(format_args!("setting {key:?} to {value}")))
    }

    /// Loads a bare image, or the best one of each unit in any container. `bytes` are not kept.
    ///
    /// # Safety
    ///
    /// The image is code that will run: on the host, its constructors do so at once.
    pub unsafe fn load(self, bytes: &[u8]) -> Result<Module> {
        call::enter(|| {
            // The device is not pinned meanwhile, so that the last stop need not wait for the loader.
            let (driver, info) =
                self.enter(|context| Ok((context.driver.clone(), context.info.clone())))?;
            let target = Target::new(&info.properties.triple, &info.properties.arch);
            let (mut record, mut device) = (Record::new(Kind::Load, info.number), None);
            record.size = bytes.len() as u64;
            // SAFETY: a record that outlives its call is copied, with its location.
            record.location = unsafe { profiler::location::current() };
            profiler::observe(record, |record| {
                let mut loaded_bytes = 0;
                let mut load_unit = |image: &[u8], kind| {
                    // SAFETY: passed on to the caller; the headers have just been checked.
                    let load = || unsafe { OwnedModule::load(&driver, image, kind) };
                    self.retrying_unpinned(load)
                        .inspect(|_| loaded_bytes += image.len() as u64)
                };
                let mut load = || Ok((load_units(bytes, &target, &mut load_unit)?, self.pin()?));
                let (owned, pinned) = match driver.quirks.uses_system_loader {
                    true => call::enter_loader::<Result<_>>(load),
                    false => load(),
                }?;
                record.size = loaded_bytes;
                let context = &device.insert(pinned).open()?.context;
                Module::create(context, owned)
                    .inspect(|module| record.address = module.0.0 as usize)
            })
        })
    }

    /// In a forked child: a module for an image that the parent had loaded on a host device, with its
    /// variables as the fork has left them. The image stays loaded for good.
    pub fn inherit(self, parents: Module) -> Result<Module> {
        self.enter(|context| parents.inherit(context))
    }

    /// As the cache's `retrying`, but the device is pinned only between the tries.
    fn retrying_unpinned<T>(self, call: impl Fn() -> Result<T>) -> Result<T> {
        let mut retries = 0;
        loop {
            match call() {
                Err(error)
                    if self.enter(|context| Ok(context.cache.make_room(&error, retries)))? =>
                {
                    retries += 1
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits for all its streams, and returns the first error of their work.
    pub fn synchronize(self) -> Result<()> {
        self.enter(|context| {
            call::refuse_in_host_function()?;
            profiler::observe(context.record(Kind::Synchronize), |_| {
                let (queued, streams) = (context.busy.fence(), context.streams.all().into_iter());
                let results =
                    streams.filter_map(|stream| Some(Stream(stream).pin().ok()?.finish(true)));
                let result = results.fold(context.driver.check(), Result::and);
                // A stream that is being trimmed has lost its handle, but not its work.
                queued.iter().for_each(Mark::wait);
                result
            })
        })
    }

    pub(super) fn collect_records(self, which: Flush, waits_for_callbacks: bool) {
        let Ok(device) = self.pin() else { return };
        let Some(context) = device.context() else {
            return;
        };
        let is_callable = which != Flush::AtExit || context.driver.quirks.callable_at_exit;
        for stream in context.streams.all() {
            let Ok(stream) = Stream(stream).pin() else {
                continue;
            };
            if !is_callable {
                stream.report_unseen();
                continue;
            }
            if which == Flush::All && stream.has_records() {
                stream.drain();
            }
            stream.collect(waits_for_callbacks);
        }
    }
}

impl DeviceState {
    /// `None` if it has not been opened.
    pub fn context(&self) -> Option<&Context> {
        self.opened.get().map(|opened| &*opened.context)
    }

    #[inline(always)]
    pub fn open(&self) -> Result<&Opened> {
        match self.opened.get() {
            Some(opened) if self.is_announced.load(Acquire) => Ok(opened),
            _ => self.open_first(),
        }
    }

    #[cold]
    fn open_first(&self) -> Result<&Opened> {
        let (mut record, mut is_opener) = (Record::new(Kind::DeviceInit, self.info.number), false);
        record.name = &self.info.c_strings[1];
        let is_timed = profiler::wanted(Kind::DeviceInit);
        let now = || if is_timed { profiler::now() } else { 0 };
        record.start_ns = now();
        let opened = self.opened.get_or_try_init(|| {
            is_opener = true;
            let context = Context::open(self.handle, self.backend.clone(), self.info.clone())?;
            Pools::new(&context).map(|pools| Opened { context, pools })
        });
        if is_opener {
            (record.end_ns, record.failure) =
                (now(), opened.as_ref().err().map(crate::Error::status));
            profiler::publish(&record);
        }
        let opened = opened.map_err(|error| {
            error.context(format_args!("opening {}", self.info.properties.name))
        })?;
        // No record of the device should come before the one that introduces it.
        if is_opener || !profiler::in_callback() {
            poll_within_grace(|| is_opener || self.is_announced.load(Acquire));
            self.is_announced.store(true, Release);
        }
        Ok(opened)
    }
}

impl Opened {
    fn close(self) {
        let (mut record, driver) = (
            self.context.record(Kind::DeviceDeinit),
            self.context.driver.clone(),
        );
        drop(self);
        // Another thread may be loading or unloading a module. If that takes the loader, whose lock
        // this thread may hold, that thread is left to close the device.
        poll_until(|| Arc::strong_count(&driver) == 1 || driver.quirks.uses_system_loader);
        profiler::end(&mut record);
    }
}
