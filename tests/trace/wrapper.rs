use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Folder, OFFLOAD, VERSION_1, text};

fn traced_shell(folder: &Folder, script: &str) -> Command {
    folder.command(&["trace", "-o", "t.json", "--", "sh", "-c", script])
}

#[test]
fn input_output_and_status_pass_through() {
    let folder = Folder::with("input", "in\n");
    let input = std::fs::File::open(folder.0.path().join("input")).unwrap();
    let mut command = traced_shell(&folder, "cat; echo err >&2; exit 42");
    let output = command.stdin(input).output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(text(&output.stdout), "in\n");
    assert!(text(&output.stderr).starts_with("err\noffload: nothing was recorded"));
}

#[test]
fn it_dies_of_the_commands_signal() {
    for signal in [Signal::SIGTERM, Signal::SIGPIPE, Signal::SIGKILL] {
        let script = format!("kill -{} $$", signal as i32);
        let output = traced_shell(&Folder::new(), &script).output().unwrap();
        assert_eq!(output.status.signal(), Some(signal as i32));
    }
}

/// Starts a script, and signals the wrapper once the script has printed a line.
fn signalled(folder: &Folder, script: &str, signal: Signal) -> Child {
    let mut command = traced_shell(folder, script);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut wrapper = command.spawn().unwrap();
    let mut output = BufReader::new(wrapper.stdout.as_mut().unwrap());
    output.read_line(&mut String::new()).unwrap();
    kill(Pid::from_raw(wrapper.id() as i32), signal).unwrap();
    wrapper
}

#[test]
fn signals_reach_the_command() {
    for signal in [Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2] {
        let number = signal as i32;
        let script = format!("trap 'exit 7' {number}; echo ready; while :; do sleep 0.01; done");
        let status = signalled(&Folder::new(), &script, signal).wait().unwrap();
        assert_eq!(status.code(), Some(7));
    }
}

#[test]
fn killing_the_wrapper_kills_the_command() {
    let (folder, mut rest) = (Folder::new(), String::new());
    let script = "echo ready; for i in $(seq 3000); do sleep 0.01; done; echo survived";
    let mut wrapper = signalled(&folder, script, Signal::SIGKILL);
    let mut output = wrapper.stdout.take().unwrap();
    output.read_to_string(&mut rest).unwrap();
    wrapper.wait().unwrap();
    assert_eq!(rest, "");
}

#[test]
fn a_command_that_cannot_run_has_the_shells_status() {
    let folder = Folder::with("plain", "");
    for (program, status) in [("./absent", 127), ("./plain", 126)] {
        let output = folder.offload(&["trace", program]);
        assert_eq!(output.status.code(), Some(status));
        assert!(text(&output.stderr).contains(&format!("cannot run {program}")));
    }
}

#[test]
fn the_users_tools_stay_in_the_list() {
    let folder = Folder::new();
    let mut command = traced_shell(&folder, "echo $OMP_TOOL_LIBRARIES");
    let output = command.env("OMP_TOOL_LIBRARIES", "a.so:b.so").output();
    assert!(text(&output.unwrap().stdout).ends_with("liboffload_ompt.so:a.so:b.so\n"));
}

#[test]
fn an_earlier_trace_is_not_taken_for_this_one() {
    let folder = Folder::with("t.json", VERSION_1);
    let output = traced_shell(&folder, "true").output().unwrap();
    assert!(text(&output.stderr).ends_with("t.json is not from this run\n"));
    assert_eq!(folder.read("t.json"), VERSION_1);
}

#[test]
fn each_process_is_found_wherever_it_runs() {
    let folder = Folder::new();
    let inner = folder.0.path().join("100%p");
    std::fs::create_dir(&inner).unwrap();
    let mut command = traced_shell(&folder, r#"cd /; "$0" check; "$0" check"#);
    command.arg(OFFLOAD).env("OFFLOAD_BACKENDS", "host");
    let output = command.current_dir(&inner).output().unwrap();
    assert!(
        text(&output.stderr).contains("wrote 2 traces"),
        "{output:?}"
    );
    assert!(inner.join("t.json").exists());
}
