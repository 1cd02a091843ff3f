//! The devices, and which of them a construct or a routine means.

use std::io::Write;
use std::sync::{LazyLock, Once, OnceLock};

use anyhow::{Context, Result, bail};

use crate::compiler::Descriptor;
use crate::device::Device;
use crate::diagnostics::say;
use crate::{libomp, library, offload, settings};

/// As many as LLVM's runtime has.
const HOST_DEVICES: usize = 4;
/// `omp_initial_device`. A construct with no `device` clause passes the same number.
const INITIAL_DEVICE: i64 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    Default,
    Mandatory,
    Disabled,
}

/// libomp reads this too, but it asks us for the devices while it starts, so we cannot ask back.
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = settings::variable(c"OMP_TARGET_OFFLOAD").unwrap_or_default();
    match text.to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "mandatory" => Policy::Mandatory,
        "disabled" => Policy::Disabled,
        _ => Policy::Default,
    }
});

static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();

/// # Safety
///
/// The descriptor is the compiler's, and stays in memory until it is unregistered.
pub unsafe fn register(descriptor: *const Descriptor) -> Result<()> {
    static RECEIPT: Once = Once::new();
    RECEIPT.call_once(sign_receipt);
    // SAFETY: passed on to the caller.
    unsafe { library::register(descriptor) }.context("reading the program's device code")
}

/// Shows `offload run` that its command got this runtime. On another machine the file is missing.
fn sign_receipt() {
    if let Some(path) = settings::variable(c"OFFLOAD_RUN_RECEIPT")
        && let Ok(mut receipt) = std::fs::File::options().append(true).open(path)
    {
        let program = std::env::current_exe().unwrap_or_default();
        let _ = receipt.write_all(format!("{}\n", program.display()).as_bytes());
    }
}

/// A library is closed, or the program ends. Other threads may still be at work, so the devices and
/// their memory stay.
pub fn unregister(descriptor: *const Descriptor) {
    let Some(library) = library::unregister(descriptor) else {
        return;
    };
    for device in DEVICES.get().into_iter().flatten() {
        match device.unload(&library) {
            Err(error) if !offload::is_from_fork(&error) => {
                say(error.context("unloading an image"))
            }
            _ => {}
        }
    }
}

/// There are none until the program has an image that they can run.
#[inline]
pub fn devices() -> &'static [Device] {
    match DEVICES.get() {
        Some(devices) => devices,
        None if *POLICY == Policy::Disabled || !library::has_host_image() => &[],
        None => DEVICES.get_or_init(find_devices),
    }
}

#[cold]
fn find_devices() -> Vec<Device> {
    let found = offload::host_devices(HOST_DEVICES).unwrap_or_else(|error| {
        say(error.context("looking for devices"));
        Vec::new()
    });
    let numbered = (0..).zip(found);
    (numbered.map(|(number, (handle, info))| Device::new(number, handle, info))).collect()
}

/// OpenMP's number for the host.
pub fn initial_device() -> i32 {
    devices().len() as i32
}

/// The device of that number, ready for use, or none for the host.
#[inline]
pub fn device(number: impl Into<i64>) -> Result<Option<&'static Device>> {
    let device = device_as_it_is(number.into())?;
    device.map_or(Ok(()), Device::load_libraries)?;
    Ok(device)
}

/// As `device`, but it does not open it.
#[inline]
pub fn device_as_it_is(number: i64) -> Result<Option<&'static Device>> {
    let devices = devices();
    let count = devices.len();
    match devices.get(number as usize) {
        None if number != count as i64 && number != INITIAL_DEVICE => {
            bail!("there is no device {number}; there are {count}, and the host is number {count}")
        }
        device => Ok(device),
    }
}

/// The device that a construct's `device` clause names, or none if it is to run on the host.
#[inline]
pub fn device_of_construct(clause: i64) -> Result<Option<&'static Device>> {
    if devices().is_empty() {
        return allow_host_fallback(clause).map(|()| None);
    }
    match clause {
        INITIAL_DEVICE => device(libomp::default_device()),
        number => device(number),
    }
}

#[cold]
fn allow_host_fallback(clause: i64) -> Result<()> {
    static WARNING: Once = Once::new();
    let reason = || match &library::other_targets()[..] {
        _ if library::has_host_image() => "the host backend has no device".into(),
        [] => "the program has no device code".into(),
        targets => format!(
            "this runtime cannot run the program's images ({}), which need LLVM's",
            targets.join(", ")
        ),
    };
    match *POLICY {
        // With no device, 0 is the host's number.
        Policy::Mandatory if clause != 0 => bail!("offloading is mandatory, but {}", reason()),
        Policy::Default => WARNING.call_once(|| {
            say(format_args!("target regions run on the host: {}", reason()));
        }),
        _ => {}
    }
    Ok(())
}
