//! `offload inspect`: what is in a file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use offload::binary::{self, Binary, Container, Image, Producer, SymbolKind, Target};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::table::Table;
use crate::terminal::{self, Escaped, byte_size, count_of};

/// List the device images in a file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offload inspect libkernels.so
  offload inspect --for gfx90a:xnack+ libkernels.so
  offload inspect --json --sha256 kernels.fatbin")]
pub struct Args {
    /// A container, image, object, program, library or archive; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON: one object for each file
    #[arg(long)]
    json: bool,
    /// Give each image's SHA-256, which inflates compressed ones
    #[arg(long)]
    sha256: bool,
    /// List each image's kernels and globals, and the file's offload entries
    #[arg(long)]
    symbols: bool,
    /// Show which image this processor (or triple) would get, and why; fail if none
    #[arg(long = "for", value_name = "ARCH")]
    target: Option<String>,
}

#[derive(Serialize)]
struct Report {
    file: String,
    images: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selected: Option<Option<usize>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entries: Vec<SymbolRow>,
    /// The file is a plain host program or library, listed as one bare image.
    #[serde(skip)]
    is_ordinary: bool,
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    triple: String,
    arch: String,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
    producer: &'static str,
    flags: u32,
    container: &'static str,
    compression: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    strings: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbols: Option<Vec<SymbolRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct SymbolRow {
    name: String,
    kind: &'static str,
    size: u64,
}

impl SymbolRow {
    fn new(name: Cow<str>, is_kernel: bool, size: u64) -> Self {
        let kind = if is_kernel { "kernel" } else { "global" };
        let name = name.into_owned();
        Self { name, kind, size }
    }
}

/// A host program or library with no offload section is one bare image to the library.
pub fn is_ordinary_program(images: &[Image]) -> bool {
    matches!(images, [image] if image.container() == Container::None
        && image.kind() == binary::ImageKind::Elf
        && image.arch().is_empty())
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut status = ExitCode::SUCCESS;
        for path in &self.files {
            match self.inspect(path) {
                Err(Failure::ClosedPipe) => break,
                Err(failure) => status = failure.report(),
                Ok(()) => {}
            }
        }
        Ok(status)
    }

    fn inspect(&self, path: &Path) -> Outcome<()> {
        let input = Input::open(path)?;
        let about = |error| Failure::about(path, error);
        let binary = Binary::parse(&input).map_err(about)?;
        let target = self.target.as_deref().map(|arch| Target::new("", arch));
        let selection = target.map(|target| binary.select(&target));
        let report = Report {
            file: path.display().to_string(),
            is_ordinary: is_ordinary_program(binary.images()),
            selected: selection.clone().map(Result::ok),
            entries: self.entries(&input).map_err(about)?,
            images: (binary.into_images().into_iter().enumerate())
                .map(|(index, image)| {
                    let row = self.describe(&image, target);
                    row.map_err(|error| about(error.context(format_args!("image {index}"))))
                })
                .collect::<Outcome<_>>()?,
        };
        if self.json {
            terminal::print_json(&report)?;
        } else {
            report.print()?;
        }
        selection.transpose().map(drop).map_err(about)
    }

    fn entries(&self, input: &[u8]) -> offload::Result<Vec<SymbolRow>> {
        if !self.symbols {
            return Ok(Vec::new());
        }
        let entries = binary::entries_in_file(input)?.into_iter();
        let row = |named: binary::NamedEntry| {
            SymbolRow::new(named.name, named.entry.size == 0, named.entry.size)
        };
        Ok(entries
            .filter(|named| !named.name.is_empty())
            .map(row)
            .collect())
    }

    fn describe(&self, image: &Image, target: Option<Target>) -> offload::Result<Row> {
        // First, since inflating makes the kind and the size exact.
        let digest = self.sha256.then(|| image.data().map(Sha256::digest));
        let symbols = match self.symbols.then(|| image.symbols()).transpose() {
            Err(error) if error.status() == offload::Status::Unsupported => None,
            other => other?,
        };
        let symbol_row = |symbol: binary::Symbol| {
            SymbolRow::new(symbol.name, symbol.kind == SymbolKind::Kernel, symbol.size)
        };
        let fit = target.map(|target| target.fit(image));
        Ok(Row {
            sha256: digest.transpose()?.map(|digest| format!("{digest:x}")),
            kind: image.kind().name(),
            triple: image.triple().into(),
            arch: image.arch().into(),
            size: image.size(),
            producer: image.producer().name(),
            flags: image.flags(),
            container: image.container().name(),
            compression: image.compression(),
            member: image.member().map(lossy),
            strings: (image.strings().iter())
                .map(|(key, value)| (lossy(key), lossy(value)))
                .collect(),
            symbols: symbols.map(|symbols| symbols.into_iter().map(symbol_row).collect()),
            runs: fit.as_ref().map(Result::is_ok),
            reason: fit.map(|fit| fit.map_or_else(|why| why, |fit| fit.to_string())),
        })
    }
}

impl Report {
    fn print(&self) -> Outcome<()> {
        let mut out = terminal::stdout();
        let summary = match self.images.len() {
            _ if self.is_ordinary => {
                "no device code; a plain host ELF file, which is one image".into()
            }
            0 => "no device code".into(),
            count => count_of(count, "image"),
        };
        writeln!(out, "{}: {summary}", Escaped(&self.file))?;
        self.image_table().print(&mut out)?;
        for (index, row) in self.images.iter().enumerate() {
            if let Some(symbols) = &row.symbols {
                print_symbols(&format!("image {index}"), symbols, &mut out)?;
            }
        }
        if !self.entries.is_empty() {
            print_symbols("offload entries", &self.entries, &mut out)?;
        }
        Ok(out.flush()?)
    }

    fn image_table(&self) -> Table<10> {
        let mut table = Table::new([
            ">#",
            "kind",
            "arch",
            "triple",
            ">size",
            "producer",
            "stored in",
            "member",
            "sha256",
            "verdict",
        ]);
        for (index, row) in self.images.iter().enumerate() {
            let verdict = match row.runs {
                _ if self.selected == Some(Some(index)) => "chosen: ",
                Some(true) => "runs: ",
                Some(false) => "no: ",
                None => "",
            };
            let stored_in = match (row.container, row.compression) {
                ("none", _) => String::new(),
                (container, None) => container.into(),
                (container, Some(method)) => format!("{container}, {method}"),
            };
            let producer = Some(row.producer).filter(|&name| name != Producer::Unknown.name());
            table.row([
                index.to_string(),
                row.kind.into(),
                row.arch.clone(),
                row.triple.clone(),
                byte_size(row.size as u64),
                producer.unwrap_or_default().into(),
                stored_in,
                row.member.clone().unwrap_or_default(),
                row.sha256.clone().unwrap_or_default(),
                format!("{verdict}{}", row.reason.as_deref().unwrap_or_default()),
            ]);
        }
        table
    }
}

fn print_symbols(title: &str, symbols: &[SymbolRow], out: &mut impl Write) -> Outcome<()> {
    writeln!(out, "\n{title}: {}", count_of(symbols.len(), "symbol"))?;
    let mut table = Table::new(["kind", ">size", "name"]);
    for symbol in symbols {
        let size = (symbol.size != 0).then(|| byte_size(symbol.size));
        table.row([
            symbol.kind.into(),
            size.unwrap_or_default(),
            symbol.name.clone(),
        ]);
    }
    Ok(table.print(out)?)
}
