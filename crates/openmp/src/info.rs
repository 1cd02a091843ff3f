//! `LIBOMPTARGET_INFO`: a running commentary on mappings and launches.

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::diagnostics::say;
use crate::settings;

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
    if let Some(bits) = settings::parsed(c"LIBOMPTARGET_INFO", "a decimal number", parse) {
        set_topics(bits as u32);
    }
}

impl Topic {
    #[inline]
    pub fn is_wanted(self) -> bool {
        TOPICS.load(Relaxed) & self as u32 != 0
    }
}

pub fn set_topics(bits: u32) {
    TOPICS.store(bits, Relaxed);
}

#[cold]
pub fn print(device: i32, message: impl Display) {
    say(format_args!("device {device}: {message}"));
}

/// Prints a line about a device if its topic is wanted, and otherwise formats nothing.
macro_rules! info {
    ($topic:ident, $device:expr, $($message:tt)+) => {
        if $crate::info::Topic::$topic.is_wanted() {
            $crate::info::print($device, format_args!($($message)+));
        }
    };
}
pub(crate) use info;
