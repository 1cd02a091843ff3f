//! What a finding says: its cause, its place, its estimate and its advice.

use serde_json::{Value, json};

use crate::made_up::{ENTER_DATA, MIB, Program, TARGET, UPDATE, columns, looping};
use crate::{Folder, text};

fn found(program: &Program, keys: &str) -> Value {
    columns(&program.summary()["findings"], keys)
}

#[track_caller]
fn assert_advises(program: &Program, words: &str) {
    let advice = program.summary()["findings"][0]["advice"].to_string();
    assert!(advice.contains(words), "{advice}");
}

#[test]
fn updates_on_adjacent_lines_are_one_finding() {
    let updating = |bytes, line_step| {
        looping(200, move |program, _| {
            for item in 0..9 {
                program.construct(UPDATE, 10 + item * line_step, |program| {
                    program.context["variable"] = json!(format!("v{item}"));
                    program.send(1 + item, 20 + item, bytes, 5);
                });
            }
            program.kernel("k");
        })
    };
    let keys = "kind location count trips includes";
    let expected = json!([[
        "small_transfers",
        "f at a.c:10",
        1800,
        1800,
        ["duplicate_transfer"]
    ]]);
    assert_eq!(found(&updating(16, 1), keys), expected);
    assert_advises(&updating(16, 1), "lines 10 to 18");
    let large = &updating(MIB, 2).summary()["findings"];
    assert_eq!(
        columns(large, "kind count"),
        json!([["duplicate_transfer", 9 * 199]])
    );
    assert_eq!(large[0]["variable"], "v0, v1, v2, v3, v4, v5, v6, v7, v8");
    assert_eq!(large[0]["more_locations"][7], "f at a.c:26");
    assert_eq!(updating(MIB, 3).summary()["more_findings"], 4);
}

/// A region that maps `x` with `tofrom`. `hashes` gives what a step sends and what it fetches.
fn mapping(hashes: impl Fn(u64) -> (u64, u64)) -> Program {
    looping(9, |program, step| {
        program.construct(TARGET, 7, |program| {
            program.context["variable"] = json!("x");
            program.alloc(1, 9, MIB);
            program.send(1, 9, MIB, hashes(step).0);
            program.kernel("k");
            program.fetch(1, 9, MIB, hashes(step).1);
            program.free(9, MIB);
        });
    })
}

#[test]
fn faults_that_one_hoisted_mapping_mends_are_one_finding() {
    let expected = json!([[
        "round_trip",
        8,
        8 * 40_000,
        16,
        ["unchanged_transfer", "repeated_allocation"]
    ]]);
    assert_eq!(
        found(&mapping(|_| (5, 5)), "kind count wasted_ns trips includes"),
        expected
    );
}

#[test]
fn data_comes_back_unchanged_only_if_no_step_and_no_rank_changes_it() {
    let input = mapping(|step| (step + 1, step + 1));
    let expected = json!([["repeated_allocation", 8], ["unchanged_transfer", 9]]);
    assert_eq!(found(&input, "kind count"), expected);

    let mut output = mapping(|step| (step + 1, if step == 4 { 99 } else { step + 1 }));
    assert_eq!(found(&output, "kind"), json!([["repeated_allocation"]]));
    output.events[0]["args"]["pid"] = json!(2);
    let folder = Folder::with("input.json", input.text());
    folder.write("output.json", output.text());
    let both = folder.summary(&["input.json", "output.json"]);
    assert_eq!(
        columns(&both["findings"], "kind"),
        json!([["repeated_allocation"]])
    );
}

#[test]
fn a_result_in_a_new_block_is_not_what_was_sent_to_an_old_one() {
    let mut program = Program::new();
    program.alloc(0, 9, MIB);
    program.send(1, 9, MIB, 5);
    program.kernel("k");
    program.free(9, MIB);
    program.alloc(0, 9, MIB);
    program.kernel("k");
    program.fetch(1, 9, MIB, 5);
    assert_eq!(found(&program, "kind"), json!([]));
}

#[test]
fn a_copy_that_some_steps_use_is_not_to_be_removed() {
    let sending = |is_used: fn(u64) -> bool| {
        looping(8, move |program, step| {
            program.construct(UPDATE, 7, |program| _ = program.send(1, 9, MIB, 0));
            if is_used(step) {
                program.kernel("k");
            }
        })
    };
    assert_advises(
        &sending(|_| false),
        "Remove `to(...)` from the `target update` at line 7",
    );
    assert_advises(
        &sending(|step| step == 3),
        "Other copies at line 7 are used, so keep those",
    );
}

#[test]
fn the_saving_on_tiny_copies_has_no_pauses_and_no_stalls() {
    let copying = |stall_us| {
        looping(100, move |program, step| {
            let copy = program.send(1 + step, 200 + step, 8, 0);
            copy["dur"] = json!(if step == 50 { 10 + stall_us } else { 10 });
            program.now += 15;
        })
    };
    assert_eq!(
        found(&copying(0), "wasted_ns trips"),
        json!([[1_000_000, 100]])
    );
    assert_eq!(found(&copying(50_000), "wasted_ns"), json!([[3_000_000]]));
}

