//! Adds events up into a summary.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::analysis::{Analysis, Shared};
use super::device::Listing;
use super::event::{Arguments, Event, required};
use super::limits::{MAX_STREAMS, Omissions, Room};
use super::operation::{Kind, Operation};
use super::process::ProcessTally;
use super::reader::{Ending, Sink};
use super::selection::Scopes;
use super::summary::{AddUp, Process, Summary};
use super::totals::Totals;
use super::warnings::Warnings;
use super::{findings, places, ranks};
use crate::failure::{Failure, Outcome};

#[derive(Default)]
pub struct Tally {
    kernels: Totals,
    transfers: Totals,
    is_hashed: bool,
    unhashed_transfers: u64,
    warnings: Warnings,
    /// That of the file that is being read.
    run: String,
    shared: Shared,
    scopes: Scopes,
    /// Those of the file that is being read, by their `pid` in it.
    open: BTreeMap<u64, ProcessTally>,
    /// How many of them have an analysis under way.
    analyses: usize,
    latest_named: Option<u64>,
    finished: Vec<Process>,
    /// The file of each finished process, by its host, its id and when it began.
    seen: HashMap<(String, u64, Option<i128>), String>,
    files_read: usize,
    /// How many live blocks all devices keep.
    listed_blocks: usize,
    lists_all_blocks: bool,
}

impl Sink for Tally {
    type Event<'a> = Event<'a>;

    fn name_run(&mut self, run: &str) {
        self.run = run.into();
    }

