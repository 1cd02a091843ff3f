//! Turns records into the events of the format.

use super::STALL;
use super::entry::Texts;
use super::file::TraceFile;
use super::json::Json;
use super::memory::{Allocation, LiveBlocks};
use super::names::{self, Names};
use super::tracks::{Track, Tracks};
use crate::profiler::{Direction, Kind, MemoryKind, Record, Timing};

pub struct Events {
    file: TraceFile,
    pid: u32,
    tracks: Tracks,
    names: Names,
    live_blocks: LiveBlocks,
    arrows: u64,
    /// The arguments that say where the record in hand comes from.
    origin: Vec<u8>,
}

/// What most events begin with.
#[derive(Clone, Copy)]
struct Head<'a> {
    category: &'a str,
    name: &'a str,
    pid: u32,
    tid: u32,
    time: u64,
}

impl Head<'_> {
    #[inline(always)]
    fn write(&self, json: &mut Json, phase: &str) {
        json.raw(r#"{"ph":""#).raw(phase);
        json.raw(r#"","cat":""#).raw(self.category);
        json.raw(r#"","name":""#).raw(self.name);
        json.raw(r#"","pid":"#).number(self.pid);
        json.raw(r#","tid":"#).number(self.tid);
        json.raw(r#","ts":"#).time(self.time);
    }
}

impl Events {
    pub fn new(file: TraceFile, pid: u32) -> Self {
        Self {
            file,
            pid,
            tracks: Tracks::new(pid),
            names: Names::default(),
            live_blocks: LiveBlocks::default(),
            arrows: 0,
            origin: Vec::new(),
        }
    }

    pub fn name_thread(&mut self, thread: u32, name: String) {
        self.tracks.thread_names.insert(thread, name);
    }

    pub fn add(&mut self, record: &Record, texts: &Texts) {
        if self.file.has_failed() {
            return;
        }
        self.note_origin(record, texts);
        let (device, size, name) = (record.device, record.size, &*texts.name);
        let event = |json: &mut Json| _ = json.raw(r#","event":"#).address(record.address);
        match record.kind {
            Kind::Kernel => self.add_kernel(record, name),
            Kind::Transfer => self.add_transfer(record),
            Kind::Fill => {
                self.add_span(record, "fill", "fill", |json| {
                    json.raw(r#","bytes":"#).number(size);
                    json.raw(r#","address":"#).address(record.address);
                });
            }
            Kind::Alloc | Kind::Free => self.add_memory(record),
            Kind::Synchronize => _ = self.add_span(record, "synchronize", "synchronize", |_| {}),
            Kind::Load => {
                self.add_span(record, "module", "load", |json| {
                    json.raw(r#","bytes":"#).number(size);
                });
            }
            Kind::Unload => _ = self.add_span(record, "module", "unload", |_| {}),
            Kind::DeviceInit => {
                let name = names::text_of(name);
                self.add_span(record, "device", "open device", |json| {
                    json.raw(r#","name":"#).string(&name);
                });
                self.tracks.device_names.insert(device, name);
            }
            Kind::DeviceDeinit => _ = self.add_span(record, "device", "close device", |_| {}),
            Kind::Pool => {
                let title = format!("device {device} {}", self.names.get(name));
                self.add_counter("pool", &title, "in use", size, record.end_ns);
            }
            Kind::Range | Kind::Mark => self.add_annotation(record, name),
            Kind::EventRecord => _ = self.add_span(record, "event", "record event", event),
            Kind::StreamWait => _ = self.add_span(record, "wait", "wait for event", event),
            Kind::HostFunction => {
                self.add_span(record, "host_function", "host function", |_| {});
            }
            Kind::StreamName if !name.is_empty() => {
                let name = names::text_of(name);
                (self.tracks).name_stream(&mut self.file, device, record.stream, name);
            }
            STALL => self.add_stall(record),
            Kind::StreamName | Kind::OpenmpDevice => {}
        }
    }

    fn note_origin(&mut self, record: &Record, texts: &Texts) {
        self.origin.clear();
        let mut json = Json(&mut self.origin);
        if record.range != 0 {
            json.raw(r#","range":"#).number(record.range);
        }
        for (key, text) in [
            (r#","file":""#, &texts.file),
            (r#","function":""#, &texts.function),
            (r#","variable":""#, &texts.variable),
        ] {
            if !text.is_empty() {
                json.raw(key).raw(&self.names.get(text)).raw("\"");
            }
        }
        if texts.line != 0 {
            json.raw(r#","line":"#).number(texts.line);
        }
    }

    /// A range or a mark. One that nests goes on its thread's own row, around that thread's calls.
    fn add_annotation(&mut self, record: &Record, name: &[u8]) {
        let (start, end, is_range) = (record.start_ns, record.end_ns, record.kind == Kind::Range);
        let category = if is_range { "range" } else { "mark" };
        let name = (self.names).get(if name.is_empty() {
            category.as_bytes()
        } else {
            name
        });
        let tid = match is_range && record.is_detached {
            true => (self.tracks).place(&mut self.file, Track::Ranges(record.thread), start, end),
            false => self.tracks.first_lane(&mut self.file, record.thread),
        };
        let head = Head {
            tid,
            ..self.process_head(category, &name, start)
        };
        self.file.add(|json| {
            if is_range {
                head.write(json, "X");
                json.raw(r#","dur":"#).time(end.saturating_sub(start));
                json.raw(r#","args":{"id":"#).number(record.correlation);
                if let Some(construct) = record.construct {
                    json.raw(r#","construct":"#).number(construct as u32);
                }
                if record.is_nowait {
                    json.raw(r#","nowait":true"#);
                }
                json.0.extend_from_slice(&self.origin);
            } else {
                head.write(json, "i");
                json.raw(r#","s":"t","args":{"#);
                json.0
                    .extend_from_slice(self.origin.get(1..).unwrap_or_default());
            }
            json.raw("}}");
        });
    }

    fn add_stall(&mut self, record: &Record) {
        let (start, end) = (record.start_ns, record.end_ns);
        let head = Head {
            tid: (self.tracks).place(&mut self.file, Track::Thread(record.thread), start, end),
            ..self.process_head("stall", "wait for the trace's writer", start)
        };
        self.file.add(|json| {
            head.write(json, "X");
            json.raw(r#","dur":"#)
                .time(end.saturating_sub(start))
                .raw("}");
        });
    }

    pub fn add_dropped(&mut self, count: u64, time: u64) {
        self.add_counter("dropped", "dropped", "records", count, time);
    }

    pub fn add_exit(&mut self, time: u64) {
        let head = self.process_head("process", "exit", time);
        self.file.add(|json| {
            head.write(json, "i");
            json.raw(r#","s":"p"}"#);
        });
        self.file.commit_at_exit();
    }

    pub fn commit(&mut self) {
        self.file.commit();
    }

    fn add_kernel(&mut self, record: &Record, name: &[u8]) {
        let name = self
            .names
            .get(if name.is_empty() { b"kernel" } else { name });
        let tid = self.add_span(record, "kernel", &name, |json| {
            for (key, [x, y, z]) in [
                (r#","grid":["#, record.grid),
                (r#","block":["#, record.block),
            ] {
                if [x, y, z] != [0; 3] {
                    json.raw(key).number(x.max(1)).raw(",").number(y.max(1));
                    json.raw(",").number(z.max(1)).raw("]");
                }
            }
            if record.size != 0 {
                json.raw(r#","shared_bytes":"#).number(record.size);
            }
        });
        self.add_launch(record, tid);
    }

    /// A mark on the thread that asked for a kernel, and an arrow from there to the kernel.
    fn add_launch(&mut self, record: &Record, kernel_tid: u32) {
        self.arrows += 1;
        let launch = Head {
            category: "launch",
            name: "launch",
            pid: self.pid,
            tid: self.tracks.first_lane(&mut self.file, record.thread),
            time: record.queued_ns.min(record.start_ns),
        };
        let arrival = Head {
            tid: kernel_tid,
            time: record.start_ns,
            ..launch
        };
        self.file.add(|json| {
            launch.write(json, "X");
            json.raw(r#","dur":0.001}"#);
        });
        self.file.add(|json| {
            launch.write(json, "s");
            json.raw(r#","id":"#).number(self.arrows).raw("}");
        });
        self.file.add(|json| {
            arrival.write(json, "f");
            json.raw(r#","bp":"e","id":"#).number(self.arrows).raw("}");
        });
    }

    fn add_transfer(&mut self, record: &Record) {
        let (name, direction) = match (record.peer_device, record.direction) {
            (Some(_), _) => ("copy from peer", "peer"),
            (_, Some(Direction::ToDevice)) => ("copy to device", "to_device"),
            (_, Some(Direction::ToHost)) => ("copy to host", "to_host"),
            (_, Some(Direction::OnDevice)) => ("copy on device", "on_device"),
            (_, None) => ("copy", "unknown"),
        };
        self.add_span(record, "transfer", name, |json| {
            json.raw(r#","bytes":"#).number(record.size);
            json.raw(r#","direction":""#).raw(direction).raw("\"");
            if let Some(peer) = record.peer_device {
                json.raw(r#","peer":"#).number(peer);
            }
            json.raw(r#","address":"#).address(record.address);
            json.raw(r#","source":"#).address(record.source);
            if record.is_strided {
                json.raw(r#","strided":true"#);
            }
            if record.digest.hash != 0 {
                json.raw(r#","hash":"#).address(record.digest.hash as usize);
                json.raw(r#","hash_us":"#).time(record.digest.ns);
            }
        });
    }

    fn add_memory(&mut self, record: &Record) {
        let (size, kind) = (record.size, record.memory_kind);
        let (word, block) = match (record.kind, record.failure) {
            (Kind::Alloc, None) => ("alloc", Some(self.live_blocks.allocate(record))),
            (Kind::Alloc, Some(_)) => ("alloc", Some(Allocation { size, kind })),
            (_, None) => ("free", self.live_blocks.free(record)),
            (_, Some(_)) => ("free", None),
        };
        self.add_span(record, word, word, |json| {
            json.raw(r#","address":"#).address(record.address);
            if record.kind == Kind::Alloc && record.source != 0 {
                json.raw(r#","source":"#).address(record.source);
            }
            if let Some(block) = block {
                json.raw(r#","bytes":"#).number(block.size);
                json.raw(r#","memory":""#).raw(memory_word(block.kind));
                json.raw("\"");
            }
        });
        if let (Some(Allocation { kind, .. }), None) = (block, record.failure) {
            let (device, in_use) = (record.device, self.live_blocks.in_use(record.device, kind));
            let title = match kind {
                MemoryKind::Device => format!("device {device} memory"),
                _ => format!("device {device} {} memory", memory_word(kind)),
            };
            let time = match record.kind {
                Kind::Alloc => record.end_ns,
                _ => record.start_ns,
            };
            self.add_counter("memory", &title, "bytes", in_use, time);
        }
    }

    /// Returns the span's `tid`. `name` is escaped already.
    #[inline]
    fn add_span(
        &mut self,
        record: &Record,
        category: &str,
        name: &str,
        more_arguments: impl FnOnce(&mut Json),
    ) -> u32 {
        let (device, stream) = (record.device, record.stream);
        let is_device_work = matches!(record.kind, Kind::Kernel | Kind::Transfer | Kind::Fill);
        let track = match is_device_work || record.timing != Timing::Host {
            true => Track::Stream { device, stream },
            false => Track::Thread(record.thread),
        };
        let (start, end) = (record.start_ns, record.end_ns);
        let head = Head {
            category: record.failure.map_or(category, |_| "failed"),
            name,
            pid: self.pid,
            tid: self.tracks.place(&mut self.file, track, start, end),
            time: start,
        };
        self.file.add(|json| {
            head.write(json, "X");
            json.raw(r#","dur":"#).time(end.saturating_sub(start));
            json.raw(r#","args":{"device":"#).number(device);
            if stream != 0 {
                json.raw(r#","stream":"#).number(stream);
            }
            if record.is_streamless {
                json.raw(r#","streamless":true"#);
            }
            more_arguments(json);
            json.raw(match record.timing {
                Timing::Host if !is_device_work => "",
                Timing::Host => r#","timing":"host""#,
                Timing::Bounds => r#","timing":"bounds""#,
                _ => r#","timing":"device""#,
            });
            if (1..start).contains(&record.queued_ns) {
                json.raw(r#","delay_us":"#).time(start - record.queued_ns);
            }
            if record.uncertainty_ns != 0 {
                json.raw(r#","uncertainty_us":"#)
                    .time(record.uncertainty_ns);
            }
            json.0.extend_from_slice(&self.origin);
            if let Some(status) = record.failure {
                let error = status.name().to_string_lossy();
                json.raw(r#","error":"#).string(&error);
            }
            json.raw("}}");
        });
        head.tid
    }

    fn add_counter(&mut self, category: &str, title: &str, unit: &str, value: u64, time: u64) {
        let head = self.process_head(category, title, time);
        self.file.add(|json| {
            head.write(json, "C");
            json.raw(r#","args":{""#).raw(unit).raw(r#"":"#);
            json.number(value).raw("}}");
        });
    }

    fn process_head<'a>(&self, category: &'a str, name: &'a str, time: u64) -> Head<'a> {
        Head {
            category,
            name,
            pid: self.pid,
            tid: self.pid,
            time,
        }
    }
}

fn memory_word(kind: MemoryKind) -> &'static str {
    match kind {
        MemoryKind::Device => "device",
        MemoryKind::Pinned => "pinned",
        MemoryKind::Managed => "managed",
    }
}
