//! The report as JSON. These are the keys of `--json`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use offload::binary::Unit;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Report, SymbolRow};

#[derive(Serialize)]
struct ImageRow<'a> {
    kind: &'static str,
    triple: &'a str,
    arch: &'a str,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    producer: &'static str,
    flags: u32,
    container: &'static str,
    compression: Option<&'static str>,
    unit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    strings: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbols: Option<&'a [SymbolRow]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct UnitRow<'a> {
    images: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selected: Option<Option<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing_kernels: Option<Option<&'a [String]>>,
}

/// A list whose items are made as they are written.
struct Lazy<MakeItems>(MakeItems);

impl<Items: Iterator<Item: Serialize>, MakeItems: Fn() -> Items> Serialize for Lazy<MakeItems> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0())
    }
}

impl Serialize for Report<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let binary = self.binary;
        let mut map = out.serialize_map(None)?;
        map.serialize_entry("file", &self.path.to_string_lossy())?;
        let images = || (0..binary.images().len()).map(|index| self.image_row(index));
        map.serialize_entry("images", &Lazy(images))?;
        map.serialize_entry(
            "units",
            &Lazy(|| binary.units().map(|unit| self.unit_row(unit))),
        )?;
        if let Some(coverage) = &self.coverage {
            map.serialize_entry("selected", &self.selected)?;
            map.serialize_entry("selected_for", coverage.arch())?;
            map.serialize_entry(
                "runs",
                &(self.selected.is_some() && coverage.gaps.is_empty()),
            )?;
        }
        if !self.entries.is_empty() {
            map.serialize_entry("entries", &self.entries)?;
        }
        if !binary.unread().is_empty() {
            map.serialize_entry(
                "unread",
                &Lazy(|| binary.unread().iter().map(ToString::to_string)),
            )?;
        }
        map.end()
    }
}

impl Report<'_, '_> {
    fn image_row(&self, index: usize) -> ImageRow<'_> {
        self.library.note_read(0);
        let (image, (kind, size)) = (&self.binary.images()[index], self.kind_and_size(index));
        let verdict = self
            .coverage
            .as_ref()
            .map(|coverage| coverage.verdict(image));
        let text = String::from_utf8_lossy;
        ImageRow {
            kind: kind.name(),
            triple: image.triple(),
            arch: image.arch(),
            size,
            sha256: self.sha256(index),
            producer: image.producer().name(),
            flags: image.flags(),
            container: image.container().name(),
            compression: image.compression(),
            unit: image.unit(),
            member: image.member().map(text),
            strings: (image.string_pairs())
                .map(|(key, value)| (text(key), text(value)))
                .collect(),
            symbols: (self.contents.get(index)).and_then(|read| read.symbols.as_deref()),
            runs: verdict.as_ref().map(Result::is_ok),
            reason: verdict.map(|verdict| verdict.unwrap_or_else(|why| why)),
        }
    }

    fn unit_row(&self, unit: Unit) -> UnitRow<'_> {
        let coverage = self.coverage.as_ref();
        let gaps = coverage.map_or(&[][..], |coverage| &coverage.gaps);
        let gap = gaps.binary_search_by_key(&unit.number(), |gap| gap.unit);
        UnitRow {
            images: unit.indices().collect(),
            selected: coverage.map(|coverage| coverage.choices()[unit.number()]),
            missing_kernels: gap.ok().map(|at| gaps[at].kernels.as_deref()),
        }
    }
}
