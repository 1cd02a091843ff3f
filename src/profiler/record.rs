//! What a profiler is told.

use std::ffi::CStr;
use std::ops::BitOr;
use std::sync::Arc;

use super::contents::Digest;
use super::location::{KeptLocation, Location};
use crate::Status;
use crate::kinds::{Direction, MemoryKind};

/// What a record is about. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A device is ready: `name`.
    DeviceInit = 1 << 0,
    /// A device is gone.
    DeviceDeinit = 1 << 1,
    /// An image was loaded: `address` names the module, and `size` is the image's.
    Load = 1 << 2,
    /// The module at `address` was unloaded.
    Unload = 1 << 3,
    /// Memory was allocated: `address`, `size`, `memory_kind`, and the host pointer in `source`.
    Alloc = 1 << 4,
    /// Memory was freed; fields as for `Alloc`.
    Free = 1 << 5,
    /// A kernel ran: `name`, `grid`, `block`, and dynamic shared memory in `size`.
    Kernel = 1 << 6,
    /// `size` bytes went from `source` to `address`: `direction`, `peer_device`.
    Transfer = 1 << 7,
    /// `size` bytes at `address` were filled.
    Fill = 1 << 8,
    /// A thread waited for a stream, an event or a device.
    Synchronize = 1 << 9,
    /// A device's `clock` factors changed.
    Clock = 1 << 10,
    /// The device's pool called `name` now has `size` resources out.
    Pool = 1 << 11,
    /// A phase of the program, called `name`; see [`Range`](super::Range).
    Range = 1 << 12,
    /// An instant of the program, called `name`.
    Mark = 1 << 13,
    /// The event at `address` was recorded on `stream`. The times are those of the call.
    EventRecord = 1 << 14,
    /// `stream` was held back until the event at `address` was reached.
    StreamWait = 1 << 15,
    /// A host function ran on `stream`.
    HostFunction = 1 << 16,
    /// `stream` is now called `name`.
    StreamName = 1 << 17,
    /// `device` is OpenMP's device number `size`, and reports its own work. With a `construct`, the
    /// ranges of constructs are reported too.
    OpenmpDevice = 1 << 18,
}

impl Kind {
    const ALL: [Self; 19] = [
        Self::DeviceInit,
        Self::DeviceDeinit,
        Self::Load,
        Self::Unload,
        Self::Alloc,
        Self::Free,
        Self::Kernel,
        Self::Transfer,
        Self::Fill,
        Self::Synchronize,
        Self::Clock,
        Self::Pool,
        Self::Range,
        Self::Mark,
        Self::EventRecord,
        Self::StreamWait,
        Self::HostFunction,
        Self::StreamName,
        Self::OpenmpDevice,
    ];

    /// The kind with this number.
    #[inline]
    pub fn from_bit(bit: u32) -> Option<Self> {
        let kind = Self::ALL.get(bit.trailing_zeros() as usize).copied();
        kind.filter(|&kind| kind as u32 == bit)
    }
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds(pub(crate) u32);

impl Kinds {
    /// Every kind.
    pub const ALL: Self = Self((1 << Kind::ALL.len()) - 1);

    /// The kinds that change what a late profiler is told, and so count with none attached.
    pub(crate) const REMEMBERED: Self = Self(
        Kind::DeviceInit as u32
            | Kind::DeviceDeinit as u32
            | Kind::Load as u32
            | Kind::Unload as u32
            | Kind::Clock as u32
            | Kind::StreamName as u32
            | Kind::OpenmpDevice as u32,
    );

    /// Whether `kind` is in the set.
    #[inline]
    pub fn contains(self, kind: Kind) -> bool {
        self.0 & kind as u32 != 0
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Self {
        Self(kind as u32)
    }
}

impl<Set: Into<Kinds>> BitOr<Set> for Kind {
    type Output = Kinds;

    fn bitor(self, other: Set) -> Kinds {
        Kinds::from(self) | other
    }
}

impl<Set: Into<Kinds>> BitOr<Set> for Kinds {
    type Output = Self;

    fn bitor(self, other: Set) -> Self {
        Self(self.0 | other.into().0)
    }
}

/// How a record's times were measured. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// On the host, around the call.
    #[default]
    Host = 0,
    /// On the device, and converted to host time.
    Device = 1,
    /// From when the work was queued to when it was seen to be over. It ran somewhere between.
    Bounds = 2,
    /// In device ticks, still to be converted. Only in reports; no profiler sees it.
    DeviceTicks = 3,
}

/// The OpenMP construct that a range is. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Construct {
    /// A `target` region.
    Target = 1,
    /// `target enter data`, or the start of `target data`.
    EnterData = 2,
    /// `target exit data`, or the end of `target data`.
    ExitData = 3,
    /// `target update`.
    Update = 4,
}

/// Converts a device's ticks to host time: `slope * ticks + offset` nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClockFactors {
    /// Host nanoseconds per tick.
    pub slope: f64,
    /// The host time at tick 0.
    pub offset: f64,
}

impl ClockFactors {
    /// In integers, since a double would round ticks that count from 1970 to 256 ns.
    pub(crate) fn to_host(self, ticks: u64) -> u64 {
        const POINT: u32 = 63;
        let ticks = i128::from(ticks);
        let whole = (self.slope as i128).saturating_mul(ticks);
        let fraction = ((self.slope.fract() * (1_u64 << POINT) as f64) as i128 * ticks) >> POINT;
        let host = whole
            .saturating_add(fraction)
            .saturating_add(self.offset as i128);
        host.clamp(0, u64::MAX.into()) as u64
    }
}

