//! The file through which the system's loader is given an image.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

use super::tools::ImageFiles;
use crate::settings;

pub struct ImageFile {
    path: PathBuf,
    backing: Backing,
}

enum Backing {
    /// Debuggers and sanitizers open the path later, so the descriptor stays open with the module.
    Memory {
        file: Option<File>,
        inode: (u64, u64),
    },
    Named(ImageFiles),
}

impl ImageFile {
    pub fn in_memory(contents: &[u8]) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let mut file =
            owned(unsafe { libc::memfd_create(c"offload image".as_ptr(), libc::MFD_CLOEXEC) })?;
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            // The program's output would land in the image. A copy gets a higher number.
            file = file.try_clone()?;
        }
        file.write_all(contents)?;
        let inode = inode_of(&file)?;
        let path = unused_path(&file, inode.1);
        Ok(Self {
            path,
            backing: Backing::Memory {
                file: Some(file),
                inode,
            },
        })
    }

    /// A file in the temporary folder.
    pub fn named(contents: &[u8], life: ImageFiles) -> io::Result<Self> {
        const SUFFIX: &str = ".so";
        let folder = settings::variable(c"TMPDIR").unwrap_or("/tmp".into());
        let pattern = std::path::absolute(folder)?.join(format!("offload-image-XXXXXX{SUFFIX}\0"));
        let mut name = pattern.into_os_string().into_vec();
        // SAFETY: the name ends in a NUL, and is ours to change.
        let mut file = owned(unsafe {
            libc::mkostemps(
                name.as_mut_ptr().cast(),
                SUFFIX.len() as i32,
                libc::O_CLOEXEC,
            )
        })?;
        name.pop();
        let path = std::ffi::OsString::from_vec(name).into();
        let mut made = Self {
            path,
            backing: Backing::Named(ImageFiles::WhileLoaded),
        };
        file.write_all(contents)?;
        made.backing = Backing::Named(life);
        Ok(made)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ImageFile {
    fn drop(&mut self) {
        match &mut self.backing {
            Backing::Memory { file, inode } => {
                // The program may have closed the descriptor, and have a file of its own there by now.
                let foreign = file
                    .take()
                    .filter(|file| inode_of(file).ok() != Some(*inode));
                let _ = foreign.map(File::into_raw_fd);
            }
            Backing::Named(ImageFiles::ForGood) => {}
            Backing::Named(_) => _ = fs::remove_file(&self.path),
        }
    }
}

/// Takes a descriptor that a call has just returned.
fn owned(descriptor: i32) -> io::Result<File> {
    match descriptor {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: this file's callers pass only new descriptors.
        _ => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn inode_of(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|about| (about.dev(), about.ino()))
}

/// The loader knows a library by the spelling of its path, and some libraries cannot be unloaded.
/// So a descriptor's number, when it comes round again, needs a spelling of its own.
fn unused_path(file: &File, inode: u64) -> PathBuf {
    // Not /proc/self, which a debugger would take to mean itself. In a PID namespace that shares its
    // parent's /proc, the link is not the process id.
    let process = fs::read_link("/proc/self").unwrap_or("self".into());
    // The dot keeps these apart from the paths of other code that loads from memory.
    let spelled = |tag: &str| format!("/proc/{}/./fd{tag}/{}", process.display(), file.as_raw_fd());
    // SAFETY: with `RTLD_NOLOAD` nothing is loaded, and so nothing runs.
    match unsafe { Library::open(Some(spelled("")), RTLD_LAZY | libc::RTLD_NOLOAD) } {
        Err(_) => spelled("").into(),
        Ok(_) => spelled(&format!("{inode:b}").replace('0', "/").replace('1', "/.")).into(),
    }
}
