//! Hashes of what copies carry, which the recorder keeps if `OFFLOAD_TRACE_HASH` is on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use twox_hash::XxHash3_64;

use super::{Direction, Kind, Record, now};

static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub fn set_wanted(is_wanted: bool) {
    IS_WANTED.store(is_wanted, Relaxed);
}

/// Records are marked as readable only if this holds.
#[inline]
pub fn is_wanted() -> bool {
    IS_WANTED.load(Relaxed)
}

/// A readable record as profilers get it: hashed, and readable no more.
#[cold]
pub fn with_digest<'a>(record: &Record<'a>) -> Record<'a> {
    // SAFETY: only the runtime and C callers can mark a record, and it is on its way from them.
    let digest = HostBytes::of(record).map(|bytes| unsafe { bytes.digest() });
    Record {
        digest: digest.unwrap_or_default(),
        is_readable: false,
        ..*record
    }
}

/// All zeros if there is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digest {
    pub hash: u64,
    /// What it took, which a report must not blame on the program.
    pub ns: u64,
}

/// The host's end of a copy.
#[derive(Clone, Copy)]
pub struct HostBytes {
    start: usize,
    size: usize,
}

impl HostBytes {
    /// `None` unless the record is of a copy that is to be hashed.
    #[inline]
    pub fn of(record: &Record) -> Option<Self> {
        if !record.is_readable || record.kind != Kind::Transfer {
            return None;
        }
        let start = match record.direction? {
            Direction::OnDevice => return None,
            _ if record.contents != 0 => record.contents,
            Direction::ToDevice => record.source,
            Direction::ToHost => record.address,
        };
        let is_plain = !record.is_strided && !record.is_implicit && record.failure.is_none();
        let size = record.size as usize;
        (is_plain && start != 0).then_some(Self { start, size })
    }

    /// # Safety
    ///
    /// The copy is over, and the program has not yet been told so.
    pub unsafe fn digest(self) -> Digest {
        let began = now();
        // SAFETY: the copy has just read or written these bytes, and they are still its own.
        let bytes = unsafe { std::slice::from_raw_parts(self.start as *const u8, self.size) };
        Digest {
            hash: XxHash3_64::oneshot(bytes).max(1),
            ns: now().saturating_sub(began),
        }
    }
}
