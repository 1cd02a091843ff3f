//! The host's half of each call. One that is not served still takes all its turns, and fails.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use anyhow::anyhow;
use offload_support::sync::Mutex;

use super::heap::Heap;
use super::ports::Port;
use super::printf::Format;
use crate::diagnostics::{exit_at_once, say, terminate};
use crate::dialect::Rpc;

/// `EOF`, and the failure of most other calls.
const FAILURE: u64 = u64::MAX;

pub struct Calls {
    device: i32,
    rpc: Rpc,
    heap: Mutex<Heap>,
    is_ending_process: AtomicBool,
    /// A bit for each call whose refusal has been told.
    told: AtomicU32,
}

/// The streams that a kernel can write to.
#[derive(Clone, Copy)]
enum Stream {
    Output,
    Error,
}

impl Stream {
    fn file(self) -> *mut libc::FILE {
        unsafe extern "C" {
            static mut stdout: *mut libc::FILE;
            static mut stderr: *mut libc::FILE;
        }
        // SAFETY: libc sets both before the program starts.
        unsafe {
            match self {
                Self::Output => stdout,
                Self::Error => stderr,
            }
        }
    }

    /// The device tags its own streams in the low bits, and a region may have been given the host's.
    fn of_handle(handle: u64) -> Option<Self> {
        let is_it =
            |&(stream, tag): &(Self, u64)| handle & 3 == tag || handle == stream.file() as u64;
        [(Self::Output, 2), (Self::Error, 3)]
            .into_iter()
            .find(is_it)
            .map(|(stream, _)| stream)
    }

    /// One call of libc's, so that the bytes stay together and in order with the host's output.
    fn write(self, bytes: &[u8]) -> u64 {
        // SAFETY: the stream is libc's, and the bytes can be read.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.file()) as u64 }
    }

    fn flush(self) -> u64 {
        // SAFETY: the stream is libc's.
        unsafe { libc::fflush(self.file()) as u64 }
    }
}

/// The turns of a call that is refused.
#[derive(Clone, Copy)]
enum Turn {
    Words,
    Bytes,
    /// 0 is also an empty string of bytes.
    Answer(u64),
}

impl Calls {
    pub fn new(device: i32, rpc: Rpc, heap: Range<usize>) -> Self {
        let (is_ending_process, told) = Default::default();
        Self {
            device,
            rpc,
            heap: Mutex::new(Heap::new(heap)),
            is_ending_process,
            told,
        }
    }

    pub fn is_ending_process(&self) -> bool {
        self.is_ending_process.load(SeqCst)
    }

    /// None if the server was closed in the middle of the call.
    pub fn answer(&self, mut port: Port) -> Option<()> {
        use Turn::{Answer, Bytes, Words};
        let (number, port) = (self.rpc.call_number(port.opcode), &mut port);
        let (name, turns): (_, &[Turn]) = match number {
            Some(0) => return port.receive().map(drop),
            Some(1) => exit_at_once(self.last_word(port)? as i32),
            Some(place @ 2..=4) => return write(port, place - 2, b""),
            Some(5) => return write(port, 0, b"\n"),
            Some(10) => return self.allocate(port),
            Some(11) => return self.release(port),
            Some(13) => {
                self.last_word(port)?;
                terminate(anyhow!("a kernel on device {} called abort", self.device))
            }
            Some(19) => return flush(port),
            Some(place @ 21..=26) => return printf(port, (place - 21) % 3, place >= 24),
            Some(6) => ("fread or fgetc", &[Words, Answer(0), Answer(0)]),
            Some(7) => ("fgets", &[Words, Answer(0)]),
            Some(8) => ("fopen", &[Bytes, Words, Answer(0)]),
            Some(9) => ("fclose", &[Words, Answer(FAILURE)]),
            Some(12) => ("a function of the host", &[Bytes, Words, Answer(FAILURE)]),
            Some(14) => ("feof", &[Words, Answer(1)]),
            Some(15) => ("ferror", &[Words, Answer(1)]),
            Some(16) => ("clearerr", &[Words, Answer(0)]),
            Some(17 | 18) => ("fseek or ftell", &[Words, Answer(FAILURE)]),
            Some(20) => ("ungetc", &[Words, Answer(FAILURE)]),
            Some(27) => ("remove", &[Bytes, Answer(FAILURE)]),
            Some(28) => ("rename", &[Bytes, Bytes, Answer(FAILURE)]),
            Some(29) => ("system", &[Bytes, Answer(FAILURE)]),
            // Its turns are not known, so no answer could end it.
            _ => {
                self.is_ending_process.store(true, SeqCst);
                terminate(anyhow!(
                    "a kernel on device {} made the remote call {:#x}, which is not of the GPU libc of LLVM 19 to 22",
                    self.device,
                    port.opcode
                ))
            }
        };
        let bit = 1 << number?;
        if self.told.fetch_or(bit, Relaxed) & bit == 0 {
            say(format_args!(
                "a kernel on device {} called {name}, which this runtime does not serve",
                self.device
            ));
        }
        turns.iter().try_for_each(|turn| match *turn {
            Words => port.receive().map(drop),
            Bytes => port.receive_bytes().map(drop),
            Answer(word) => port.send_to_all(word),
        })
    }

