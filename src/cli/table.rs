//! Columns that line up.

use std::io::{self, Write};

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
        self.rows.push(cells.map(|cell| Escaped(&cell).to_string()));
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        // One very long name must not push every other row off the screen.
        const MAX_PADDING: usize = 72;
        let headings = self
            .headings
            .map(|text| text.trim_start_matches('>').to_owned());
        let columns: Vec<(usize, usize)> = (0..COLUMNS)
            .filter_map(|column| {
                let widest = self
                    .rows
                    .iter()
                    .map(|row| row[column].chars().count())
                    .max()?;
                let width = widest.clamp(headings[column].len(), MAX_PADDING);
                (widest != 0).then_some((column, width))
            })
            .collect();
        if columns.is_empty() {
            return Ok(());
        }
        for row in [&headings].into_iter().chain(&self.rows) {
            let mut line = String::new();
            for &(column, width) in &columns {
                line += &match self.headings[column].starts_with('>') {
                    true => format!("  {:>width$}", row[column]),
                    false => format!("  {:<width$}", row[column]),
                };
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
