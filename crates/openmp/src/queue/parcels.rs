//! Parcels: allocations that small items share. An item then costs no call of the library, and on a
//! GPU one copy can carry its neighbours too.
//!
//! One packer at a time fills a parcel upwards, over as many constructs as that takes. So a
//! construct's new parts lie above all older ones, with no other construct's between them. A parcel
//! is freed once it is full and its last item has ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use anyhow::Result;
use offload_support::sync::{Mutex, holds_lock};
use offload_sys::{MemoryKind, Users};

use crate::hardware::Hardware;

/// Up to this size, a call of the driver costs more than moving the bytes once more on the host.
pub const SMALL_ITEM: usize = 8 << 10;
/// The items of a region end together.
pub const REGION_PARCEL: usize = 32 << 10;
/// The items of other constructs may end one by one, and the last must not hold much memory.
const LASTING_PARCEL: usize = 4 << 10;
/// A driver's blocks have this alignment, and cuBLAS asks it of a buffer. A smaller item does without.
const DRIVER_ALIGNMENT: usize = 256;

struct Parcel {
    hardware: &'static Hardware,
    /// It is there until the parcel is dropped.
    block: Option<offload_sys::Block>,
    address: usize,
    /// No part reaches beyond this offset. Only the parcel's packer raises it.
    used: AtomicU32,
}

/// The storage of one item in a parcel.
pub struct Part {
    parcel: Arc<Parcel>,
    /// The parcel's `used` before this part was added.
    used_before: u32,
    end: u32,
}

/// A device's parcels of one size that have room left, and no packer for now.
pub struct Shelf {
    capacity: usize,
    parcels: Mutex<Vec<Arc<Parcel>>>,
}

impl Shelf {
    /// For the items of other constructs, and for those of regions.
    pub fn of_both_sizes() -> [Self; 2] {
        [LASTING_PARCEL, REGION_PARCEL].map(|capacity| Self {
            capacity,
            parcels: Mutex::default(),
        })
    }

    /// Closes the parcels, so that each is freed with its last item.
    pub fn clear(&self) {
        let parcels = std::mem::take(&mut *self.parcels.lock());
        drop(parcels);
    }

    pub fn lock_for_fork(&self) -> impl Sized {
        self.parcels.lock_for_fork()
    }
}

/// Adds items to one parcel after another.
pub struct Packer {
    hardware: &'static Hardware,
    shelf: &'static Shelf,
    capacity: usize,
    open: Option<Arc<Parcel>>,
}

impl Packer {
    pub fn new(hardware: &'static Hardware, shelf: &'static Shelf) -> Self {
        Self {
            hardware,
            shelf,
            capacity: shelf.capacity,
            open: None,
        }
    }

    /// Gives the item's part and its address. None if the item is to have a block of its own.
    #[inline(always)]
    pub fn add(&mut self, size: usize, mut alignment: usize) -> Result<Option<(Part, usize)>> {
        if !(1..=SMALL_ITEM).contains(&size) {
            return Ok(None);
        } else if size >= DRIVER_ALIGNMENT {
            alignment = alignment.max(DRIVER_ALIGNMENT);
        }
        loop {
            if let Some(added) = self.add_to_open(size, alignment) {
                return Ok(Some(added));
            } else if size + alignment > self.capacity {
                return Ok(None);
            }
            self.open_next()?;
        }
    }

    /// Leaves the open parcel to the device's other packers. This calls no library, so it suits a thread's end.
    pub fn shelve(&mut self) {
        // A signal handler may have interrupted this very thread under the shelf's lock.
        if !holds_lock()
            && let Some(parcel) = self.open.take()
        {
            self.shelf.parcels.lock().push(parcel);
        }
    }

    #[inline(always)]
    fn add_to_open(&self, size: usize, alignment: usize) -> Option<(Part, usize)> {
        let parcel = self.open.as_ref()?;
        let is_empty = Arc::strong_count(parcel) == 1;
        // Pairs with the drops of parts, which come after all work on their bytes.
        fence(Acquire);
        let used_before = match is_empty {
            true => 0,
            false => parcel.used.load(Acquire),
        };
        let address = (parcel.address + used_before as usize + alignment - 1) & !(alignment - 1);
        let end = Some(address - parcel.address + size).filter(|&end| end <= self.capacity)? as u32;
        parcel.used.store(end, Relaxed);
        let part = Part {
            parcel: parcel.clone(),
            used_before,
            end,
        };
        Some((part, address))
    }

    #[cold]
    fn open_next(&mut self) -> Result<()> {
        let shelved = (!holds_lock()).then(|| self.shelf.parcels.lock().pop());
        self.open = shelved.flatten();
        if self.open.is_none() {
            let device = self.hardware.handle();
            let block = device.alloc_implicit(MemoryKind::Device, self.capacity, 0)?;
            self.open = Some(Arc::new(Parcel {
                hardware: self.hardware,
                address: block.address(),
                block: Some(block),
                used: AtomicU32::new(0),
            }));
        }
        Ok(())
    }
}

impl Part {
    /// The address of its parcel.
    #[inline(always)]
    pub fn allocation(&self) -> usize {
        self.parcel.address
    }

    /// Freeing the topmost part lowers `used`, so short-lived items leave no holes among lasting ones.
    #[inline(always)]
    pub fn free(self) {
        let _ = (self.parcel.used).compare_exchange(self.end, self.used_before, Release, Relaxed);
    }
}

/// A failure to free is not reported. It means a lost device, which the next call finds too.
impl Drop for Parcel {
    fn drop(&mut self) {
        let (Some(block), hardware) = (self.block.take(), self.hardware) else {
            return;
        };
        let Ok(_in_use) = hardware.keep_driver() else {
            // The memory has gone with the driver.
            return std::mem::forget(block);
        };
        // No work touches the parcel. Naming one stream keeps the cache from waiting for all of them.
        let stream = hardware
            .vendor
            .and_then(|_| hardware.handle().stream().ok());
        let _ = block.free(stream.as_ref().map_or(Users::OurStreams, Users::Stream));
    }
}