    fn add(&mut self, event: &Event) -> Result<(), String> {
        if event.phase == "M" {
            match &*event.name {
                "process_name" => self.name_process(event.pid, &event.args)?,
                "thread_name" => self.name_stream(event.pid, &event.args),
                _ => {}
            }
            return Ok(());
        }
        let start = required(event.start, "ts")?.0;
        let end = match &*event.phase {
            "X" => start.saturating_add(required(event.duration, "dur")?.0),
            _ => start,
        };
        let tally = self.process(event.pid);
        tally.note_time(start, end);
        let (process, args) = (&mut tally.process, &event.args);
        match (&*event.phase, &*event.category) {
            ("X", _) => {
                if let Some(kind) = Kind::of(event) {
                    self.add_span(kind, event, start, end)?;
                }
            }
            ("C", "memory") => {
                let (device, kind) = memory_counter(&event.name)
                    .ok_or_else(|| format!("{:?} is no memory counter", event.name))?;
                let memory = tally.devices.entry(device).or_default().memory(kind);
                memory.note_use(required(args.bytes, "bytes")?);
            }
            ("C", "dropped") => {
                process.dropped = process.dropped.max(required(args.records, "records")?);
            }
            ("i", "process") if event.name == "exit" => process.exited = true,
            ("i", "mark") => self.warnings.add_mark(&event.name),
            ("s" | "f", _) => {
                let place = &mut process.place;
                place.last_arrow = place.last_arrow.max(required(event.id, "id")?);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Tally {
    pub fn new(scopes: Scopes, omissions: Omissions, lists_all_blocks: bool) -> Self {
        let mut tally = Self {
            scopes,
            lists_all_blocks,
            ..Self::default()
        };
        tally.shared.omissions = omissions;
        tally
    }

    fn process(&mut self, pid: u64) -> &mut ProcessTally {
        let mut scope = || {
            self.scopes
                .remove(&(self.files_read, pid))
                .unwrap_or_default()
        };
        self.open
            .entry(pid)
            .or_insert_with(|| ProcessTally::new(scope()))
    }

    fn add_span(&mut self, kind: Kind, event: &Event, start: u64, end: u64) -> Result<(), String> {
        let (args, shared) = (&event.args, &mut self.shared);
        let range_name = if kind == Kind::Range {
            &*event.name
        } else {
            ""
        };
        let site = shared.sites.find(args, range_name, &mut shared.omissions);
        let mut operation = Operation::new(kind, event, start, end, site)?;
        let tally = self.open.entry(event.pid).or_default();
        operation.is_selected = tally.scope.selects(&operation);

        // Memory goes by the whole run, since a block outlives any selection.
        match kind {
            // A free has no size if the recorder never saw the block.
            Kind::Alloc | Kind::Free if args.bytes.is_some() => {
                let device = tally
                    .devices
                    .entry(required(args.device, "device")?)
                    .or_default();
                let memory = device.memory(word(&args.memory, "memory")?);
                memory.add(&operation, &mut self.listed_blocks, &mut shared.omissions);
                device.is_used = true;
            }
            Kind::Setup if !args.name.is_empty() => {
                tally
                    .devices
                    .entry(required(args.device, "device")?)
                    .or_default()
                    .name = args.name.to_string();
            }
            _ => {}
        }
        if operation.is_selected {
            tally.add_span(&operation);
            operation.add_to(shared.sites.work(site));
            let process = &mut tally.process;
            process.untimed += u64::from(!operation.is_timed);
            process.failed += u64::from(kind == Kind::Failed);
            if kind == Kind::Kernel {
                self.kernels
                    .add(&event.name, &operation, &mut shared.omissions);
                process.kernels += 1;
                process.kernel_ns.add_up(operation.ns());
            } else if kind.is_copy() {
                let direction = word(&args.direction, "direction")?;
                self.transfers
                    .add(direction, &operation, &mut shared.omissions);
                process.transfer_ns.add_up(operation.ns());
                self.is_hashed |= operation.hash != 0;
                self.unhashed_transfers += u64::from(operation.hash == 0 && kind != Kind::OnDevice);
            }
        }
        let analysis = tally.analysis.get_or_insert_with(|| {
            self.analyses += 1;
            shared.room = Room::for_one_of(self.analyses);
            Analysis::new(tally.was_analysed).into()
        });
        analysis.add(operation, shared);
        Ok(())
    }

    fn name_stream(&mut self, pid: u64, args: &Arguments) {
        if let (Some(device), Some(name)) = (args.device, &args.stream_name) {
            let names = &mut self
                .process(pid)
                .devices
                .entry(device)
                .or_default()
                .stream_names;
            if names.len() < MAX_STREAMS {
                names.insert(args.stream, name.clone());
            }
        }
    }

    fn name_process(&mut self, pid: u64, args: &Arguments) -> Result<(), String> {
        // A merged trace has one process after another, and there may be thousands.
        let previous = self
            .latest_named
            .replace(pid)
            .filter(|&previous| previous != pid);
        if let Some(tally) = previous.and_then(|previous| self.open.get_mut(&previous)) {
            self.analyses -= usize::from(tally.analysis.is_some());
            tally.settle(&mut self.shared);
        }
        let tally = self.process(pid);
        let process = &mut tally.process;
        tally.is_named = true;
        process.program = required(args.program.clone(), "program")?;
        process.host = required(args.host.clone(), "host")?;
        process.pid = required(args.pid, "pid")?;
        (process.rank, process.place.run) = (args.rank, args.run.clone());
        (process.place.rank_count, process.place.job) = (args.ranks, args.job.clone());
        process.place.wall_clock_offset_us =
            required(args.wall_clock_offset_us, "wall_clock_offset_us")?;
        Ok(())
    }

    pub fn end_file(&mut self, path: &Path, ending: Ending) -> Outcome<()> {
        if self.open.is_empty() {
            return Err(Failure::about(path, "it ends before its first event"));
        }
        for (pid, mut tally) in std::mem::take(&mut self.open) {
            if !tally.is_named {
                let problem = format_args!("process {pid} has lost its process_name event");
                return Err(Failure::about(path, problem));
            }
            tally.settle(&mut self.shared);
            let mut process = tally.finish(Listing {
                sites: &self.shared.sites,
                shows_all: self.lists_all_blocks,
            });
            process.file = path.display().to_string();
            process.cut_short = ending == Ending::CutShort;
            (process.place.file_index, process.place.pid_in_file) = (self.files_read, pid);
            let began = process.place.first_wall_clock_ns();
            let identity = (process.host.clone(), process.pid, began);
            if let Some(other) = self.seen.insert(identity, process.file.clone()) {
                let problem = format_args!("its process is in {other} too; give only one of them");
                return Err(Failure::about(path, problem));
            }
            process.place.run.get_or_insert_with(|| self.run.clone());
            self.finished.push(process);
        }
        (self.files_read, self.analyses, self.listed_blocks) = (self.files_read + 1, 0, 0);
        self.latest_named = None;
        Ok(())
    }

    /// It has all findings.
    pub fn into_summary(self) -> Summary {
        let mut processes = self.finished;
        processes.sort_by_key(|process| (process.rank, process.place.first_wall_clock_ns()));
        let mut streams = Vec::new();
        for (index, process) in processes.iter_mut().enumerate() {
            for mut stream in process
                .devices
                .iter_mut()
                .flat_map(|device| std::mem::take(&mut device.streams))
            {
                stream.process = index;
                streams.push(stream);
            }
        }
        streams.sort_by_key(|stream| Reverse(stream.busy_ns));
        let (ranks, shared) = (ranks::of(&processes), &self.shared);
        Summary {
            warnings: self.warnings.describe(&processes),
            findings: findings::ranked(&shared.findings, &shared.sites),
            more_findings: 0,
            is_hashed: self.is_hashed,
            unhashed_transfers: self.unhashed_transfers,
            kernels: self.kernels.into_kernels(),
            transfers: self.transfers.into_transfers(),
            ranges: places::ranges(shared),
            lines: places::lines(shared),
            streams,
            imbalance: ranks::imbalances(&ranks),
            processes,
            ranks,
            left_out: shared.omissions.describe(),
        }
    }
}

fn word<'a>(text: &'a str, name: &str) -> Result<&'a str, String> {
    required((!text.is_empty()).then_some(text), name)
}

/// The device and the kind of memory in `device 0 memory` or `device 0 pinned memory`.
fn memory_counter(name: &str) -> Option<(i32, &str)> {
    let middle = name.strip_prefix("device ")?.strip_suffix(" memory")?;
    let (device, kind) = middle.split_once(' ').unwrap_or((middle, "device"));
    Some((device.parse().ok()?, kind))
}
