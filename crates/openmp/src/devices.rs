//! The devices, and which of them a construct or a routine means.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use anyhow::{Context, Result, bail};
use offload_mapping::Storage;
use offload_support::process::{at_exit, is_interrupted};
use offload_support::sync::Mutex;
use offload_sys::DeviceInfo;
use once_cell::race::OnceRef;

use crate::device::Device;
use crate::diagnostics::{say, terminate};
use crate::fitness::{meets_requirements, why_no_device};
use crate::hardware::{Hardware, Vendor};
use crate::library::Library;
use crate::settings::{self, Policy, policy};
use crate::{exit, libomp, library, sanitizer};

/// As many as LLVM's runtime has.
const HOST_DEVICES: usize = 4;
pub const MAX_DEVICES: usize = 128;
/// `omp_initial_device`. A construct with no `device` clause passes the same number.
const INITIAL_DEVICE: i64 = -1;
pub const INVALID_DEVICE: i32 = -2;

/// The list only grows, as libraries come whose images other devices can run.
static DEVICES: [OnceRef<Device>; MAX_DEVICES] = [const { OnceRef::new() }; MAX_DEVICES];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static ADDING: Mutex<()> = Mutex::new(());
/// The list has the devices for the libraries of this generation.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The program has asked for every device, before it had any image.
static WANTS_ALL: AtomicBool = AtomicBool::new(false);

/// The devices that have been found so far.
pub fn known() -> impl Iterator<Item = &'static Device> {
    DEVICES.iter().map_while(OnceRef::get)
}

/// How many devices can run an image of the program. That is also OpenMP's number for the host.
#[inline]
pub fn count() -> usize {
    if GENERATION.load(Acquire) != library::generation() {
        look_for_devices();
    }
    COUNT.load(Acquire)
}

pub fn all() -> impl Iterator<Item = &'static Device> {
    let count = count();
    known().take(count)
}

