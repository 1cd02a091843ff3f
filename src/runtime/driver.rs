//! An open device, through which every call of its backend goes, and safe owners of its objects.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use crate::backend::*;
use crate::binary::ImageKind;
use crate::process::call_out;
use crate::sync::{AtomicBool, Mutex, Ordering::*, poll_until};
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
        let backend = &*self.backend;
        call_out(
            #[inline(always)]
            move || call(backend),
        )
        .map_err(|error| self.noted(error))
    }

    #[cold]
    fn noted(&self, error: Error) -> Error {
        if error.status() == Status::DeviceLost {
            let _ = self
                .fault
                .set(error.clone().context("the device was lost earlier"));
        }
        error
    }

    /// Destroys something, on a lost device too. Nobody is left to hear of a failure, so it gets
    /// one more try.
    pub fn dispose(&self, destroy: impl Fn(&dyn Backend) -> Result<()>) {
        call_out(|| match destroy(&*self.backend) {
            Err(error) if error.status() == Status::DeviceLost => drop(self.noted(error)),
            Err(_) => drop(destroy(&*self.backend)),
            Ok(()) => {}
        });
    }
}

pub struct OwnedEvent {
    driver: Arc<Driver>,
    pub raw: RawEvent,
    pub is_timed: bool,
    /// It is the program's, and is not ours to destroy.
    pub is_adopted: bool,
}

pub struct OwnedStream {
    pub driver: Arc<Driver>,
    own: RawStream,
    /// A stream of the program's that takes its place for a while. Each call holds a reference.
    adopted: Mutex<Option<Arc<RawStream>>>,
    has_adopted: AtomicBool,
}

pub struct OwnedModule {
    driver: Arc<Driver>,
    raw: RawModule,
    /// The image is a parent process's, and stays loaded.
    is_inherited: bool,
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
            Ok(Self {
                own: driver.call(|backend| unsafe { backend.stream_create() })?,
                driver: driver.clone(),
                adopted: Mutex::default(),
                has_adopted: AtomicBool::new(false),
            })
        }

        #[inline(always)]
        pub fn has_adopted(&self) -> bool {
            self.has_adopted.load(Acquire)
        }

        /// Calls the backend with the stream that work now goes to.
        #[inline(always)]
        pub fn call<T>(
            &self,
            call: impl FnOnce(&dyn Backend, RawStream) -> Result<T>,
        ) -> Result<T> {
            let adopted = self.has_adopted().then(|| self.adopted()).flatten();
            let raw = adopted.as_deref().copied().unwrap_or(self.own);
            self.driver.call(
                #[inline(always)]
                move |backend| call(backend, raw),
            )
        }

        #[cold]
        fn adopted(&self) -> Option<Arc<RawStream>> {
            self.adopted.lock().clone()
        }

        pub fn raw(&self) -> RawStream {
            self.adopted().map_or(self.own, |adopted| *adopted)
        }

        /// Sends later work to a stream of the program's, or with `None` to our own again. With
        /// `is_busy` it is ordered behind the work so far. On return, no call is using the stream
        /// that was adopted before.
        ///
        /// # Safety
        ///
        /// `next` is a stream of the device, and lasts until it is replaced.
        pub unsafe fn redirect(&self, next: Option<RawStream>, is_busy: bool) {
            let order = || {
                let event = OwnedEvent::new(&self.driver, false)?;
                self.record(&event)?;
                let next = next.unwrap_or(self.own);
                (self.driver).call(|backend| unsafe { backend.stream_wait(next, event.raw) })
            };
            if is_busy && order().is_err() {
                let _ = self.synchronize();
            }
            let last = std::mem::replace(&mut *self.adopted.lock(), next.map(Arc::new));
            self.has_adopted.store(next.is_some(), Release);
            poll_until(|| {
                last.as_ref()
                    .is_none_or(|last| Arc::strong_count(last) == 1)
            });
        }

        #[inline]
        pub fn synchronize(&self) -> Result<()> {
            self.call(|backend, raw| unsafe { backend.stream_synchronize(raw) })
        }

        pub fn query(&self) -> Result<bool> {
            self.call(|backend, raw| unsafe { backend.stream_query(raw) })
        }

        pub fn record(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            self.call(|backend, raw| unsafe { backend.event_record(event.raw, raw) })
        }

        pub fn record_start(&self, event: &OwnedEvent) -> Result<()> {
            assert!(Arc::ptr_eq(&self.driver, &event.driver));
            self.call(|backend, raw| unsafe { backend.event_record_start(event.raw, raw) })
        }
    }

    impl Drop for OwnedStream {
        fn drop(&mut self) {
            (self.driver).dispose(|backend| unsafe { backend.stream_synchronize(self.own) });
            (self.driver).dispose(|backend| unsafe { backend.stream_destroy(self.own) });
        }
    }

    impl OwnedEvent {
        pub fn new(driver: &Arc<Driver>, is_timed: bool) -> Result<Self> {
            Ok(Self {
                raw: driver.call(|backend| unsafe { backend.event_create(is_timed) })?,
                driver: driver.clone(),
                is_timed,
                is_adopted: false,
            })
        }

        /// # Safety
        ///
        /// `raw` is an event of the device, and outlasts the result.
        pub unsafe fn adopt(driver: &Arc<Driver>, raw: RawEvent) -> Self {
            Self {
                driver: driver.clone(),
                raw,
                is_timed: true,
                is_adopted: true,
            }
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

        /// When the operation before it started and ended, on the device's clock.
        pub fn timestamps(&self) -> Result<(u64, u64)> {
            (self.driver).call(|backend| unsafe { backend.event_timestamps(self.raw) })
        }

        pub fn host_time(&self) -> Option<u64> {
            call_out(|| unsafe { self.driver.backend.event_host_time(self.raw) })
        }
    }

    impl Drop for OwnedEvent {
        fn drop(&mut self) {
            if !self.is_adopted {
                (self.driver).dispose(|backend| unsafe { backend.event_destroy(self.raw) });
            }
        }
    }

    impl OwnedModule {
        /// # Safety
        ///
        /// The image's code may run, and its headers have been checked against its size.
        pub unsafe fn load(driver: &Arc<Driver>, image: &[u8], kind: ImageKind) -> Result<Self> {
            let raw = driver.call(|backend| unsafe { backend.module_load(image, kind) })?;
            let (driver, is_inherited) = (driver.clone(), false);
            Ok(Self {
                driver,
                raw,
                is_inherited,
            })
        }

        /// The same image on a forked child's device. Both devices are the host backend's, whose
        /// modules belong to no device.
        pub fn inherited_by(&self, driver: &Arc<Driver>) -> Self {
            let (driver, raw) = (driver.clone(), self.raw);
            Self {
                driver,
                raw,
                is_inherited: true,
            }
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
            if !self.is_inherited {
                (self.driver).dispose(|backend| unsafe { backend.module_unload(self.raw) });
            }
        }
    }
}
