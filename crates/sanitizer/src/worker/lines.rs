//! Finding an instruction's line in a file's debug information.

use std::path::Path;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};
use offload_support::loaded::Elf;

/// Prints `FILE:LINE`, or nothing if the file does not say.
pub fn print(file: &Path, offset: u64) {
    if let Some((file, line)) = std::fs::read(file)
        .ok()
        .and_then(|bytes| line_of(&bytes, offset))
    {
        println!("{file}:{line}");
    }
}

fn line_of(bytes: &[u8], offset: u64) -> Option<(String, u32)> {
    /// An optimiser gives some instructions no line. The instructions before them are the best guess.
    const FURTHEST_GUESS: u64 = 64;
    let elf = Elf::parse(bytes).ok()?;
    let section = |id: SectionId| {
        let data = elf
            .section_by_name(id.name())
            .map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    };
    let context = Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    (offset.saturating_sub(FURTHEST_GUESS)..=offset)
        .rev()
        .find_map(|offset| {
            let location = context.find_location(offset).ok()??;
            let file = Path::new(location.file?);
            let file = std::env::current_dir()
                .ok()
                .and_then(|here| file.strip_prefix(here).ok())
                .unwrap_or(file);
            Some((file.display().to_string(), location.line?))
        })
}
