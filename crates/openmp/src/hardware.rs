//! The library's device that stands behind one of OpenMP's.

use std::ffi::CString;
use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};

use anyhow::Result;
use offload_support::sync::poll_within_grace;
use offload_sys::{DeviceInfo, Property};

/// The maker of a GPU, by whose rules clang's device code is started and launched. The kernel of any
/// other device is one call of a function, which starts its own teams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub fn of_triple(triple: &str) -> Option<Self> {
        match triple.split('-').next() {
            Some("nvptx64") => Some(Self::Nvidia),
            Some("amdgcn") => Some(Self::Amd),
            _ => None,
        }
    }

    /// The backend that loads the vendor's driver. That takes long, so a program with no image for
    /// the vendor leaves the backend out.
    pub fn driver(self) -> &'static str {
        match self {
            Self::Nvidia => "cuda",
            Self::Amd => "hip",
        }
    }
}

pub struct Hardware {
    /// OpenMP's number for the device.
    pub number: i32,
    pub info: DeviceInfo,
    pub vendor: Option<Vendor>,
    /// What `omp_get_uid_from_device` gives.
    pub uid: CString,
    /// A forked child replaces these two.
    handle: AtomicUsize,
    number_in_records: AtomicI32,
    /// Constructs that are in a GPU's driver.
    users: AtomicU32,
    has_driver_ended: AtomicBool,
}

/// The error of work that comes after a GPU's driver has torn itself down.
#[derive(Debug)]
pub struct DriverEnded;

impl std::error::Error for DriverEnded {}

impl fmt::Display for DriverEnded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the process is exiting, and the GPU's driver has ended")
    }
}

/// Keeps the end of a GPU's driver waiting.
pub struct InUse(&'static Hardware);

impl Drop for InUse {
    fn drop(&mut self) {
        // In the child of a fork from a callback, the count is 0 already.
        let _ = self
            .0
            .users
            .fetch_update(SeqCst, SeqCst, |users| users.checked_sub(1));
    }
}

impl Hardware {
    pub fn new(number: i32, handle: offload_sys::Device, info: DeviceInfo) -> Self {
        Self {
            number,
            vendor: Vendor::of_triple(&info.triple),
            uid: CString::new(uid_of(&info)).unwrap_or_default(),
            handle: AtomicUsize::new(handle.handle()),
            number_in_records: AtomicI32::new(info.number),
            users: AtomicU32::new(0),
            has_driver_ended: AtomicBool::new(false),
            info,
        }
    }

    #[inline]
    pub fn handle(&self) -> offload_sys::Device {
        offload_sys::Device::from_handle(self.handle.load(Relaxed))
    }

    pub fn number_in_records(&self) -> i32 {
        self.number_in_records.load(Relaxed)
    }

    /// Whether the library has described the same device, perhaps in another process.
    pub fn is(&self, other: &DeviceInfo) -> bool {
        (&self.info.backend, self.info.ordinal) == (&other.backend, other.ordinal)
    }

    pub fn replace_handle(&self, handle: offload_sys::Device, info: &DeviceInfo) {
        self.handle.store(handle.handle(), Relaxed);
        self.number_in_records.store(info.number, Relaxed);
    }

    /// On a GPU: takes the driver into use, and makes the device current. LLVM's runtime leaves a
    /// CUDA context current, and cuBLAS and GPU-aware MPI rely on that.
    #[inline]
    pub fn enter(&'static self) -> Result<Option<InUse>> {
        self.vendor.map(|vendor| self.enter_gpu(vendor)).transpose()
    }

    #[inline(never)]
    fn enter_gpu(&'static self, vendor: Vendor) -> Result<InUse> {
        let in_use = self.keep_driver()?;
        if vendor == Vendor::Nvidia {
            self.handle()
                .set_property_if_supported(Property::IsCurrent, 1)?;
        }
        Ok(in_use)
    }

    pub fn keep_driver(&'static self) -> Result<InUse> {
        self.users.fetch_add(1, SeqCst);
        let in_use = InUse(self);
        self.check_driver().map(|()| in_use)
    }

    pub fn check_driver(&self) -> Result<()> {
        match self.has_driver_ended.load(SeqCst) {
            true => Err(DriverEnded.into()),
            false => Ok(()),
        }
    }

    /// Lets no more work into the driver. If it `may_wait`, the work that is there gets the grace
    /// period to leave.
    pub fn end_driver(&self, may_wait: bool) {
        self.has_driver_ended.store(true, SeqCst);
        poll_within_grace(|| !may_wait || self.users.load(SeqCst) == 0);
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let DeviceInfo {
            backend,
            name,
            triple,
            compute_units,
            total_memory,
            ..
        } = &self.info;
        let (number, mebibytes) = (self.number, total_memory >> 20);
        write!(
            out,
            "device {number}: {name}, backend {backend}, {triple}, "
        )?;
        write!(out, "{compute_units} compute units, {mebibytes} MiB")
    }
}

/// A GPU's UID is its UUID as the vendor's tools print that, and so is the same in every process.
fn uid_of(info: &DeviceInfo) -> String {
    let (id, bits) = (&info.uuid, u128::from_be_bytes(info.uuid));
    match Vendor::of_triple(&info.triple) {
        // An AMD GPU that has no unique id says "XX".
        Some(Vendor::Amd) if id.iter().all(u8::is_ascii_hexdigit) => {
            format!("GPU-{}", id.escape_ascii())
        }
        Some(Vendor::Nvidia) | None if bits != 0 => {
            let digits = format!("{bits:032x}");
            format!(
                "GPU-{}",
                [0..8, 8..12, 12..16, 16..20, 20..32]
                    .map(|part| &digits[part])
                    .join("-")
            )
        }
        _ => format!("{}-{}", info.backend, info.ordinal),
    }
}
