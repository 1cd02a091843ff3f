//! The runtime, and the placeholders that keep LLVM's from being loaded beside it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::failure::Outcome;
use crate::program;

pub const RUNTIME: &str = "liboffload_omp.so";
/// Starts the name of an empty library that has one of libomptarget's sonames.
const PLACEHOLDER: &str = "placeholder-";

/// It must last as long as the command runs.
pub struct Preloads {
    _alias: Option<TempDir>,
}

impl Preloads {
    /// The libraries go by whole paths, since a script may set a library path of its own.
    pub fn give_to(command: &mut Command, folder: &Path) -> Outcome<Self> {
        let (mut named, mut alias) = (folder.to_owned(), None);
        // The loader would split a path at its spaces.
        if folder.to_string_lossy().contains(' ') {
            named = alias
                .insert(TempDir::with_prefix("offload-run-")?)
                .path()
                .join("runtime");
            symlink(folder, &named)?;
        }
        let mut list = OsString::from(named.join(RUNTIME));
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            if name.to_string_lossy().starts_with(PLACEHOLDER) {
                list.extend([":".as_ref(), named.join(name).as_os_str()]);
            }
        }
        program::preload(command, &list);
        Ok(Self { _alias: alias })
    }
}
