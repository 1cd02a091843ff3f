//! What is done to a device's mappings outside constructs.

use anyhow::{Context, Result, bail, ensure};

use super::index::{ANYBODY, Index, Taken};
use super::{Counter, Mapping, Storage};
use crate::compiler::{Name, Site};
use crate::info;
use crate::span::Span;

#[derive(Default)]
pub struct Table {
    pub(super) index: Index,
}

impl Table {
    pub fn is_mapped(&self, address: usize) -> bool {
        self.index.find_and_wait(Span::new(address, 1)).is_some()
    }

    /// The device address of a byte, if that is mapped, for the program to use as it likes.
    pub fn expose(&self, address: usize) -> Option<usize> {
        let mut mapping = self.index.find_and_wait(Span::new(address, 1))?;
        mapping.is_exposed = true;
        Some(mapping.translate(address))
    }

    /// Maps a module's variable. False if it is mapped already, as an inline or weak one may be.
    pub fn declare(&self, host: Span, device: usize, name: Name) -> bool {
        self.insert(host, device, Storage::Declared, name).is_ok()
    }

    pub fn undeclare(&self, host: Span) {
        if let Some(mapping) = self.index.find_and_wait(host) {
            self.remove(mapping);
        }
    }

    /// Maps host data to storage of the program's. To do the same again is no error.
    pub fn associate(&self, host: Span, device: usize) -> Result<()> {
        ensure!(!host.is_empty(), "the size is 0");
        match self.insert(host, device, Storage::Associated, Name::default()) {
            Err(other) if (other.host, other.device) != (host, device) => {
                bail!("{host} overlap a mapping: {}", *other)
            }
            _ => Ok(()),
        }
    }

    /// Undoes `associate`, and gives what that was given.
    pub fn disassociate(&self, start: usize) -> Result<(Span, usize)> {
        let mapping = self.index.find_and_wait(Span::new(start, 1));
        let mapping = mapping.with_context(|| format!("{start:#x} is not mapped"))?;
        ensure!(
            mapping.counts[Counter::Hold as usize] == 0,
            "ompx_hold keeps the mapping: {}",
            *mapping
        );
        ensure!(
            matches!(mapping.storage, Storage::Associated) && mapping.host.start == start,
            "{start:#x} was not given to omp_target_associate_ptr, and lies in {}",
            *mapping
        );
        let ends = (mapping.host, mapping.device);
        self.remove(mapping);
        Ok(ends)
    }

    /// Removes every mapping, and frees its storage.
    pub fn clear(&self) {
        self.each().for_each(|mapping| self.remove(mapping));
    }

    pub fn print(&self, device: i32, site: Site) {
        let rows = self.each().map(|mapping| format!("\n  {}", mapping.row()));
        let rows = String::from_iter(rows);
        let rows = if rows.is_empty() { " none" } else { &rows };
        info::print(device, format_args!("mappings{site}:{rows}"));
    }

    fn remove(&self, mut mapping: Taken) {
        self.index.search(ANYBODY).remove(&mut mapping);
    }

    /// Each mapping in turn.
    fn each(&self) -> impl Iterator<Item = Taken> {
        let starts = self.index.starts().into_iter();
        starts.filter_map(|start| self.index.find_and_wait(Span::new(start, 1)))
    }

    /// Adds a permanent mapping, or gives the one that is in its way.
    fn insert(&self, host: Span, device: usize, storage: Storage, name: Name) -> Result<(), Taken> {
        let make = || Mapping::new(host, host.start, name, Site::default());
        let mut mapping = self.index.find_or_insert_and_wait(host, host.start, make);
        if mapping.is_referenced() {
            return Err(mapping);
        }
        (mapping.device, mapping.storage) = (device, storage);
        Ok(())
    }
}

impl Mapping {
    /// Its line in the table.
    pub(super) fn row(&self) -> String {
        let [references, held] = self.counts;
        let references = match self.is_permanent() {
            true => "infinite".into(),
            false => references.to_string(),
        };
        let device = self.device;
        format!("{self}: device address {device:#x}, references {references}, held {held}")
    }
}