    /// The turns of `exit` and `abort`. The first answer lets the kernel end.
    fn last_word(&self, port: &mut Port) -> Option<u64> {
        self.is_ending_process.store(true, SeqCst);
        let mut last_words = || {
            port.receive()?;
            port.send_to_all(0)?;
            port.receive()
        };
        let word = last_words().and_then(|words| Some(words.first()?[0]));
        self.is_ending_process.store(word.is_some(), SeqCst);
        word
    }

    fn allocate(&self, port: &mut Port) -> Option<()> {
        let allocate = |words: &[u64; 8]| {
            [
                self.heap.lock().allocate(words[0] as usize).unwrap_or(0) as u64,
                0,
            ]
        };
        let blocks = Vec::from_iter(port.receive()?.iter().map(allocate));
        port.send(blocks)
    }

    fn release(&self, port: &mut Port) -> Option<()> {
        for words in port.receive()? {
            self.heap.lock().release(words[0] as usize);
        }
        Some(())
    }
}

/// Calls that write come in threes: to stdout, to stderr, and to a stream that each lane names.
fn streams(port: &mut Port, place: u32) -> Option<Vec<Option<Stream>>> {
    Some(match place {
        0 => vec![Some(Stream::Output); port.lane_count()],
        1 => vec![Some(Stream::Error); port.lane_count()],
        _ => Vec::from_iter(
            port.receive()?
                .iter()
                .map(|words| Stream::of_handle(words[0])),
        ),
    })
}

fn write(port: &mut Port, place: u32, ending: &[u8]) -> Option<()> {
    let lanes = streams(port, place)?.into_iter().zip(port.receive_bytes()?);
    port.send(lanes.map(|(stream, bytes)| {
        [
            stream.map_or(0, |to| to.write(&[&bytes, ending].concat())),
            0,
        ]
    }))
}

fn flush(port: &mut Port) -> Option<()> {
    let flush = |words: [u64; 8]| match words[0] {
        0 => Stream::Output.flush() | Stream::Error.flush(),
        handle => Stream::of_handle(handle).map_or(FAILURE, Stream::flush),
    };
    let lanes = port.receive()?;
    port.send(lanes.into_iter().map(|words| [flush(words), 0]))
}

/// The host says how many bytes of arguments the format takes, and then asks for each string.
fn printf(port: &mut Port, place: u32, is_packed: bool) -> Option<()> {
    let (streams, texts) = (streams(port, place)?, port.receive_bytes()?);
    let formats = Vec::from_iter(texts.iter().map(|text| Format::parse(text)));
    port.send(
        formats
            .iter()
            .map(|format| [format.arguments_size(is_packed) as u64, 0]),
    )?;
    let arguments = formats.iter().zip(port.receive_bytes()?);
    let values = Vec::from_iter(arguments.map(|(format, bytes)| format.values(&bytes, is_packed)));

    let addresses = Vec::from_iter(
        formats
            .iter()
            .zip(&values)
            .map(|(format, values)| format.string_addresses(values)),
    );
    let mut strings = vec![Vec::new(); formats.len()];
    for round in 0..addresses.iter().map(Vec::len).max().unwrap_or(0) {
        port.send(
            addresses
                .iter()
                .map(|own| [0, own.get(round).copied().unwrap_or(0)]),
        )?;
        strings
            .iter_mut()
            .zip(port.receive_bytes()?)
            .for_each(|(own, string)| own.push(string));
    }

    let print = |lane: usize| {
        let text = formats[lane].print(&values[lane], &strings[lane])?;
        Some(streams[lane]?.write(&text)).filter(|&written| written == text.len() as u64)
    };
    port.send((0..formats.len()).map(|lane| [print(lane).unwrap_or(FAILURE), 0]))
}
