//! The one error type: a status for programs and a message for people.

use std::ffi::CStr;
use std::fmt::Display;

use crate::process::Origin;

/// What every fallible call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
#[non_exhaustive]
pub enum Status {
    /// An argument is null, out of range, or at odds with another.
    InvalidArgument = 1,
    /// A handle is null, stale, or of another kind.
    InvalidHandle = 2,
    /// Host or device memory ran out.
    OutOfMemory = 3,
    /// A bounded pool or a fixed table has nothing free.
    Exhausted = 4,
    /// A wait ran out of time.
    Timeout = 5,
    /// A resource or block was given back twice, or to an owner that never gave it out.
    NotHeld = 6,
    /// A value or name is already there.
    Duplicate = 7,
    /// One of the caller's own functions reported a failure.
    Callback = 8,
    /// A binary is damaged, or beyond the parser's limits.
    InvalidBinary = 9,
    /// The request is understood, but this library, backend or device cannot do it.
    Unsupported = 10,
    /// No such image, kernel, global, device or driver.
    NotFound = 11,
    /// The runtime has not been started.
    NotStarted = 12,
    /// The driver refused a call.
    Driver = 13,
    /// The device had a fatal fault and takes no more work.
    DeviceLost = 14,
    /// The object belongs to the process that this one was forked from.
    Forked = 15,
    /// A bug in this library.
    Internal = 16,
}

impl Status {
    const NAMED: [(Self, &'static CStr); 16] = [
        (Self::InvalidArgument, c"invalid argument"),
        (Self::InvalidHandle, c"invalid handle"),
        (Self::OutOfMemory, c"out of memory"),
        (Self::Exhausted, c"exhausted"),
        (Self::Timeout, c"timeout"),
        (Self::NotHeld, c"not held"),
        (Self::Duplicate, c"duplicate"),
        (Self::Callback, c"callback failed"),
        (Self::InvalidBinary, c"invalid binary"),
        (Self::Unsupported, c"unsupported"),
        (Self::NotFound, c"not found"),
        (Self::NotStarted, c"not started"),
        (Self::Driver, c"driver error"),
        (Self::DeviceLost, c"device lost"),
        (Self::Forked, c"forked"),
        (Self::Internal, c"internal error"),
    ];

    /// The status with this number.
    pub fn from_code(code: i32) -> Option<Self> {
        let index = usize::try_from(code).ok()?.checked_sub(1)?;
        Self::NAMED.get(index).map(|&(status, _)| status)
    }

    /// The status in a word or two.
    pub fn name(self) -> &'static CStr {
        Self::NAMED[self as usize - 1].1
    }
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

// Boxed, so that a `Result` stays in registers on the hot paths.
#[derive(Clone, Debug)]
struct Details {
    status: Status,
    message: String,
}

impl Error {
    /// Makes an error. The message is lower case, with no full stop.
    #[cold]
    pub fn new(status: Status, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { status, message }))
    }

    /// The class of the failure.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// Puts what was being done in front of the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, action: impl Display) -> Self {
        self.0.message = format!("{action}: {}", self.0.message);
        self
    }
}

/// The innermost message of another crate's error, which is the one that names the cause.
pub(crate) fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

/// Makes an [`Error`] from a [`Status`] variant and a format string.
macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Status::$status, format_args!($($message)+))
    };
}

/// Runs `make` out of line.
#[cold]
#[inline(never)]
pub(crate) fn rarely(make: impl FnOnce() -> Error) -> Error {
    make()
}

/// Returns an [`Error`] made as by `error!`. The arguments are moved, since to borrow them would
/// keep them out of registers on the way that succeeds.
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::rarely(move || $crate::error::error!($($arguments)+)))
    };
}

pub(crate) use {bail, error};

impl Origin {
    /// Refuses an object that a forked child has inherited.
    #[inline]
    pub fn check(self, what: &str) -> Result<()> {
        #[cold]
        fn refuse(what: &str) -> Error {
            error!(Forked, "the {what} belongs to the parent of this process")
        }
        match self.is_here() {
            true => Ok(()),
            false => Err(refuse(what)),
        }
    }
}
