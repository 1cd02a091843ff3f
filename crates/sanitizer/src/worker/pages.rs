//! Which of the device's pages a kernel may touch freely, and which one step at a time.

use std::collections::BTreeMap;

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};
use offload_sanitizer::protocol::{self, Addresses, Outcome, PAGE};
use rangemap::RangeSet;

use crate::key::KEY;

/// An open block takes two of the process's memory maps, and so does a zone. Linux allows 65,530.
const MOST_OPEN: usize = 20_000;
const MOST_ZONES: usize = 4096;
/// Enough for one pass over a page of 4-byte elements.
const STEPS_IN_ZONE: u32 = 1100;
const STEPS_IN_LAUNCH: u32 = 16_384;

pub struct Pages {
    region: Addresses,
    /// The pages of the blocks that the program has opened, zones too.
    open: RangeSet<usize>,
    /// By their first pages, which stay protected.
    zones: BTreeMap<usize, Zone>,
    outcome: Outcome,
}

pub struct Zone {
    pub pages: Addresses,
    pub data: Addresses,
    pub doubts: RangeSet<usize>,
    /// A write to doubtful bytes has been seen. Without a key, others' writes go unseen while one thread steps.
    pub is_overwritten: bool,
    steps: u32,
}

impl Pages {
    pub fn new(region: Addresses) -> Self {
        Self {
            region,
            open: RangeSet::new(),
            zones: BTreeMap::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn is_open(&self, address: usize) -> bool {
        self.open.contains(&address)
    }

    pub fn open(&mut self, pages: Addresses, zones: Vec<protocol::Zone>) {
        if self.open.len() == MOST_OPEN {
            self.give_up();
            self.close(self.region.clone());
        }
        let mut watched = RangeSet::new();
        for protocol::Zone {
            pages,
            data,
            doubts,
        } in zones
        {
            if self.zones.len() < MOST_ZONES && self.outcome.steps < STEPS_IN_LAUNCH {
                watched.insert(pages.clone());
                let doubts = RangeSet::from_iter(doubts);
                self.zones.insert(
                    pages.start,
                    Zone {
                        pages,
                        data,
                        doubts,
                        is_overwritten: false,
                        steps: 0,
                    },
                );
            } else {
                self.outcome.overwritten.extend(doubts);
            }
        }
        watched.gaps(&pages).for_each(|free| protect(&free, true));
        self.open.insert(pages);
    }

    pub fn close(&mut self, pages: Addresses) {
        protect(&pages, false);
        self.open.remove(pages);
    }

    pub fn zone(&mut self, address: usize) -> Option<&mut Zone> {
        let (_, zone) = self.zones.range_mut(..=address).next_back()?;
        zone.pages.contains(&address).then_some(zone)
    }

    /// Lets an access into a zone. True if its page is to be protected again after that one step.
    pub fn begin_step(&mut self, address: usize) -> bool {
        self.outcome.steps += 1;
        if self.outcome.steps >= STEPS_IN_LAUNCH {
            self.give_up();
        }
        let Some(zone) = self.zone(address) else {
            return false;
        };
        zone.steps += 1;
        if zone.steps == STEPS_IN_ZONE {
            zone.is_overwritten = true;
            self.lift(address);
            return false;
        }
        protect_with(&page_of(address), true, true);
        true
    }

    pub fn end_step(&mut self, address: usize) {
        if self.zone(address).is_some() {
            protect(&page_of(address), false);
        }
    }

    /// Stops watching the zone that has the address.
    pub fn lift(&mut self, address: usize) {
        let start = self.zone(address).map(|zone| zone.pages.start);
        if let Some(zone) = start.and_then(|start| self.zones.remove(&start)) {
            protect(&zone.pages, true);
            if zone.is_overwritten {
                self.outcome.overwritten.push(zone.pages);
            }
        }
    }

    pub fn end_launch(&mut self) -> Outcome {
        self.lift_all();
        std::mem::take(&mut self.outcome)
    }

    /// The rest of the kernel runs unseen, and may write any doubtful byte.
    fn give_up(&mut self) {
        self.zones
            .values_mut()
            .for_each(|zone| zone.is_overwritten = true);
        self.lift_all();
    }

    fn lift_all(&mut self) {
        while let Some((&start, _)) = self.zones.first_key_value() {
            self.lift(start);
        }
    }
}

fn page_of(address: usize) -> Addresses {
    let start = address / PAGE * PAGE;
    start..start + PAGE
}

pub fn protect(pages: &Addresses, is_open: bool) {
    protect_with(pages, is_open, false);
}

fn protect_with(pages: &Addresses, is_open: bool, needs_key: bool) {
    let protection = if is_open {
        PROT_READ | PROT_WRITE
    } else {
        PROT_NONE
    };
    // SAFETY: the pages lie in the arena, where no Rust value does.
    let status = unsafe {
        match &*KEY {
            Some(key) => {
                let number = if needs_key { key.number } else { 0 };
                libc::syscall(
                    libc::SYS_pkey_mprotect,
                    pages.start,
                    pages.len(),
                    protection,
                    number,
                )
            }
            None => libc::mprotect(pages.start as _, pages.len(), protection).into(),
        }
    };
    assert!(
        status == 0,
        "protecting device memory: {}",
        std::io::Error::last_os_error()
    );
}
