//! LLVM's bitstream: nested blocks of records, which abbreviations pack.

use crate::error::{bail, error};
use crate::{Error, Result};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;
/// Some operands take no bits at all, so their number is bounded by more than the file's size.
const SPARE_OPERANDS: usize = 1 << 22;
const KEPT_NUMBERS: usize = 8;

#[derive(Clone, Copy)]
pub enum Operand {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Array,
    Char6,
    Blob,
}

pub type Abbreviation = Vec<Operand>;

pub struct Block {
    pub kind: u64,
    pub abbreviations: Vec<Abbreviation>,
    code_width: u64,
    /// The bit at which it ends.
    end: u64,
}

#[derive(Default)]
pub struct Record {
    pub code: u64,
    /// The first few operands.
    pub numbers: Vec<u64>,
    /// All operands, each cut to a byte.
    pub bytes: Vec<u8>,
}

pub enum Item {
    Block(Block),
    Record(Record),
}

pub struct Bits<'a> {
    data: &'a [u8],
    position: u64,
    operands_left: usize,
}

impl<'a> Bits<'a> {
    /// Starts after the magic number.
    pub fn new(data: &'a [u8]) -> Self {
        Self {
            data,
            position: 32,
            operands_left: data.len().saturating_mul(8).saturating_add(SPARE_OPERANDS),
        }
    }

    pub fn damaged(&self) -> Error {
        let offset = self.position / 8;
        error!(InvalidBinary, "bitcode is damaged at offset {offset}")
    }

    /// The next block that is in no other. Files may end in padding.
    pub fn next_outer_block(&mut self) -> Result<Option<Block>> {
        const BLOCK_HEADER_BITS: u64 = 64;
        let has_room = self.position + BLOCK_HEADER_BITS <= self.data.len() as u64 * 8;
        if has_room && self.fixed(2)? == ENTER_BLOCK {
            return self.block().map(Some);
        }
        Ok(None)
    }

    /// The next item of `block`. A block that is returned must be left with [`Self::leave`].
    pub fn next_in(&mut self, block: &mut Block) -> Result<Option<Item>> {
        const PLAIN: [Operand; 3] = [Operand::Variable(6), Operand::Array, Operand::Variable(6)];
        loop {
            let layout = match self.fixed(block.code_width)? {
                END_BLOCK => return Ok(None),
                ENTER_BLOCK => return Ok(Some(Item::Block(self.block()?))),
                DEFINE_ABBREVIATION => {
                    block.abbreviations.push(self.abbreviation()?);
                    continue;
                }
                PLAIN_RECORD => &PLAIN[..],
                code => (block
                    .abbreviations
                    .get((code - FIRST_ABBREVIATION) as usize))
                .ok_or_else(|| self.damaged())?,
            };
            return Ok(Some(Item::Record(self.record(layout)?)));
        }
    }

    /// The next record of `block`, passing over any blocks in it.
    pub fn next_record_in(&mut self, block: &mut Block) -> Result<Option<Record>> {
        loop {
            match self.next_in(block)? {
                Some(Item::Block(inner)) => self.leave(&inner)?,
                Some(Item::Record(record)) => return Ok(Some(record)),
                None => return Ok(None),
            }
        }
    }

    /// Goes to the end of `block`, however much of it has been read.
    pub fn leave(&mut self, block: &Block) -> Result<()> {
        if self.position > block.end {
            return Err(self.damaged());
        }
        self.position = block.end;
        Ok(())
    }

    fn fixed(&mut self, width: u64) -> Result<u64> {
        const MAX_WIDTH: u64 = 32;
        if width > MAX_WIDTH || self.position + width > self.data.len() as u64 * 8 {
            return Err(self.damaged());
        }
        let rest = &self.data[(self.position / 8) as usize..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let value = word >> (self.position % 8) & !(u64::MAX << width);
        self.position += width;
        Ok(value)
    }

    /// Chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: u64) -> Result<u64> {
        if width == 0 {
            return Ok(0);
        }
        let mut value = 0;
        for shift in (0..64).step_by((width as usize - 1).max(1)) {
            let chunk = self.fixed(width)?;
            let more = 1 << (width - 1);
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
        }
        Err(self.damaged())
    }

    fn block(&mut self) -> Result<Block> {
        let (kind, code_width) = (self.variable(8)?, self.variable(4)?);
        self.position = self.position.next_multiple_of(32);
        let end = self.fixed(32)? * 32 + self.position;
        if end > self.data.len() as u64 * 8 {
            let offset = self.position / 8 - 4;
            bail!(
                InvalidBinary,
                "bitcode block length at offset {offset} runs past the end"
            );
        }
        Ok(Block {
            kind,
            abbreviations: Vec::new(),
            code_width,
            end,
        })
    }

    fn abbreviation(&mut self) -> Result<Abbreviation> {
        let operands = (0..self.variable(5)?).map(|_| {
            self.count_operand()?;
            if self.fixed(1)? == 1 {
                return Ok(Operand::Literal(self.variable(8)?));
            }
            Ok(match self.fixed(3)? {
                1 => Operand::Fixed(self.variable(5)?),
                2 => Operand::Variable(self.variable(5)?),
                3 => Operand::Array,
                4 => Operand::Char6,
                5 => Operand::Blob,
                _ => return Err(self.damaged()),
            })
        });
        operands.collect()
    }

    fn record(&mut self, layout: &[Operand]) -> Result<Record> {
        let mut operands = layout.iter().copied();
        let code = operands.next().ok_or_else(|| self.damaged())?;
        let mut record = Record {
            code: self.scalar(code)?,
            ..Record::default()
        };
        let mut push = |value: u64| {
            if record.numbers.len() < KEPT_NUMBERS {
                record.numbers.push(value);
            }
            record.bytes.push(value as u8);
        };
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    self.count_operand()?;
                    let element = operands.next().ok_or_else(|| self.damaged())?;
                    for _ in 0..self.variable(6)? {
                        push(self.scalar(element)?);
                    }
                }
                Operand::Blob => {
                    let length = self.variable(6)?.min(self.data.len() as u64);
                    let end = self.position.next_multiple_of(32) + length * 8;
                    self.position = end.next_multiple_of(32);
                }
                scalar => push(self.scalar(scalar)?),
            }
        }
        Ok(record)
    }

    fn scalar(&mut self, operand: Operand) -> Result<u64> {
        const CHAR6: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        self.count_operand()?;
        match operand {
            Operand::Literal(value) => Ok(value),
            Operand::Fixed(width) => self.fixed(width),
            Operand::Variable(width) => self.variable(width),
            Operand::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
            Operand::Array | Operand::Blob => Err(self.damaged()),
        }
    }

    fn count_operand(&mut self) -> Result<()> {
        self.operands_left = (self.operands_left.checked_sub(1)).ok_or_else(|| self.damaged())?;
        Ok(())
    }
}
