//! Copies back that bring the host the very bytes that it sent.

use rustc_hash::FxHashMap;

use super::blocks::{Blocks, Place};
use super::ledger::{Ledger, Waste, recall};
use super::{Fault, MAX_SCALAR_BYTES};
use crate::report::analysis::Shared;
use crate::report::limits::{LeftOut, MAX_FINDING_PLACES};
use crate::report::operation::{Kind, Operation, Origin};

#[derive(Default)]
pub struct Unchanged {
    /// By a device, a place on it and a size: the host address and the hash of what was last sent.
    sent: FxHashMap<(i32, Place, u64), (u64, u64)>,
    /// The copies back from each place, or `None` once one of them has brought news. The size
    /// tells variables apart where the trace has no names.
    fetched: FxHashMap<(Origin, u64), Option<Waste>>,
}

impl Unchanged {
    pub fn add(
        &mut self,
        copy: &Operation,
        blocks: &Blocks,
        ledger: &mut Ledger,
        shared: &mut Shared,
    ) {
        // A flag or a count often stays as it was, and must be fetched all the same.
        let is_comparable = copy.hash != 0 && copy.has_extent && copy.bytes > MAX_SCALAR_BYTES;
        let key = |address| (copy.device, blocks.place(copy.device, address), copy.bytes);
        match copy.kind {
            Kind::ToDevice if is_comparable => {
                *recall(&mut self.sent, key(copy.address), shared) = (copy.source, copy.hash);
            }
            Kind::ToHost => {
                let sent = is_comparable
                    .then(|| self.sent.get_mut(&key(copy.source)))
                    .flatten();
                let is_unchanged = sent.is_some_and(|sent| {
                    let is_same = *sent == (copy.address, copy.hash);
                    // The host's bytes are no longer those that were sent.
                    if !is_same {
                        *sent = (0, 0);
                    }
                    is_same
                });
                self.fetch(copy, is_unchanged, ledger, shared);
            }
            _ => {}
        }
    }

    fn fetch(
        &mut self,
        copy: &Operation,
        is_unchanged: bool,
        ledger: &mut Ledger,
        shared: &mut Shared,
    ) {
        let key = (copy.origin, copy.bytes);
        let has_room = self.fetched.len() < MAX_FINDING_PLACES.min(shared.room.entries);
        if !has_room && !self.fetched.contains_key(&key) {
            shared.omissions.note(LeftOut::History);
            return ledger.note_needed(Fault::UnchangedTransfer, copy.origin);
        }
        match self.fetched.entry(key).or_insert(Some(Waste::default())) {
            Some(waste) if is_unchanged => waste.add(Waste::of(copy)),
            fetched => *fetched = None,
        }
    }

    pub fn finish(self, ledger: &mut Ledger) {
        for ((origin, _), waste) in self.fetched {
            match waste {
                Some(waste) => ledger.add(Fault::UnchangedTransfer, origin, waste),
                None => ledger.note_needed(Fault::UnchangedTransfer, origin),
            }
        }
    }
}
