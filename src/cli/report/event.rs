//! The fields of an event that the summary needs. Others are passed over.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::compact;
use super::scanner::Readable;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(expecting = "an event")]
pub struct Event<'a> {
    #[serde(borrow, rename = "ph")]
    pub phase: Cow<'a, str>,
    #[serde(borrow, default, rename = "cat")]
    pub category: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub pid: u64,
    #[serde(rename = "ts")]
    pub start: Option<Time>,
    #[serde(rename = "dur")]
    pub duration: Option<Time>,
    /// An arrow's.
    pub id: Option<u64>,
    #[serde(borrow, default)]
    pub args: Arguments<'a>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, expecting = "an object of arguments")]
pub struct Arguments<'a> {
    pub device: Option<i32>,
    pub bytes: Option<u64>,
    pub records: Option<u64>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub direction: Cow<'a, str>,
    #[serde(borrow)]
    pub memory: Cow<'a, str>,
    #[serde(borrow)]
    pub timing: Cow<'a, str>,
    #[serde(borrow)]
    pub file: Cow<'a, str>,
    #[serde(borrow)]
    pub function: Cow<'a, str>,
    #[serde(borrow)]
    pub variable: Cow<'a, str>,
    pub line: u32,
    /// A range's.
    pub id: u64,
    pub construct: u32,
    pub nowait: bool,
    pub range: u64,
    pub stream: u64,
    pub peer: Option<i32>,
    pub address: Hexadecimal,
    pub source: Hexadecimal,
    pub strided: bool,
    pub streamless: bool,
    pub hash: Hexadecimal,
    pub hash_us: Time,
    pub delay_us: Time,
    pub stream_name: Option<String>,
    pub program: Option<String>,
    pub host: Option<String>,
    pub pid: Option<u64>,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub job: Option<String>,
    pub run: Option<String>,
    pub wall_clock_offset_us: Option<i64>,
}

impl<'a> Readable<'a> for Event<'a> {
    #[inline]
    fn read_quickly(&mut self, text: &'a [u8]) -> Option<usize> {
        compact::read(text, self)
    }
}

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, String> {
    field.ok_or_else(|| format!("the event has no `{name}`"))
}

/// A number that the file spells as `"0x1f"`, since JSON's own may lose its low bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hexadecimal(pub u64);

impl Hexadecimal {
    fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix("0x")?, 16)
            .ok()
            .map(Self)
    }
}

impl<'a> Deserialize<'a> for Hexadecimal {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Self(0))
    }
}

impl Visitor<'_> for Hexadecimal {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a hexadecimal number in a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Self::parse(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

/// Nanoseconds, which the file spells as microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Time(pub u64);

impl Time {
    pub fn parse(text: &str) -> Result<Self, String> {
        // Digit by digit: after 100 days of uptime, a float would lose the nanoseconds.
        let exact = || {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
            let scale = 10_u64.pow(3_usize.checked_sub(fraction.len())? as u32);
            let whole = whole.parse::<u64>().ok()?.checked_mul(1000)?;
            whole.checked_add(fraction.parse::<u64>().ok()? * scale)
        };
        let rounded = || {
            let ns = text.parse::<f64>().ok()? * 1000.0;
            ((0.0..u64::MAX as f64).contains(&ns)).then(|| ns.round() as u64)
        };
        let ns = exact().or_else(rounded);
        ns.map(Self)
            .ok_or_else(|| format!("{text:.40} is not a time in microseconds"))
    }
}

impl<'a> Deserialize<'a> for Time {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        Self::parse(<&RawValue>::deserialize(from)?.get()).map_err(D::Error::custom)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_however_they_are_spelled() {
        for (text, ns) in [
            ("31536000000000.001", 31_536_000_000_000_001),
            ("7", 7000),
            ("7.5", 7500),
            ("7.1229999999", 7123),
            ("1e-3", 1),
            ("1.5E2", 150_000),
        ] {
            assert_eq!(Time::parse(text), Ok(Time(ns)));
        }
        for bad in ["-1", "\"7\"", "1e300", "[]"] {
            assert!(Time::parse(bad).is_err(), "{bad}");
        }
    }
}
