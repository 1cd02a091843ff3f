//! Compressed streams, inflated only as far as someone needs them.

use std::fmt::Display;
use std::sync::OnceLock;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::bytes::{Bytes, Field};
use super::limits::MAX_INFLATED_SIZE;
use crate::error::error;
use crate::{Error, Result};

/// No LZ4 block inflates by more than this factor.
const LZ4_MAX_RATIO: usize = 255;
const CHUNK_SIZE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Zlib,
    Zstd,
    /// One raw block, with no frame.
    Lz4,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
        }
    }
}

/// One stream, shared by the images inside it.
#[derive(Debug)]
pub struct Compressed<'a> {
    pub method: Method,
    pub plain_size: usize,
    stream: Bytes<'a>,
    plain: OnceLock<Vec<u8>>,
}

impl<'a> Compressed<'a> {
    pub fn new(method: Method, stream: Bytes<'a>, plain_size: Field) -> Result<Self> {
        if plain_size.value > MAX_INFLATED_SIZE {
            let limit = MAX_INFLATED_SIZE >> 30;
            return Err(plain_size.invalid(format_args!("over the limit of {limit} GiB")));
        }
        let most = match method {
            Method::Lz4 => stream.len().saturating_mul(LZ4_MAX_RATIO),
            Method::Zlib | Method::Zstd => usize::MAX,
        };
        Ok(Self {
            method,
            plain_size: plain_size.within(0, most)?,
            stream,
            plain: OnceLock::new(),
        })
    }

    /// The plain bytes, if someone has asked for them before.
    pub fn inflated(&self) -> Option<&[u8]> {
        self.plain.get().map(Vec::as_slice)
    }

    /// The plain bytes, which are kept.
    pub fn inflate(&self) -> Result<&[u8]> {
        if let Some(plain) = self.inflated() {
            return Ok(plain);
        }
        // Asking for one byte more exposes a stream that is longer than it says.
        let plain = self.prefix(self.plain_size + 1)?;
        Ok(self.plain.get_or_init(|| plain))
    }

    /// At least the first `wanted` plain bytes, or all if there are fewer.
    pub fn prefix(&self, wanted: usize) -> Result<Vec<u8>> {
        let plain = match self.method {
            Method::Zlib => self.zlib_prefix(wanted),
            Method::Zstd => self.zstd_prefix(wanted),
            Method::Lz4 => self.lz4_block(),
        }?;
        let declared = self.plain_size;
        if !(wanted.min(declared)..=declared).contains(&plain.len()) {
            return Err(self.damaged(format_args!("it does not hold the stated {declared} bytes")));
        }
        Ok(plain)
    }

    /// Where the stream ends, for a container that does not say.
    pub fn stream_length(&self) -> Result<usize> {
        match self.method {
            Method::Zlib => self.run_zlib(self.plain_size + 1, |_| Ok(())),
            Method::Zstd => zstd_frame_length(self.stream),
            Method::Lz4 => Ok(self.stream.len()),
        }
    }

    fn zlib_prefix(&self, wanted: usize) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        self.run_zlib(wanted, |chunk| {
            reserve(&mut plain, chunk.len())?;
            plain.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(plain)
    }

    /// Feeds `sink` until the stream ends or `wanted` bytes are out. Returns the input used.
    fn run_zlib(&self, wanted: usize, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<usize> {
        let mut state = InflateState::new_boxed(DataFormat::Zlib);
        let mut chunk = vec![0; CHUNK_SIZE];
        let (mut used, mut made) = (0, 0);
        while made < wanted {
            let input = &self.stream.data[used..];
            let step = inflate(&mut state, input, &mut chunk, MZFlush::None);
            let status = step
                .status
                .map_err(|_| self.damaged("bad or missing data"))?;
            used += step.bytes_consumed;
            made += step.bytes_written;
            sink(&chunk[..step.bytes_written])?;
            match status {
                MZStatus::StreamEnd => break,
                MZStatus::NeedDict => return Err(self.damaged("it needs a dictionary")),
                MZStatus::Ok => {}
            }
        }
        Ok(used)
    }

    fn zstd_prefix(&self, wanted: usize) -> Result<Vec<u8>> {
        // The decoder holds a whole window back until its frame ends. To get at a prefix we end
        // the frame ourselves: an empty last block, and room for a checksum.
        const EARLY_END: &[u8] = &[1, 0, 0, 0, 0, 0, 0];
        let mut input = self.stream.data;
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(MAX_INFLATED_SIZE);
        let damaged = |cause| self.damaged(cause);
        decoder.init(&mut input).map_err(damaged)?;
        if wanted > self.plain_size {
            // The decoder aborts when memory runs out, so first see that there is enough.
            reserve(&mut Vec::new(), self.plain_size.saturating_mul(3))?;
        }
        let whole = decoder
            .decode_blocks(&mut input, BlockDecodingStrategy::UptoBytes(wanted))
            .map_err(damaged)?;
        if !whole {
            decoder
                .decode_blocks(EARLY_END, BlockDecodingStrategy::All)
                .map_err(damaged)?;
        }
        let plain = decoder.collect().unwrap_or_default();
        let stated = decoder.get_checksum_from_data();
        if whole && stated.is_some() && stated != decoder.get_calculated_checksum() {
            return Err(self.damaged("its checksum is wrong"));
        }
        Ok(plain)
    }

    fn lz4_block(&self) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        reserve(&mut plain, self.plain_size)?;
        plain.resize(self.plain_size, 0);
        let size = lz4_flex::block::decompress_into(self.stream.data, &mut plain)
            .map_err(|cause| self.damaged(cause))?;
        plain.truncate(size);
        Ok(plain)
    }

    fn damaged(&self, cause: impl Display) -> Error {
        let (method, offset) = (self.method.name(), self.stream.origin);
        error!(
            InvalidBinary,
            "{method} stream at offset {offset} is damaged: {cause}"
        )
    }
}

fn reserve(buffer: &mut Vec<u8>, more: usize) -> Result<()> {
    buffer
        .try_reserve(more)
        .map_err(|_| error!(OutOfMemory, "no memory to inflate {more} more bytes"))
}

/// Steps from block header to block header, inflating nothing.
fn zstd_frame_length(frame: Bytes) -> Result<usize> {
    const RUN_OF_ONE_BYTE: u64 = 1;
    let descriptor = frame.u16(4, "zstd frame header")?.value as usize & 0xff;
    let single_segment = descriptor >> 5 & 1;
    let dictionary_field = [0, 1, 2, 4][descriptor & 3];
    let size_field = [single_segment, 2, 4, 8][descriptor >> 6];
    let checksum_field = descriptor & 4;
    let mut end = 5 + (1 - single_segment) + dictionary_field + size_field;
    loop {
        // A block header has three bytes, so read one byte early.
        let header = frame.u32(end - 1, "zstd block header")?.value >> 8;
        let is_run = header >> 1 & 3 == RUN_OF_ONE_BYTE;
        end += 3 + if is_run { 1 } else { header as usize >> 3 };
        if header & 1 == 1 {
            end += checksum_field;
            return frame.u16(end - 2, "end of the zstd frame").map(|_| end);
        }
    }
}
