//! Profilers and records as C has them.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use super::{ClockFactors, Construct, Interest, Kind, Kinds, Location, Profiler, Record, Timing};
use crate::abi::{self, *};
use crate::error::{bail, error};
use crate::kinds::Direction;
use crate::process::call_out;
use crate::{Result, Status, settings};

pub type ForeignFactory = unsafe extern "C" fn(*mut offload_profiler_config_t) -> c_int;

pub struct ForeignProfiler(offload_profiler_config_t);

// SAFETY: the header says that the callbacks run on any thread, several at once.
unsafe impl Send for ForeignProfiler {}
// SAFETY: as above.
unsafe impl Sync for ForeignProfiler {}

impl ForeignProfiler {
    /// # Safety
    ///
    /// The callbacks stay valid, with `user`, until the profiler is detached.
    pub unsafe fn new(config: offload_profiler_config_t) -> Result<Self> {
        abi::check_flags(config.flags, OFFLOAD_PROFILER_IMPLICIT, "profiler")?;
        if config.on_begin.is_none() && config.on_record.is_none() {
            bail!(InvalidArgument, "a profiler needs on_begin or on_record");
        }
        Ok(Self(config))
    }

    /// The addresses of its callbacks.
    pub fn code(&self) -> impl Iterator<Item = usize> + use<> {
        let last_two =
            [self.0.on_flush, self.0.on_detach].map(|call| call.map(|call| call as usize));
        let first_two = [
            self.0.on_begin.map(|call| call as usize),
            self.0.on_record.map(|call| call as usize),
        ];
        first_two.into_iter().chain(last_two).flatten()
    }
}

/// The profiler that `factory` describes, or `None` if it declines. No call of the user's is
/// running that could return an error, so a bad description gets a warning.
///
/// # Safety
///
/// `factory` keeps the contract in the header.
pub unsafe fn make_or_warn(factory: ForeignFactory) -> Option<ForeignProfiler> {
    let mut config = abi::WithRoom::new();
    // SAFETY: passed on to the caller.
    let made = unsafe {
        (call_out(|| factory(config.pointer())) == 0).then(|| ForeignProfiler::new(config.0))?
    };
    made.inspect_err(|error| settings::warn(c"the default profiler", error))
        .ok()
}

// Each block below is sound by the contract of `ForeignProfiler::new`.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Profiler for ForeignProfiler {
    fn interest(&self) -> Interest {
        Interest {
            kinds: match self.0.kinds {
                0 => Kinds::ALL,
                // Kinds from a later header never come, which is no error.
                kinds => Kinds(kinds & Kinds::ALL.0),
            },
            implicit: self.0.flags & OFFLOAD_PROFILER_IMPLICIT != 0,
            beginnings: self.0.on_begin.is_some(),
        }
    }

    fn begin(&self, record: &Record) -> usize {
        let mut data = ptr::null_mut();
        if let Some(on_begin) = self.0.on_begin {
            call_out(|| unsafe { on_begin(self.0.user, &record.into(), &mut data) });
        }
        data as usize
    }

    fn record(&self, record: &Record, data: usize) {
        if let Some(on_record) = self.0.on_record {
            call_out(|| unsafe { on_record(self.0.user, &record.into(), data as *mut c_void) });
        }
    }

    fn flush(&self) {
        if let Some(on_flush) = self.0.on_flush {
            call_out(|| unsafe { on_flush(self.0.user) });
        }
    }

    fn detached(&self) {
        if let Some(on_detach) = self.0.on_detach {
            call_out(|| unsafe { on_detach(self.0.user) });
        }
    }
}

impl From<&Record<'_>> for offload_record_t {
    #[inline]
    fn from(record: &Record) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            kind: record.kind as u32,
            flags: (OFFLOAD_RECORD_IMPLICIT * u32::from(record.is_implicit))
                | (OFFLOAD_RECORD_REPLAYED * u32::from(record.is_replayed))
                | (OFFLOAD_RECORD_DETACHED * u32::from(record.is_detached))
                | (OFFLOAD_RECORD_STRIDED * u32::from(record.is_strided)),
            status: record.failure.map_or(OFFLOAD_OK, |status| status as i32),
            timing: record.timing as u32,
            device: record.device,
            thread: record.thread,
            stream: record.stream,
            correlation: record.correlation,
            queued_ns: record.queued_ns,
            start_ns: record.start_ns,
            end_ns: record.end_ns,
            name: record.name.as_ptr(),
            address: record.address as *const c_void,
            source: record.source as *const c_void,
            size: record.size,
            direction: match record.peer_device {
                Some(_) => OFFLOAD_COPY_PEER,
                None => record.direction.map_or(0, |direction| direction as u32),
            },
            peer_device: record.peer_device.unwrap_or(0),
            memory_kind: record.memory_kind as u32,
            grid: record.grid,
            block: record.block,
            clock_slope: record.clock.slope,
            clock_offset: record.clock.offset,
            reserved: 0,
            reserved2: 0,
            contents: std::ptr::null(),
            construct: record.construct.map_or(0, |construct| {
                construct as u32 | (OFFLOAD_CONSTRUCT_NOWAIT * u32::from(record.is_nowait))
            }),
            range: record.range,
            location: record.location.map_or(ptr::null(), Location::as_c),
            uncertainty_ns: record.uncertainty_ns,
        }
    }
}

