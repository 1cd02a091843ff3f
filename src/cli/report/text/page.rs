//! Sections of text that fit a terminal.

use std::io::{self, Write};
use std::os::fd::AsFd;

use crate::report::names;
use crate::table::Table;
use crate::terminal::{self, Escaped};

const MAX_ROWS: usize = 10;

/// How much the tables show.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Detail {
    /// Show all findings and rows, and devices that were not used
    #[arg(short, long)]
    pub all: bool,
    /// Show names and paths in full, however wide that makes the tables
    #[arg(long)]
    pub full_names: bool,
}

pub struct Page<'a> {
    out: &'a mut dyn Write,
    pub detail: Detail,
    width: usize,
}

impl<'a> Page<'a> {
    /// `screen` is where `out` leads.
    pub fn new(out: &'a mut dyn Write, screen: impl AsFd, detail: Detail) -> Self {
        let width = terminal::width(screen);
        Self { out, detail, width }
    }

    pub fn name(&self, name: &str) -> String {
        if self.detail.full_names {
            names::demangled(name)
        } else {
            names::short(name)
        }
    }

    pub fn either<'t>(&self, full: &'t str, short: &'t str) -> &'t str {
        if self.detail.full_names { full } else { short }
    }

    pub fn title(&mut self, title: &str) -> io::Result<()> {
        writeln!(self.out, "\n{title}")
    }

    /// A table of the first rows, or nothing if there are none.
    pub fn top_rows<const N: usize>(
        &mut self,
        title: &str,
        headings: [&'static str; N],
        mut rows: impl Iterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut table = Table::new(headings);
        let shown = if self.detail.all {
            usize::MAX
        } else {
            MAX_ROWS
        };
        rows.by_ref().take(shown).for_each(|row| table.row(row));
        if table.is_empty() {
            return Ok(());
        }
        self.title(title)?;
        if !self.detail.full_names {
            table.shorten_to(self.width);
        }
        table.print(&mut self.out)?;
        self.more(rows.count())
    }

    /// Says that rows are left out, if any are.
    pub fn more(&mut self, count: usize) -> io::Result<()> {
        match count {
            0 => Ok(()),
            _ => writeln!(self.out, "  and {count} more, which --all shows"),
        }
    }

    /// Wraps `text` between its words. All lines start where the first does, after `lead`.
    pub fn paragraph(&mut self, lead: &str, text: &str) -> io::Result<()> {
        let (text, indent) = (Escaped(text).to_string(), lead.chars().count());
        let (mut line, mut length) = (lead.to_owned(), indent);
        for word in text.split(' ') {
            let word_length = word.chars().count();
            if length > indent && length + word_length > self.width {
                writeln!(self.out, "{}", line.trim_end())?;
                (line, length) = (" ".repeat(indent), indent);
            }
            line.extend([word, " "]);
            length += word_length + 1;
        }
        writeln!(self.out, "{}", line.trim_end())
    }
}

pub fn duration(ns: u64) -> String {
    match ns {
        0..1_000 => format!("{ns} ns"),
        1_000..1_000_000 => format!("{:.2} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// An empty cell for 0, so that a column of zeros is left out.
pub fn unless_zero(value: u64, spell: fn(u64) -> String) -> String {
    if value == 0 {
        String::new()
    } else {
        spell(value)
    }
}

pub fn number(count: u64) -> String {
    count.to_string()
}
