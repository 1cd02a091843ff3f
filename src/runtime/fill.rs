//! Fills.

use super::flags::Flags;
use super::memory::check_range;
use super::stream::Stream;
use crate::Result;
use crate::backend::{Address, Backend, CopySpan, Direction, Pattern, RawStream};
use crate::error::bail;
use crate::profiler::{Kind, Record};

impl Stream {
    /// Queues filling `size` bytes with a pattern of 1, 2, 4 or 8 bytes, to which `to` is aligned.
    ///
    /// # Safety
    ///
    /// The bytes are the device's, and stay valid until it is over.
    pub unsafe fn fill(self, to: Address, pattern: &[u8], size: usize) -> Result<()> {
        self.pin()?;
        let (width, word) = (pattern.len(), |bytes| {
            Pattern::U32(u32::from_ne_bytes(bytes))
        });
        let (first, second) = match *pattern {
            [a] => (Pattern::U8(a), None),
            [a, b] => (Pattern::U16(u16::from_ne_bytes([a, b])), None),
            [a, b, c, d] => (word([a, b, c, d]), None),
            [a, b, c, d, e, f, g, h] => (
                word([a, b, c, d]),
                ([a, b, c, d] != [e, f, g, h]).then(|| word([e, f, g, h])),
            ),
            _ => bail!(
                InvalidArgument,
                "a pattern has 1, 2, 4 or 8 bytes, not {width}"
            ),
        };
        let describe = |record: &mut Record| (record.address, record.size) = (to, size as u64);
        let flags = second.map_or(Flags::NONE, |_| Flags::COMPOUND);
        self.enter(|stream| match size {
            0 => stream.context.driver.check(),
            _ => stream.submit(Kind::Fill, flags, describe, |backend, raw| {
                check_range("destination", to, size)?;
                if !(to | size).is_multiple_of(width) {
                    bail!(
                        InvalidArgument,
                        "a fill's address and size must be multiples of {width}"
                    );
                }
                // SAFETY: the stream is pinned, and the address is the caller's word.
                unsafe {
                    match second {
                        None => backend.fill(raw, to, first, size / first.size()),
                        Some(second) => fill_by_doubling(backend, raw, to, [first, second], size),
                    }
                }
            }),
        })
    }
}

/// No driver has patterns of 8 bytes. So one is written, and copies double what is there.
unsafe fn fill_by_doubling(
    backend: &dyn Backend,
    stream: RawStream,
    start: Address,
    [first, second]: [Pattern; 2],
    size: usize,
) -> Result<()> {
    let mut filled = 8;
    // SAFETY: all of it is within the `size` bytes at `start`, which are at least 8.
    unsafe {
        backend.fill(stream, start, first, 1)?;
        backend.fill(stream, start + 4, second, 1)?;
        while filled < size {
            let (to, from, size) = (start + filled, start, filled.min(size - filled));
            backend.copy(stream, CopySpan { to, from, size }, Direction::OnDevice)?;
            filled += size;
        }
    }
    Ok(())
}
