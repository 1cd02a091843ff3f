//! What a program and its worker say to each other.
//!
//! The program sends a [`Request`], and the worker ends it with [`Report::Done`] or
//! [`Report::Failed`]. Meanwhile the worker may ask about accesses, and each gets a [`Ruling`].

use std::ffi::CString;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const PAGE: usize = 4096;

pub type Addresses = Range<usize>;

/// The whole pages that hold `bytes`.
pub fn pages_of(bytes: &Addresses) -> Addresses {
    bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE)
}

/// The first message to a worker.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub program: u32,
    pub device: i32,
    pub device_count: i32,
    /// The program's descriptor of the file that holds `arena`.
    pub memory: RawFd,
    pub arena: Addresses,
    /// The part of the arena that is this device's.
    pub own: Addresses,
    /// The part that the host and all devices may touch.
    pub shared: Addresses,
}

/// Each request's comment names its result, if it has any.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// An image goes by the program's descriptor of its file.
    Load {
        image: RawFd,
        libraries: Vec<PathBuf>,
    },
    /// Gives whether the loader has really let go of the image.
    Unload {
        image: RawFd,
    },
    /// Gives the symbol's address.
    Find {
        image: RawFd,
        symbol: CString,
    },
    /// Gives the bytes. This and `Write` are for memory outside the arena, such as an image's variables.
    Read(Addresses),
    Write {
        to: usize,
        bytes: Vec<u8>,
    },
    /// Gives an [`Outcome`].
    Launch {
        kernel: usize,
        arguments: Vec<usize>,
        /// What the runtime lends to the kernel. The worker makes copies, and redirects to those
        /// the pointers among the arguments and in the loans.
        loans: Vec<Loan>,
        /// These pages are closed first.
        close: Vec<Addresses>,
    },
    Exit,
}

#[derive(Serialize, Deserialize)]
pub struct Loan {
    /// In the program.
    pub start: usize,
    pub words: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub steps: u32,
    /// Zones whose doubtful bytes the kernel has written, or may have.
    pub overwritten: Vec<Addresses>,
}

#[derive(Serialize, Deserialize)]
pub enum Report<T> {
    Done(T),
    Failed(String),
    /// An access has met memory that is not open, at `address`.
    Fault {
        address: usize,
        access: Access,
    },
    /// A thread has jumped to `address`, where the worker has no code.
    Call {
        address: usize,
        statement: Option<Statement>,
    },
    /// An access is about to meet doubtful bytes. `is_overwritten` is as for [`Outcome::overwritten`].
    Doubt {
        access: Access,
        is_overwritten: bool,
    },
    /// Device code has called `exit` with this status.
    Exited(i32),
    /// The worker is dying of a signal.
    Crash {
        signal: i32,
        statement: Option<Statement>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Ruling {
    /// For a fault: these pages hold a live block.
    Open { pages: Addresses, zones: Vec<Zone> },
    /// For a call: the device's version of the function lies here.
    Redirect(usize),
    /// For a doubt.
    Innocent,
    /// For a doubt. The zone needs no more watching.
    Guilty,
}

/// Pages whose accesses are stepped through.
#[derive(Serialize, Deserialize)]
pub struct Zone {
    pub pages: Addresses,
    /// The block's data. All else in the pages is out of bounds.
    pub data: Addresses,
    /// The parts of the data that a kernel should perhaps not read.
    pub doubts: Vec<Addresses>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub bytes: Addresses,
    pub reads: bool,
    pub writes: bool,
    /// The program means every one of the bytes. That is not so for a masked instruction, nor for
    /// the C library's string functions, which read ahead.
    pub is_exact: bool,
    /// What is read goes into a bitwise operation. That is how a bit-field is set in an unwritten word.
    pub is_bitwise: bool,
    pub statement: Option<Statement>,
}

/// An instruction in an image.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Statement {
    pub image: RawFd,
    pub offset: usize,
}

/// The path by which another process opens one of the program's descriptors.
pub fn path_of(program: u32, descriptor: RawFd) -> PathBuf {
    format!("/proc/{program}/fd/{descriptor}").into()
}

pub struct Channel(pub UnixStream);

impl Channel {
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let frame = [&body.len().to_ne_bytes()[..], &body].concat();
        let mut rest = &frame[..];
        while !rest.is_empty() {
            // SAFETY: the bytes are a slice's. The flag keeps a dead peer from raising SIGPIPE.
            let sent = unsafe {
                libc::send(
                    self.0.as_raw_fd(),
                    rest.as_ptr().cast(),
                    rest.len(),
                    libc::MSG_NOSIGNAL,
                )
            };
            match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
                Ok(sent) => rest = &rest[sent..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut size = [0; size_of::<usize>()];
        (&self.0).read_exact(&mut size)?;
        let mut body = vec![0; usize::from_ne_bytes(size)];
        (&self.0).read_exact(&mut body)?;
        postcard::from_bytes(&body).map_err(io::Error::other)
    }
}

/// Copies from this process's own memory. False if some of it cannot be read.
pub fn read_own(from: usize, to: &mut [u8]) -> bool {
    let [local, remote] = [to.as_mut_ptr().addr(), from].map(|start| vector(start, to.len()));
    // SAFETY: the local end is the slice, and the system checks the other end.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) == to.len() as isize }
}

/// Copies to this process's own memory. False if some of it cannot be written.
///
/// # Safety
///
/// No Rust value lies there.
pub unsafe fn write_own(to: usize, from: &[u8]) -> bool {
    let [local, remote] = [from.as_ptr().addr(), to].map(|start| vector(start, from.len()));
    // SAFETY: as in `read_own`, and passed on to the caller.
    unsafe {
        libc::process_vm_writev(libc::getpid(), &local, 1, &remote, 1, 0) == from.len() as isize
    }
}

fn vector(start: usize, size: usize) -> libc::iovec {
    libc::iovec {
        iov_base: start as _,
        iov_len: size,
    }
}
