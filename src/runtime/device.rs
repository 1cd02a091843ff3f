//! A device: listed at the start, and opened at its first use.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use once_cell::sync::OnceCell;

use super::context::Context;
use super::pools::{Lease, Pools};
use super::{Event, Stream};
use crate::Result;
use crate::backend::{Backend, Properties};
use crate::lockfree::sync::{global, poll_until};
use crate::lockfree::{Handle, HandleKind, Pinned, Table};
use crate::pool::PoolHandle;
use crate::process::Origin;
use crate::profiler::{self, Flush, Kind, Record};
use crate::settings::settings;

global! { static DEVICES: Table<DeviceState> = Table::new(HandleKind::Device); }

/// A device, valid until the runtime's last stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(crate) Handle);

/// What a device is.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its number in profilers' records.
    pub number: i32,
    /// What its backend says of it.
    pub properties: Properties,
    /// `OFFLOAD_SYNCHRONOUS` is on, so each operation is over when its call returns.
    pub is_synchronous: bool,
    /// The backend, name, triple and arch, for C.
    pub(crate) c_strings: [CString; 4],
}

pub(super) struct DeviceState {
    handle: Device,
    pub info: Arc<DeviceInfo>,
    backend: Arc<dyn Backend>,
    origin: Origin,
    opened: OnceCell<Opened>,
    is_announcing: AtomicBool,
    is_announced: AtomicBool,
}

pub(super) struct Opened {
    pub context: Arc<Context>,
    pub pools: Pools,
    /// When the opening began and ended, if a profiler was there to ask.
    times: (u64, u64),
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
            handle: Self(handle),
            info: Arc::new(info),
            backend: backend.into(),
            origin: Origin::here(),
            opened: OnceCell::new(),
            is_announcing: AtomicBool::new(false),
            is_announced: AtomicBool::new(false),
        };
        DEVICES.insert_with(state).map(Self)
    }

    /// Its teardown runs when the last call that is using it returns.
    pub(super) fn destroy(self) {
        if let Ok(device) = DEVICES.remove(self.0)
            && let Some(opened) = device.opened.get()
        {
            opened.context.cache.close();
        }
    }

    #[inline(always)]
    pub(super) fn pin(self) -> Result<Pinned<'static, DeviceState>> {
        DEVICES.pin(self.0)
    }

    #[inline(always)]
    pub(super) fn try_pin(self) -> Option<Pinned<'static, DeviceState>> {
        DEVICES.try_pin(self.0)
    }

    /// What it is. This does not open it.
    pub fn info(self) -> Result<Arc<DeviceInfo>> {
        Ok(self.pin()?.info.clone())
    }

    /// Its pool of streams and its pool of events, whose resources are their handles.
    pub fn pools(self) -> Result<(PoolHandle, PoolHandle)> {
        let device = self.pin()?;
        let pools = &device.open()?.pools;
        Ok((pools.streams, pools.events))
    }

    /// The driver's own handle: a `CUcontext`, HIP's device number, or else 0.
    pub fn native(self) -> Result<usize> {
        let device = self.pin()?;
        device.open().map(|_| device.backend.native())
    }

    /// A stream from its pool.
    pub fn stream(self) -> Result<Lease<Stream>> {
        Lease::new(self.pools()?.0, Stream)
    }

    /// An event from its pool.
    pub fn event(self) -> Result<Lease<Event>> {
        Lease::new(self.pools()?.1, Event)
    }

    /// Waits for all its streams, and returns the first error of their work.
    pub fn synchronize(self) -> Result<()> {
        self.pin()?.open()?.context.synchronize()
    }

    pub(super) fn collect_records(self, which: Flush) {
        if let Ok(device) = self.pin()
            && let Some(opened) = device.opened.get()
        {
            opened.context.collect_records(which);
        }
    }
}

impl DeviceState {
    #[inline(always)]
    pub fn open(&self) -> Result<&Opened> {
        self.origin.check("device")?;
        match self.announced() {
            Some(opened) => Ok(opened),
            None => self.open_first(),
        }
    }

    #[inline(always)]
    pub fn announced(&self) -> Option<&Opened> {
        self.opened
            .get()
            .filter(|_| self.is_announced.load(Acquire))
    }

    /// Profilers are called with no lock held, since they may use the device.
    #[cold]
    fn open_first(&self) -> Result<&Opened> {
        let is_timed = profiler::wanted(Kind::DeviceInit);
        let now = || if is_timed { profiler::now() } else { 0 };
        let start = now();
        let opened = self.opened.get_or_try_init(|| {
            let context = Context::open(self.handle, self.backend.clone(), self.info.clone())?;
            let pools = Pools::new(&context)?;
            Ok::<_, crate::Error>(Opened {
                context,
                pools,
                times: (start, now()),
            })
        });
        let mut record = Record::new(Kind::DeviceInit, self.info.number);
        record.name = &self.info.c_strings[1];
        let opened = opened.map_err(|error| {
            record.failure = Some(error.status());
            profiler::end(&mut record);
            error.context(format_args!("opening {}", self.info.properties.name))
        })?;
        if !self.is_announcing.swap(true, AcqRel) {
            (record.start_ns, record.end_ns) = opened.times;
            opened.context.announce(&record);
            self.is_announced.store(true, Release);
        } else if !profiler::in_callback() {
            // No record of the device may come before the one that introduces it.
            poll_until(|| self.is_announced.load(Acquire));
        }
        Ok(opened)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.pools.destroy();
        self.context.unload_modules();
    }
}

/// Text for C, cut at a NUL if it has one.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}
