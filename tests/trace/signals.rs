//! The command gets each signal once, and the dispositions that it would have with no wrapper.

use std::io::{BufRead, BufReader, Lines};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::{Folder, OFFLOAD, text};

/// Prints its process id, then the number and value of each signal that it gets.
const LISTENER: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  if (count > 1) setpgid(0, 0);
  alarm(120);
  dprintf(1, "%d\n", getpid());
  for (siginfo_t got; sigwaitinfo(&all, &got) != SIGALRM || got.si_code != SI_KERNEL;)
    dprintf(1, "%d %d\n", got.si_signo, got.si_code == SI_QUEUE ? got.si_int : 0);
}"#;

/// A wrapper that leads a process group of its own, as a shell's job does.
struct Job {
    wrapper: Child,
    lines: Lines<BufReader<ChildStdout>>,
    command: i32,
    _folder: Folder,
}

impl Job {
    fn listening(arguments: &[&str]) -> Self {
        let folder = Folder::with("listener.c", LISTENER);
        let mut compiler = Command::new("cc");
        let built = compiler
            .current_dir(&folder.0)
            .args(["listener.c", "-o", "listener"]);
        assert!(built.status().unwrap().success());
        Self::start(folder, &[&["./listener"], arguments].concat())
    }

    fn start(folder: Folder, command: &[&str]) -> Self {
        let mut wrapper = folder.command(&[&["trace", "--"], command].concat());
        wrapper
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut wrapper = wrapper.spawn().unwrap();
        let mut lines = BufReader::new(wrapper.stdout.take().unwrap()).lines();
        let command = lines.next().unwrap().unwrap().parse().unwrap();
        Self {
            wrapper,
            lines,
            command,
            _folder: folder,
        }
    }

    fn id(&self) -> i32 {
        self.wrapper.id() as i32
    }

    #[track_caller]
    fn hears(&mut self, signal: i32, value: usize) {
        assert_eq!(
            self.lines.next().unwrap().unwrap(),
            format!("{signal} {value}")
        );
    }

    /// The wrapper takes signals in order of number, so the last number comes after any repeat.
    #[track_caller]
    fn hears_no_more(&mut self) {
        send(self.id(), libc::SIGRTMAX());
        self.hears(libc::SIGRTMAX(), 0);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        send(-self.id(), libc::SIGKILL);
        let _ = self.wrapper.wait();
    }
}

fn send(to: i32, signal: i32) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(to, signal) };
}

#[test]
fn every_signal_that_can_be_caught_is_passed_on() {
    let mut job = Job::listening(&[]);
    let can_be_caught = |signal: &i32| ![libc::SIGKILL, libc::SIGSTOP].contains(signal);
    for signal in (1..32)
        .filter(can_be_caught)
        .chain([libc::SIGRTMIN(), libc::SIGRTMIN() + 9])
    {
        send(job.id(), signal);
        job.hears(signal, 0);
    }
    let sival_ptr = std::ptr::without_provenance_mut(42);
    // SAFETY: the value is not followed.
    unsafe { libc::sigqueue(job.id(), libc::SIGRTMIN(), libc::sigval { sival_ptr }) };
    job.hears(libc::SIGRTMIN(), 42);
    job.hears_no_more();
}

#[test]
fn a_signal_to_the_group_arrives_once_and_hides_no_later_one() {
    // With an argument the command leaves the group, and so only the wrapper can reach it.
    for arguments in [&[][..], &["leave"]] {
        let mut job = Job::listening(arguments);
        for signal in [
            libc::SIGTERM,
            libc::SIGINT,
            libc::SIGWINCH,
            libc::SIGRTMIN(),
        ] {
            for target in [-job.id(), job.id(), -job.id()] {
                send(target, signal);
                job.hears(signal, 0);
                job.hears_no_more();
            }
        }
    }
}

#[test]
fn the_wrapper_stops_and_goes_on_with_the_command() {
    let job = Job::start(Folder::new(), &["sh", "-c", "echo $$; exec sleep 120"]);
    let (wrapper, stat) = (
        Pid::from_raw(job.id()),
        format!("/proc/{}/stat", job.command),
    );
    let is_command_stopped = || std::fs::read_to_string(&stat).unwrap().contains(") T ");
    for target in [job.id(), -job.id()] {
        send(target, libc::SIGTSTP);
        let stopped = waitpid(wrapper, Some(WaitPidFlag::WUNTRACED));
        assert_eq!(
            stopped,
            Ok(WaitStatus::Stopped(wrapper, nix::sys::signal::SIGTSTP))
        );
        assert!(is_command_stopped());
        send(target, libc::SIGCONT);
        let waited = (0..60_000).take_while(|_| is_command_stopped());
        waited.for_each(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
        assert!(!is_command_stopped());
    }
}

#[test]
fn the_wrapper_dies_of_a_real_time_signal_too() {
    let script = format!("kill -{} $$", libc::SIGRTMIN());
    let output = Folder::new().offload(&["trace", "--", "sh", "-c", &script]);
    assert_eq!(output.status.signal(), Some(libc::SIGRTMIN()));
}

#[test]
fn the_command_ignores_what_the_caller_does_and_no_more() {
    let folder = Folder::new();
    let ignored = |options: &[&str], wrapper: &[&str]| {
        let mut command = Command::new("env");
        command.current_dir(&folder.0).args(options).args(wrapper);
        let output = command
            .args(["grep", "^Sig[IB]", "/proc/self/status"])
            .output()
            .unwrap();
        assert!(output.status.success());
        text(&output.stdout).to_owned()
    };
    let wrapper = [OFFLOAD, "trace", "--"];
    let some = ["--ignore-signal=PIPE,CHLD,HUP", "--block-signal=USR1"];
    assert_ne!(ignored(&some, &[]), ignored(&[], &[]));
    assert_eq!(ignored(&some, &wrapper), ignored(&some, &[]));
    assert_eq!(ignored(&[], &wrapper), ignored(&[], &[]));
}
