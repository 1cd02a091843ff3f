//! Safe owners of a backend's objects. Each keeps the device open, so the order of teardown
//! needs no thought: the device closes when the last of them is gone.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use crate::backend::*;
use crate::process::Origin;
use crate::{Error, Result, Status};

/// An open device.
pub struct Driver {
    backend: Arc<dyn Backend>,
    pub quirks: Quirks,
    /// Any thread can call its kernels and touch its memory.
    pub is_host: bool,
    origin: Origin,
    fault: OnceLock<Error>,
}

impl Driver {
    pub fn open(backend: Arc<dyn Backend>) -> Result<Arc<Self>> {
        backend.open()?;
        Ok(Arc::new(Self {
            quirks: backend.properties().quirks,
            is_host: host::owns(&*backend),
            backend,
            origin: Origin::here(),
            fault: OnceLock::new(),
        }))
    }

    pub fn properties(&self) -> &Properties {
        self.backend.properties()
    }

    pub fn has_same_backend(&self, other: &Self) -> bool {
        self.properties().backend == other.properties().backend
    }

    #[inline]
    pub fn check_process(&self) -> Result<()> {
        self.origin.check("device")
    }

    /// Whether [`Self::check`] passes.
    #[inline(always)]
    pub fn takes_work(&self) -> bool {
        self.origin.is_here() && self.fault.get().is_none()
    }

    /// Fails if the device takes no more work.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.check_process()?;
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    #[inline(always)]
    pub fn call<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.check()?;
        call(&*self.backend).inspect_err(|error| self.note(error))
    }

    #[cold]
    fn note(&self, error: &Error) {
        if error.status() == Status::DeviceLost {
            let _ = self
                .fault
                .set(error.clone().context("the device was lost earlier"));
        }
    }

    /// Destroys something, on a lost device too. Nobody is left to hear of a failure, so it gets
    /// one more try.
    pub fn dispose(&self, destroy: impl Fn(&dyn Backend) -> Result<()>) {
        match destroy(&*self.backend) {
            Err(error) if error.status() == Status::DeviceLost => self.note(&error),
            Err(_) => drop(destroy(&*self.backend)),
            Ok(()) => {}
        }
    }
}

pub struct OwnedStream {
    pub driver: Arc<Driver>,
    pub raw: RawStream,
}

pub struct OwnedEvent {
    pub driver: Arc<Driver>,
    pub raw: RawEvent,
}

pub struct OwnedModule {
    driver: Arc<Driver>,
    raw: RawModule,
}

// Each block below keeps the backend's contract, since `self` owns the handle and keeps its
// device open. A second owner is checked to be of the same device or backend.
#[allow(clippy::undocumented_unsafe_blocks)]
mod calls {
    use super::*;

    impl Drop for Driver {
        fn drop(&mut self) {
            self.dispose(|backend| unsafe { backend.close() });
        }
    }

    impl OwnedStream {
        pub fn new(driver: &Arc<Driver>) -> Result<Self> {
            let raw = driver.call(|backend| unsafe { backend.stream_create() })?;
            let driver = driver.clone();
            Ok(Self { driver, raw })
        }

        #[inline]
        pub fn synchronize(&self) -> Result<()> {
            (self.driver).call(|backend| unsafe { backend.stream_synchronize(self.raw) })
        }

        pub fn query(&self) -> Result<bool> {
            (self.driver).call(|backend| unsafe { backend.stream_query(self.raw) })
        }

        pub fn wait(&self, event: &OwnedEvent) -> Result<()> {
            assert!(self.driver.has_same_backend(&event.driver));
            (self.driver).call(|backend| unsafe { backend.stream_wait(self.raw, event.raw) })
        }

        pub fn call(&self, function: HostFunction) -> Result<()> {
            (self.driver).call(|backend| unsafe { backend.stream_call(self.raw, function) })
        }

        pub fn record(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            (self.driver).call(|backend| unsafe { backend.event_record(event.raw, self.raw) })
        }

        pub fn record_start(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            (self.driver).call(|backend| unsafe { backend.event_record_start(event.raw, self.raw) })
        }

        /// # Safety
        ///
        /// Both ends stay valid until the copy is over.
        pub unsafe fn copy_peer(&self, span: CopySpan, from: &Driver) -> Result<()> {
            assert!(self.driver.has_same_backend(from));
            from.check()?;
            (self.driver)
                .call(|backend| unsafe { backend.copy_peer(self.raw, span, &*from.backend) })
        }
    }

    impl Drop for OwnedStream {
        fn drop(&mut self) {
            (self.driver).dispose(|backend| unsafe { backend.stream_synchronize(self.raw) });
            (self.driver).dispose(|backend| unsafe { backend.stream_destroy(self.raw) });
        }
    }

    impl OwnedEvent {
        pub fn new(driver: &Arc<Driver>, timed: bool) -> Result<Self> {
            let raw = driver.call(|backend| unsafe { backend.event_create(timed) })?;
            let driver = driver.clone();
            Ok(Self { driver, raw })
        }

        pub fn synchronize(&self) -> Result<()> {
            (self.driver).call(|backend| unsafe { backend.event_synchronize(self.raw) })
        }

        pub fn query(&self) -> Result<bool> {
            (self.driver).call(|backend| unsafe { backend.event_query(self.raw) })
        }

        /// Nanoseconds on the device's clock.
        pub fn since(&self, earlier: &Self) -> Result<f64> {
            assert!(Arc::ptr_eq(&self.driver, &earlier.driver));
            (self.driver).call(|backend| unsafe { backend.event_elapsed(earlier.raw, self.raw) })
        }

        pub fn host_time(&self) -> Option<u64> {
            unsafe { self.driver.backend.event_host_time(self.raw) }
        }
    }

    impl Drop for OwnedEvent {
        fn drop(&mut self) {
            (self.driver).dispose(|backend| unsafe { backend.event_destroy(self.raw) });
        }
    }

    impl OwnedModule {
        /// # Safety
        ///
        /// The image's code may run, and its headers have been checked against its size.
        pub unsafe fn load(driver: &Arc<Driver>, image: &[u8]) -> Result<Self> {
            let raw = driver.call(|backend| unsafe { backend.module_load(image) })?;
            let driver = driver.clone();
            Ok(Self { driver, raw })
        }

        pub fn kernel(&self, name: &CStr) -> Result<KernelDescription> {
            (self.driver).call(|backend| unsafe { backend.module_kernel(self.raw, name) })
        }

        pub fn global(&self, name: &CStr) -> Result<(Address, usize)> {
            (self.driver).call(|backend| unsafe { backend.module_global(self.raw, name) })
        }
    }

    impl Drop for OwnedModule {
        fn drop(&mut self) {
            (self.driver).dispose(|backend| unsafe { backend.module_unload(self.raw) });
        }
    }
}
