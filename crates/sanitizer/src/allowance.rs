//! Which launches of a kernel are examined byte by byte.
//!
//! Stepping and comparing can cost far more than the kernel. So each kernel starts with some credit,
//! spends it on examined launches, and earns more in the others. Work is charged at fixed prices, so
//! the first launches are examined however busy the machine is.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

const FIRST_CREDIT_NS: i64 = 100_000_000;
const STEP_NS: usize = 20_000;
const BLOCK_NS: usize = 50_000;
const BYTES_PER_NS: usize = 4;

pub struct Allowance(AtomicI64);

/// What an examined launch has done.
pub struct Work {
    pub steps: usize,
    pub blocks: usize,
    pub bytes: usize,
}

impl Allowance {
    pub fn new() -> Self {
        Self(FIRST_CREDIT_NS.into())
    }

    pub fn has_credit(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    pub fn spend(&self, work: Work) {
        let price = work.steps * STEP_NS + work.blocks * BLOCK_NS + work.bytes / BYTES_PER_NS;
        self.0.fetch_sub(price as i64, Relaxed);
    }

    /// For a launch that was not examined, and took so long.
    pub fn earn(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as i64 / 2, Relaxed);
    }
}
