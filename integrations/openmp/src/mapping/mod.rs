//! A device's data environment: which host data has a copy there, and what constructs do to it.
//!
//! A construct first claims every mapping that it touches, and then allocates, copies and counts
//! with only those locked. So threads wait for each other only over data that they share, and
//! none sees a mapping that is half made or half copied back.

mod claim;
mod enter;
mod exit;
mod index;
mod list;
mod table;
mod update;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};

pub use enter::enter;
pub use exit::exit;
pub use list::{List, Purpose};
pub use table::Table;
pub use update::update;

use crate::compiler::{Component, MapType, Name, Site};
use crate::library;
use crate::offload::Block;
use crate::queue::Queue;
use crate::span::Span;

/// Host data, and the storage on a device that corresponds to it.
struct Mapping {
    host: Span,
    /// The base address of the list item that made it.
    base: usize,
    /// The device address of `host.start`.
    device: usize,
    storage: Storage,
    /// References, in the order of `Counter`.
    counts: [usize; 2],
    /// The attached pointers in it: the host address of each, and its value on the device.
    attached: BTreeMap<usize, usize>,
    origin: Origin,
}

enum Storage {
    /// Seen only by the construct that is making or removing the mapping.
    Absent,
    Allocated(Block),
    /// A variable of `declare target`, in a module.
    Declared,
    /// The program's own, from `omp_target_associate_ptr`.
    Associated,
}

#[derive(Clone, Copy)]
enum Counter {
    Dynamic,
    /// `ompx_hold`, whose references `exit data` cannot take away.
    Hold,
}

impl Counter {
    fn of(map_type: MapType) -> Self {
        match map_type.contains(MapType::HOLD) {
            true => Self::Hold,
            false => Self::Dynamic,
        }
    }
}

impl Mapping {
    #[inline]
    fn new(host: Span, base: usize, name: Name, site: Site) -> Self {
        Self {
            host,
            base,
            device: 0,
            storage: Storage::Absent,
            counts: [0; 2],
            attached: BTreeMap::new(),
            origin: Origin::new(name, site),
        }
    }

    fn is_permanent(&self) -> bool {
        matches!(self.storage, Storage::Declared | Storage::Associated)
    }

    fn is_referenced(&self) -> bool {
        self.counts != [0; 2] || self.is_permanent()
    }

    /// Whether it counts as the mapping of `item`, which it overlaps or matches. An implicit map
    /// of a whole variable makes do with any part of it.
    fn serves(&self, item: &Component) -> bool {
        self.host.contains(item.data)
            || item.data.is_empty()
            || item.map_type.contains(MapType::IMPLICIT)
    }

    /// The device address for a host address, which may lie outside the mapping.
    fn translate(&self, address: usize) -> usize {
        self.device
            .wrapping_add(address.wrapping_sub(self.host.start))
    }

    /// The attached pointers that a copy of `data` would overwrite.
    fn attached_in(&self, data: Span) -> impl Iterator<Item = (usize, usize)> {
        let first = data.start.saturating_sub(size_of::<usize>() - 1);
        (self.attached.range(first..data.end())).map(|(&pointer, &value)| (pointer, value))
    }

    /// Copies its part of `data`. Attached pointers keep their device values.
    #[inline]
    fn copy_to_device(&self, queue: &Queue, data: Span, name: Name) -> Result<()> {
        let data = data.intersection(self.host);
        queue.copy_to_device(self.translate(data.start), data, name)?;
        for (pointer, value) in self.attached_in(data) {
            queue.write_pointer(self.translate(pointer), value, name)?;
        }
        Ok(())
    }

    /// Copies its part of `data`. Attached pointers keep their host values.
    #[inline]
    fn copy_to_host(&self, queue: &Queue, data: Span, name: Name) -> Result<()> {
        let data = data.intersection(self.host);
        let pointers = self.attached_in(data).map(|(pointer, _)| pointer);
        queue.copy_to_host(data, self.translate(data.start), pointers, name)
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (name, site) = self.origin.get();
        write!(out, "{name} ({})", self.host)?;
        match self.storage {
            Storage::Declared => out.write_str(", of `declare target`"),
            Storage::Associated => out.write_str(", from omp_target_associate_ptr"),
            _ if site.file().is_some() => write!(out, ", mapped{site}"),
            _ => Ok(()),
        }
    }
}

/// The list item and the construct that made a mapping.
struct Origin {
    name: Name,
    site: Site,
    unregistrations: u64,
}

impl Origin {
    #[inline]
    fn new(name: Name, site: Site) -> Self {
        let unregistrations = library::unregistrations();
        Self {
            name,
            site,
            unregistrations,
        }
    }

    /// A mapping can outlive the library that holds these strings, so any `dlclose` forgets them.
    #[inline]
    fn get(&self) -> (Name, Site) {
        match self.unregistrations == library::unregistrations() {
            true => (self.name, self.site),
            false => Default::default(),
        }
    }
}

/// An item has no mapping, though `overlap` may hold a part of it. That is an error if it must be
/// `present`, which under unified memory all data is.
#[inline]
fn check_absence(item: &Component, overlap: Option<&Mapping>) -> Result<()> {
    if !item.map_type.contains(MapType::PRESENT) || library::requires_unified_memory() {
        return Ok(());
    }
    match overlap {
        Some(mapping) => bail!("{item} must be present, but only a part of it is: {mapping}"),
        None => bail!("{item} must be present, but is not mapped"),
    }
}
