//! Copies to a device that are overwritten, freed or left behind before any kernel runs.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Fault;
use super::ledger::{Ledger, Waste};
use crate::report::analysis::Shared;
use crate::report::limits::LeftOut;
use crate::report::operation::{Kind, Operation, Origin};

/// OpenMP itself overwrites smaller ones, when it attaches a pointer or a Fortran descriptor.
const MIN_BYTES: u64 = 256;

struct Unread {
    end: u64,
    source: u64,
    origin: Origin,
    waste: Waste,
}

impl Unread {
    fn enter(&self, used: &mut FxHashMap<Origin, i64>, ledger: &mut Ledger) {
        used.entry(self.origin).and_modify(|count| *count -= 1);
        ledger.add(Fault::UnusedTransfer, self.origin, self.waste);
    }
}

#[derive(Default)]
pub struct Unused {
    /// By device and address. They do not overlap.
    unread: BTreeMap<(i32, u64), Unread>,
    /// When the last kernel so far ends. One that is running can read what is sent later.
    kernels_end: u64,
    /// For each place, its copies to a device less those that were found unused.
    used: FxHashMap<Origin, i64>,
}

impl Unused {
    pub fn add(&mut self, operation: &Operation, ledger: &mut Ledger, shared: &mut Shared) {
        let Operation {
            kind,
            device,
            address,
            source,
            bytes,
            ..
        } = *operation;
        if kind == Kind::ToDevice {
            let has_room = self.used.len() < shared.room.entries;
            match self.used.entry(operation.origin) {
                Entry::Occupied(mut count) => *count.get_mut() += 1,
                Entry::Vacant(count) if has_room => _ = count.insert(1),
                Entry::Vacant(_) => ledger.note_needed(Fault::UnusedTransfer, operation.origin),
            }
        }
        match kind {
            // A kernel may reach any memory, that of other devices too.
            Kind::Kernel | Kind::HostFunction | Kind::Failed => {
                self.kernels_end = self.kernels_end.max(operation.end);
                return self.unread.clear();
            }
            Kind::Free => {}
            _ if !kind.is_device_work() => return,
            _ if !operation.has_extent => return self.unread.clear(),
            // To go back where it came from is no use of it.
            Kind::ToHost
                if (self.unread.get(&(device, source)))
                    .is_some_and(|sent| sent.source == address) =>
            {
                return;
            }
            Kind::ToHost => return self.remove(device, source, bytes, None),
            Kind::OnDevice => self.remove(operation.source_device, source, bytes, None),
            _ => {}
        }
        self.remove(device, address, bytes, Some(ledger));
        let is_sure = operation.has_issue_time && operation.start >= self.kernels_end;
        if kind != Kind::ToDevice || bytes < MIN_BYTES || !is_sure {
            return;
        } else if self.unread.len() >= shared.room.entries {
            return shared.omissions.note(LeftOut::History);
        }
        let unread = Unread {
            end: address.saturating_add(bytes),
            source,
            origin: operation.origin,
            waste: Waste::of(operation),
        };
        self.unread.insert((device, address), unread);
    }

    /// Forgets the copies that these bytes touch, and enters those that lie within them in `lost`.
    fn remove(&mut self, device: i32, start: u64, bytes: u64, mut lost: Option<&mut Ledger>) {
        let end = start.saturating_add(bytes);
        while let Some((&key, last)) = self.unread.range((device, 0)..(device, end)).next_back()
            && last.end > start
        {
            if key.1 >= start
                && last.end <= end
                && let Some(ledger) = &mut lost
            {
                last.enter(&mut self.used, ledger);
            }
            self.unread.remove(&key);
        }
    }

    pub fn finish(mut self, has_exited: bool, ledger: &mut Ledger) {
        for unread in self.unread.values().filter(|_| has_exited) {
            unread.enter(&mut self.used, ledger);
        }
        for (origin, _) in self.used.into_iter().filter(|&(_, count)| count != 0) {
            ledger.note_needed(Fault::UnusedTransfer, origin);
        }
    }
}
