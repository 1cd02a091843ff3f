//! What we need from LLVM bitcode: its triple, and the constants that it puts in named sections.

use rustc_hash::FxHashMap;

use super::bitstream::{Abbreviation, Bits, Block, Item};
use crate::Result;
use crate::binary::bytes::Bytes;
use crate::error::bail;

const BLOCK_INFO_BLOCK: u64 = 0;
const MODULE_BLOCK: u64 = 8;
const CONSTANTS_BLOCK: u64 = 11;

// Records of a module.
const TRIPLE: u64 = 2;
const SECTION_NAME: u64 = 5;
const VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;
const OLD_ALIAS: u64 = 9;
const ALIAS: u64 = 14;
const INDIRECT_FUNCTION: u64 = 15;

// Records of a block of constants.
const SET_TYPE: u64 = 1;
const ZEROS: u64 = 2;
const STRING: u64 = 8;
const STRING_LESS_ITS_NUL: u64 = 9;

fn open(data: &[u8]) -> Result<Bits<'_>> {
    let mut bytes = Bytes::new(data);
    if !data.starts_with(b"BC") {
        let start = bytes.at(bytes.u32(8, "bitcode wrapper offset")?)?;
        bytes = start.take(bytes.u32(12, "bitcode wrapper size")?)?;
    }
    Ok(Bits::new(bytes.data))
}

fn next_module(bits: &mut Bits) -> Result<Option<Block>> {
    while let Some(block) = bits.next_outer_block()? {
        if block.kind == MODULE_BLOCK {
            return Ok(Some(block));
        }
        bits.leave(&block)?;
    }
    Ok(None)
}

/// The triple of the first module, or nothing if it names none.
pub fn triple(data: &[u8]) -> Result<String> {
    let mut bits = open(data)?;
    let mut module = next_module(&mut bits)?.ok_or_else(|| bits.damaged())?;
    while let Some(record) = bits.next_record_in(&mut module)? {
        match record.code {
            TRIPLE => return Ok(record.bytes.into_iter().map(char::from).collect()),
            VARIABLE | FUNCTION => break,
            _ => {}
        }
    }
    Ok(String::new())
}

/// The name of a section, and the bytes of one variable in it.
pub type SectionContents = (&'static [u8], Vec<u8>);

/// The variables that lie in any of the `wanted` sections.
pub fn section_contents(data: &[u8], wanted: &[&'static [u8]]) -> Result<Vec<SectionContents>> {
    let (mut bits, mut found) = (open(data)?, Vec::new());
    while let Some(mut block) = next_module(&mut bits)? {
        Module::default().read(&mut bits, &mut block, wanted, &mut found)?;
        bits.leave(&block)?;
    }
    Ok(found)
}

#[derive(Default)]
struct Module {
    /// Each section's name, if it is wanted.
    sections: Vec<Option<&'static [u8]>>,
    /// Globals and constants are numbered together, in order.
    value_count: u64,
    /// The section of each wanted variable, by the number of its initial value.
    initialisers: FxHashMap<u64, &'static [u8]>,
    constant_abbreviations: Vec<Abbreviation>,
}

impl Module {
    /// Reads as far as the constants, which follow all globals.
    fn read(
        mut self,
        bits: &mut Bits,
        block: &mut Block,
        wanted: &[&'static [u8]],
        found: &mut Vec<SectionContents>,
    ) -> Result<()> {
        while let Some(item) = bits.next_in(block)? {
            match item {
                Item::Block(inner) if inner.kind == CONSTANTS_BLOCK => {
                    return self.read_constants(bits, inner, found);
                }
                Item::Block(mut inner) => {
                    if inner.kind == BLOCK_INFO_BLOCK {
                        self.read_block_info(bits, &mut inner)?;
                    }
                    bits.leave(&inner)?;
                }
                Item::Record(record) => match record.code {
                    SECTION_NAME => {
                        let name = wanted.iter().find(|name| **name == record.bytes);
                        self.sections.push(name.copied());
                    }
                    VARIABLE => self.add_variable(&record.numbers),
                    FUNCTION | OLD_ALIAS | ALIAS | INDIRECT_FUNCTION => self.value_count += 1,
                    _ => {}
                },
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, operands: &[u64]) {
        self.value_count += 1;
        // Both count from 1, and 0 is none.
        if let [_, _, _, _, initialiser @ (1..), _, _, section @ (1..)] = *operands
            && let Some(&Some(name)) = self.sections.get(section as usize - 1)
        {
            self.initialisers.insert(initialiser - 1, name);
        }
    }

    /// This block defines abbreviations for others. A record names the block for those that follow.
    fn read_block_info(&mut self, bits: &mut Bits, block: &mut Block) -> Result<()> {
        const SET_BLOCK: u64 = 1;
        let mut is_for_constants = false;
        loop {
            let record = bits.next_record_in(block)?;
            let defined = block.abbreviations.drain(..);
            (self.constant_abbreviations).extend(defined.filter(|_| is_for_constants));
            match record {
                Some(record) if record.code == SET_BLOCK => {
                    is_for_constants = record.numbers == [CONSTANTS_BLOCK];
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    fn read_constants(
        mut self,
        bits: &mut Bits,
        mut block: Block,
        found: &mut Vec<SectionContents>,
    ) -> Result<()> {
        block.abbreviations = self.constant_abbreviations;
        while !self.initialisers.is_empty() {
            let mut record = (bits.next_record_in(&mut block)?).ok_or_else(|| bits.damaged())?;
            if record.code == SET_TYPE {
                continue;
            }
            if let Some(section) = self.initialisers.remove(&self.value_count) {
                match record.code {
                    STRING | ZEROS => {}
                    STRING_LESS_ITS_NUL => record.bytes.push(0),
                    _ => bail!(
                        Unsupported,
                        "section {} of the bitcode holds a constant that is no array of bytes",
                        section.escape_ascii()
                    ),
                }
                found.push((section, record.bytes));
            }
            self.value_count += 1;
        }
        Ok(())
    }
}
