//! `offload inspect`: what is in a file.

mod json;
mod processors;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use offload::binary::{self, Binary, ImageKind, ImageReader, Source, Symbol, SymbolKind, Target};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::coverage::Coverage;
use crate::failure::{Failure, Outcome};
use crate::library::{Library, is_ordinary_program};
use crate::terminal::{self, count_of};

/// List the device images in a file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  offload inspect libkernels.so
  offload inspect --for gfx90a libkernels.so
  offload inspect --for sm_90 lib/*.so
  offload inspect --json --sha256 kernels.fatbin")]
pub struct Args {
    /// A container, image, object, program, library or archive; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON: one object for each file
    #[arg(long)]
    json: bool,
    /// List every image of a large file, and every kernel that --for finds no image for
    #[arg(short, long)]
    all: bool,
    /// Give each image's SHA-256, which inflates compressed ones
    #[arg(long)]
    sha256: bool,
    /// List each image's kernels and globals, and the file's offload entries
    #[arg(long)]
    symbols: bool,
    /// Show which image of each unit this processor (or triple) would get; fail if a unit has none. Of several files, those with no device code are passed over
    #[arg(long = "for", value_name = "ARCH")]
    target: Option<String>,
}

/// All that is known of a file. Rows are made as they are printed: there may be a million.
struct Report<'a, 'file> {
    path: &'a Path,
    library: &'a Library<'a>,
    binary: &'a Binary<'file>,
    /// For each image, or for none if the options ask for nothing of the kind.
    contents: Vec<Contents>,
    coverage: Option<Coverage<'a>>,
    /// The best image of all units.
    selected: Option<usize>,
    entries: Vec<SymbolRow>,
}

/// What is learnt from an image's bytes. Inflating makes the kind and the size exact.
struct Contents {
    kind: ImageKind,
    size: usize,
    sha256: Option<[u8; 32]>,
    symbols: Option<Box<[SymbolRow]>>,
}

#[derive(Serialize)]
struct SymbolRow {
    name: String,
    kind: &'static str,
    size: u64,
}

impl SymbolRow {
    fn new(name: &str, is_kernel: bool, size: u64) -> Self {
        let kind = if is_kernel { "kernel" } else { "global" };
        let name = name.into();
        Self { name, kind, size }
    }
}

impl Report<'_, '_> {
    fn kind_and_size(&self, index: usize) -> (ImageKind, usize) {
        let image = &self.binary.images()[index];
        let exact = self.contents.get(index).map(|read| (read.kind, read.size));
        exact.unwrap_or_else(|| (image.kind(), image.size()))
    }

    fn sha256(&self, index: usize) -> Option<String> {
        let digest = self.contents.get(index)?.sha256?;
        Some(format!(
            "{:x}",
            sha2::digest::Output::<Sha256>::from(digest)
        ))
    }

    fn is_chosen(&self, index: usize) -> bool {
        let unit = self.binary.images()[index].unit();
        (self.coverage.as_ref()).is_some_and(|coverage| coverage.choices()[unit] == Some(index))
    }
}

impl Args {
    pub fn run(self) -> Outcome {
        let (mut status, mut passed_over) = (ExitCode::SUCCESS, 0);
        for path in &self.files {
            let outcome = Library::open(path).and_then(|library| {
                let binary = library.parse()?;
                if self.passes_over(&binary) {
                    passed_over += 1;
                    return Ok(());
                }
                self.inspect(path, &library, &binary)
            });
            match outcome {
                Err(Failure::ClosedPipe) => return Ok(status),
                Err(failure) => status = failure.report(),
                Ok(()) => {}
            }
        }
        if passed_over == self.files.len() {
            return Err(Failure::new(format!(
                "none of the {passed_over} files has device code"
            )));
        } else if passed_over != 0 {
            let files = count_of(passed_over, "file");
            terminal::note(format_args!("passed over {files} with no device code"));
        }
        Ok(status)
    }

    /// Most libraries of a package are for the host alone, which is no reason for `--for` to fail.
    fn passes_over(&self, binary: &Binary) -> bool {
        let Some(arch) = self.target.as_deref().filter(|_| self.files.len() > 1) else {
            return false;
        };
        (binary.images().is_empty() || is_ordinary_program(binary))
            && binary.unread().is_empty()
            && binary.select(&Target::new("", arch)).is_err()
    }

    fn inspect(&self, path: &Path, library: &Library, binary: &Binary) -> Outcome<()> {
        let about = |error| Failure::about(path, error);
        let coverage = (self.target.as_deref()).map(|arch| Coverage::new(library, binary, arch));
        let coverage = coverage.transpose()?;
        let select = |coverage: &Coverage| binary.select(&Target::new("", coverage.arch()));
        let selection = coverage.as_ref().map(select).transpose();
        let report = Report {
            path,
            library,
            binary,
            contents: self.contents(library, binary).map_err(about)?,
            coverage,
            selected: selection.clone().ok().flatten(),
            entries: self.entries(library.bytes()).map_err(about)?,
        };
        if self.json {
            terminal::print_json(&report)?;
        } else {
            report.print(self.all)?;
        }
        selection.map_err(about)?;
        let shortfall = report.coverage.and_then(|coverage| coverage.shortfall());
        shortfall.map_or(Ok(()), |shortfall| Err(Failure::about(path, shortfall)))
    }

    fn entries(&self, input: &[u8]) -> offload::Result<Vec<SymbolRow>> {
        if !self.symbols {
            return Ok(Vec::new());
        }
        let entries = binary::entries_in_file(input)?.into_iter();
        let row = |named: binary::NamedEntry| {
            SymbolRow::new(&named.name, named.entry.size == 0, named.entry.size)
        };
        Ok(entries
            .filter(|named| !named.name.is_empty())
            .map(row)
            .collect())
    }

    fn contents(&self, library: &Library, binary: &Binary) -> offload::Result<Vec<Contents>> {
        if !self.sha256 && !self.symbols {
            return Ok(Vec::new());
        }
        let mut reader = ImageReader::default();
        let mut all = Vec::with_capacity(binary.images().len());
        for (index, image) in binary.images().iter().enumerate() {
            let in_image = |error: offload::Error| error.context(format_args!("image {index}"));
            let data = reader.read(image).map_err(in_image)?;
            let symbols = match self.symbols.then(|| Symbol::all_in(data)).transpose() {
                Err(error) if error.status() == offload::Status::Unsupported => None,
                other => other.map_err(in_image)?,
            };
            let row = |symbol: &Symbol| {
                SymbolRow::new(&symbol.name, symbol.kind == SymbolKind::Kernel, symbol.size)
            };
            all.push(Contents {
                kind: image.kind_given(data),
                size: data.len(),
                sha256: self.sha256.then(|| Sha256::digest(data).into()),
                symbols: symbols.map(|symbols| symbols.iter().map(row).collect()),
            });
            library.note_read(data.len());
        }
        Ok(all)
    }
}
