//! The devices, and which of them a construct or a routine means.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Once, OnceLock};

use anyhow::{Context, Result, bail};

use crate::cancellation::Uncancellable;
use crate::compiler::Descriptor;
use crate::device::Device;
use crate::diagnostics::say;
use crate::offload::binary::Target;
use crate::{info, libomp, library, offload, settings};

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
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        sign_receipt();
        info::read_setting();
    });
    offload_ompt::prepare();
    // SAFETY: passed on to the caller.
    let library =
        unsafe { library::register(descriptor) }.context("reading the program's device code")?;
    // Drivers start now, so that their exit handlers come after the one that unregisters this
    // library. Its destructors need the device.
    let backends = library.targets.iter().filter_map(Target::backend);
    match *POLICY {
        Policy::Disabled => Ok(()),
        _ => backends
            .filter(|&backend| backend != "host")
            .try_for_each(offload::start_backend),
    }
}

/// Shows `offload run` that its command got this runtime. On another machine the file is missing.
fn sign_receipt() {
    let _uncancellable = Uncancellable::begin();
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
    if library::all().is_empty() {
        offload_ompt::finalize_devices();
    }
}

/// There are none until the program has an image that they can run.
#[inline]
pub fn devices() -> &'static [Device] {
    DEVICES.get().map_or_else(look_for_devices, Vec::as_slice)
}

/// It takes no lock, since starting a backend takes the dynamic linker's. Threads that look at once
/// find the same devices.
#[cold]
fn look_for_devices() -> &'static [Device] {
    static FRUITLESS_GENERATION: AtomicU64 = AtomicU64::new(0);
    let generation = library::generation();
    if *POLICY == Policy::Disabled || FRUITLESS_GENERATION.load(Relaxed) == generation {
        return &[];
    }
    let devices = find_devices().unwrap_or_else(|error| {
        say(error.context("looking for devices"));
        Vec::new()
    });
    if devices.is_empty() {
        FRUITLESS_GENERATION.store(generation, Relaxed);
        return &[];
    }
    DEVICES.get_or_init(|| devices)
}

/// Those that can run an image of the program, GPUs first.
fn find_devices() -> Result<Vec<Device>> {
    let libraries = library::all();
    let targets = || libraries.iter().flat_map(|library| &library.targets);
    if targets().any(|target| target.backend() == Some("host")) {
        offload::set_host_devices(HOST_DEVICES)?;
        offload::start_backend("host")?;
    } else if targets().all(|target| target.backend().is_none()) {
        return Ok(Vec::new());
    }
    let mut devices = Vec::new();
    for (handle, info) in offload::devices()? {
        let images = libraries
            .iter()
            .map(|library| Ok(library.images_for(&info)?.len()));
        if images.sum::<Result<usize>>()? != 0 {
            devices.push(Device::new(devices.len() as i32, handle, info));
        }
    }
    Ok(devices)
}

pub fn connect_tool() {
    offload_ompt::connect(offload_ompt::Runtime {
        describe: |number| {
            let device = devices().iter().find(|own| own.info.number == number)?;
            Some(offload_ompt::DeviceFacts {
                number: device.number,
                is_queued: device.gpu.is_some(),
                arch: device.info.arch.clone(),
                compute_units: device.info.compute_units,
            })
        },
        initial_device,
    });
}

/// OpenMP's number for the host.
pub fn initial_device() -> i32 {
    devices().len() as i32
}

/// The device of that number, ready for use, or none for the host.
#[inline(always)]
pub fn device(number: impl Into<i64>) -> Result<Option<&'static Device>> {
    let device = device_as_it_is(number.into())?;
    if let Some(device) = device {
        device.load_libraries()?;
        device.make_current()?;
    }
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
#[inline(always)]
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
    match *POLICY {
        // With no device, 0 is the host's number.
        Policy::Mandatory if clause != 0 => {
            bail!("offloading is mandatory, but {}", why_no_device())
        }
        Policy::Default => WARNING.call_once(|| {
            say(format_args!(
                "target regions run on the host: {}",
                why_no_device()
            ));
        }),
        _ => {}
    }
    Ok(())
}

fn why_no_device() -> String {
    let libraries = library::all();
    let targets = libraries.iter().flat_map(|library| &library.targets);
    let mut reasons = Vec::from_iter(targets.map(|target| match target.backend() {
        None => format!("its image for {target} needs LLVM's runtime"),
        Some(backend) => format!(
            "no device runs its image for {target} ({})",
            offload::describe_backend(backend)
        ),
    }));
    reasons.sort();
    reasons.dedup();
    match reasons.is_empty() {
        true => "the program has no device code".into(),
        false => reasons.join("; "),
    }
}
