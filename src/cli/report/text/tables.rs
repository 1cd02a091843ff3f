//! The tables of the summary.

use std::cmp::Reverse;
use std::{io, iter};

use super::page::{Page, duration, number, percent, unless_zero};
use crate::report::names;
use crate::report::summary::{Blocks, Device, Kernel, Memory, Process, Stream, Summary, Work};
use crate::terminal::{byte_size, count_of};

impl Summary {
    pub(super) fn print_tables(&self, page: &mut Page) -> io::Result<()> {
        self.print_kernels(page)?;
        self.print_transfers(page)?;
        self.print_places(page)?;
        self.print_streams(page)?;
        self.print_memory(page)?;
        self.print_never_freed(page)?;
        self.print_devices(page)?;
        self.print_ranks(page)
    }

    fn devices(&self) -> impl Iterator<Item = (&Process, &Device)> {
        (self.processes.iter())
            .flat_map(|process| process.devices.iter().map(move |device| (process, device)))
    }

    fn print_kernels(&self, page: &mut Page) -> io::Result<()> {
        let name = if page.detail.full_names {
            names::demangled
        } else {
            names::short
        };
        let row = |kernel: &Kernel| {
            let time = |ns: Option<u64>| {
                ns.filter(|_| kernel.untimed < kernel.count)
                    .map_or("-".into(), duration)
            };
            [
                number(kernel.count),
                time(Some(kernel.total_ns)),
                percent(kernel.share),
                time(kernel.min_ns),
                time(kernel.median_ns),
                time(Some(kernel.max_ns)),
                name(&kernel.name),
            ]
        };
        let headings = [
            ">count", ">total", ">share", ">min", ">median", ">max", "name",
        ];
        page.top_rows("Kernels", headings, self.kernels.iter().map(row))
    }

    fn print_transfers(&self, page: &mut Page) -> io::Result<()> {
        let rows = self.transfers.iter().map(|copies| {
            [
                copies.direction.replace('_', " "),
                number(copies.count),
                byte_size(copies.bytes),
                if copies.untimed < copies.count {
                    duration(copies.total_ns)
                } else {
                    "-".into()
                },
                (copies.bytes_per_second).map_or("-".into(), |rate| byte_size(rate as u64) + "/s"),
                unless_zero(copies.small, number),
            ]
        });
        let headings = [
            "direction",
            ">count",
            ">bytes",
            ">total",
            ">bandwidth",
            ">up to 1 KiB",
        ];
        page.top_rows("Copies", headings, rows)
    }

    fn print_places(&self, page: &mut Page) -> io::Result<()> {
        let times = |work: &Work| {
            [
                work.kernel_ns,
                work.transfer_ns,
                work.allocation_ns,
                work.synchronize_ns,
            ]
            .map(|ns| unless_zero(ns, duration))
        };
        let rows = self.ranges.iter().map(|range| {
            let [kernels, copies, allocating, waiting] = times(&range.work);
            let (count, total) = (number(range.count), duration(range.total_ns));
            [
                count,
                total,
                kernels,
                copies,
                allocating,
                waiting,
                range.name.clone(),
            ]
        });
        let headings = [
            ">count",
            ">total",
            ">in kernels",
            ">in copies",
            ">allocating",
            ">waiting",
            "name",
        ];
        page.top_rows("Ranges", headings, rows)?;

        let is_full = page.detail.full_names;
        let rows = self.lines.iter().map(|line| {
            let [kernels, copies, allocating, waiting] = times(&line.work);
            let copied = unless_zero(line.work.transfer_bytes, byte_size);
            let location = if is_full {
                &line.location
            } else {
                &line.short_location
            };
            [
                kernels,
                copies,
                copied,
                allocating,
                waiting,
                location.clone(),
            ]
        });
        let headings = [
            ">in kernels",
            ">in copies",
            ">copied",
            ">allocating",
            ">waiting",
            "place",
        ];
        page.top_rows("Source lines", headings, rows)
    }

    fn print_streams(&self, page: &mut Page) -> io::Result<()> {
        if self.streams.iter().all(|stream| stream.stream == 0) {
            return Ok(());
        }
        let row = |stream: &Stream| {
            let timed = stream.operations - stream.untimed;
            let name = stream
                .name
                .as_ref()
                .map_or(String::new(), |name| format!(" {name}"));
            [
                self.label(&self.processes[stream.process]),
                stream.device.to_string(),
                if stream.stream == 0 {
                    "none".into()
                } else {
                    format!("{}{name}", stream.stream)
                },
                number(stream.operations),
                duration(stream.busy_ns),
                percent(stream.overlap_ns as f64 / stream.busy_ns.max(1) as f64),
                stream
                    .queue_delay_ns
                    .map_or(String::new(), |ns| duration(ns / timed.max(1))),
                unless_zero(stream.event_wait_ns, duration),
                unless_zero(stream.synchronize_ns, duration),
            ]
        };
        let headings = [
            "process",
            "device",
            "stream",
            ">count",
            ">busy",
            ">overlap",
            ">mean delay",
            ">held",
            ">awaited",
        ];
        page.top_rows("Streams", headings, self.streams.iter().map(row))
    }