/// Checks a record that a plugin filled in.
///
/// # Safety
///
/// Its name and location are null, or outlive the result.
#[cfg_attr(not(feature = "capi"), allow(dead_code))]
#[inline(always)]
pub unsafe fn read_record<'a>(from: &offload_record_t) -> Result<Record<'a>> {
    // SAFETY: passed on to the caller, and the record has all fields.
    unsafe { read_in_place(from, true) }
}

/// By their numbers in a record. A `match` becomes an indirect jump, which is slow on some processors.
const DIRECTIONS: [Option<Direction>; 5] = {
    let mut all = [None; 5];
    all[OFFLOAD_COPY_TO_DEVICE as usize] = Some(Direction::ToDevice);
    all[OFFLOAD_COPY_TO_HOST as usize] = Some(Direction::ToHost);
    all[OFFLOAD_COPY_ON_DEVICE as usize] = Some(Direction::OnDevice);
    all[OFFLOAD_COPY_PEER as usize] = Some(Direction::OnDevice);
    all
};

/// As [`read_record`]. Unless it `is_whole`, the record ends before `construct`, as that of 0.2.0 does.
///
/// # Safety
///
/// As for [`read_record`], and the record is that long.
#[inline(always)]
pub unsafe fn read_in_place<'a>(
    from: *const offload_record_t,
    is_whole: bool,
) -> Result<Record<'a>> {
    #[cold]
    fn unknown(field: &str, value: u32) -> crate::Error {
        error!(InvalidArgument, "{value} is no record {field}")
    }
    // SAFETY: passed on to the caller.
    unsafe {
        // First, so that no other field is held across the call that measures it.
        let name = match (*from).name.is_null() {
            true => c"",
            false => CStr::from_ptr((*from).name),
        };
        let (construct, reserved2, contents) = match is_whole {
            true => ((*from).construct, (*from).reserved2, (*from).contents),
            false => (0, 0, ptr::null()),
        };
        let kind = Kind::from_bit((*from).kind).ok_or_else(|| unknown("kind", (*from).kind))?;
        let flags = OFFLOAD_RECORD_IMPLICIT
            | OFFLOAD_RECORD_DETACHED
            | OFFLOAD_RECORD_STRIDED
            | OFFLOAD_RECORD_READABLE;
        abi::check_flags((*from).flags, flags, "record")?;
        if let Kind::DeviceInit | Kind::DeviceDeinit = kind {
            bail!(
                InvalidArgument,
                "a device is reported by adding or removing it"
            );
        }
        abi::check_flags((*from).reserved | reserved2, 0, "reserved")?;
        let is_peer = (*from).direction == OFFLOAD_COPY_PEER;
        Ok(Record {
            kind,
            // A plugin may pass on its driver's own code.
            failure: ((*from).status != OFFLOAD_OK)
                .then(|| Status::from_code((*from).status).unwrap_or(Status::Driver)),
            is_implicit: (*from).flags & OFFLOAD_RECORD_IMPLICIT != 0,
            is_replayed: false,
            is_detached: (*from).flags & OFFLOAD_RECORD_DETACHED != 0,
            is_strided: (*from).flags & OFFLOAD_RECORD_STRIDED != 0,
            is_streamless: false,
            is_readable: kind == Kind::Transfer
                && (*from).flags & OFFLOAD_RECORD_READABLE != 0
                && super::contents::is_wanted(),
            contents: contents as usize,
            digest: Default::default(),
            timing: match (*from).timing {
                OFFLOAD_TIMING_HOST => Timing::Host,
                OFFLOAD_TIMING_DEVICE => Timing::Device,
                OFFLOAD_TIMING_BOUNDS => Timing::Bounds,
                OFFLOAD_TIMING_DEVICE_TICKS => Timing::DeviceTicks,
                other => return Err(unknown("timing", other)),
            },
            device: (*from).device,
            stream: (*from).stream,
            thread: (*from).thread,
            correlation: (*from).correlation,
            queued_ns: (*from).queued_ns,
            start_ns: (*from).start_ns,
            end_ns: (*from).end_ns,
            uncertainty_ns: (*from).uncertainty_ns,
            range: (*from).range,
            location: Location::from_c((*from).location)?,
            name,
            address: (*from).address as usize,
            source: (*from).source as usize,
            size: (*from).size,
            direction: *(DIRECTIONS.get((*from).direction as usize))
                .ok_or_else(|| unknown("direction", (*from).direction))?,
            peer_device: is_peer.then_some((*from).peer_device),
            memory_kind: abi::memory_kind((*from).memory_kind)?,
            grid: (*from).grid,
            block: (*from).block,
            clock: ClockFactors {
                slope: (*from).clock_slope,
                offset: (*from).clock_offset,
            },
            construct: match construct & !OFFLOAD_CONSTRUCT_NOWAIT {
                _ if construct == 0 => None,
                OFFLOAD_CONSTRUCT_TARGET => Some(Construct::Target),
                OFFLOAD_CONSTRUCT_ENTER_DATA => Some(Construct::EnterData),
                OFFLOAD_CONSTRUCT_EXIT_DATA => Some(Construct::ExitData),
                OFFLOAD_CONSTRUCT_UPDATE => Some(Construct::Update),
                _ => return Err(unknown("construct", construct)),
            },
            is_nowait: construct & OFFLOAD_CONSTRUCT_NOWAIT != 0,
            hidden_from: 0,
        })
    }
}
