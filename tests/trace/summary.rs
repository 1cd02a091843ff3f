use serde_json::json;

use crate::made_up::columns;
use crate::{Folder, VERSION_1, events, summary_of, text, version_1};

#[test]
fn a_trace_of_version_1_is_read_whole() {
    let summary = summary_of(VERSION_1);
    let kernels = json!([
        ["saxpy(int, float, float*)", 2, 40_000, 20_000, 30_000],
        ["reduce", 1, 20_000, 20_000, 20_000],
    ]);
    assert_eq!(
        columns(&summary["kernels"], "name count total_ns mean_ns max_ns"),
        kernels
    );
    let transfers = json!([
        ["to_device", 1, 4000, 4000, 1e9],
        ["to_host", 1, 4000, 8000, 5e8]
    ]);
    let keys = "direction count bytes total_ns bytes_per_second";
    assert_eq!(columns(&summary["transfers"], keys), transfers);
    assert_eq!(summary["findings"], json!([]));

    let process = &summary["processes"][0];
    assert_eq!(process["host"], "node1");
    assert_eq!(process["exited"], true);
    assert_eq!(process["failed"], 1);
    let device = &process["devices"][0];
    assert_eq!(device["name"], "made-up device");
    // Two of the kernels overlap by 10 us.
    assert_eq!(device["busy_ns"], 64_000);
    let memory = json!([
        {"kind": "device", "allocations": 2, "peak_bytes": 5000, "never_freed_blocks": 1,
         "never_freed_bytes": 1000, "more_never_freed": 0,
         "never_freed": [{"count": 1, "bytes_each": 1000, "variable": null, "location": null}]},
        {"kind": "pinned", "allocations": 1, "peak_bytes": 512, "never_freed_blocks": 0,
         "never_freed_bytes": 0, "more_never_freed": 0, "never_freed": []},
    ]);
    assert_eq!(device["memory"], memory);
}

#[test]
fn the_tables_show_the_same_figures() {
    let output = Folder::with("t.json", VERSION_1).offload(&["report", "t.json"]);
    let words = Vec::from_iter(text(&output.stdout).split_whitespace()).join(" ");
    for row in [
        "2 40.00 us 66.7% 10.00 us 20.00 us 30.00 us saxpy 1",
        "to device 1 3.9 KiB 4.00 us 953.7 MiB/s",
        "0 device 2 4.9 KiB 1000 B in 1 block",
        "0 64.00 us",
        "1 operation failed",
    ] {
        assert!(words.contains(row), "no {row:?} in {words}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = Folder::with("t.json", VERSION_1.replace("reduce", r"\u001b[2J"));
    let output = folder.offload(&["report", "t.json"]);
    assert!(text(&output.stdout).contains(r"\u{1b}[2J"));
}

#[test]
fn what_a_later_release_may_add_is_passed_over() {
    let mut trace = version_1();
    trace["metadata"] = json!({"new": [1, 2]});
    for event in events(&mut trace) {
        event["args"]["new"] = json!({"nested": true});
    }
    let mut new_kind = events(&mut trace).last().unwrap().clone();
    new_kind["cat"] = json!("new");
    events(&mut trace).push(new_kind);
    assert_eq!(summary_of(trace.to_string()), summary_of(VERSION_1));
}