/// One operation or event. [`Kind`] says which fields count; the others are zero or empty.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// What happened.
    pub kind: Kind,
    /// Why the operation failed, if it did.
    pub failure: Option<Status>,
    /// The runtime did this for itself.
    pub is_implicit: bool,
    /// This happened before the profiler was attached.
    pub is_replayed: bool,
    /// This range need not nest, and may end on any thread.
    pub is_detached: bool,
    /// This copy's bytes lie in rows, with gaps between them.
    pub is_strided: bool,
    /// How `start_ns` and `end_ns` were measured.
    pub timing: Timing,
    /// The device's number, unique in the process.
    pub device: i32,
    /// The kernel's number for the thread that asked for the operation.
    pub thread: u32,
    /// The stream's number on its device, or 0 for none.
    pub stream: u64,
    /// The same at an operation's beginning and end, and unique in the process.
    pub correlation: u64,
    /// When the host asked for the operation.
    pub queued_ns: u64,
    /// When it started.
    pub start_ns: u64,
    /// When it ended; never before its start.
    pub end_ns: u64,
    /// With [`Timing::Device`], how far the span may be from its true place in host time.
    pub uncertainty_ns: u64,
    /// The `correlation` of the range that it was asked for in, or 0.
    pub range: u64,
    /// Where it comes from.
    pub location: Option<&'a Location<'a>>,
    /// The name of the kernel, device, pool, range, mark or stream.
    pub name: &'a CStr,
    /// The block, the destination, or the module.
    pub address: usize,
    /// A copy's source, or the host data that a block stands for.
    pub source: usize,
    /// Bytes, or a count.
    pub size: u64,
    /// Which way a copy went.
    pub direction: Option<Direction>,
    /// The device that a copy came from, if it is another one.
    pub peer_device: Option<i32>,
    /// Where a block lives.
    pub memory_kind: MemoryKind,
    /// Blocks along each side.
    pub grid: [u32; 3],
    /// Threads along each side of a block.
    pub block: [u32; 3],
    /// The device's new clock factors.
    pub clock: ClockFactors,
    /// Which construct a range is, unless the range is the program's own.
    pub construct: Option<Construct>,
    /// That construct has a `nowait` clause.
    pub is_nowait: bool,
    /// The subscribers of the profilers from whose callbacks the operation was started.
    pub(super) hidden_from: u32,
    /// The program named no stream, and `stream` is one that the library borrowed.
    pub(crate) is_streamless: bool,
    /// The host's end of this copy can be read for a hash, as soon as the copy is over.
    pub(crate) is_readable: bool,
    /// Where those bytes are, if not at the host's end; else 0.
    pub(crate) contents: usize,
    /// Of those bytes, if they were hashed before it was delivered.
    pub(crate) digest: Digest,
}

impl Record<'_> {
    /// A record with nothing else filled in.
    #[inline]
    pub fn new(kind: Kind, device: i32) -> Self {
        Self {
            kind,
            failure: None,
            is_implicit: false,
            is_replayed: false,
            is_detached: false,
            is_strided: false,
            timing: Timing::Host,
            device,
            thread: 0,
            stream: 0,
            correlation: 0,
            queued_ns: 0,
            start_ns: 0,
            end_ns: 0,
            uncertainty_ns: 0,
            range: 0,
            location: None,
            name: c"",
            address: 0,
            source: 0,
            size: 0,
            direction: None,
            peer_device: None,
            memory_kind: MemoryKind::Device,
            grid: [0; 3],
            block: [0; 3],
            clock: ClockFactors::default(),
            construct: None,
            is_nowait: false,
            hidden_from: 0,
            is_streamless: false,
            is_readable: false,
            contents: 0,
            digest: Digest::default(),
        }
    }

    /// A fresh record of the same work, on the device and stream of `place`.
    pub(crate) fn placed_like(&self, place: &Self) -> Self {
        // A copy belongs to its destination, which has no number for a stream of the source's.
        let is_from_here = self.peer_device == Some(place.device) && self.device != place.device;
        let (device, stream) = match is_from_here {
            true => (self.device, 0),
            false => (place.device, place.stream),
        };
        Self {
            device,
            stream,
            location: self.location.or(place.location),
            failure: None,
            thread: 0,
            correlation: 0,
            ..*self
        }
    }
}

/// A record that is kept for later, with its name and location.
#[derive(Clone, Debug)]
pub(crate) struct KeptRecord {
    pub fields: Record<'static>,
    name: Option<Arc<CStr>>,
    location: Option<Arc<KeptLocation>>,
}

impl KeptRecord {
    pub fn new(record: &Record) -> Self {
        Self {
            fields: Record {
                name: c"",
                location: None,
                ..*record
            },
            name: (!record.name.is_empty()).then(|| record.name.into()),
            location: record.location.map(|own| KeptLocation::new(own).into()),
        }
    }

    pub fn get(&self) -> Record<'_> {
        Record {
            name: self.name.as_deref().unwrap_or_default(),
            location: self.location.as_deref().map(KeptLocation::get),
            ..self.fields
        }
    }
}
