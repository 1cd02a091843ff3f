//! What the checks work with. The raw addresses are handled here, so that they read plainly.

use std::ffi::{CStr, c_void};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use offload::runtime::*;
use offload::{Error, Status};

/// A gate opens by itself after this long, so that a check fails where it would have hung.
const GATE_TIMEOUT: Duration = Duration::from_secs(20);

/// How long work that must not run yet is given to show that it would.
pub const GRACE: Duration = Duration::from_millis(20);

pub enum Problem {
    Failed(String),
    Skipped(String),
    DoesNotApply,
}

pub type Verdict<T = ()> = Result<T, Problem>;

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

macro_rules! ensure {
    ($holds:expr, $($why:tt)+) => {
        match $holds {
            true => {}
            false => return Err($crate::check::Problem::Failed(format!($($why)+))),
        }
    };
}

pub(super) use ensure;

/// For a call that a device may lack: UNSUPPORTED skips the check, where it would fail it.
pub fn optional<T>(result: offload::Result<T>) -> Verdict<T> {
    result.map_err(|error| match error.status() {
        Status::Unsupported => Problem::Skipped(error.to_string()),
        _ => error.into(),
    })
}

pub fn refused<T>(result: offload::Result<T>, status: Status, what: &str) -> Verdict {
    match result {
        Err(error) if error.status() == status => Ok(()),
        Err(error) => Err(Problem::Failed(format!(
            "{what} gave another error: {error}"
        ))),
        Ok(_) => Err(Problem::Failed(format!("{what} gave no error"))),
    }
}

pub struct Bench {
    pub device: Device,
    pub all_devices: Vec<Device>,
    pub info: Arc<DeviceInfo>,
    /// The kernels, or why there are none.
    pub image: Result<Vec<u8>, String>,
}

impl Bench {
    pub fn block(&self, size: usize) -> Verdict<Block> {
        Block::new(self.device, size, MemoryKind::Device)
    }

    pub fn module(&self) -> Verdict<Loaded> {
        let image = self
            .image
            .as_ref()
            .map_err(|why| Problem::Skipped(why.clone()))?;
        // SAFETY: the image is ours, or one that the user asked to have run.
        Ok(Loaded(unsafe { self.device.load(image) }?))
    }
}

pub struct Loaded(Module);

impl Deref for Loaded {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.0
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let _ = self.0.unload();
    }
}

/// Bytes of a device's memory.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: Address,
    pub size: usize,
}

pub struct Block(Device, Span);

impl Block {
    pub fn new(device: Device, size: usize, kind: MemoryKind) -> Verdict<Self> {
        let options = AllocOptions {
            kind,
            ..AllocOptions::default()
        };
        let address = match kind {
            MemoryKind::Device => device.alloc(size, &options)?,
            _ => optional(device.alloc(size, &options))?,
        };
        Ok(Self(device, Span { address, size }))
    }
}

impl Deref for Block {
    type Target = Span;

    fn deref(&self) -> &Span {
        &self.1
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let _ = self.0.free(self.1.address, None);
    }
}

// Each block below stays within a span that its check keeps allocated, and host bytes are
// borrowed only by blocking copies.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Span {
    pub fn part(self, offset: usize, size: usize) -> Self {
        assert!(offset + size <= self.size);
        Self {
            address: self.address + offset,
            size,
        }
    }

    pub fn write(self, stream: Stream, bytes: &[u8]) -> offload::Result<()> {
        let (to, from) = (self.part(0, bytes.len()).address, bytes.as_ptr() as Address);
        unsafe { stream.copy(to, from, bytes.len(), Direction::ToDevice, Flags::BLOCKING) }
    }

    pub fn read(self, stream: Stream) -> offload::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size];
        let to = bytes.as_mut_ptr() as Address;
        unsafe {
            stream.copy(
                to,
                self.address,
                self.size,
                Direction::ToHost,
                Flags::BLOCKING,
            )
        }?;
        Ok(bytes)
    }

    pub fn fill(self, stream: Stream, pattern: &[u8]) -> offload::Result<()> {
        unsafe { stream.fill(self.address, pattern, self.size) }
    }

    pub fn copy_from(
        self,
        stream: Stream,
        from: Self,
        direction: Direction,
    ) -> offload::Result<()> {
        let to = self.part(0, from.size).address;
        unsafe { stream.copy(to, from.address, from.size, direction, Flags::NONE) }
    }

    pub fn copy_from_peer(self, stream: Stream, peer: Device, from: Self) -> offload::Result<()> {
        unsafe {
            stream.copy_peer(
                self.part(0, from.size).address,
                peer,
                from.address,
                from.size,
            )
        }
    }
}

/// Bytes in which a misplaced or missing one shows.
pub fn noise(size: usize) -> Vec<u8> {
    (1..=size)
        .map(|at| (at.wrapping_mul(0x9e37_79b9) >> 11) as u8)
        .collect()
}

/// One launch of a kernel of `kernels.c`.
pub struct Run<'a> {
    pub name: &'a CStr,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: usize,
    pub arguments: &'a [&'a [u8]],
}

impl Run<'_> {
    /// One thread, with no arguments.
    pub const SINGLE: Self = Self {
        name: c"",
        grid: [1; 3],
        block: [1; 3],
        shared_memory: 0,
        arguments: &[],
    };

    pub fn launch(&self, module: &Module, stream: Stream) -> offload::Result<()> {
        let pointers = Vec::from_iter(
            self.arguments
                .iter()
                .map(|value| value.as_ptr().cast::<c_void>()),
        );
        let sizes = Vec::from_iter(self.arguments.iter().map(|value| value.len()));
        let options = LaunchOptions {
            grid: self.grid,
            block: self.block,
            shared_memory: self.shared_memory,
            arguments: &pointers,
            argument_sizes: Some(&sizes),
            flags: Flags::NONE,
        };
        // SAFETY: each check passes what its kernel takes, in blocks that outlast the work.
        unsafe { module.kernel(self.name)?.launch(stream, &options) }
    }
}

/// Holds a stream up until it is dropped.
pub struct Gate(#[expect(dead_code, reason = "its drop opens the gate")] Sender<()>);

impl Gate {
    /// Closes one where the device allows it, for a check that is only the sharper for it.
    pub fn try_close(bench: &Bench, stream: Stream) -> Verdict<Option<Self>> {
        match Self::close(bench, stream) {
            Err(Problem::Skipped(_)) => Ok(None),
            gate => gate.map(Some),
        }
    }

    pub fn close(bench: &Bench, stream: Stream) -> Verdict<Self> {
        let synchronous = || Problem::Skipped("the streams are synchronous".into());
        if bench.info.is_synchronous {
            return Err(synchronous());
        }
        let (opener, opened) = mpsc::channel();
        let (caller, has_returned) = (
            std::thread::current().id(),
            Arc::new(AtomicBool::new(false)),
        );
        let ran_in_call = Arc::new(AtomicBool::new(false));
        let (returned, ran) = (has_returned.clone(), ran_in_call.clone());
        optional(stream.call(move || {
            match std::thread::current().id() == caller && !returned.load(SeqCst) {
                true => ran.store(true, SeqCst),
                false => _ = opened.recv_timeout(GATE_TIMEOUT),
            }
            Ok(())
        }))?;
        has_returned.store(true, SeqCst);
        match ran_in_call.load(SeqCst) {
            true => Err(synchronous()),
            false => Ok(Self(opener)),
        }
    }
}
