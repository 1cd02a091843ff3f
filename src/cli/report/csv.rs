//! One table as CSV, with the keys of `--json` as its columns.

use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use super::summary::Summary;
use crate::failure::{Failure, Outcome};
use crate::terminal::Escaped;

#[derive(Clone, Copy, ValueEnum)]
pub enum TableName {
    Kernels,
    Transfers,
    Findings,
    Ranges,
    Lines,
    Streams,
    Ranks,
}

/// In `--csv lines`, the table's name is taken for a trace's.
pub fn refuse_table_as_file(files: &[PathBuf]) -> Outcome<()> {
    let mut absent = files
        .iter()
        .filter(|file| !file.exists())
        .filter_map(|file| file.to_str());
    match absent.find(|name| TableName::from_str(name, false).is_ok()) {
        Some(name) => Err(Failure::new(format_args!(
            "there is no file {name}; for that table, write --csv={name}"
        ))),
        None => Ok(()),
    }
}

impl Summary {
    pub fn print_csv(&self, table: TableName, out: &mut impl Write) -> Outcome<()> {
        match table {
            TableName::Kernels => print(&self.kernels, out),
            TableName::Transfers => print(&self.transfers, out),
            TableName::Findings => print(&self.findings, out),
            TableName::Ranges => print(&self.ranges, out),
            TableName::Lines => print(&self.lines, out),
            TableName::Streams => print(&self.streams, out),
            TableName::Ranks => print(&self.ranks, out),
        }
    }
}

pub fn print<Row: Serialize + Default>(rows: &[Row], out: &mut impl Write) -> Outcome<()> {
    let fields =
        |row: &Row| serde_json::from_value::<serde_json::Map<_, _>>(serde_json::to_value(row)?);
    let keys = Vec::from_iter(fields(&Row::default())?.into_iter().map(|(key, _)| key));
    writeln!(out, "{}", keys.join(","))?;
    for row in rows {
        writeln!(
            out,
            "{}",
            Vec::from_iter(fields(row)?.values().map(cell)).join(",")
        )?;
    }
    Ok(())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if is_one_word(text) && stays_text(text) => text.clone(),
        Value::String(text) => {
            let guard = if stays_text(text) { "" } else { "'" };
            format!(
                "\"{guard}{}\"",
                Escaped(text).to_string().replace('"', "\"\"")
            )
        }
        Value::Array(items) if items.is_empty() => String::new(),
        Value::Array(items) => cell(
            &Vec::from_iter(items.iter().filter_map(Value::as_str))
                .join("; ")
                .into(),
        ),
        other => other.to_string(),
    }
}

/// Such a cell needs no quotes, whichever separator its reader expects.
fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// False if a spreadsheet could take it for a formula, a number, a truth value or a date.
fn stays_text(text: &str) -> bool {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    let lower = text.to_ascii_lowercase();
    let (word, rest) = lower.split_at(
        lower
            .find(|c: char| !c.is_alphabetic())
            .unwrap_or(lower.len()),
    );
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(word));
    let is_date =
        is_month && !rest.is_empty() && !rest.contains(|c: char| c.is_alphabetic() || c == '_');
    let starts_as_text = !word.is_empty() || text.is_empty() || text.starts_with(['_', '/']);
    starts_as_text && !is_date && !matches!(&*lower, "true" | "false")
}
