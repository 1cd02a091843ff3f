//! A device's data environment: which host data has a copy there, and what constructs do to it.
//!
//! A construct first claims every mapping that it touches, and then allocates, copies and counts
//! while it holds only those. So threads wait for each other only over data that they share, and
//! none sees a mapping that is half made or half copied back.

mod claim;
mod enter;
mod exit;
mod index;
mod list;
mod listings;
mod table;
mod update;

use std::collections::btree_map::{BTreeMap, Range};
use std::fmt;

use anyhow::{Result, bail};

pub use enter::enter;
pub use exit::{copy_back_early, exit};
pub use list::{List, Purpose};
pub use table::Table;
pub use update::update;

use crate::compiler::{Component, MapType, Name, Site};
use crate::library;
use crate::offload::Block;
use crate::queue::{Fence, Queue};
use crate::span::{Rows, Span};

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
    #[allow(
        clippy::box_collection,
        reason = "most mappings have none, and an empty tree is slow to drop"
    )]
    attached: Option<Box<BTreeMap<usize, usize>>>,
    /// On a GPU: the end of the copies that filled it.
    filled: Option<Fence>,
    /// How often a construct has taken a reference.
    entries: u32,
    /// The program has been told its device address.
    is_exposed: bool,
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
            attached: None,
            filled: None,
            entries: 0,
            is_exposed: false,
            origin: Origin::new(name, site),
        }
    }

    fn is_permanent(&self) -> bool {
        matches!(self.storage, Storage::Declared | Storage::Associated)
    }

    fn is_referenced(&self) -> bool {
        self.counts != [0; 2] || self.is_permanent()
    }

    fn has_one_reference(&self) -> bool {
        self.counts[0] + self.counts[1] == 1 && !self.is_permanent()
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

    /// Its part of `data`, and the attached pointers that a copy of that may overwrite.
    #[inline(always)]
    fn part_of(&self, mut data: Rows) -> (Rows, Option<Range<'_, usize, usize>>) {
        data.first = data.first.intersection(self.host);
        let pointers = self.attached.as_ref().map(|attached| {
            let extent = data.extent();
            attached.range(extent.start.saturating_sub(size_of::<usize>() - 1)..extent.end())
        });
        (data, pointers)
    }

    /// Copies its part of `data`. Attached pointers keep their device values.
    #[inline]
    fn copy_to_device(&self, queue: &mut Queue, data: Rows, name: Name) -> Result<()> {
        let (data, pointers) = self.part_of(data);
        queue.copy_to_device(self.translate(data.first.start), data, name)?;
        pointers.map_or(Ok(()), |mut pointers| {
            pointers
                .try_for_each(|(&at, &value)| queue.write_pointer(self.translate(at), value, name))
        })
    }

    /// Copies its part of `data`. Attached pointers keep their host values.
    #[inline]
    fn copy_to_host(&self, queue: &mut Queue, data: Rows, name: Name) -> Result<()> {
        let (data, pointers) = self.part_of(data);
        let kept = pointers.map(|pointers| Vec::from_iter(pointers.map(|(&at, _)| at)));
        let kept = kept.as_deref().unwrap_or_default();
        queue.copy_to_host(data, self.translate(data.first.start), kept, name)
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
