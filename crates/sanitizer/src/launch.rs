//! Judging what a kernel does, while it runs and when it is over.

use std::collections::{BTreeSet, HashSet};
use std::ffi::CStr;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::allowance::Work;
use crate::block::Block;
use crate::context::Stray;
use crate::diagnosis::{self, Deed, Lead};
use crate::finding::{Finding, Kind, Role};
use crate::heap::Heap;
use crate::link::Judge;
use crate::memory::Memory;
use crate::place::Site;
use crate::protocol::{Access, Outcome, Ruling, Statement, read_own};

/// An access further than this past a pointer is not blamed on the pointer.
const LONGEST_REACH: usize = 1 << 30;
/// So much of each block is searched for the pointer that a kernel has followed.
const SEARCHED_BYTES: usize = 16 << 20;
/// No process has memory below this, so such an address comes from a null pointer.
const LOWEST_ADDRESS: usize = 64 << 10;
/// A wider load may be a copy of a struct, of which the kernel needs only some members.
const WIDEST_SCALAR: usize = 8;

static EXIT_STATUS: OnceLock<i32> = OnceLock::new();

/// The program's status, if a kernel has called `exit` or a finding has stopped it. The construct's
/// failure then needs no more words.
pub fn exit_status() -> Option<i32> {
    EXIT_STATUS.get().copied()
}

/// One run of code in a worker: a kernel, or an image's constructors.
pub struct Launch {
    memory: &'static Memory,
    device: usize,
    pub construct: Site,
    pub strays: Vec<Stray>,
    /// Whether accesses to doubtful bytes are stepped through.
    pub is_examined: bool,
    /// The blocks that it has opened, by the start of their data.
    opened: BTreeSet<usize>,
    /// A mistake counts once in each launch, however many threads make it.
    found: HashSet<(Kind, usize)>,
}

impl Launch {
    pub fn new(memory: &'static Memory, device: usize) -> Self {
        let (construct, strays, is_examined, opened, found) = Default::default();
        Self {
            memory,
            device,
            construct,
            strays,
            is_examined,
            opened,
            found,
        }
    }

    /// Looks for writes into the margins that no step has seen.
    pub fn finish(mut self, outcome: Outcome) -> Work {
        let mut work = Work {
            steps: outcome.steps as usize,
            blocks: self.opened.len(),
            bytes: 0,
        };
        for zone in outcome.overwritten {
            if let Some(block) = self.memory.heap(self.device).live(zone.start) {
                block.shadow.note_overwritten(zone);
            }
        }
        for start in std::mem::take(&mut self.opened) {
            let finding = self.memory.heap(self.device).live(start).and_then(|block| {
                work.bytes += block.data().len();
                damage_to(block)
            });
            if let Some(finding) = finding {
                self.tell_once(finding, start, None);
            }
        }
        work
    }

    fn tell(&self, finding: Finding, statement: Option<Statement>) -> bool {
        (finding.at(Role::Construct, self.construct))
            .at(Role::Statement, Site::of_statement(statement))
            .tell()
    }

    fn tell_once(&mut self, finding: Finding, block: usize, statement: Option<Statement>) {
        if self.found.insert((finding.kind, block)) {
            self.tell(finding, statement);
        }
    }

    /// The error of a kernel that cannot go on from a fault at `address`.
    fn stop(
        &self,
        finding: Option<Finding>,
        address: usize,
        statement: Option<Statement>,
    ) -> anyhow::Error {
        let Some(finding) = finding else {
            return anyhow!(
                "the kernel has crashed{}: it cannot use the address {address:#x}",
                at_place(statement)
            );
        };
        let error = anyhow!("{}, and cannot go on", finding.message);
        if self.tell(finding, statement) {
            let _ = EXIT_STATUS.set(libc::EXIT_FAILURE);
        }
        error
    }

    /// The ruling for a fault in the pages of one of the device's live blocks.
    fn open(&mut self, address: usize) -> Option<Ruling> {
        let mut heap = self.memory.heap(self.device);
        let block = heap
            .live(address)
            .filter(|block| block.pages().contains(&address))?;
        let is_first = self.opened.insert(block.data().start);
        // An earlier kernel has done that, in a launch that found the block open.
        let earlier = is_first.then(|| damage_to(block)).flatten();
        let zones = if self.is_examined && is_first {
            block.zones()
        } else {
            Vec::new()
        };
        block.shadow.poison();
        block.was_opened = true;
        let pages = block.pages();
        drop(heap);
        earlier.map(Finding::tell);
        Some(Ruling::Open { pages, zones })
    }

