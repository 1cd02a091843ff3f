//! What the parser refuses to take on. Each limit sits far above any real library.

/// Most bytes that one compressed stream may inflate to.
pub const MAX_INFLATED_SIZE: u64 = 4 << 30;
/// Most images in one file.
pub const MAX_IMAGES: usize = 1 << 20;
/// Most bytes of memory that the list of a file's images may take.
pub const MAX_LIST_SIZE: usize = 320 << 20;
/// Most archives inside one another.
pub const MAX_NESTING: u32 = 8;
/// Most bytes of table in one offload bundle.
pub const MAX_BUNDLE_TABLE_SIZE: usize = 16 << 20;

/// Tables may overlap, so a small file could ask for endless work. A file may cause this many
/// bytes to be read or inflated for its tables, plus `WORK_PER_BYTE` for each byte that it has.
pub(super) const WORK_ALLOWANCE: usize = 256 << 20;
pub(super) const WORK_PER_BYTE: usize = 1100;
