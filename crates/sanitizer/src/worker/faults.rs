//! The worker's signal handlers.
//!
//! A fault in the arena comes from device code, or from a function such as `memcpy` that it has
//! called. None of those holds a lock of ours or of `malloc`'s, so the handlers may take both.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Mutex, OnceLock, PoisonError};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, siginfo_t};
use offload_sanitizer::protocol::{Access, Addresses, Report, Ruling};
use offload_sanitizer::signal::{self, Context};

use crate::key::KEY;
use crate::pages::{Pages, Zone};
use crate::{access, images, program};

/// Makes the processor trap after one instruction.
const TRAP_FLAG: usize = 1 << 8;

/// Its holder also has the channel, so the program gets one question at a time.
static PAGES: OnceLock<Mutex<Pages>> = OnceLock::new();

thread_local! {
    /// The addresses that this thread's present step has opened. An instruction has up to two
    /// operands in memory, and each may lie in two pages.
    static STEPPING: Cell<[usize; 4]> = const { Cell::new([0; 4]) };
}

pub fn install(region: Addresses) {
    PAGES.get_or_init(|| Mutex::new(Pages::new(region)));
    for number in [SIGSEGV, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGILL] {
        // Rust's own handlers run on a stack that is too small for ours.
        // SAFETY: the default action runs no code.
        unsafe { libc::signal(number, libc::SIG_DFL) };
        signal::handle(number, on_signal);
    }
}

pub fn with_pages<T>(work: impl FnOnce(&mut Pages) -> T) -> T {
    work(&mut PAGES.wait().lock().unwrap_or_else(PoisonError::into_inner))
}

extern "C" fn on_signal(number: c_int, info: &siginfo_t, context: &mut Context) {
    /// The codes of a page fault: nothing is mapped there, the access is not allowed, or it needs a key.
    const PAGE_FAULTS: [c_int; 3] = [1, 2, 4];
    match number {
        SIGSEGV if PAGE_FAULTS.contains(&info.si_code) && context.is_fetch() => on_call(context),
        SIGSEGV if PAGE_FAULTS.contains(&info.si_code) => {
            on_fault(signal::address_of(info), context)
        }
        SIGTRAP if context.flags & TRAP_FLAG != 0 => {
            set_stepping(context, false);
            with_pages(|pages| {
                STEPPING
                    .take()
                    .into_iter()
                    .for_each(|address| pages.end_step(address))
            });
        }
        _ => crash(number, context),
    }
}

fn set_stepping(context: &mut Context, is_stepping: bool) {
    context.flags = context.flags & !TRAP_FLAG | if is_stepping { TRAP_FLAG } else { 0 };
    if let Some(key) = &*KEY {
        key.grant(context, is_stepping);
    }
}

fn crash(signal: c_int, context: &Context) -> ! {
    let statement = access::statement_of(context);
    let _ = program::channel().send(&Report::<()>::Crash { signal, statement });
    program::leave()
}

/// On a GPU a call through a pointer looks the function up. An image for the host just jumps.
fn on_call(context: &mut Context) {
    let (address, statement) = (context.instruction, access::statement_of(context));
    let function = images::version_of(address, || {
        match with_pages(|_| ask(&Report::Call { address, statement })) {
            Ruling::Redirect(function) => function,
            _ => crash(SIGSEGV, context),
        }
    });
    context.instruction = function;
}

/// The instruction runs again when this returns.
fn on_fault(address: usize, context: &mut Context) {
    let access = access::at_fault(address, context);
    with_pages(|pages| {
        if let Some(zone) = pages.zone(address) {
            if is_guilty(access, zone) {
                pages.lift(address);
            } else if pages.begin_step(address) {
                let [first, second, third, _] = STEPPING.get();
                STEPPING.set([address, first, second, third]);
                set_stepping(context, true);
            }
        } else if !pages.is_open(address)
            && let Ruling::Open {
                pages: opened,
                zones,
            } = ask(&Report::Fault { address, access })
        {
            pages.open(opened, zones);
        }
    });
}

fn is_guilty(access: Access, zone: &mut Zone) -> bool {
    let (bytes, writes, is_overwritten) =
        (access.bytes.clone(), access.writes, zone.is_overwritten);
    let is_outside = bytes.start < zone.data.start || zone.data.end < bytes.end;
    let meets_doubts = zone.doubts.overlaps(&bytes);
    let is_suspect = access.is_exact && (is_outside || meets_doubts && access.reads);
    // The extent of an inexact write is not known.
    let may_overwrite = writes && (meets_doubts || !access.is_exact);
    if is_suspect
        && matches!(
            ask(&Report::Doubt {
                access,
                is_overwritten
            }),
            Ruling::Guilty
        )
    {
        return true;
    }
    if may_overwrite {
        zone.is_overwritten = true;
        zone.doubts.remove(bytes);
    }
    false
}

/// The program closes the channel if the kernel cannot go on.
fn ask(report: &Report<()>) -> Ruling {
    let channel = program::channel();
    (channel.send(report).and_then(|()| channel.receive())).unwrap_or_else(|_| program::leave())
}
