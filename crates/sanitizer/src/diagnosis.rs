//! The words of each finding.

use crate::block::{Block, Purpose};
use crate::context::Stray;
use crate::finding::{Finding, Kind, Role};
use crate::protocol::{Access, Addresses};

/// Who touches which bytes, and how.
pub struct Deed {
    /// Such as "a kernel reads".
    words: &'static str,
    bytes: Addresses,
    /// The bytes are one value, so their size is that of an element.
    is_scalar: bool,
}

impl Deed {
    pub fn of_kernel(access: &Access) -> Self {
        let words = if access.writes && !access.reads {
            "a kernel writes"
        } else {
            "a kernel reads"
        };
        Self {
            words,
            bytes: access.bytes.clone(),
            is_scalar: access.is_exact && access.bytes.len() <= 8,
        }
    }

    pub fn new(words: &'static str, bytes: Addresses) -> Self {
        Self {
            words,
            bytes,
            is_scalar: false,
        }
    }

    /// Such as "a kernel reads element 3 (bytes 24 to 31)", counted from `base`.
    fn relative_to(&self, base: usize) -> String {
        let (first, size) = (
            self.bytes.start.wrapping_sub(base) as isize,
            self.bytes.len() as isize,
        );
        let bytes = match size {
            1 => format!("byte {first}"),
            _ => format!("bytes {first} to {}", first + size - 1),
        };
        match self.is_scalar && first % size == 0 {
            true => format!("{} element {} ({bytes})", self.words, first / size),
            false => format!("{} {bytes}", self.words),
        }
    }

    fn on(&self, block: &Block) -> String {
        format!("{} of {}", self.relative_to(block.base), name_of(block))
    }
}

/// How a kernel came by an address on the host.
pub enum Lead<'a> {
    Argument(Stray),
    /// A pointer with this value lies so many bytes into the block's variable.
    Member {
        holder: &'a Block,
        offset: usize,
        value: usize,
    },
    Unknown,
}

pub fn unmapped_access(deed: &Deed, lead: Lead) -> Finding {
    let kind = Kind::UnmappedAccess;
    match lead {
        Lead::Argument(Stray { source, value }) => {
            let name = source.variable.unwrap_or("a pointer");
            let message = format!("{} of the host's memory through {name}, whose data is not mapped", deed.relative_to(value));
            let section = source.variable.map_or("pointer", stem);
            let advice = format!("Add map(tofrom: {section}[0:COUNT]) to the construct, or map the data before it.");
            Finding { variable: source.variable, ..plain(kind, message, advice) }
        }
        Lead::Member { holder, offset, value } => {
            let (deed, name) = (deed.relative_to(value), name_of(holder));
            let message = format!("{deed} of the host's memory through the pointer at byte {offset} of {name}");
            let advice = format!("Map what the pointer leads to together with the pointer, as in map(tofrom: {}.MEMBER[0:COUNT]).", stem_of(holder));
            about(holder, kind, message, advice)
        }
        Lead::Unknown => plain(
            kind,
            format!("{} the host's memory at {:#x}", deed.words, deed.bytes.start),
            "Map the data, and attach any pointer to it, a global one too, with map(to: POINTER[0:COUNT]).".into(),
        ),
    }
}

pub fn host_function() -> Finding {
    let advice =
        "Put the function in `declare target indirect`, or take its address in the region.";
    plain(
        Kind::UnmappedAccess,
        "a kernel calls one of the host's functions through a pointer".into(),
        advice.into(),
    )
}

pub fn other_device(deed: &Deed, block: &Block, owner: usize) -> Finding {
    let message = format!(
        "{}, which is on another device, number {owner}",
        deed.on(block)
    );
    let advice =
        format!("Add device({owner}) to the construct, or copy the data with omp_target_memcpy.");
    about(block, Kind::UnmappedAccess, message, advice)
}

