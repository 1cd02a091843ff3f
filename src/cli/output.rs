//! Writes files whole or not at all, and never through a link.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::failure::{Failure, Outcome};

/// Fails if anything, even a dangling link, has this name.
pub fn refuse_existing(path: &Path) -> Outcome<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Failure::about(path, "already exists; --force replaces it")),
        Err(_) => Ok(()),
    }
}

/// Writes a new file or, if `replace` is set, puts one in the place of the old.
pub fn write(path: &Path, data: &[u8], replace: bool) -> Outcome<()> {
    let written = if replace {
        static DRAFTS: AtomicUsize = AtomicUsize::new(0);
        let (process, number) = (std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
        let draft = path.with_file_name(format!(".offload-{process}-{number}.tmp"));
        create(&draft, data)
            .and_then(|()| fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft))))
    } else {
        create(path, data)
    };
    written.map_err(|error| Failure::about(path, error))
}

fn create(path: &Path, data: &[u8]) -> io::Result<()> {
    let written = File::create_new(path)?.write_all(data);
    written.inspect_err(|_| drop(fs::remove_file(path)))
}
