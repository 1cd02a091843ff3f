//! The summary as tables for people.

use std::io::{self, Write};

use super::summary::{Memory, Process, Summary};
use crate::table::Table;
use crate::terminal::{Escaped, byte_size, count_of};

const MAX_SHOWN_SIZES: usize = 3;

impl Summary {
    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        match &self.processes[..] {
            [only] => {
                let (program, host) = (Escaped(&only.program), Escaped(&only.host));
                let (file, elapsed) = (Escaped(&only.file), duration(only.elapsed_ns));
                writeln!(out, "{file}: {program} on {host}, {elapsed}")?;
            }
            all => writeln!(out, "{} processes", all.len())?,
        }
        if self.kernels.is_empty() && self.transfers.is_empty() {
            writeln!(out, "\nNo kernel ran, and nothing was copied.")?;
        }
        section(out, "Kernels", self.kernel_table())?;
        section(out, "Copies", self.transfer_table())?;
        section(out, "Memory", self.memory_table())?;
        section(out, "Devices", self.device_table())?;
        if self.imbalance.is_some() {
            section(out, "Ranks", self.rank_table())?;
            section(out, "Imbalance between ranks", self.imbalance_table())?;
        }
        section(out, "Caveats", self.notes())
    }

    fn kernel_table(&self) -> Table<5> {
        let mut table = Table::new([">count", ">total", ">mean", ">max", "name"]);
        for kernel in &self.kernels {
            table.row([
                kernel.count.to_string(),
                duration(kernel.total_ns),
                duration(kernel.mean_ns),
                duration(kernel.max_ns),
                kernel.name.clone(),
            ]);
        }
        table
    }

    fn transfer_table(&self) -> Table<5> {
        let mut table = Table::new(["direction", ">count", ">bytes", ">total", ">bandwidth"]);
        for transfers in &self.transfers {
            let rate = transfers.bytes_per_second;
            table.row([
                transfers.direction.replace('_', " "),
                transfers.count.to_string(),
                byte_size(transfers.bytes),
                duration(transfers.total_ns),
                rate.map_or("-".into(), |rate| byte_size(rate as u64) + "/s"),
            ]);
        }
        table
    }

    fn memory_table(&self) -> Table<6> {
        let headings = [
            "process",
            "device",
            "kind",
            ">allocations",
            ">peak",
            "never freed",
        ];
        let mut table = Table::new(headings);
        for process in &self.processes {
            for device in &process.devices {
                for memory in &device.memory {
                    table.row([
                        self.label(process),
                        device.device.to_string(),
                        memory.kind.clone(),
                        memory.allocations.to_string(),
                        byte_size(memory.peak_bytes),
                        never_freed(memory),
                    ]);
                }
            }
        }
        table
    }

    fn device_table(&self) -> Table<5> {
        let mut table = Table::new(["process", "device", ">busy", ">share", "name"]);
        for process in &self.processes {
            for device in &process.devices {
                let about = if device.busy_is_estimate {
                    "about "
                } else {
                    ""
                };
                table.row([
                    self.label(process),
                    device.device.to_string(),
                    format!("{about}{}", duration(device.busy_ns)),
                    format!("{:.1}%", device.busy_share * 100.0),
                    device.name.clone(),
                ]);
            }
        }
        table
    }

    fn rank_table(&self) -> Table<6> {
        let headings = [
            ">rank",
            "host",
            ">kernels",
            ">in kernels",
            ">in copies",
            ">elapsed",
        ];
        let mut table = Table::new(headings);
        for rank in &self.ranks {
            table.row([
                rank.rank.to_string(),
                rank.host.clone(),
                rank.kernels.to_string(),
                duration(rank.kernel_ns),
                duration(rank.transfer_ns),
                duration(rank.elapsed_ns),
            ]);
        }
        table
    }

    fn imbalance_table(&self) -> Table<6> {
        let mut table = Table::new(["time", ">min", ">mean", ">max", ">max/mean", "slowest"]);
        let Some(all) = &self.imbalance else {
            return table;
        };
        for (title, imbalance) in [
            ("in kernels", &all.kernels),
            ("in copies", &all.transfers),
            ("elapsed", &all.elapsed),
        ] {
            table.row([
                title.into(),
                duration(imbalance.min_ns),
                duration(imbalance.mean_ns),
                duration(imbalance.max_ns),
                format!("{:.2}", imbalance.max_over_mean),
                format!("rank {}", imbalance.slowest_rank),
            ]);
        }
        table
    }

    /// What makes the figures less than the whole truth.
    fn notes(&self) -> Table<2> {
        let mut table = Table::new(["process", "note"]);
        for process in &self.processes {
            let mut note = |text: &str| table.row([self.label(process), text.into()]);
            if process.cut_short {
                note("the file is cut short; this is what it holds up to there");
            } else if !process.exited {
                note("the trace ends before the process's exit, so the last work may be missing");
            }
            for (count, noun, what) in [
                (
                    process.dropped,
                    "record",
                    "dropped; the figures leave them out",
                ),
                (
                    process.failed,
                    "operation",
                    "failed; the figures leave them out",
                ),
                (
                    process.untimed,
                    "operation",
                    "timed from queueing, so too long",
                ),
            ] {
                if count != 0 {
                    note(&format!("{} {what}", count_of(count as usize, noun)));
                }
            }
        }
        for pair in self.ranks.windows(2) {
            let missing = match (pair[0].rank + 1, pair[1].rank - 1) {
                (first, last) if first == last => format!("rank {first}"),
                (first, last) if first < last => format!("ranks {first} to {last}"),
                _ => continue,
            };
            table.row([missing, "no trace was given".into()]);
        }
        table
    }

    /// Empty for the only process, which leaves the column out.
    fn label(&self, process: &Process) -> String {
        let ranked = self.processes.len() == self.ranks.len();
        match process.rank {
            _ if self.processes.len() == 1 => String::new(),
            Some(rank) if ranked => format!("rank {rank}"),
            Some(rank) => format!("rank {rank}, {} {}", process.program, process.pid),
            None => format!("{} {}", process.program, process.pid),
        }
    }
}

fn section<const N: usize>(out: &mut impl Write, title: &str, table: Table<N>) -> io::Result<()> {
    let mut text = Vec::new();
    table.print(&mut text)?;
    if !text.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    out.write_all(&text)
}

fn never_freed(memory: &Memory) -> String {
    if memory.never_freed_blocks == 0 {
        return "nothing".into();
    }
    let shown = memory.never_freed.iter().take(MAX_SHOWN_SIZES);
    let mut sizes: Vec<_> = shown
        .map(|blocks| format!("{} of {}", blocks.count, byte_size(blocks.bytes_each)))
        .collect();
    if memory.never_freed.len() > MAX_SHOWN_SIZES {
        sizes.push("others".into());
    }
    let bytes = byte_size(memory.never_freed_bytes);
    let blocks = count_of(memory.never_freed_blocks as usize, "block");
    match memory.never_freed_blocks {
        1 => format!("{bytes} in {blocks}"),
        _ => format!("{bytes} in {blocks}: {}", sizes.join(", ")),
    }
}

fn duration(ns: u64) -> String {
    match ns {
        0..1_000 => format!("{ns} ns"),
        1_000..1_000_000 => format!("{:.2} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}
