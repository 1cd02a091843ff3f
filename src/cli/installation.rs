//! The files that were installed with this command, wherever they have been moved since.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

/// A file in `lib`, `lib64` or `lib/<architecture>`.
pub fn find_library(name: impl AsRef<Path>) -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let prefix = command.parent()?.parent()?;
    let lib = prefix.join("lib");
    let below = fs::read_dir(&lib).into_iter().flatten().flatten();
    let for_this_architecture = below
        .filter(|entry| (entry.file_name().to_string_lossy()).starts_with(env::consts::ARCH))
        .map(|entry| entry.path());
    ([lib, prefix.join("lib64")].into_iter())
        .chain(for_this_architecture)
        .map(|folder| folder.join(&name))
        .find(|file| file.is_file())
}
