//! Finds the traces that a run wrote, whatever their ranks and process ids were.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use offload::profiler::trace::{is_gzip_name, run_of};

use crate::failure::{Failure, Outcome};

/// The name that the user gave, with its `%r` and the like.
pub struct Pattern<'a> {
    given: &'a Path,
    absolute: PathBuf,
}

impl<'a> Pattern<'a> {
    pub fn new(given: &'a Path) -> Outcome<Self> {
        let mut absolute = given.to_owned();
        if given.is_relative() {
            let folder = std::env::current_dir().map_err(|error| Failure::about(given, error))?;
            let parts = folder.as_os_str().as_bytes().split(|&byte| byte == b'%');
            let escaped = OsString::from_vec(Vec::from_iter(parts).join(&b"%%"[..]));
            absolute = Path::new(&escaped).join(given);
        }
        Ok(Self { given, absolute })
    }

    /// For the command, which may change its folder.
    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    /// Why no file could be made under this name, if that is so.
    pub fn why_unwritable(&self) -> Option<String> {
        let folder = Path::new(".").join(self.given.parent()?);
        let is_fixed = fixed_start(folder.as_ref()).len() == folder.as_os_str().len();
        let cause = match self.given.is_dir() {
            true => "it is a folder".into(),
            false => access(is_fixed.then_some(&folder)?, AccessFlags::W_OK)
                .err()?
                .desc()
                .to_owned(),
        };
        Some(format!("cannot write {}: {cause}", self.given.display()))
    }

    pub fn files_of(&self, run: &str) -> Vec<PathBuf> {
        let plain = match is_gzip_name(self.given) {
            true => self.given.with_extension(""),
            false => self.given.into(),
        };
        let (Some(parent), Some(stem)) = (plain.parent(), plain.file_stem()) else {
            return Vec::new();
        };
        let mut folders = vec![PathBuf::new()];
        for part in parent {
            folders = match fixed_start(part).len() == part.len() {
                true => folders.iter().map(|folder| folder.join(part)).collect(),
                false => entries_like(&folders, part),
            };
        }
        let is_of_run = |path: &PathBuf| {
            path.is_file()
                && File::open(path)
                    .ok()
                    .and_then(|file| run_of(&file))
                    .as_deref()
                    == Some(run)
        };
        let mut files = entries_like(&folders, stem);
        files.retain(is_of_run);
        files.sort();
        // A link such as `run-latest.json` must not make a trace count twice.
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().ok()));
        files
    }
}

fn fixed_start(pattern: &OsStr) -> &[u8] {
    let mut parts = pattern.as_bytes().split(|&byte| byte == b'%');
    parts.next().unwrap_or_default()
}

fn entries_like(folders: &[PathBuf], pattern: &OsStr) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in folders {
        let entries = fs::read_dir(Path::new(".").join(folder))
            .into_iter()
            .flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        let alike = names.filter(|name| name.as_bytes().starts_with(fixed_start(pattern)));
        found.extend(alike.map(|name| folder.join(name)));
    }
    found
}
