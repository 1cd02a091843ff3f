//! Signal handlers, and the state of the thread that they interrupt.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use libc::{SA_ONSTACK, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, siginfo_t};

pub type Handler = extern "C" fn(c_int, &siginfo_t, &mut Context);

/// The start of `ucontext_t` on x86-64, the only processor on which `offload run` starts the sanitizer.
#[repr(C)]
pub struct Context {
    _header: [usize; 5],
    /// r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx and rsp.
    pub registers: [usize; 16],
    pub instruction: usize,
    pub flags: usize,
    _segments: usize,
    error: usize,
    _fault: [usize; 3],
    /// The other registers, as XSAVE writes them.
    pub saved_state: *mut u8,
}

impl Context {
    pub fn stack(&self) -> usize {
        self.registers[15]
    }

    /// For a page fault.
    pub fn is_write(&self) -> bool {
        self.error & 2 != 0
    }

    /// For a page fault: the thread has jumped to the address.
    pub fn is_fetch(&self) -> bool {
        self.error & 16 != 0
    }
}

/// The address that a fault or a watchpoint is about.
pub fn address_of(info: &siginfo_t) -> usize {
    // SAFETY: the union is plain data, whichever member the signal has set.
    unsafe { info.si_addr() }.addr()
}

/// What a signal did before we took it over.
pub struct Previous(libc::sigaction);

pub fn handle(signal: c_int, handler: Handler) -> Previous {
    // SAFETY: the structs are plain data, and the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut previous);
        ours.sa_sigaction = handler as usize;
        ours.sa_flags = SA_SIGINFO | SA_RESTART | previous.sa_flags & SA_ONSTACK;
        libc::sigaction(signal, &ours, ptr::null_mut());
        Previous(previous)
    }
}

impl Previous {
    /// Passes on a signal that is none of our business.
    pub fn call(&self, signal: c_int, info: &siginfo_t, context: &mut Context) {
        type Full = extern "C" fn(c_int, *const siginfo_t, *mut c_void);
        // SAFETY: the flags say which type the program's handler has.
        unsafe {
            match self.0.sa_sigaction {
                SIG_DFL | SIG_IGN => {
                    libc::signal(signal, SIG_DFL);
                    libc::raise(signal);
                }
                full if self.0.sa_flags & SA_SIGINFO != 0 => {
                    mem::transmute::<usize, Full>(full)(signal, info, ptr::from_mut(context).cast())
                }
                plain => mem::transmute::<usize, extern "C" fn(c_int)>(plain)(signal),
            }
        }
    }
}