/// For a program that compiles its images later, and so counts devices before it has any.
pub fn want_all() {
    if library::all().is_empty() {
        WANTS_ALL.store(true, Relaxed);
        library::invalidate();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The driver's exit handlers will come after those of the library that it starts for.
    Early,
    AtFirstUse,
}

/// Starts a vendor's driver, unless it has started, and arranges for its end.
pub fn start_driver(vendor: Vendor, start: Start) -> Result<()> {
    static HAS_STARTED: [AtomicBool; Vendor::ALL.len()] =
        [const { AtomicBool::new(false) }; Vendor::ALL.len()];
    extern "C" fn end<const VENDOR: usize, const IS_EARLY: bool>() {
        end_driver(Vendor::ALL[VENDOR], IS_EARLY);
    }
    const ENDS: [[extern "C" fn(); 2]; Vendor::ALL.len()] = [
        [end::<0, false>, end::<0, true>],
        [end::<1, false>, end::<1, true>],
    ];
    if !HAS_STARTED[vendor as usize].swap(true, Relaxed) {
        offload_sys::set_host_devices(HOST_DEVICES)?;
        offload_sys::start_backends(vendor.driver())?;
        at_exit(ENDS[vendor as usize][usize::from(start == Start::Early)]);
    }
    Ok(())
}

/// After an early start the loader decides whether this comes before the driver's own end, so the driver
/// is not called. After a late one it comes just before, and ahead of the libraries' own handlers.
fn end_driver(vendor: Vendor, is_early: bool) {
    // A signal handler may have interrupted this very thread in the driver.
    let may_wait = !is_interrupted();
    if may_wait && !is_early {
        library::all()
            .iter()
            .rev()
            .for_each(|library| run_destructors(library));
    }
    for device in known().filter(|device| device.hardware.vendor == Some(vendor)) {
        (device.hardware).end_driver(may_wait && !device.is_inherited());
    }
}

/// At exit: runs the destructors of a library's images on GPUs, unless they have run.
pub fn run_destructors(library: &Library) {
    for device in known().filter(|device| device.gpu.is_some() && !is_interrupted()) {
        (device.run_destructors(library))
            .unwrap_or_else(|error| say(error.context("ending an image")));
    }
}

/// Threads that look at once find the same devices. No lock is held meanwhile, since starting a
/// backend takes the dynamic linker's.
#[cold]
fn look_for_devices() {
    let generation = library::generation();
    let found = usable_devices().unwrap_or_else(|error| {
        say(error.context("looking for devices"));
        Vec::new()
    });
    for (handle, info) in found {
        // The settings that a new device reads may print a warning, so they are read before the lock.
        Vendor::of_triple(&info.triple).inspect(|_| _ = settings::gpu());
        let _adding = ADDING.lock();
        let number = COUNT.load(Relaxed);
        if number < MAX_DEVICES && !known().any(|device| device.hardware.is(&info)) {
            let device = Device::new(Hardware::new(number as i32, handle, info));
            let _ = DEVICES[number].set(Box::leak(Box::new(device)));
            COUNT.store(number + 1, Release);
        }
    }
    GENERATION.store(generation, Release);
}

/// The library's devices that can run an image of the program, the best first.
fn usable_devices() -> Result<Vec<(offload_sys::Device, DeviceInfo)>> {
    let (libraries, wants_all) = (library::all(), WANTS_ALL.load(Relaxed));
    let targets = || {
        (libraries.iter().flat_map(|library| library.targets())).filter(|target| !target.is_bitcode)
    };
    if policy() == Policy::Disabled || !wants_all && targets().next().is_none() {
        return Ok(Vec::new());
    }
    let is_wanted = |vendor| {
        wants_all || targets().any(|target| Vendor::of_triple(&target.triple) == Some(vendor))
    };
    let left_out = Vendor::ALL.into_iter().filter(|&vendor| !is_wanted(vendor));
    for vendor in Vendor::ALL.into_iter().filter(|&vendor| is_wanted(vendor)) {
        start_driver(vendor, Start::AtFirstUse)?;
    }
    offload_sys::set_host_devices(HOST_DEVICES)?;
    offload_sys::start_backends(
        &Vec::from_iter(left_out.map(|vendor| format!("-{}", vendor.driver()))).join(","),
    )?;
    sanitizer::start(HOST_DEVICES, find_declared)
        .unwrap_or_else(|error| terminate(error.context("starting the sanitizer")));
    let mut usable = Vec::new();
    for (handle, info) in offload_sys::devices()? {
        if !meets_requirements(&info) || !sanitizer::allows(&info) {
            continue;
        }
        let is_known = known().any(|device| device.hardware.is(&info));
        let images = (libraries.iter().filter(|_| !is_known))
            .map(|library| Ok(library.images_for(&info)?.len()));
        if images.sum::<Result<usize>>()? != 0 || wants_all || is_known {
            usable.push((handle, info));
        }
    }
    Ok(usable)
}

fn find_declared(device: usize, host: usize) -> Option<usize> {
    let mapping = known().nth(device)?.table.find(host, false)?;
    (mapping.storage == Storage::Declared).then(|| mapping.translate(host))
}

/// The device of that number, with the program's images loaded, or none for the host.
#[inline(always)]
pub fn ready(number: impl Into<i64>) -> Result<Option<&'static Device>> {
    #[cold]
    fn find_and_get_ready(number: i64) -> Result<Option<&'static Device>> {
        let device = as_it_is(number)?;
        let unready = device.filter(|device| !device.is_ready(library::generation()));
        unready.map_or(Ok(()), get_ready).map(|()| device)
    }
    let number = number.into();
    match DEVICES.get(number as usize).and_then(OnceRef::get) {
        Some(device) if device.is_ready(library::generation()) => Ok(Some(device)),
        _ => find_and_get_ready(number),
    }
}

#[cold]
fn get_ready(device: &'static Device) -> Result<()> {
    // The device may have been listed before a library with this requirement was opened.
    anyhow::ensure!(
        meets_requirements(&device.hardware.info),
        "a library requires unified_shared_memory, and device {} cannot reach the host's pageable memory",
        device.number()
    );
    exit::watch();
    if device.is_inherited() {
        device.inherit(|| {
            offload_sys::set_host_devices(HOST_DEVICES)?;
            offload_sys::start_backends(&device.hardware.info.backend)?;
            let mut devices = offload_sys::devices()?.into_iter();
            (devices.find(|(_, info)| device.hardware.is(info)))
                .context("a forked child lacks a device of its parent")
        })?;
    }
    offload_ompt::connect(offload_ompt::Runtime {
        describe,
        initial_device: || COUNT.load(Acquire) as i32,
    });
    device.load_libraries(count())
}

