//! The flags of an operation.

use std::ops::BitOr;

/// How an operation is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub(crate) is_blocking: bool,
    pub(crate) is_implicit: bool,
    /// The driver may be given several commands for it, or none, so no one command's times will do.
    pub(crate) is_compound: bool,
}

impl Flags {
    /// Queued, and shown to profilers.
    pub const NONE: Self = Self {
        is_blocking: false,
        is_implicit: false,
        is_compound: false,
    };
    /// The stream is synchronised before the call returns.
    pub const BLOCKING: Self = Self {
        is_blocking: true,
        ..Self::NONE
    };
    /// A runtime does this for itself, so it is hidden from profilers unless they ask.
    pub const IMPLICIT: Self = Self {
        is_implicit: true,
        ..Self::NONE
    };
    pub(super) const COMPOUND: Self = Self {
        is_compound: true,
        ..Self::NONE
    };
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            is_blocking: self.is_blocking | other.is_blocking,
            is_implicit: self.is_implicit | other.is_implicit,
            is_compound: self.is_compound | other.is_compound,
        }
    }
}