/// For bytes that lie in the block's slot, but not in its live data.
pub fn outside(deed: &Deed, block: &Block) -> Finding {
    if block.has_ended {
        let advice = match block.purpose {
            Purpose::Allocation => "Call omp_target_free only after the last use.",
            Purpose::Mapping => {
                "Keep the data mapped until its last use, or map it again through the pointer that is used."
            }
            Purpose::Private => {
                "Map the variable in an enclosing `target data`, since a private copy ends with its region."
            }
        };
        let finding = about(
            block,
            Kind::UseAfterFree,
            format!("{}, whose storage has ended", deed.on(block)),
            advice.into(),
        );
        return finding.at(Role::Ended, block.released);
    }
    let [first, last] = [block.data().start, block.data().end - 1]
        .map(|byte| byte.wrapping_sub(block.base) as isize);
    let message = format!(
        "{}, but only bytes {first} to {last} are on the device",
        deed.on(block)
    );
    let advice = match block.purpose {
        Purpose::Allocation => "Ask omp_target_alloc for more, or keep within the block.".into(),
        _ => format!(
            "Widen the section of {} in its map clause, or keep within it.",
            stem_of(block)
        ),
    };
    about(block, Kind::OutOfBounds, message, advice)
}

pub fn uninitialised_read(deed: &Deed, block: &Block) -> Finding {
    let advice = match block.purpose {
        Purpose::Mapping => format!(
            "Map {0} with `to` or `tofrom`, or add `target update to({0})` before the construct.",
            clause_of(block)
        ),
        _ => "Fill the block first, with omp_target_memcpy or a kernel.".into(),
    };
    about(
        block,
        Kind::UninitialisedRead,
        format!("{}, which nothing has written", deed.on(block)),
        advice,
    )
}

pub fn device_pointer_on_host(deed: &Deed, block: &Block) -> Finding {
    let advice =
        "Copy the data with `target update from` or omp_target_memcpy, and use the host's copy.";
    about(
        block,
        Kind::DevicePointerOnHost,
        format!("{} through its device address", deed.on(block)),
        advice.into(),
    )
}

pub fn stale_read(deed: &Deed, block: &Block) -> Finding {
    let message = format!(
        "{}, which the host has changed since the last copy",
        deed.on(block)
    );
    let advice = format!(
        "Add `target update to({})` before the construct, or `always` to its map clause.",
        clause_of(block)
    );
    about(block, Kind::StaleRead, message, advice)
}

pub fn lost_result(byte: usize, block: &Block) -> Finding {
    let deed = Deed::new("the host reads", byte..byte + 1);
    let message = format!(
        "{}, but what a kernel wrote there never came back",
        deed.on(block)
    );
    let advice = format!(
        "Map {0} with `from` or `tofrom` where its mapping ends, or add `target update from({0})` before that.",
        clause_of(block)
    );
    about(block, Kind::LostResult, message, advice).at(Role::Ended, block.released)
}

pub fn never_unmapped(block: &Block) -> Finding {
    let message = format!("{} is still mapped at exit", name_of(block));
    let advice = format!(
        "Add `target exit data map(release: {})` after its last use.",
        clause_of(block)
    );
    about(block, Kind::NeverUnmapped, message, advice)
}

fn plain(kind: Kind, message: String, advice: String) -> Finding {
    Finding {
        kind,
        variable: None,
        message,
        advice,
        sites: Vec::new(),
        count: 1,
    }
}

fn about(block: &Block, kind: Kind, message: String, advice: String) -> Finding {
    let role = if block.purpose == Purpose::Allocation {
        Role::Allocated
    } else {
        Role::Mapped
    };
    let sites = [(role, block.made)]
        .into_iter()
        .chain(block.last_copy)
        .collect();
    Finding {
        variable: block.variable,
        sites,
        ..plain(kind, message, advice)
    }
}

fn name_of(block: &Block) -> String {
    let noun = if block.purpose == Purpose::Allocation {
        "block"
    } else {
        "mapping"
    };
    (block.variable).map_or_else(
        || format!("a {noun} of {} bytes", block.data().len()),
        String::from,
    )
}

fn clause_of(block: &Block) -> &'static str {
    block.variable.unwrap_or("DATA")
}

fn stem_of(block: &Block) -> &'static str {
    stem(clause_of(block))
}

/// A list item without its last section.
fn stem(item: &str) -> &str {
    let section = item
        .rfind('[')
        .filter(|&start| item.ends_with(']') && item[start..].contains(':'));
    section.map_or(item, |start| &item[..start])
}
