use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{Folder, VERSION_1, events, text, version_1};

/// The stored trace as if from another host: with the same process id, a clock that was started
/// `rank` hours earlier, and work that began `rank` seconds later and took `rank + 1` times as long.
fn trace_of_rank(rank: u32) -> String {
    let (mut trace, uptime_us) = (version_1(), i64::from(rank) * 3_600_000_000);
    for event in events(&mut trace) {
        if let Some(start) = event["ts"].as_f64() {
            event["ts"] = json!(start + uptime_us as f64 + f64::from(rank) * 1e6);
        }
        if event["cat"] == "kernel" {
            event["dur"] = json!(event["dur"].as_f64().unwrap() * f64::from(rank + 1));
        }
    }
    let about = &mut events(&mut trace)[0]["args"];
    let offset = about["wall_clock_offset_us"].as_i64().unwrap();
    about["wall_clock_offset_us"] = json!(offset - uptime_us);
    (about["rank"], about["host"]) = (json!(rank), json!(format!("node{rank}")));
    trace.to_string()
}

const FILES: [&str; 3] = ["2.json", "0.json", "1.json"];

fn three_ranks() -> Folder {
    let folder = Folder::new();
    (0..3).for_each(|rank| folder.write(&format!("{rank}.json"), trace_of_rank(rank)));
    folder
}

#[test]
fn ranks_are_added_up_and_compared() {
    let folder = three_ranks();
    let summary = folder.summary(&FILES);
    assert_eq!(summary["kernels"][0]["count"], 6);
    assert_eq!(summary["ranks"][1]["host"], "node1");
    let imbalance = json!({"min_ns": 60_000, "mean_ns": 120_000, "max_ns": 180_000,
        "slowest_rank": 2, "max_over_mean": 1.5});
    assert_eq!(summary["imbalance"]["kernels"], imbalance);

    let with_a_gap = folder.offload(&["report", "0.json", "2.json"]);
    assert!(text(&with_a_gap.stdout).contains("rank 1: no trace was given"));
}

#[test]
fn a_merged_trace_is_on_wall_clock_time_and_keeps_processes_apart() {
    let folder = three_ranks();
    folder.summary(&[&["--merge", "all.json"], &FILES[..]].concat());
    let mut merged: Value = serde_json::from_str(&folder.read("all.json")).unwrap();
    let all = events(&mut merged);
    assert_eq!(all.len(), 3 * events(&mut version_1()).len());

    let of = |key, wanted| all.iter().filter(move |event| event[key] == wanted);
    let starts = of("name", "reduce").map(|kernel| kernel["ts"].as_f64().unwrap());
    let starts = Vec::from_iter(starts);
    let later_ns = |start: &f64| ((start - starts[1]) * 1e3).round();
    assert_eq!(Vec::from_iter(starts.iter().map(later_ns)), [2e9, 0.0, 1e9]);

    let pids: HashSet<_> = all.iter().map(|event| &event["pid"]).collect();
    assert_eq!(pids.len(), 3);
    let arrows = |phase| -> HashSet<_> { of("ph", phase).map(|end| &end["id"]).collect() };
    assert_eq!((arrows("s").len(), arrows("s")), (9, arrows("f")));
}

#[test]
fn a_merged_trace_has_the_summary_of_its_parts() {
    let folder = three_ranks();
    let mut of_parts = folder.summary(&[&["--merge", "all.json"], &FILES[..]].concat());
    for process in of_parts["processes"].as_array_mut().unwrap() {
        process["file"] = json!("all.json");
    }
    assert_eq!(folder.summary(&["all.json"]), of_parts);
    folder.assert_refuses(&["all.json", "1.json"], "its process is in all.json too");
}

#[test]
fn merging_replaces_nothing_unasked() {
    let folder = Folder::with("t.json", VERSION_1);
    folder.write("notes", "precious");
    folder.assert_refuses(&["--merge=notes", "t.json"], "already exists");
    folder.assert_refuses(&["--merge=t.json", "--force", "t.json"], "its own input");
    folder.assert_refuses(&["--merge=notes", "--force", "absent"], "No such file");
    assert_eq!(folder.read("notes"), "precious");
    folder.summary(&["--merge=notes", "--force", "t.json"]);
    assert_eq!(folder.summary(&["notes"])["processes"][0]["kernels"], 3);
}