fn describe(number_in_records: i32) -> Option<offload_ompt::DeviceFacts> {
    let mut devices = known()
        .filter(|device| !device.is_inherited())
        .map(|device| &device.hardware);
    let hardware = devices.find(|own| own.number_in_records() == number_in_records)?;
    Some(offload_ompt::DeviceFacts {
        number: hardware.number,
        is_queued: hardware.vendor.is_some(),
        arch: hardware.info.arch.clone(),
        compute_units: hardware.info.compute_units,
    })
}

/// As `ready`, but it neither opens the device nor loads anything.
pub fn as_it_is(number: i64) -> Result<Option<&'static Device>> {
    let count = count();
    match DEVICES.get(number as usize).and_then(OnceRef::get) {
        Some(device) if (number as usize) < count => Ok(Some(device)),
        _ if number == count as i64 || number == INITIAL_DEVICE => Ok(None),
        _ => Err(no_such_device(number, count)),
    }
}

#[cold]
fn no_such_device(number: i64, count: usize) -> anyhow::Error {
    match number == i64::from(INVALID_DEVICE) {
        true => InvalidDevice.into(),
        false => anyhow::anyhow!(
            "there is no device {number}; there are {count}, and the host is number {count}"
        ),
    }
}

/// The error of a construct or routine that is given `omp_invalid_device`, which must end the program.
#[derive(Debug)]
pub struct InvalidDevice;

impl std::error::Error for InvalidDevice {}

impl std::fmt::Display for InvalidDevice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the device is omp_invalid_device")
    }
}

/// The device that a construct's `device` clause names, or none if it is to run on the host.
#[inline(always)]
pub fn of_construct(clause: i64, is_in_task: bool) -> Result<Option<&'static Device>> {
    if DEVICES[0].get().is_none() && count() == 0 {
        return allow_host_fallback(clause).map(|()| None);
    }
    match clause {
        INITIAL_DEVICE => ready(default_device(is_in_task)),
        number => ready(number),
    }
}

/// At exit libomp takes its workers apart before their thread-local destructors run, and would crash
/// if those asked it. So a worker then gets its own last answer again, or else the last that any thread got.
#[inline(always)]
fn default_device(is_in_task: bool) -> i32 {
    thread_local!(static OWN_LAST: Cell<Option<i32>> = const { Cell::new(None) });
    static LAST: AtomicI32 = AtomicI32::new(0);
    /// Most programs only ever use device 0, and are spared the remembering.
    static HAS_OTHERS: AtomicBool = AtomicBool::new(false);
    #[inline(never)]
    fn remember(number: i32) {
        if OWN_LAST.replace(Some(number)) != Some(number) {
            HAS_OTHERS.store(true, Relaxed);
            LAST.store(number, Relaxed);
        }
    }
    if exit::has_begun() && !exit::is_this_threads() && !is_in_task {
        return OWN_LAST.get().unwrap_or_else(|| LAST.load(Relaxed));
    }
    let number = libomp::default_device();
    if number != 0 || HAS_OTHERS.load(Relaxed) {
        remember(number);
    }
    number
}

#[cold]
fn allow_host_fallback(clause: i64) -> Result<()> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    match policy() {
        _ if clause == i64::from(INVALID_DEVICE) => return Err(InvalidDevice.into()),
        // With no device, 0 is the host's number.
        Policy::Mandatory if clause != 0 => {
            bail!("offloading is mandatory, but {}", why_no_device())
        }
        // With no clause, the default device may be the invalid one.
        _ if clause == INITIAL_DEVICE && default_device(false) == INVALID_DEVICE => {
            return Err(InvalidDevice.into());
        }
        Policy::Default if !HAS_WARNED.swap(true, Relaxed) => say(format_args!(
            "target regions run on the host: {}",
            why_no_device()
        )),
        _ => {}
    }
    Ok(())
}

/// While the result lasts, no device is added.
pub fn lock_for_fork() -> impl Sized {
    ADDING.lock_for_fork()
}
