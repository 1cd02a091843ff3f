//! Ranks that are left over from an earlier run are not added up in silence.

use serde_json::{Value, json};

use crate::made_up::looping;
use crate::{Folder, text};

/// A trace for each rank, which runs for 10 us. These arguments go into its `process_name` event.
fn traces(ranks: &[Value]) -> (Folder, Vec<String>) {
    let folder = Folder::new();
    let files = Vec::from_iter((0..ranks.len()).map(|rank| format!("{rank}.json")));
    for (rank, about) in ranks.iter().enumerate() {
        let mut program = looping(1, |program, _| _ = program.kernel("k"));
        let args = program.events[0]["args"].as_object_mut().unwrap();
        args.extend([("rank".into(), json!(rank)), ("pid".into(), json!(rank))]);
        args.insert("run".into(), json!(format!("of rank {rank}")));
        args.extend(about.as_object().unwrap().clone());
        folder.write(&files[rank], program.text());
    }
    (folder, files)
}

/// The merged trace must bring the same warnings as its parts.
fn warnings(ranks: &[Value]) -> String {
    let (folder, files) = traces(ranks);
    let mut arguments = vec!["--merge=all.json"];
    arguments.extend(files.iter().map(String::as_str));
    let warnings = folder.summary(&arguments)["warnings"].take();
    assert_eq!(folder.summary(&["all.json"])["warnings"], warnings);
    warnings.to_string()
}

fn each(key: &str, values: Value) -> Vec<Value> {
    let values = values.as_array().unwrap().iter();
    values.map(|value| json!({key: value})).collect()
}

fn starting_at(microseconds: Value) -> Vec<Value> {
    each("wall_clock_offset_us", microseconds)
}

#[test]
fn a_wrapper_or_a_launcher_tells_runs_apart() {
    for (key, values) in [
        ("run", json!(["new", "old", "old"])),
        ("ranks", json!([2, 2, 3])),
        ("job", json!(["new", "new", "old"])),
        // An earlier release wrote neither.
        ("ranks", json!([2, 2, null])),
        ("job", json!(["new", null])),
    ] {
        let found = warnings(&each(key, values));
        assert!(found.contains("2 different runs"), "{key}: {found}");
    }
}

#[test]
fn otherwise_the_times_do() {
    let found = warnings(&starting_at(json!([5000, 5005, 0, 20])));
    assert!(found.contains("the ranks from 2 on had ended"), "{found}");
    // As in a trace that 0.1.1 merged, the runs have no names.
    let mut ranks = starting_at(json!([11, 0]));
    ranks.iter_mut().for_each(|rank| rank["run"] = json!(""));
    let found = warnings(&ranks);
    assert!(found.contains("the ranks from 1 on had ended"), "{found}");
}

#[test]
fn ranks_that_overlap_or_start_in_turn_bring_no_warning() {
    for starts in [json!([9, 0]), json!([0, 50, 100]), json!([50, 0, 45])] {
        assert_eq!(warnings(&starting_at(starts)), "[]");
    }
}

#[test]
fn ranks_of_one_launch_bring_no_warning_whatever_their_clocks_say() {
    for (key, value) in [
        ("run", json!("a")),
        ("ranks", json!(2)),
        ("job", json!("a")),
    ] {
        let mut ranks = starting_at(json!([5000, 0]));
        ranks.iter_mut().for_each(|rank| rank[key] = value.clone());
        assert_eq!(warnings(&ranks), "[]", "{key}");
    }
}

#[test]
fn the_jobs_of_one_wrapper_are_one_run() {
    let ranks = ["a", "b"].map(|job| json!({"run": "one", "job": job}));
    assert_eq!(warnings(&ranks), "[]");
}

#[test]
fn each_form_of_the_report_has_the_warning() {
    let (folder, _) = traces(&each("job", json!(["new", "old"])));
    folder.summary(&["--merge=all.json", "0.json", "1.json"]);
    for input in [&["all.json"][..], &["--compare", "0.json", "all.json"]] {
        for form in ["--all", "--json", "--csv"] {
            let output = folder.offload(&[&["report", form], input].concat());
            let printed = [text(&output.stdout), text(&output.stderr)].concat();
            assert!(printed.contains("2 different runs"), "{form} {input:?}");
        }
    }
}
