//! The parser, through the Rust API and the command.

mod command;
mod corpus;
mod damage;
mod hidden;
mod libraries;
mod objects;
mod selection;
mod units;

use std::path::PathBuf;

fn corpus_path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/corpus", name]
        .iter()
        .collect()
}

fn corpus_file(name: &str) -> Vec<u8> {
    std::fs::read(corpus_path(name)).unwrap()
}

/// Each file's name and the images expected of it.
fn expectations() -> serde_json::Map<String, serde_json::Value> {
    serde_json::from_slice(&corpus_file("expected.json")).unwrap()
}
