//! `LIBOMPTARGET_INFO`: a running commentary on mappings and launches.

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offload_mapping::{Direction, Event, MapKind, Storage, Summary};
use offload_support::settings::{parsed, say};

use crate::label::Label;
use crate::library;

/// The bits have the meanings that LLVM gives them.
#[derive(Clone, Copy)]
pub enum Topic {
    ListItems = 0x01,
    Counts = 0x02,
    Table = 0x04,
    Mappings = 0x08,
    Launches = 0x10,
    Copies = 0x20,
    Unmapped = 0x40,
}

static TOPICS: AtomicU32 = AtomicU32::new(0);

pub fn read_setting() {
    let parse = |text: &str| text.parse::<i64>().ok();
    // -1 is the usual way to ask for all.
    if let Some(bits) = parsed(c"LIBOMPTARGET_INFO", "a decimal number", parse) {
        set_topics(bits as u32);
    }
}

pub fn set_topics(bits: u32) {
    TOPICS.store(bits, Relaxed);
}

#[inline]
pub fn is_any_wanted() -> bool {
    TOPICS.load(Relaxed) != 0
}

impl Topic {
    #[inline]
    pub fn is_wanted(self) -> bool {
        TOPICS.load(Relaxed) & self as u32 != 0
    }

    /// Prints a line about a device, if the topic is wanted.
    #[inline(always)]
    pub fn tell<T: Display>(self, device: i32, message: impl FnOnce() -> T) {
        if self.is_wanted() {
            print(device, message());
        }
    }
}

#[cold]
fn print(device: i32, message: impl Display) {
    say(format_args!("device {device}: {message}"));
}

pub fn hear(device: i32, event: Event<Label>) {
    let copying = |label: Label, host: &dyn Display, direction| {
        let side = if direction == Direction::ToHost {
            "host"
        } else {
            "device"
        };
        Topic::Copies.tell(device, || format!("copying {label} ({host}) to the {side}"));
    };
    match event {
        Event::Mapped(mapping) => Topic::Mappings.tell(device, || format!("new: {mapping}")),
        Event::Unmapped(mapping) => Topic::Mappings.tell(device, || format!("removed: {mapping}")),
        Event::Counted { mapping, .. } => Topic::Counts.tell(device, || row(mapping)),
        Event::Copied {
            item,
            host,
            direction,
            ..
        } => copying(item.label, &host, direction),
        Event::Private { item, .. } if item.kind.contains(MapKind::TO) => {
            copying(item.label, &item.data, Direction::ToDevice)
        }
        Event::Attached {
            pointer,
            value,
            label,
            ..
        } => Topic::Copies.tell(device, || {
            format!("attaching {label} ({pointer}) to {value:#x}")
        }),
        Event::NotFound(item) if !library::requires_unified_memory() => {
            Topic::Unmapped.tell(device, || format!("not mapped: {item}"))
        }
        _ => {}
    }
}

/// `construct` is the one that has just ended, if any has.
#[cold]
pub fn print_table(device: i32, mappings: &[Summary<Label>], construct: Label) {
    let rows = String::from_iter(
        mappings
            .iter()
            .map(|mapping| format!("\n  {}", row(mapping))),
    );
    let rows = if rows.is_empty() { " none" } else { &rows };
    print(
        device,
        format_args!("mappings{}:{rows}", construct.at_place()),
    );
}

fn row(mapping: &Summary<Label>) -> String {
    let references = match mapping.storage {
        Storage::Allocated => mapping.references.to_string(),
        Storage::Declared | Storage::Associated => "infinite".into(),
    };
    let Summary { device, holds, .. } = mapping;
    format!("{mapping}: device address {device:#x}, references {references}, held {holds}")
}
