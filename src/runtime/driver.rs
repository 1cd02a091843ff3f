//! An open device, through which every call of its backend goes, and safe owners of its objects.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use crate::backend::*;
use crate::process::call_out;
use crate::{Error, Result, Status};

/// The device closes when this is dropped.
pub struct Driver {
    pub backend: Arc<dyn Backend>,
    pub quirks: Quirks,
    fault: OnceLock<Error>,
}

impl Driver {
    pub fn open(backend: Arc<dyn Backend>) -> Result<Arc<Self>> {
        let quirks = call_out(|| backend.open().map(|()| backend.properties().quirks))?;
        let fault = OnceLock::new();
        Ok(Arc::new(Self {
            backend,
            quirks,
            fault,
        }))
    }

    #[inline(always)]
    pub fn is_lost(&self) -> bool {
        self.fault.get().is_some()
    }

    /// Fails if the device takes no more work.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    #[inline(always)]
    pub fn call<T>(&self, call: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        self.check()?;
        call_out(|| call(&*self.backend)).inspect_err(|error| self.note(error))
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
        call_out(|| match destroy(&*self.backend) {
            Err(error) if error.status() == Status::DeviceLost => self.note(&error),
            Err(_) => drop(destroy(&*self.backend)),
            Ok(()) => {}
        });
    }
}

pub struct OwnedEvent {
    driver: Arc<Driver>,
    pub raw: RawEvent,
}

pub struct OwnedStream {
    pub driver: Arc<Driver>,
    pub raw: RawStream,
}

pub struct OwnedModule {
    driver: Arc<Driver>,
    raw: RawModule,
}

// Each block below keeps the backend's contract, since `self` owns the handle and keeps its
// device open. A second owner is checked to be of the same device.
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

        pub fn record(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            (self.driver).call(|backend| unsafe { backend.event_record(event.raw, self.raw) })
        }

        pub fn record_start(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            (self.driver).call(|backend| unsafe { backend.event_record_start(event.raw, self.raw) })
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
            call_out(|| unsafe { self.driver.backend.event_host_time(self.raw) })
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
