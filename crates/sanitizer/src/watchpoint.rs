//! Seeing whether the host reads a byte of its own memory, with the processor's debug registers.
//!
//! The program's pages cannot be protected, since system calls on them would fail. A thread has four
//! registers, and none can watch reads alone. So a watch takes two: one signals any access, and the
//! other counts writes. Where the system refuses them, nothing is watched.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{self, LazyLock, Once, OnceLock};

use offload_support::loaded::Loaded;
use offload_support::settings::say;
use offload_support::span::Span;
use offload_support::sync::Mutex;

use crate::finding::{Finding, Role};
use crate::place::Site;
use crate::protocol::read_own;
use crate::signal::{self, Context, Previous};

const MOST_WATCHES: usize = 2;
/// Finding a lost byte means comparing all the data, so only a site's first mappings are looked at.
const MOST_MAPPINGS: usize = 256;
const MOST_BYTES: usize = 256 << 20;

struct Watch {
    address: usize,
    old: u8,
    accesses: File,
    writes: File,
    /// The code whose reads count. The C library also reads memory that it frees or moves.
    readers: [Span; 2],
    finding: Option<Finding>,
}

/// The newest is last. The handler may interrupt anything, so it only ever tries this lock.
static WATCHES: sync::Mutex<VecDeque<Watch>> = sync::Mutex::new(VecDeque::new());
static PREVIOUS: OnceLock<Previous> = OnceLock::new();

/// Whether a mapping of that size, made at `site`, is to be looked at. It is counted if so.
pub fn is_due(site: Site, size: usize) -> bool {
    static SPENT: LazyLock<Mutex<HashMap<Site, usize>>> = LazyLock::new(Mutex::default);
    let mut spent = SPENT.lock();
    let spent = spent.entry(site).or_default();
    let is_due = *spent < MOST_BYTES;
    *spent = spent.saturating_add(size.max(MOST_BYTES / MOST_MAPPINGS));
    is_due
}

/// Tells the finding if this thread's next access to the byte is a read of the value `old`, by the
/// program or by the library that has `caller`.
pub fn watch(address: usize, old: u8, caller: usize, finding: Finding) -> Option<()> {
    PREVIOUS.get_or_init(|| signal::handle(libc::SIGTRAP, on_trap));
    let readers = [Loaded::find(&|_| true), Loaded::holding(caller)]
        .map(|code| code.map(|own| own.extent()).unwrap_or_default());
    let mut watches = WATCHES.lock().ok()?;
    watches.retain(|watch| watch.address != address && watch.is_on());
    if watches.len() == MOST_WATCHES {
        watches.pop_front();
    }
    let events = open(address, Trigger::Write)
        .and_then(|writes| Ok((writes, open(address, Trigger::Access)?)));
    let (writes, accesses) = events.inspect_err(tell_refusal).ok()?;
    watches.push_back(Watch {
        address,
        old,
        accesses,
        writes,
        readers,
        finding: Some(finding),
    });
    Some(())
}

fn tell_refusal(error: &io::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        say(format_args!(
            "lost_result is not checked, since perf_event_open refuses a watchpoint: {error}"
        ))
    });
}

extern "C" fn on_trap(number: c_int, info: &libc::siginfo_t, context: &mut Context) {
    const TRAP_PERF: c_int = 6;
    if info.si_code != TRAP_PERF {
        return PREVIOUS.wait().call(number, info, context);
    }
    let Ok(mut watches) = WATCHES.try_lock() else {
        return;
    };
    let watch = watches
        .iter_mut()
        .find(|watch| watch.address == signal::address_of(info));
    // The trap comes after its instruction.
    let reader = context.instruction - 1;
    // The program's own code holds none of our locks or of `malloc`'s, so telling is safe.
    if let Some(finding) = watch.and_then(|watch| watch.end(reader)) {
        drop(watches);
        finding.at(Role::Statement, Site::Host(reader)).tell();
    }
}

impl Watch {
    fn is_on(&self) -> bool {
        count(&self.accesses) == Some(0)
    }

    /// Gives the finding if it holds. This frees nothing, since `malloc` may have been interrupted.
    fn end(&mut self, reader: usize) -> Option<Finding> {
        const DISABLE: libc::Ioctl = 0x2401;
        let is_written = count(&self.writes) != Some(0);
        for event in [&self.accesses, &self.writes] {
            // SAFETY: the request takes no pointer.
            unsafe { libc::ioctl(event.as_raw_fd(), DISABLE, 0) };
        }
        // A system call may have written the byte unseen.
        let mut value = [0];
        let is_old = !is_written && read_own(self.address, &mut value) && value == [self.old];
        let is_programs = self
            .readers
            .iter()
            .any(|code| code.contains(Span::new(reader, 1)));
        self.finding.take_if(|_| is_old && is_programs)
    }
}

fn count(mut event: &File) -> Option<u64> {
    let mut count = [0; 8];
    event
        .read_exact(&mut count)
        .ok()
        .map(|()| u64::from_ne_bytes(count))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trigger {
    Write = 2,
    Access = 3,
}

/// `perf_event_attr`, as far as a breakpoint needs it.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    _config: u64,
    sample_period: u64,
    _formats: [u64; 2],
    flags: u64,
    _wakeup: u32,
    trigger: u32,
    address: usize,
    length: u64,
    _rest: [u64; 7],
}

fn open(address: usize, trigger: Trigger) -> io::Result<File> {
    const BREAKPOINT: u32 = 5;
    const USER_CODE_ONLY: u64 = 1 << 5 | 1 << 6;
    const SIGNALS_UNTIL_EXEC: u64 = 1 << 36 | 1 << 37;
    const CLOSE_ON_EXEC: u64 = 8;
    let signals = trigger == Trigger::Access;
    let attributes = Attributes {
        kind: BREAKPOINT,
        size: size_of::<Attributes>() as u32,
        sample_period: signals.into(),
        flags: USER_CODE_ONLY | if signals { SIGNALS_UNTIL_EXEC } else { 0 },
        trigger: trigger as u32,
        address,
        length: 1,
        ..Default::default()
    };
    let (this_thread, any_processor, no_group) = (0, -1, -1);
    // SAFETY: the struct has the size that it says, and the descriptor is new.
    unsafe {
        let event = libc::syscall(
            libc::SYS_perf_event_open,
            &attributes,
            this_thread,
            any_processor,
            no_group,
            CLOSE_ON_EXEC,
        );
        (event >= 0)
            .then(|| File::from_raw_fd(event as c_int))
            .ok_or_else(io::Error::last_os_error)
    }
}
