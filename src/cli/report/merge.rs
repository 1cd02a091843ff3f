//! Writes many traces as one, which is a trace like any other.
//!
//! Each process's clock is moved to wall-clock time, counted from the first event of all.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use offload::profiler::trace::{file_start, is_gzip_name};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::draft;
use super::event::Time;
use super::progress::Progress;
use super::reader::{self, Sink};
use super::scanner::Readable;
use super::summary::{AddUp, Process};
use crate::failure::{Failure, Outcome};

/// Above the ids that Linux gives out, for a process that shares its id with one on another host.
const FIRST_SPARE_PID: u64 = 4_500_000;

pub fn check(files: &[PathBuf], merged: &Path) -> Outcome<()> {
    let is_special = |path: &Path| path.metadata().is_ok_and(|about| !about.is_file());
    if is_special(merged) {
        return Err(Failure::about(merged, "--merge writes a plain file"));
    }
    let target = merged.canonicalize().ok();
    for file in files {
        if is_special(file) {
            return Err(Failure::about(file, "--merge takes plain files only"));
        } else if target.is_some() && file.canonicalize().ok() == target {
            return Err(Failure::about(file, "--merge would replace its own input"));
        }
    }
    Ok(())
}

pub fn write(files: &[PathBuf], processes: &[Process], merged: &Path) -> Outcome<()> {
    let cannot_write = |error: io::Error| Failure::about(merged, error);
    let draft = draft::create(merged).map_err(cannot_write)?;
    let mut packed = is_gzip_name(merged).then(|| GzEncoder::new(&draft, Compression::fast()));
    let mut plain = &draft;
    let mut merger = match &mut packed {
        Some(packed) => Merger::new(processes, packed),
        None => Merger::new(processes, &mut plain),
    };
    merger.write(file_start("").as_bytes());
    let mut progress = Progress::new("merging", files);
    for (index, file) in files.iter().enumerate() {
        merger.file_index = index;
        reader::read(file, &mut merger, &mut progress)?;
    }
    merger.write(b"\n]}\n");
    merger.finish().map_err(cannot_write)?;
    packed
        .map(GzEncoder::finish)
        .transpose()
        .map_err(cannot_write)?;
    draft::publish(draft, merged).map_err(cannot_write)
}

/// How the events of one process change.
#[derive(Clone, Copy)]
struct Shift<'a> {
    pid: u64,
    run: Option<&'a str>,
    ns: i128,
    /// Viewers match the ends of arrows across processes.
    arrows: u64,
}

struct Merger<'a> {
    /// By file and the `pid` in it.
    shifts: HashMap<(usize, u64), Shift<'a>>,
    origin_us: i64,
    file_index: usize,
    separator: &'static str,
    line: Vec<u8>,
    out: io::Result<BufWriter<&'a mut dyn Write>>,
}

impl<'a> Merger<'a> {
    fn new(processes: &'a [Process], out: &'a mut dyn Write) -> Self {
        let places = processes.iter().map(|process| &process.place);
        let earliest = places
            .clone()
            .filter_map(|place| place.first_wall_clock_ns());
        let origin_us = earliest.min().unwrap_or(0).div_euclid(1000) as i64;
        let (mut shifts, mut pids) = (HashMap::new(), HashSet::new());
        let (mut spare_pid, mut arrows) = (FIRST_SPARE_PID, 0);
        for place in places {
            let mut pid = place.pid_in_file;
            while !pids.insert(pid) {
                (pid, spare_pid) = (spare_pid, spare_pid + 1);
            }
            let ns = (i128::from(place.wall_clock_offset_us) - i128::from(origin_us)) * 1000;
            let key = (place.file_index, place.pid_in_file);
            let run = place.run.as_deref();
            shifts.insert(
                key,
                Shift {
                    pid,
                    run,
                    ns,
                    arrows,
                },
            );
            arrows.add_up(place.last_arrow);
        }
        Self {
            shifts,
            origin_us,
            file_index: 0,
            separator: "",
            line: Vec::new(),
            out: Ok(BufWriter::with_capacity(1 << 20, out)),
        }
    }

    /// Keeps the first error for [`Self::finish`], since it is no fault of the file being read.
    fn write(&mut self, text: &[u8]) {
        if let Ok(out) = &mut self.out
            && let Err(error) = out.write_all(text)
        {
            self.out = Err(error);
        }
    }

    fn finish(self) -> io::Result<()> {
        self.out?.flush()
    }

    fn rewrite(&self, event: &Members, shift: Shift, line: &mut Vec<u8>) -> io::Result<()> {
        let names_process = event.get("name") == Some("\"process_name\"");
        let names_process = names_process && event.get("ph") == Some("\"M\"");
        line.extend(self.separator.bytes());
        for (index, (Key(key), value)) in event.0.iter().enumerate() {
            line.push(if index == 0 { b'{' } else { b',' });
            serde_json::to_writer(&mut *line, key)?;
            line.push(b':');
            match (&**key, value.get()) {
                ("pid", _) => write!(line, "{}", shift.pid)?,
                ("ts", text) => {
                    let Time(ns) = Time::parse(text).map_err(io::Error::other)?;
                    write!(line, "{}", Time((i128::from(ns) + shift.ns).max(0) as u64))?;
                }
                ("id", text) => {
                    let id = serde_json::from_str(text)?;
                    write!(line, "{}", shift.arrows.saturating_add(id))?;
                }
                ("args", text) if names_process => {
                    let mut args: serde_json::Map<_, _> = serde_json::from_str(text)?;
                    args.insert("wall_clock_offset_us".into(), self.origin_us.into());
                    args.insert("run".into(), shift.run.into());
                    serde_json::to_writer(&mut *line, &args)?;
                }
                (_, text) => line.extend(text.as_bytes()),
            }
        }
        line.push(b'}');
        Ok(())
    }
}

impl Sink for Merger<'_> {
    type Event<'a> = Members<'a>;

    fn add(&mut self, event: &Members) -> Result<(), String> {
        let pid = event.get("pid").and_then(|pid| pid.parse().ok());
        let shift = pid.and_then(|pid| self.shifts.get(&(self.file_index, pid)));
        let shift = *shift.ok_or("the event belongs to no process of the trace")?;
        let mut line = std::mem::take(&mut self.line);
        line.clear();
        (self.rewrite(event, shift, &mut line)).map_err(|error| error.to_string())?;
        self.write(&line);
        (self.line, self.separator) = (line, ",\n");
        Ok(())
    }
}

/// An object with its values unparsed, so that what this release does not know is kept.
#[derive(Default)]
struct Members<'a>(Vec<(Key<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Members<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let member = self.0.iter().find(|(Key(key), _)| key == name);
        member.map(|(_, value)| value.get())
    }
}

impl<'a> Readable<'a> for Members<'a> {}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::with_capacity(8)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an event")
    }

    fn visit_map<Map: MapAccess<'a>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