    fn print_memory(&self, page: &mut Page) -> io::Result<()> {
        let rows = self.devices().flat_map(|(process, device)| {
            device.memory.iter().map(move |memory| {
                [
                    self.label(process),
                    device.device.to_string(),
                    memory.kind.clone(),
                    number(memory.allocations),
                    byte_size(memory.peak_bytes),
                    never_freed(memory),
                ]
            })
        });
        let headings = [
            "process",
            "device",
            "kind",
            ">allocations",
            ">peak",
            "never freed",
        ];
        page.top_rows("Memory", headings, rows)
    }

    fn print_never_freed(&self, page: &mut Page) -> io::Result<()> {
        let (mut groups, mut more) = (Vec::new(), 0);
        for (process, device) in self.devices() {
            for memory in &device.memory {
                groups.extend(
                    memory
                        .never_freed
                        .iter()
                        .map(|blocks| (process, device, blocks)),
                );
                more += memory.more_never_freed;
            }
        }
        groups.sort_by_key(|(.., blocks)| Reverse(blocks.count.saturating_mul(blocks.bytes_each)));
        let has_full_names = page.detail.full_names;
        let row = |(process, device, blocks): (&Process, &Device, &Blocks)| {
            let location = if has_full_names {
                &blocks.location
            } else {
                &blocks.short_location
            };
            [
                self.label(process),
                device.device.to_string(),
                number(blocks.count),
                byte_size(blocks.bytes_each),
                blocks.variable.clone().unwrap_or_default(),
                location.clone().unwrap_or_default(),
            ]
        };
        // The groups that the summary left out lie beyond the top rows, and are only counted.
        let rows = (groups.into_iter().map(row)).chain(iter::repeat_n(Default::default(), more));
        let headings = [
            "process",
            "device",
            ">blocks",
            ">each",
            "variable",
            "allocated in",
        ];
        page.top_rows("Never freed", headings, rows)
    }

    fn print_devices(&self, page: &mut Page) -> io::Result<()> {
        let shows_all = page.detail.all;
        let used = self
            .devices()
            .filter(|(_, device)| shows_all || device.is_used);
        let rows = used.map(|(process, device)| {
            let doubt = match (device.busy_is_bound, device.busy_is_estimate) {
                (true, _) => "up to ",
                (_, true) => "about ",
                _ => "",
            };
            [
                self.label(process),
                device.device.to_string(),
                format!("{doubt}{}", duration(device.busy_ns)),
                percent(device.busy_share),
                unless_zero(device.overlap_ns, duration),
                device.name.clone(),
            ]
        });
        page.top_rows(
            "Devices",
            ["process", "device", ">busy", ">share", ">overlap", "name"],
            rows,
        )
    }

    fn print_ranks(&self, page: &mut Page) -> io::Result<()> {
        let Some(all) = &self.imbalance else {
            return Ok(());
        };
        let rows = self.ranks.iter().map(|rank| {
            [
                rank.rank.to_string(),
                rank.host.clone(),
                number(rank.kernels),
                duration(rank.kernel_ns),
                duration(rank.transfer_ns),
                duration(rank.elapsed_ns),
            ]
        });
        let headings = [
            ">rank",
            "host",
            ">kernels",
            ">in kernels",
            ">in copies",
            ">elapsed",
        ];
        page.top_rows("Ranks", headings, rows)?;

        let times = [
            ("in kernels", &all.kernels),
            ("in copies", &all.transfers),
            ("elapsed", &all.elapsed),
        ];
        let rows = times.into_iter().map(|(title, imbalance)| {
            [
                title.into(),
                duration(imbalance.min_ns),
                duration(imbalance.mean_ns),
                duration(imbalance.max_ns),
                format!("{:.2}", imbalance.max_over_mean),
                format!("rank {}", imbalance.slowest_rank),
            ]
        });
        let headings = ["time", ">min", ">mean", ">max", ">max/mean", "slowest"];
        page.top_rows("Imbalance between ranks", headings, rows)
    }
}

fn never_freed(memory: &Memory) -> String {
    if memory.never_freed_blocks == 0 {
        return "nothing".into();
    }
    let blocks = count_of(memory.never_freed_blocks as usize, "block");
    format!("{} in {blocks}", byte_size(memory.never_freed_bytes))
}
