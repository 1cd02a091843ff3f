//! `offload report` and `offload trace`, as a user runs them. scripts/suites/trace.sh has the
//! recorder's tests.

#![cfg(feature = "cli")]

mod causes;
mod files;
mod findings;
mod made_up;
mod merge;
mod reading;
mod releases;
mod runs;
mod signals;
mod summary;
mod tables;
mod wrapper;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const OFFLOAD: &str = env!("CARGO_BIN_EXE_offload");

/// What the first release recorded of `workload schedule`. Users keep such files, so it must never
/// be changed to suit the reader.
const VERSION_1: &str = include_str!("version-1.json");

fn version_1() -> Value {
    serde_json::from_str(VERSION_1).unwrap()
}

fn events(trace: &mut Value) -> &mut Vec<Value> {
    trace["traceEvents"].as_array_mut().unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, content);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(OFFLOAD);
        command.current_dir(&self.0).args(arguments);
        command
    }

    fn offload(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    fn summary(&self, files: &[&str]) -> Value {
        let output = self.offload(&[&["report", "--json"], files].concat());
        assert!(output.status.success(), "{}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &[&str], words: &str) {
        let output = self.offload(&[&["report"], arguments].concat());
        let message = text(&output.stderr);
        assert!(message.contains(words), "no {words:?} in {message:?}");
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), ""));
    }
}

fn summary_of(content: impl AsRef<[u8]>) -> Value {
    Folder::with("t.json", content).summary(&["t.json"])
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}
