//! Puts operations in order of time, given that they come roughly so.

use slab::Slab;

use crate::report::operation::Operation;

pub struct Reorder {
    waiting: Slab<Operation>,
    /// Each one's key and index. These are sorted, since operations are costly to move.
    order: Vec<(u64, usize)>,
    key: fn(&Operation) -> u64,
    /// The key of the last operation that has left.
    horizon: u64,
}

impl Reorder {
    pub fn by(key: fn(&Operation) -> u64) -> Self {
        Self {
            waiting: Slab::new(),
            order: Vec::new(),
            key,
            horizon: 0,
        }
    }

    /// False if it is too late to be put in its place.
    pub fn push(&mut self, operation: Operation) -> bool {
        let key = (self.key)(&operation);
        self.order.push((key, self.waiting.insert(operation)));
        key >= self.horizon
    }

    /// The earlier half, once `capacity` operations are waiting. With a capacity of 0, all.
    #[inline]
    pub fn take_due(&mut self, capacity: usize) -> Option<impl Iterator<Item = Operation>> {
        if self.order.len() < capacity.max(1) {
            return None;
        }
        let count = self.order.len() - capacity / 2;
        self.order.sort_by_key(|&(key, _)| key);
        self.horizon = self.horizon.max(self.order[count - 1].0);
        let due = self.order.drain(..count);
        Some(due.map(|(_, index)| self.waiting.remove(index)))
    }
}
