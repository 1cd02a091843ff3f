//! Compressed streams, inflated only as far as someone needs them.

use std::fmt::Display;
use std::sync::OnceLock;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};

use super::bytes::{Bytes, Field};
use super::limits::MAX_INFLATED_SIZE;
use crate::error::error;
use crate::{Error, Result};

/// No LZ4 block inflates by more than this factor.
const LZ4_MAX_RATIO: usize = 255;
const CHUNK_SIZE: usize = 32 << 10;
pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
pub const ZSTD_MAX_BLOCK_SIZE: usize = 128 << 10;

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

    /// A zstd frame with no container around it. `None` if it does not state its plain size.
    pub fn zstd_frame(frame: Bytes<'a>) -> Result<Option<Self>> {
        let Ok(Some(size)) = zstd_safe::get_frame_content_size(frame.data) else {
            return Ok(None);
        };
        let size = Field::new(size, "plain size of the zstd frame", frame.origin);
        Self::new(Method::Zstd, frame, size).map(Some)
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
        let mut plain = Vec::new();
        self.inflate_into(&mut plain)?;
        Ok(self.plain.get_or_init(|| plain))
    }

    /// Puts the plain bytes in `plain`, in the place of what it held.
    pub fn inflate_into(&self, plain: &mut Vec<u8>) -> Result<()> {
        // Asking for one byte more exposes a stream that is longer than it says.
        self.prefix_into(self.plain_size + 1, plain)
    }

    /// At least the first `wanted` plain bytes, or all if there are fewer.
    pub fn prefix(&self, wanted: usize) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        self.prefix_into(wanted, &mut plain).map(|()| plain)
    }

    fn prefix_into(&self, wanted: usize, plain: &mut Vec<u8>) -> Result<()> {
        plain.clear();
        match self.method {
            Method::Zlib => self.zlib_prefix(wanted, plain),
            Method::Zstd => self.zstd_prefix(wanted, plain),
            Method::Lz4 => self.lz4_block(plain),
        }?;
        let declared = self.plain_size;
        if !(wanted.min(declared)..=declared).contains(&plain.len()) {
            return Err(self.damaged(format_args!("it does not hold the stated {declared} bytes")));
        }
        Ok(())
    }

    /// Where the stream ends, for a container that does not say.
    pub fn stream_length(&self) -> Result<usize> {
        match self.method {
            Method::Zlib => self.run_zlib(self.plain_size + 1, |_| Ok(())),
            Method::Zstd => zstd_frame_length(self.stream),
            Method::Lz4 => Ok(self.stream.len()),
        }
    }

    fn zlib_prefix(&self, wanted: usize, plain: &mut Vec<u8>) -> Result<()> {
        let used = self.run_zlib(wanted, |chunk| {
            reserve(plain, chunk.len())?;
            plain.extend_from_slice(chunk);
            Ok(())
        });
        used.map(drop)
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

    fn zstd_prefix(&self, wanted: usize, plain: &mut Vec<u8>) -> Result<()> {
        const MAX_WINDOW_LOG: u32 = 31;
        let damaged = |code| self.damaged(zstd_safe::get_error_name(code).to_lowercase());
        let no_memory = || error!(OutOfMemory, "no memory for a zstd decoder");
        let mut decoder = DCtx::try_create().ok_or_else(no_memory)?;
        (decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))).map_err(damaged)?;
        // Given room for the whole frame, the decoder writes straight into it.
        reserve(plain, wanted.min(self.plain_size + 1))?;
        let room = plain.capacity();
        let (mut input, mut output) =
            (InBuffer::around(self.stream.data), OutBuffer::around(plain));
        let still_needed = decoder.decompress_stream(&mut output, &mut input);
        if still_needed.map_err(damaged)? != 0 && output.pos() < room {
            return Err(self.damaged("it is cut short"));
        }
        Ok(())
    }

    fn lz4_block(&self, plain: &mut Vec<u8>) -> Result<()> {
        reserve(plain, self.plain_size)?;
        plain.resize(self.plain_size, 0);
        let size = lz4_flex::block::decompress_into(self.stream.data, plain)
            .map_err(|cause| self.damaged(cause))?;
        plain.truncate(size);
        Ok(())
    }

    fn damaged(&self, cause: impl Display) -> Error {
        let (method, offset) = (self.method.name(), self.stream.origin);
        error!(
            InvalidBinary,
            "{method} stream at offset {offset} is damaged: {cause}"
        )
    }
}

pub fn reserve(buffer: &mut Vec<u8>, more: usize) -> Result<()> {
    buffer
        .try_reserve(more)
        .map_err(|_| error!(OutOfMemory, "no memory to inflate {more} more bytes"))
}

/// Steps from block header to block header, inflating nothing.
pub fn zstd_frame_length(frame: Bytes) -> Result<usize> {
    zstd_safe::find_frame_compressed_size(frame.data).map_err(|code| {
        let (offset, cause) = (frame.origin, zstd_safe::get_error_name(code).to_lowercase());
        error!(
            InvalidBinary,
            "zstd stream at offset {offset} is damaged: {cause}"
        )
    })
}
