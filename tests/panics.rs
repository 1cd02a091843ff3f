//! A Rust program that turns on `capi` keeps its own panic messages.

#![cfg(feature = "capi")]

use std::process::Command;

unsafe extern "C" {
    safe fn offload_runtime_stop() -> i32;
}

#[test]
#[ignore = "the test below runs it, in a process of its own"]
fn panic_after_a_c_call() {
    assert_eq!(offload_runtime_stop(), offload::Status::NotStarted as i32);
    panic!("the host's own panic");
}

#[test]
fn the_hosts_panics_are_printed() {
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--ignored", "--nocapture"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("the host's own panic"));
}
