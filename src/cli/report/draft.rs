//! A file that has no name until it is whole, so that an interruption leaves nothing behind.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::linkat;

fn folder_of(path: &Path) -> &Path {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

pub fn create(path: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder_of(path))
}

/// Puts the draft in the place of whatever is at `path`.
pub fn publish(mut draft: File, path: &Path) -> io::Result<()> {
    // A link replaces nothing, so it has another name for a moment. Signals wait for that.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let own = format!("/proc/self/fd/{}", draft.as_raw_fd());
    let name =
        |name: &Path| match linkat(AT_FDCWD, &*own, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW) {
            Ok(()) => Ok(()),
            // NFS and others cannot name a file that has no name.
            Err(_) => {
                let mut copy = File::create_new(name)?;
                let copied = draft
                    .rewind()
                    .and_then(|()| io::copy(&mut draft, &mut copy));
                copied
                    .map(drop)
                    .inspect_err(|_| drop(std::fs::remove_file(name)))
            }
        };
    let named = tempfile::Builder::new()
        .prefix(".offload-")
        .make_in(folder_of(path), name);
    let published = named.and_then(|named| named.persist(path).map_err(|cause| cause.error));
    mask.thread_set_mask()?;
    published
}
