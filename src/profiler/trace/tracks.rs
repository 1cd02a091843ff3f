//! The rows of the timeline.
//!
//! Viewers drop or garble spans that overlap on one row, so a track grows further lanes for them.

use rustc_hash::FxHashMap;

use super::file::TraceFile;
use super::identity;
use super::json::escape;

/// Above every thread id that Linux gives out.
const FIRST_OWN_ID: u32 = 5_000_000;
const MAX_LANES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Thread(u32),
    /// A thread's ranges that need not nest.
    Ranges(u32),
    Stream {
        device: i32,
        stream: u64,
    },
}

struct Lane {
    id: u32,
    free_from: u64,
}

pub struct Tracks {
    pid: u32,
    lanes: FxHashMap<Track, Vec<Lane>>,
    next_id: u32,
    pub thread_names: FxHashMap<u32, String>,
    pub device_names: FxHashMap<i32, String>,
    stream_names: FxHashMap<(i32, u64), String>,
}

impl Tracks {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            lanes: FxHashMap::default(),
            next_id: FIRST_OWN_ID,
            thread_names: FxHashMap::default(),
            device_names: FxHashMap::default(),
            stream_names: FxHashMap::default(),
        }
    }

    /// The `tid` of a lane that is free for this span.
    pub fn place(&mut self, file: &mut TraceFile, track: Track, start: u64, end: u64) -> u32 {
        let lanes = self.lanes.entry(track).or_default();
        let count = lanes.len();
        let free = lanes.iter().position(|lane| lane.free_from <= start);
        match free.or((count == MAX_LANES).then(|| count - 1)) {
            Some(index) => {
                lanes[index].free_from = end;
                lanes[index].id
            }
            None => self.add_lane(file, track, count, end),
        }
    }

    /// The `tid` for a mark on a thread, which is too short to overlap anything.
    pub fn first_lane(&mut self, file: &mut TraceFile, thread: u32) -> u32 {
        match self.lanes.contains_key(&Track::Thread(thread)) {
            true => thread,
            false => self.add_lane(file, Track::Thread(thread), 0, 0),
        }
    }

    /// A viewer shows the last name that a row was given.
    pub fn name_stream(&mut self, file: &mut TraceFile, device: i32, stream: u64, name: String) {
        let track = Track::Stream { device, stream };
        if self.stream_names.insert((device, stream), name.clone()) != Some(name) {
            for (index, lane) in self.lanes.get(&track).into_iter().flatten().enumerate() {
                self.describe(file, track, index, lane.id);
            }
        }
    }

    #[cold]
    fn add_lane(&mut self, file: &mut TraceFile, track: Track, index: usize, end: u64) -> u32 {
        let id = match track {
            Track::Thread(thread) if index == 0 => thread,
            _ => {
                self.next_id += 1;
                self.next_id
            }
        };
        let lane = Lane { id, free_from: end };
        self.lanes.entry(track).or_default().push(lane);
        self.describe(file, track, index, id);
        id
    }

    fn describe(&self, file: &mut TraceFile, track: Track, index: usize, id: u32) {
        let mut title = self.title(track);
        if index != 0 {
            title += &format!(", lane {}", index + 1);
        }
        // Threads first, then each device's streams by number.
        let position = match track {
            Track::Thread(_) | Track::Ranges(_) => 0,
            Track::Stream { device, stream } => {
                (device.clamp(0, 20_000) as u64 + 1) * 100_000 + stream.min(99_999)
            }
        };
        let mut title = format!(r#""name":"{}""#, escape(&title));
        if let Track::Stream { device, stream } = track
            && let Some(name) = self.stream_names.get(&(device, stream))
        {
            let name = escape(name);
            title += &format!(r#","device":{device},"stream":{stream},"stream_name":"{name}""#);
        }
        let position = format!(r#""sort_index":{position}"#);
        for (name, argument) in [("thread_name", title), ("thread_sort_index", position)] {
            file.add(|json| {
                json.raw(r#"{"ph":"M","name":"#).string(name);
                json.raw(r#","pid":"#).number(self.pid);
                json.raw(r#","tid":"#).number(id);
                json.raw(r#","args":{"#).raw(&argument).raw("}}");
            });
        }
    }

    fn title(&self, track: Track) -> String {
        let (title, name) = match track {
            Track::Thread(thread) => {
                let name = self.thread_names.get(&thread).cloned();
                let name = name.or_else(|| identity::thread_name(thread));
                (format!("thread {thread}"), name)
            }
            Track::Ranges(thread) => (format!("thread {thread} ranges"), None),
            Track::Stream { device, stream } => {
                let title = match (stream, self.stream_names.get(&(device, stream))) {
                    (_, Some(name)) => format!("device {device} stream {stream}: {name}"),
                    (0, None) => format!("device {device}"),
                    (_, None) => format!("device {device} stream {stream}"),
                };
                (title, self.device_names.get(&device).cloned())
            }
        };
        match name {
            Some(name) if !name.is_empty() => format!("{title} ({name})"),
            _ => title,
        }
    }
}
