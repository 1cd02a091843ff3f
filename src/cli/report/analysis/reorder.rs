//! Puts operations in order of time, given that they come roughly so.

use crate::report::operation::Operation;

pub struct Reorder {
    waiting: Vec<Operation>,
    key: fn(&Operation) -> u64,
    /// The key of the last operation that has left.
    horizon: u64,
}

impl Reorder {
    pub fn by(key: fn(&Operation) -> u64) -> Self {
        Self {
            waiting: Vec::new(),
            key,
            horizon: 0,
        }
    }

    /// False if it is too late to be put in its place.
    pub fn push(&mut self, operation: Operation) -> bool {
        self.waiting.push(operation);
        (self.key)(&operation) >= self.horizon
    }

    /// The earlier half, once `capacity` operations are waiting. With a capacity of 0, all.
    pub fn take_due(&mut self, capacity: usize) -> impl Iterator<Item = Operation> {
        let mut count = 0;
        if self.waiting.len() >= capacity.max(1) {
            count = self.waiting.len() - capacity / 2;
            self.waiting.sort_by_cached_key(self.key);
            self.horizon = self.horizon.max((self.key)(&self.waiting[count - 1]));
        }
        self.waiting.drain(..count)
    }
}
