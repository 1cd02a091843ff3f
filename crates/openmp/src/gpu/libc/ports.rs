//! The ports through which a warp and the host take turns with one packet for each lane.
//!
//! Each side flips a word of its own to hand the packets over. The host has them while the two
//! words differ.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// The client has a lock for each of this many ports.
pub const MOST: u64 = 4096;
const PACKET_SIZE: usize = size_of::<Packet>();

pub type Words = [u64; 8];
type Packet = [AtomicU64; 8];

#[repr(C)]
struct Header {
    lanes: AtomicU64,
    opcode: AtomicU32,
}

/// What the image must be told.
#[repr(C)]
pub struct Client {
    port_count: u64,
    /// Its inbox and outbox, the headers and the packets.
    addresses: [usize; 4],
    locks: [u32; MOST as usize / 32],
}

pub struct Ports {
    start: usize,
    count: usize,
    lanes: usize,
}

impl Ports {
    pub fn size(count: usize, lanes: usize) -> usize {
        Self::offsets(count)[3] + count * lanes * PACKET_SIZE
    }

    /// Those of the host's words, the device's words, the headers and the packets.
    fn offsets(count: usize) -> [usize; 4] {
        [0, 4 * count, 8 * count, (8 + size_of::<Header>()) * count]
    }

    /// # Safety
    ///
    /// The memory has [`Self::size`] bytes, is aligned to 8, and lasts as long as it is used.
    pub unsafe fn new(start: usize, count: usize, lanes: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { (start as *mut u8).write_bytes(0, Self::offsets(count)[3]) };
        Self {
            start,
            count,
            lanes,
        }
    }

    pub fn client(&self) -> Client {
        Client {
            port_count: self.count as u64,
            addresses: Self::offsets(self.count).map(|offset| self.start + offset),
            locks: [0; MOST as usize / 32],
        }
    }

    fn parts(&self) -> (&[AtomicU32], &[AtomicU32], &[Header], &[Packet]) {
        use std::slice::from_raw_parts;
        let [ours, theirs, headers, packets] = Self::offsets(self.count).map(|at| self.start + at);
        // SAFETY: the caller of `new` vouches for the memory, and all four parts are atomics.
        unsafe {
            (
                from_raw_parts(ours as _, self.count),
                from_raw_parts(theirs as _, self.count),
                from_raw_parts(headers as _, self.count),
                from_raw_parts(packets as _, self.count * self.lanes),
            )
        }
    }

    /// The ports on which a call has begun. A wait on one of them gives up once `is_closed` is set.
    pub fn calling<'a>(&'a self, is_closed: &'a AtomicBool) -> impl Iterator<Item = Port<'a>> {
        let (ours, theirs, headers, packets) = self.parts();
        let calling =
            (0..self.count).filter(|&at| theirs[at].load(Acquire) != ours[at].load(Relaxed));
        calling.map(move |at| {
            let lanes = headers[at].lanes.load(Relaxed);
            let packets = packets[at * self.lanes..][..self.lanes]
                .iter()
                .zip(0..u64::BITS);
            Port {
                opcode: headers[at].opcode.load(Relaxed),
                packets: packets
                    .filter(|(_, lane)| lanes >> lane & 1 != 0)
                    .map(|(packet, _)| packet)
                    .collect(),
                ours: &ours[at],
                theirs: &theirs[at],
                is_closed,
                has_received: false,
            }
        })
    }
}

/// One call of a warp. Each list has an element for each lane that takes part.
pub struct Port<'a> {
    pub opcode: u32,
    packets: Vec<&'a Packet>,
    ours: &'a AtomicU32,
    theirs: &'a AtomicU32,
    is_closed: &'a AtomicBool,
    /// The host has read the packets, and still has them.
    has_received: bool,
}

impl Port<'_> {
    pub fn lane_count(&self) -> usize {
        self.packets.len()
    }

    fn hand_over(&mut self) {
        self.ours.store(self.ours.load(Relaxed) ^ 1, Release);
        self.has_received = false;
    }

    fn await_turn(&self) -> Option<()> {
        while self.theirs.load(Acquire) == self.ours.load(Relaxed) {
            (!self.is_closed.load(Relaxed)).then(std::thread::yield_now)?;
        }
        Some(())
    }

    pub fn receive(&mut self) -> Option<Vec<Words>> {
        if self.has_received {
            self.hand_over();
        }
        self.await_turn()?;
        self.has_received = true;
        Some(Vec::from_iter(self.packets.iter().map(|packet| {
            packet.each_ref().map(|word| word.load(Relaxed))
        })))
    }

    /// Gives each lane the first two words of its packet.
    pub fn send(&mut self, answers: impl IntoIterator<Item = [u64; 2]>) -> Option<()> {
        self.await_turn()?;
        for (packet, [first, second]) in self.packets.iter().zip(answers) {
            packet[0].store(first, Relaxed);
            packet[1].store(second, Relaxed);
        }
        self.hand_over();
        Some(())
    }

    pub fn send_to_all(&mut self, word: u64) -> Option<()> {
        self.send(std::iter::repeat([word, 0]))
    }

    /// The first word is the length. The turns go on until the longest lane is done.
    pub fn receive_bytes(&mut self) -> Option<Vec<Vec<u8>>> {
        let append = |bytes: &mut Vec<u8>, length: u64, words: &[u64]| {
            let missing = length as usize - bytes.len();
            bytes.extend(
                words
                    .iter()
                    .flat_map(|word| word.to_le_bytes())
                    .take(missing),
            );
        };
        let first = self.receive()?;
        let mut lanes = vec![Vec::new(); first.len()];
        for (bytes, words) in lanes.iter_mut().zip(&first) {
            append(bytes, words[0], &words[1..]);
        }
        while lanes
            .iter()
            .zip(&first)
            .any(|(bytes, words)| bytes.len() as u64 != words[0])
        {
            for ((bytes, first), words) in lanes.iter_mut().zip(&first).zip(self.receive()?) {
                append(bytes, first[0], &words);
            }
        }
        Some(lanes)
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        if self.has_received {
            self.hand_over();
        }
    }
}
