//! The program's own host memory that is pinned for a device.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::driver::Driver;
use crate::Result;
use crate::backend::{Address, BlockInfo, MemoryKind};
use crate::error::bail;
use crate::sync::Mutex;

/// What is left is unpinned when this is dropped.
pub struct PinnedRanges {
    sizes: Mutex<BTreeMap<Address, usize>>,
    driver: Arc<Driver>,
}

impl PinnedRanges {
    pub fn new(driver: Arc<Driver>) -> Self {
        let sizes = Mutex::default();
        Self { sizes, driver }
    }

    /// Lists a range that is about to be pinned.
    pub fn claim(&self, start: Address, size: usize) -> Result<()> {
        let mut sizes = self.sizes.lock();
        match sizes.range(..start + size).next_back() {
            Some((&other, &length)) if other + length > start => {
                bail!(Duplicate, "{length} bytes at {other:#x} are pinned already")
            }
            _ => sizes.insert(start, size),
        };
        Ok(())
    }

    /// Unlists a range, and gives its size.
    pub fn take(&self, start: Address) -> Option<usize> {
        self.sizes.lock().remove(&start)
    }

    pub fn find(&self, address: Address) -> Option<BlockInfo> {
        let sizes = self.sizes.lock();
        let (&start, &size) = sizes.range(..=address).next_back()?;
        Some(BlockInfo::new(start, size, MemoryKind::Pinned)).filter(|range| range.holds(address))
    }
}

impl Drop for PinnedRanges {
    fn drop(&mut self) {
        let left = std::mem::take(&mut *self.sizes.lock());
        for start in left.into_keys() {
            // SAFETY: it was pinned on this device, whose streams are gone.
            self.driver
                .dispose(|backend| unsafe { backend.unpin(start) });
        }
    }
}
