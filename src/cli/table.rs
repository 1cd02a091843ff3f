//! Columns that line up.

use std::io::{self, Write};
use std::{array, iter};

use crate::terminal::Escaped;

const GAP: &str = "  ";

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

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Takes the middle out of the longest texts, until the rows are at most `width` wide.
    pub fn shorten_to(&mut self, width: usize) {
        const MIN_TEXT_WIDTH: usize = 12;
        let cells = self.rows.iter_mut().flatten();
        cells.for_each(|cell| *cell = Escaped(cell).to_string());
        let mut widths: [usize; COLUMNS] = array::from_fn(|column| {
            let widest = self
                .rows
                .iter()
                .map(|row| row[column].chars().count())
                .max();
            let heading = self.headings[column].trim_start_matches('>').len();
            widest
                .filter(|&widest| widest != 0)
                .map_or(0, |widest| widest.max(heading).min(width))
        });
        let texts = || (0..COLUMNS).filter(|&column| !self.headings[column].starts_with('>'));
        while widths
            .iter()
            .filter(|&&own| own != 0)
            .map(|own| own + GAP.len())
            .sum::<usize>()
            > width
            && let Some(widest) = texts().max_by_key(|&column| widths[column])
            && widths[widest] > MIN_TEXT_WIDTH
        {
            widths[widest] -= 1;
        }
        for row in &mut self.rows {
            texts().for_each(|column| shorten(&mut row[column], widths[column]));
        }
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
                true => format!("{GAP}{:>width$}", row[column]),
                false => format!("{GAP}{:<width$}", row[column]),
            };
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn shorten(text: &mut String, width: usize) {
    const ELLIPSIS: &str = "...";
    let length = text.chars().count();
    if length > width {
        let kept = width.saturating_sub(ELLIPSIS.len());
        let (start, end) = (
            text.chars().take(kept / 2),
            text.chars().skip(length - kept.div_ceil(2)),
        );
        *text = start.chain(ELLIPSIS.chars()).chain(end).collect();
    }
}