#[test]
fn the_small_items_of_a_construct_share_a_trip() {
    let program = looping(100, |program, _| {
        program.construct(ENTER_DATA, 7, |program| {
            (1..5).for_each(|item| _ = program.send(item, 10 + item, 8, 0));
        });
    });
    assert_eq!(found(&program, "count trips"), json!([[400, 100]]));
    let output = Folder::with("t.json", program.text()).offload(&["report", "t.json"]);
    assert!(text(&output.stdout).contains("up to 100 trips to a GPU"));
}

#[test]
fn tiny_kernels_are_found_in_long_rows_at_few_places() {
    let launching = |steps, places: u64, us, between: fn(&mut Program)| {
        looping(steps, move |program, _| {
            for place in 1..=places {
                program.construct(TARGET, 10 * place, |program| {
                    program.kernel("k")["dur"] = json!(us)
                });
            }
            between(program);
        })
    };
    let row = launching(1000, 2, 2, |_| {});
    let expected = json!([["tiny_kernels", 2000, 4_000_000, 2000, ["f at a.c:20"]]]);
    assert_eq!(
        found(&row, "kind count wasted_ns trips more_locations"),
        expected
    );
    assert_advises(
        &row,
        "Move the loop that reaches lines 10 to 20 into one `target` region",
    );
    for ordinary in [
        launching(999, 1, 2, |_| {}),
        launching(1000, 9, 2, |_| {}),
        launching(1000, 1, 11, |_| {}),
        launching(1000, 1, 2, |program| program.now += 200),
        launching(1000, 1, 2, |program| _ = program.fetch(1, 9, MIB, 0)),
    ] {
        assert_eq!(found(&ordinary, "kind"), json!([]));
    }
}

/// Each step has a region, 20 ms with no work, and an update that `finish` may alter.
fn pausing(finish: impl Fn(&mut [Value])) -> Program {
    looping(5, |program, _| {
        program.construct(TARGET, 7, |program| _ = program.kernel("k"));
        program.now += 20_000;
        program.construct(UPDATE, 30, |program| _ = program.fetch(1, 9, MIB, 0));
        finish(program.events.last_chunk_mut::<2>().unwrap());
    })
}

#[test]
fn a_gap_lies_between_two_constructs() {
    let program = pausing(|_| {});
    let place = "between `target` in f at a.c:7 and `target update` in f at a.c:30";
    let expected = json!([[5, place, "runs its own code"]]);
    assert_eq!(found(&program, "count location host_activity"), expected);
    assert_advises(
        &program,
        "at line 7, give the construct `nowait`, and put `taskwait` after",
    );
    let output = Folder::with("t.json", program.text()).offload(&["report", "t.json"]);
    assert!(text(&output.stdout).contains(&format!("  {place}\n")));
}

#[test]
fn waiting_for_a_thread_is_not_the_hosts_own_code() {
    let deferred = pausing(|events| events[1]["args"]["nowait"] = json!(true));
    let expected = json!([["has yet to take up a `nowait` construct"]]);
    assert_eq!(found(&deferred, "host_activity"), expected);
    let queued = pausing(|events| events[0]["args"]["delay_us"] = json!(19_500));
    assert_eq!(found(&queued, "kind"), json!([]));
}

#[test]
fn the_recorders_time_is_no_idle_time() {
    let stalling = |stall_us| {
        looping(5, move |program, _| {
            program.kernel("k");
            program.span("stall", "stall", json!({}))["dur"] = json!(stall_us);
            program.now += 19_990;
        })
    };
    assert_eq!(
        found(&stalling(5000), "wasted_ns"),
        json!([[4 * 15_000_000]])
    );
    assert_eq!(found(&stalling(19_000), "kind"), json!([]));
    let within = looping(5, |program, _| {
        program.construct(TARGET, 7, |program| {
            program.now += 20_000;
            program.kernel("k");
        });
    });
    assert_eq!(found(&within, "kind"), json!([]));
}

#[test]
fn a_range_is_a_construct_by_its_number_and_not_by_its_name() {
    let mut program = mapping(|step| (step + 1, step + 100));
    assert_advises(&program, "`target data map(alloc: x)`");
    for event in program
        .events
        .iter_mut()
        .filter(|event| event["cat"] == "range")
    {
        event["name"] = json!("target");
        event["args"].as_object_mut().unwrap().remove("construct");
    }
    assert_advises(&program, "Keep every copy where it is");
}

#[test]
fn blocks_that_were_never_freed_are_named_and_all_can_be_listed() {
    let mut program = looping(13, |program, step| {
        program.context = json!({"file": "a.c", "line": step + 1, "variable": format!("v{step}")});
        program.alloc(0, 1 + step, MIB);
    });
    program.free(1, MIB);
    let folder = Folder::with("t.json", program.text());
    let groups = |arguments| {
        let memory = &folder.summary(arguments)["processes"][0]["devices"][0]["memory"][0];
        columns(&memory["never_freed"], "variable location")
    };
    let named = |steps: std::ops::Range<u64>| {
        Value::from_iter(steps.map(|step| json!([format!("v{step}"), format!("a.c:{}", step + 1)])))
    };
    assert_eq!(groups(&["t.json"]), named(1..11));
    assert_eq!(groups(&["--all", "t.json"]), named(1..13));
    let printed = |arguments| String::from_utf8(folder.offload(arguments).stdout).unwrap();
    assert!(printed(&["report", "t.json"]).contains("a.c:11\n  and 2 more, which --all shows"));
    assert!(printed(&["report", "--all", "t.json"]).contains("v12"));
}
