//! A span of the trace, in the few plain numbers that the analysis needs.

use offload::profiler::Construct;

use super::event::{Event, required};
use super::sites::SiteId;
use super::summary::{AddUp, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Kernel,
    ToDevice,
    ToHost,
    /// Within a device, or from another.
    OnDevice,
    Fill,
    Alloc,
    Free,
    /// The host waits for a device.
    Synchronize,
    /// A stream waits for an event.
    Wait,
    HostFunction,
    /// A device is opened or closed, or a module loaded or unloaded.
    Setup,
    /// A thread waits for the recorder.
    Stall,
    Range,
    Failed,
}

impl Kind {
    pub fn of(event: &Event) -> Option<Self> {
        Some(match (&*event.category, &*event.args.direction) {
            ("kernel", _) => Self::Kernel,
            ("transfer", "to_device") => Self::ToDevice,
            ("transfer", "to_host") => Self::ToHost,
            ("transfer", _) => Self::OnDevice,
            ("fill", _) => Self::Fill,
            ("alloc", _) => Self::Alloc,
            ("free", _) => Self::Free,
            ("synchronize", _) => Self::Synchronize,
            ("wait", _) => Self::Wait,
            ("host_function", _) => Self::HostFunction,
            ("device" | "module", _) => Self::Setup,
            ("stall", _) => Self::Stall,
            ("range", _) => Self::Range,
            ("failed", _) => Self::Failed,
            _ => return None,
        })
    }

    pub fn is_copy(self) -> bool {
        matches!(self, Self::ToDevice | Self::ToHost | Self::OnDevice)
    }

    /// Whether the device is busy meanwhile.
    pub fn is_device_work(self) -> bool {
        self.is_copy() || matches!(self, Self::Kernel | Self::Fill)
    }
}

/// An OpenMP directive. `target data` is one `EnterData` and one `ExitData`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Directive {
    Target,
    EnterData,
    ExitData,
    Update,
}

impl Directive {
    fn numbered(number: u32) -> Option<Self> {
        let all = [
            (Construct::Target, Self::Target),
            (Construct::EnterData, Self::EnterData),
            (Construct::ExitData, Self::ExitData),
            (Construct::Update, Self::Update),
        ];
        (all.into_iter()).find_map(|(construct, own)| (construct as u32 == number).then_some(own))
    }
}

/// Where an operation comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub site: SiteId,
    /// That of the range around it, if its own is not in the source.
    pub range_site: SiteId,
    /// The construct that the operation is, or belongs to.
    pub directive: Option<Directive>,
    pub is_nowait: bool,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub kind: Kind,
    pub origin: Origin,
    pub device: i32,
    /// The device that a copy reads from.
    pub source_device: i32,
    pub stream: u64,
    /// When the host asked for it.
    pub issued: u64,
    pub start: u64,
    pub end: u64,
    /// The id of the range around it, or 0.
    pub range: u64,
    /// The destination or the block; for a range, its id.
    pub address: u64,
    /// A copy's source, or the host data that a block stands for.
    pub source: u64,
    pub bytes: u64,
    /// Of the bytes copied, or 0.
    pub hash: u64,
    /// What the recorder spent on that afterwards.
    pub hash_ns: u32,
    /// False if it only ran somewhere within its span.
    pub is_timed: bool,
    /// False for queued work in traces of the first release, which only say when it ran.
    pub has_issue_time: bool,
    /// It touches exactly `bytes` at its addresses, and the trace has those.
    pub has_extent: bool,
    /// On a GPU this copy would travel with an earlier copy of its construct.
    pub shares_trip: bool,
    /// It lies in the time window and the range that the user asked for.
    pub is_selected: bool,
}

impl Operation {
    pub fn new(
        kind: Kind,
        event: &Event,
        start: u64,
        end: u64,
        site: SiteId,
    ) -> Result<Self, String> {
        let args = &event.args;
        let needs_device = kind.is_device_work() || kind == Kind::Alloc;
        let device = required(args.device.or((!needs_device).then_some(0)), "device")?;
        let needs_bytes = kind.is_copy() || kind == Kind::Alloc;
        let has_source = args.source.0 != 0 && args.direction != "unknown";
        Ok(Self {
            kind,
            origin: Origin {
                site,
                range_site: SiteId::default(),
                directive: Directive::numbered(args.construct),
                is_nowait: args.nowait,
            },
            device,
            source_device: args.peer.unwrap_or(device),
            // The library borrows a stream for such work, which is none of the program's doing.
            stream: if args.streamless { 0 } else { args.stream },
            issued: start.saturating_sub(args.delay_us.0),
            start,
            end,
            range: args.range,
            address: if kind == Kind::Range {
                args.id
            } else {
                args.address.0
            },
            source: args.source.0,
            bytes: required(args.bytes.or((!needs_bytes).then_some(0)), "bytes")?,
            hash: args.hash.0,
            hash_ns: args.hash_us.0.try_into().unwrap_or(u32::MAX),
            is_timed: args.timing != "bounds",
            has_issue_time: args.stream == 0 || !args.timing.is_empty(),
            has_extent: !args.strided && args.address.0 != 0 && (has_source || !kind.is_copy()),
            shares_trip: false,
            is_selected: true,
        })
    }

    /// Bounds are no duration: those of queued work all overlap.
    pub fn duration(&self) -> Option<u64> {
        self.is_timed.then_some(self.end - self.start)
    }

    pub fn ns(&self) -> u64 {
        self.duration().unwrap_or(0)
    }

    pub fn add_to(&self, work: &mut Work) {
        match self.kind {
            Kind::Kernel => {
                work.kernels += 1;
                work.kernel_ns.add_up(self.ns());
            }
            Kind::ToDevice | Kind::ToHost | Kind::OnDevice => {
                work.transfers += 1;
                work.transfer_bytes.add_up(self.bytes);
                work.transfer_ns.add_up(self.ns());
            }
            Kind::Alloc | Kind::Free => {
                work.allocations += u64::from(self.kind == Kind::Alloc);
                work.allocation_ns.add_up(self.ns());
            }
            Kind::Synchronize => work.synchronize_ns.add_up(self.ns()),
            _ => {}
        }
    }
}