    /// None if the access has nothing to do with mappings.
    fn explain(&self, access: &Access) -> Option<Finding> {
        let (address, deed) = (access.bytes.start, Deed::of_kernel(access));
        let on_device =
            self.memory
                .with_block_near(address, |block, owner| match owner == self.device {
                    true => diagnosis::outside(&deed, block),
                    false => diagnosis::other_device(&deed, block, owner),
                });
        on_device.or_else(|| {
            let heap = self.memory.heap(self.device);
            let lead = self.lead_to(address, &heap);
            let is_on_host = read_own(address, &mut [0]);
            (is_on_host || matches!(lead, Lead::Argument(_)))
                .then(|| diagnosis::unmapped_access(&deed, lead))
        })
    }

    /// The host pointer nearest below the address, among those that the kernel could have read.
    fn lead_to<'a>(&self, address: usize, heap: &'a Heap) -> Lead<'a> {
        let arguments = self
            .strays
            .iter()
            .map(|&stray| (stray.value, Lead::Argument(stray)));
        let members = heap
            .all_live()
            .filter(|block| block.was_opened)
            .flat_map(|holder| {
                let first = holder
                    .data()
                    .start
                    .next_multiple_of(size_of::<usize>())
                    .min(holder.data().end);
                let bytes = self
                    .memory
                    .arena
                    .bytes(&(first..holder.data().end.min(first + SEARCHED_BYTES)));
                let (words, _) = bytes.as_chunks();
                let values = words.iter().map(|&word| usize::from_ne_bytes(word));
                let places = (first.wrapping_sub(holder.base)..).step_by(size_of::<usize>());
                (values
                    .zip(places)
                    .filter(|&(value, _)| value >= LOWEST_ADDRESS))
                .map(move |(value, offset)| {
                    (
                        value,
                        Lead::Member {
                            holder,
                            offset,
                            value,
                        },
                    )
                })
            });
        let distances =
            (arguments.chain(members)).map(|(value, lead)| (address.wrapping_sub(value), lead));
        let nearest = distances
            .filter(|&(distance, _)| distance < LONGEST_REACH)
            .min_by_key(|&(distance, _)| distance);
        nearest.map_or(Lead::Unknown, |(_, lead)| lead)
    }
}

impl Judge for Launch {
    fn fault(&mut self, address: usize, access: Access) -> Result<Ruling> {
        if let Some(ruling) = self.open(address) {
            return Ok(ruling);
        }
        Err(self.stop(self.explain(&access), address, access.statement))
    }

    fn call(&mut self, address: usize, statement: Option<Statement>) -> Result<Ruling> {
        let function = (self.memory.find_declared)(self.device, address);
        function.map(Ruling::Redirect).ok_or_else(|| {
            let finding = read_own(address, &mut [0]).then(diagnosis::host_function);
            self.stop(finding, address, statement)
        })
    }

    fn doubt(&mut self, access: Access, is_overwritten: bool) -> Ruling {
        let verdict = (self.memory.heap(self.device).live(access.bytes.start)).and_then(|block| {
            Some((
                mistake_in(&access, block, is_overwritten)?,
                block.data().start,
            ))
        });
        let Some((finding, block)) = verdict else {
            return Ruling::Innocent;
        };
        self.tell_once(finding, block, access.statement);
        Ruling::Guilty
    }

    fn exit(&mut self, status: i32) -> anyhow::Error {
        let _ = EXIT_STATUS.set(status);
        anyhow!("the kernel has called exit")
    }

    fn crash(&mut self, signal: i32, statement: Option<Statement>) -> anyhow::Error {
        // SAFETY: the C library gives a string for any number.
        let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
        anyhow!("the kernel has crashed{}: {name}", at_place(statement))
    }
}

/// A write into a block's margins, which shows only afterwards.
pub fn damage_to(block: &mut Block) -> Option<Finding> {
    let byte = block.shadow.take_damage()?;
    Some(diagnosis::outside(
        &Deed::new("a kernel writes", byte..byte + 1),
        block,
    ))
}

fn mistake_in(access: &Access, block: &Block, is_overwritten: bool) -> Option<Finding> {
    let (deed, bytes) = (Deed::of_kernel(access), &access.bytes);
    let width = bytes.len().min(WIDEST_SCALAR);
    let ends = [
        bytes.start..bytes.start + width,
        bytes.end - width..bytes.end,
    ];
    if !block.holds(bytes) {
        Some(diagnosis::outside(&deed, block))
    } else if !access.is_bitwise && block.shadow.is_unwritten(bytes) {
        Some(diagnosis::uninitialised_read(&deed, block))
    } else if !is_overwritten && ends.iter().all(|end| block.shadow.is_stale(end)) {
        Some(diagnosis::stale_read(&deed, block))
    } else {
        None
    }
}

fn at_place(statement: Option<Statement>) -> String {
    (Site::of_statement(statement).resolve())
        .map_or_else(String::new, |place| format!(" at {place}"))
}
