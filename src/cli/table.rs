//! Columns that line up.

use std::io::{self, Write};
use std::{array, iter};

use crate::terminal::Escaped;

/// Rows under headings. A heading that starts with `>` aligns its column to the right, and a
/// column with nothing in it is left out.
pub struct Table<const COLUMNS: usize> {
    headings: [&'static str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&'static str; COLUMNS]) -> Self {
        let rows = Vec::new();
        Self { headings, rows }
    }

    pub fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells);
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        print_rows(self.headings, self.rows.iter().cloned(), out)
    }
}

/// Prints a [`Table`] without keeping it. Each row is made twice, first to measure it.
pub fn print_rows<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]> + Clone,
    out: &mut impl Write,
) -> io::Result<()> {
    // One very long name must not push every other row off the screen.
    const MAX_PADDING: usize = 72;
    let rows = rows.map(|row| row.map(|cell| Escaped(&cell).to_string()));
    let titles = headings.map(|text| text.trim_start_matches('>').to_owned());
    let mut widest = [0; COLUMNS];
    for row in rows.clone() {
        widest = array::from_fn(|column| widest[column].max(row[column].chars().count()));
    }
    if widest == [0; COLUMNS] {
        return Ok(());
    }
    for row in iter::once(titles.clone()).chain(rows) {
        let mut line = String::new();
        for column in (0..COLUMNS).filter(|&column| widest[column] != 0) {
            let width = widest[column].clamp(titles[column].len(), MAX_PADDING);
            line += &match headings[column].starts_with('>') {
                true => format!("  {:>width$}", row[column]),
                false => format!("  {:<width$}", row[column]),
            };
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
