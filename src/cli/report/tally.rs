//! Adds events up into a summary.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::device::DeviceTally;
use super::event::{Arguments, Event, required};
use super::ranks;
use super::reader::{Ending, Sink};
use super::summary::{AddUp, Process, Summary};
use super::totals::Totals;
use crate::failure::{Failure, Outcome};

#[derive(Default)]
pub struct Tally {
    kernels: Totals,
    transfers: Totals,
    /// Those of the file that is being read, by their `pid` in it.
    open: BTreeMap<u64, ProcessTally>,
    latest_named: Option<u64>,
    finished: Vec<Process>,
    /// The file of each finished process, by its host, its id and when it began.
    seen: HashMap<(String, u64, Option<i128>), String>,
    files_read: usize,
}

#[derive(Default)]
struct ProcessTally {
    process: Process,
    is_named: bool,
    first_and_last: Option<(u64, u64)>,
    devices: BTreeMap<i32, DeviceTally>,
}

impl Sink for Tally {
    type Event<'a> = Event<'a>;

    fn add(&mut self, event: Event) -> Result<(), String> {
        if event.phase == "M" {
            return match &*event.name {
                "process_name" => self.name_process(event.pid, event.args),
                _ => Ok(()),
            };
        }
        let tally = self.open.entry(event.pid).or_default();
        let start = required(event.start, "ts")?.0;
        let end = match &*event.phase {
            "X" => start.saturating_add(required(event.duration, "dur")?.0),
            _ => start,
        };
        let (first, last) = tally.first_and_last.unwrap_or((start, end));
        tally.first_and_last = Some((first.min(start), last.max(end)));

        let (process, args) = (&mut tally.process, &event.args);
        process.untimed += u64::from(args.timing == "bounds");
        match (&*event.phase, &*event.category) {
            ("X", "kernel") => {
                self.kernels.add(&event.name, end - start, 0);
                process.kernels += 1;
                process.kernel_ns.add_up(end - start);
                tally.device(args)?.busy.add(start, end);
            }
            ("X", "transfer") => {
                let bytes = required(args.bytes, "bytes")?;
                self.transfers
                    .add(word(&args.direction, "direction")?, end - start, bytes);
                process.transfer_ns.add_up(end - start);
                tally.device(args)?.busy.add(start, end);
            }
            ("X", "fill") => tally.device(args)?.busy.add(start, end),
            ("X", "alloc") => {
                let memory = tally.device(args)?.memory(word(&args.memory, "memory")?);
                memory.allocate(required(args.bytes, "bytes")?);
            }
            // It has no size if the recorder never saw the block.
            ("X", "free") => {
                if let Some(bytes) = args.bytes {
                    let memory = tally.device(args)?.memory(word(&args.memory, "memory")?);
                    memory.free(bytes);
                }
            }
            ("X", "device") if !args.name.is_empty() => {
                tally.device(args)?.name = args.name.to_string();
            }
            ("X", "failed") => process.failed += 1,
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
    fn name_process(&mut self, pid: u64, args: Arguments) -> Result<(), String> {
        // A merged trace has one process after another, and there may be thousands.
        let previous = self.latest_named.replace(pid);
        if let Some(tally) = previous.and_then(|previous| self.open.get_mut(&previous)) {
            (tally.devices.values_mut()).for_each(|device| _ = device.busy.settle());
        }
        let tally = self.open.entry(pid).or_default();
        let process = &mut tally.process;
        tally.is_named = true;
        process.program = required(args.program, "program")?;
        process.host = required(args.host, "host")?;
        process.pid = required(args.pid, "pid")?;
        process.rank = args.rank;
        process.place.wall_clock_offset_us =
            required(args.wall_clock_offset_us, "wall_clock_offset_us")?;
        Ok(())
    }

    pub fn end_file(&mut self, path: &Path, ending: Ending) -> Outcome<()> {
        if self.open.is_empty() {
            return Err(Failure::about(path, "it ends before its first event"));
        }
        for (pid, tally) in std::mem::take(&mut self.open) {
            if !tally.is_named {
                let problem = format_args!("process {pid} has lost its process_name event");
                return Err(Failure::about(path, problem));
            }
            let mut process = tally.finish();
            process.file = path.display().to_string();
            process.cut_short = ending == Ending::CutShort;
            (process.place.file_index, process.place.pid_in_file) = (self.files_read, pid);
            let began = process.place.first_wall_clock_ns();
            let identity = (process.host.clone(), process.pid, began);
            if let Some(other) = self.seen.insert(identity, process.file.clone()) {
                let problem = format_args!("its process is in {other} too; give only one of them");
                return Err(Failure::about(path, problem));
            }
            self.finished.push(process);
        }
        self.files_read += 1;
        Ok(())
    }

    pub fn into_summary(self) -> Summary {
        let mut processes = self.finished;
        processes.sort_by_key(|process| (process.rank, process.place.first_wall_clock_ns()));
        let ranks = ranks::of(&processes);
        Summary {
            kernels: self.kernels.into_kernels(),
            transfers: self.transfers.into_transfers(),
            imbalance: ranks::imbalances(&ranks),
            processes,
            ranks,
        }
    }
}

impl ProcessTally {
    fn device(&mut self, args: &Arguments) -> Result<&mut DeviceTally, String> {
        let device = required(args.device, "device")?;
        Ok(self.devices.entry(device).or_default())
    }

    fn finish(self) -> Process {
        let (mut process, (first, last)) = (self.process, self.first_and_last.unwrap_or((0, 0)));
        process.elapsed_ns = last - first;
        process.place.first_ns = self.first_and_last.map(|_| first);
        let finish = |(number, tally): (i32, DeviceTally)| tally.finish(number, last - first);
        process.devices = self.devices.into_iter().map(finish).collect();
        process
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
