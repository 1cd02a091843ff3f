//! The worker's tie to its program.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr, thread};

use anyhow::{Result, ensure};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use offload_sanitizer::protocol::{Channel, Report, Setup};

static PROGRAM: OnceLock<(Channel, Setup)> = OnceLock::new();
static IS_ASKED_TO_EXIT: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Returns in a new process, which is no child of the program's and ends when the program does.
pub fn connect() -> Result<&'static Setup> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.peer_addr()?;
    // SAFETY: no other thread has started, and the set is plain data.
    unsafe {
        libc::dup2(File::open("/dev/null")?.as_raw_fd(), libc::STDIN_FILENO);
        // These go to a whole group of processes, and the program may outlive them.
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        match libc::fork() {
            0 => {}
            child => {
                ensure!(child > 0, io::Error::last_os_error());
                leave();
            }
        }
    }
    let channel = Channel(socket);
    let setup = channel.receive()?;
    let (channel, setup) = PROGRAM.get_or_init(|| (channel, setup));
    thread::Builder::new().spawn(|| {
        let mut hangup = libc::pollfd {
            fd: channel.0.as_raw_fd(),
            events: libc::POLLRDHUP,
            revents: 0,
        };
        // SAFETY: the list has one entry.
        while unsafe { libc::poll(&mut hangup, 1, -1) } != 1 {}
        leave()
    })?;
    // SAFETY: the handler takes no argument but the status.
    unsafe { on_exit(tell_of_exit, ptr::null_mut()) };
    Ok(setup)
}

pub fn channel() -> &'static Channel {
    &PROGRAM.wait().0
}

pub fn setup() -> &'static Setup {
    &PROGRAM.wait().1
}

/// Runs the images' destructors, and ends the worker.
pub fn exit() -> ! {
    IS_ASKED_TO_EXIT.store(true, Relaxed);
    std::process::exit(0)
}

extern "C" fn tell_of_exit(status: c_int, _: *mut c_void) {
    if !IS_ASKED_TO_EXIT.load(Relaxed) {
        flush_output();
        let _ = channel().send(&Report::<()>::Exited(status));
    }
}

pub fn flush_output() {
    // SAFETY: null stands for all streams.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Ends the worker at once, whatever its threads are doing.
pub fn leave() -> ! {
    // SAFETY: it runs no more code.
    unsafe { libc::_exit(0) }
}

extern "C" fn device() -> i32 {
    setup().device
}

extern "C" fn device_count() -> i32 {
    setup().device_count
}

// An image finds these before libomp's, which know of no device here. rustc would not export a
// function of its own from a program.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".globl omp_get_device_num, omp_get_num_devices, omp_get_initial_device",
    ".type omp_get_device_num, @function; .type omp_get_num_devices, @function; .type omp_get_initial_device, @function",
    "omp_get_device_num: jmp {device}",
    "omp_get_num_devices: omp_get_initial_device: jmp {count}",
    device = sym device,
    count = sym device_count,
);
