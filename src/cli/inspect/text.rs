//! The report as tables for people.

use std::io::Write;

use offload::binary::{Container, Producer, Unit};
use offload::profiler::trace::readable_name;

use super::{Report, SymbolRow};
use crate::coverage::{Coverage, Gap};
use crate::failure::Outcome;
use crate::library::is_ordinary_program;
use crate::table::{self, Table};
use crate::terminal::{self, Escaped, byte_size, count_of};

/// A file with more images gets a summary by processor.
const MAX_IMAGE_ROWS: usize = 40;
const MAX_KERNEL_ROWS: usize = 20;
const MAX_TARGETS_SHOWN: usize = 4;

impl Report<'_, '_> {
    pub(super) fn print(&self, shows_all: bool) -> Outcome<()> {
        let mut out = terminal::stdout();
        writeln!(
            out,
            "{}: {}",
            Escaped(&self.path.to_string_lossy()),
            self.heading()
        )?;
        let is_large = self.binary.images().len() > MAX_IMAGE_ROWS;
        if is_large {
            self.processor_table().print(&mut out)?;
            writeln!(out)?;
        }
        if !is_large || shows_all || !self.contents.is_empty() {
            self.print_images(&mut out)?;
        } else {
            writeln!(out, "--all lists each image.")?;
        }
        for unread in self.binary.unread() {
            writeln!(out, "not listed: {}", Escaped(&unread.to_string()))?;
        }
        for (index, contents) in self.contents.iter().enumerate() {
            if let Some(symbols) = &contents.symbols {
                print_symbols(&format!("image {index}"), symbols, &mut out)?;
            }
        }
        if !self.entries.is_empty() {
            print_symbols("offload entries", &self.entries, &mut out)?;
        }
        if let Some(coverage) = &self.coverage {
            self.print_coverage(coverage, shows_all, &mut out)?;
        }
        Ok(out.flush()?)
    }

    fn heading(&self) -> String {
        let (images, units) = (self.binary.images().len(), self.binary.unit_count());
        let none = match self.binary.unread() {
            [] => "no device code",
            _ => "its device code cannot be listed",
        };
        match (images, units) {
            _ if is_ordinary_program(self.binary) => {
                format!("{none}; a plain host ELF file, which is one image")
            }
            (0, _) => none.into(),
            (_, 1) => count_of(images, "image"),
            _ => format!("{images} images in {units} units"),
        }
    }

    fn print_images(&self, out: &mut impl Write) -> Outcome<()> {
        let headings = [
            ">#",
            ">unit",
            "kind",
            "arch",
            "triple",
            ">size",
            "producer",
            "stored in",
            "member",
            "sha256",
            "verdict",
        ];
        let rows = (0..self.binary.images().len()).map(|index| self.image_cells(index));
        Ok(table::print_rows(headings, rows, out)?)
    }

    fn image_cells(&self, index: usize) -> [String; 11] {
        self.library.note_read(0);
        let (image, (kind, size)) = (&self.binary.images()[index], self.kind_and_size(index));
        let verdict = match self
            .coverage
            .as_ref()
            .map(|coverage| coverage.verdict(image))
        {
            Some(Ok(why)) if self.is_chosen(index) => format!("chosen: {why}"),
            Some(Ok(why)) => format!("runs: {why}"),
            Some(Err(why)) => format!("no: {why}"),
            None => String::new(),
        };
        let stored_in = match (image.container(), image.compression()) {
            (Container::None, _) => String::new(),
            (container, None) => container.name().into(),
            (container, Some(method)) => format!("{}, {method}", container.name()),
        };
        let unit = (self.binary.unit_count() > 1).then(|| image.unit().to_string());
        let producer = Some(image.producer()).filter(|&producer| producer != Producer::Unknown);
        [
            index.to_string(),
            unit.unwrap_or_default(),
            kind.name().into(),
            image.arch().into(),
            image.triple().into(),
            byte_size(size as u64),
            producer.map_or("", Producer::name).into(),
            stored_in,
            String::from_utf8_lossy(image.member().unwrap_or_default()).into(),
            self.sha256(index).unwrap_or_default(),
            verdict,
        ]
    }

    fn print_coverage(
        &self,
        coverage: &Coverage,
        shows_all: bool,
        out: &mut impl Write,
    ) -> Outcome<()> {
        if let Some(assumption) = coverage.assumption() {
            writeln!(out, "\n{}", Escaped(&assumption))?;
        }
        let (arch, units) = (Escaped(coverage.arch()), coverage.choices().len());
        if coverage.gaps.is_empty() {
            if self.selected.is_some() && units > 1 {
                let empty = match units - coverage.choices().iter().flatten().count() {
                    0 => String::new(),
                    count => format!(", but for {count} with no code"),
                };
                writeln!(
                    out,
                    "\n{arch} has an image in each of the {units} units{empty}"
                )?;
            }
            return Ok(());
        }
        writeln!(out, "\nKernels with no image for {arch}")?;
        let rows = coverage.gaps.iter().flat_map(|gap| self.gap_rows(gap));
        let headings = [">unit", "member", "built for", "kernel"];
        if shows_all {
            return Ok(table::print_rows(headings, rows, out)?);
        }
        let mut table = Table::new(headings);
        rows.take(MAX_KERNEL_ROWS).for_each(|row| table.row(row));
        table.shorten_to(terminal::width(std::io::stdout()));
        table.print(out)?;
        let row_count = |gap: &Gap| {
            gap.kernels
                .as_ref()
                .map_or(1, |kernels| kernels.len().max(1))
        };
        let count: usize = coverage.gaps.iter().map(row_count).sum();
        if count > MAX_KERNEL_ROWS {
            writeln!(
                out,
                "  and {} more, which --all lists",
                count - MAX_KERNEL_ROWS
            )?;
        }
        Ok(())
    }

    fn gap_rows(&self, gap: &Gap) -> impl Iterator<Item = [String; 4]> + Clone {
        let unit = self.binary.unit(gap.unit);
        let member = unit.and_then(|unit| unit.images()[0].member());
        let member = String::from_utf8_lossy(member.unwrap_or_default());
        let targets = unit.map(targets_of).unwrap_or_default();
        let kernels = gap.kernels.as_deref();
        let remark = match kernels {
            None => Some("(its images do not name their kernels)".into()),
            Some([]) => Some("(none, only variables or functions)".into()),
            Some(_) => None,
        };
        let kernels = kernels.unwrap_or_default().iter();
        let cells = move |name| {
            [
                gap.unit.to_string(),
                member.to_string(),
                targets.clone(),
                name,
            ]
        };
        (kernels.map(|name| readable_name(name)).chain(remark)).map(cells)
    }
}

fn targets_of(unit: Unit) -> String {
    let images = unit.images().iter();
    let names = images.map(|image| {
        Some(image.arch())
            .filter(|arch| !arch.is_empty())
            .unwrap_or(image.triple())
    });
    let mut names: Vec<_> = names.collect();
    names.dedup();
    match &names[..] {
        [first, .., last] if names.len() > MAX_TARGETS_SHOWN => format!("{first} ... {last}"),
        _ => names.join(" "),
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
