//! Just enough of LLVM's bitstream to find a module's triple.

use crate::binary::bytes::Bytes;
use crate::error::{bail, error};
use crate::{Error, Result};

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const MODULE_BLOCK: u64 = 8;
const TRIPLE_RECORD: u64 = 2;
/// Records for globals and functions, which come after the triple.
const LATE_RECORDS: [u64; 2] = [7, 8];
/// Far more than any record before the triple has; some operands take no bits at all.
const MAX_OPERANDS: usize = 1 << 22;

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Array,
    Char6,
    Blob,
}

struct Bits<'a> {
    data: &'a [u8],
    position: u64,
    operands_left: usize,
}

/// The triple of the first module, or nothing if it names none.
pub fn triple(data: &[u8]) -> Result<String> {
    let mut bytes = Bytes::new(data);
    if !data.starts_with(b"BC") {
        let start = bytes.at(bytes.u32(8, "bitcode wrapper offset")?)?;
        bytes = start.take(bytes.u32(12, "bitcode wrapper size")?)?;
    }
    let mut bits = Bits {
        data: bytes.data,
        position: 32,
        operands_left: MAX_OPERANDS,
    };
    loop {
        if bits.fixed(2)? != ENTER_BLOCK {
            return Err(bits.damaged());
        }
        match bits.block_header()? {
            (MODULE_BLOCK, width, _) => return bits.module_triple(width),
            (_, _, end) => bits.position = end,
        }
    }
}

impl Bits<'_> {
    fn damaged(&self) -> Error {
        let offset = self.position / 8;
        error!(InvalidBinary, "bitcode is damaged at offset {offset}")
    }

    fn fixed(&mut self, width: u64) -> Result<u64> {
        if width > 64 {
            return Err(self.damaged());
        }
        (0..width).try_fold(0, |value, bit| {
            let byte = self.data.get((self.position / 8) as usize);
            let byte = byte.ok_or_else(|| self.damaged())?;
            let value = value | u64::from(byte >> (self.position % 8) & 1) << bit;
            self.position += 1;
            Ok(value)
        })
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

    /// A block's kind, the width of its codes, and the bit at which it ends.
    fn block_header(&mut self) -> Result<(u64, u64, u64)> {
        let (kind, width) = (self.variable(8)?, self.variable(4)?);
        self.position = self.position.next_multiple_of(32);
        let end = self.fixed(32)? * 32 + self.position;
        if end > self.data.len() as u64 * 8 {
            let offset = self.position / 8 - 4;
            bail!(
                InvalidBinary,
                "bitcode block length at offset {offset} runs past the end"
            );
        }
        Ok((kind, width, end))
    }

    fn module_triple(&mut self, width: u64) -> Result<String> {
        let mut abbreviations = Vec::new();
        loop {
            let mut record = Vec::new();
            match self.fixed(width)? {
                END_BLOCK => return Ok(String::new()),
                ENTER_BLOCK => self.position = self.block_header()?.2,
                DEFINE_ABBREVIATION => abbreviations.push(self.abbreviation()?),
                PLAIN_RECORD => {
                    let layout = [Operand::Variable(6), Operand::Array, Operand::Variable(6)];
                    self.record(&layout, &mut record)?;
                }
                code => {
                    let layout = abbreviations.get(code as usize - 4);
                    self.record(layout.ok_or_else(|| self.damaged())?, &mut record)?;
                }
            }
            match record.split_first() {
                Some((&TRIPLE_RECORD, letters)) => {
                    return Ok(letters.iter().map(|&code| char::from(code as u8)).collect());
                }
                Some((code, _)) if LATE_RECORDS.contains(code) => return Ok(String::new()),
                _ => {}
            }
        }
    }

    fn abbreviation(&mut self) -> Result<Vec<Operand>> {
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

    fn record(&mut self, layout: &[Operand], values: &mut Vec<u64>) -> Result<()> {
        let mut operands = layout.iter().copied();
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    let element = operands.next().ok_or_else(|| self.damaged())?;
                    for _ in 0..self.variable(6)? {
                        values.push(self.scalar(element)?);
                    }
                }
                Operand::Blob => {
                    let length = self.variable(6)?.min(self.data.len() as u64);
                    let end = self.position.next_multiple_of(32) + length * 8;
                    self.position = end.next_multiple_of(32);
                }
                scalar => values.push(self.scalar(scalar)?),
            }
        }
        Ok(())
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
