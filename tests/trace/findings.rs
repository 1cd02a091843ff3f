//! The rules of the findings, at their edges. c-tests/trace/findings.sh has real programs.

use serde_json::{Value, json};

use crate::made_up::{MIB, Program, columns, looping};
use crate::{Folder, text};

fn found(program: &Program) -> Value {
    columns(&program.summary()["findings"], "kind count")
}

#[track_caller]
fn assert_nothing_in(program: &Program) {
    assert_eq!(found(program), json!([]));
}

fn resending(steps: u64) -> Program {
    looping(steps, |program, _| {
        program.context =
            json!({"file": "src/a.f90", "line": 7, "function": "_QMmPstep", "variable": "x"});
        program.send(1, 9, MIB, 5);
        program.kernel("k");
    })
}

#[test]
fn a_finding_has_its_place_its_size_and_its_cost() {
    let keys = "kind location variable count bytes wasted_ns";
    let expected = json!([[
        "duplicate_transfer",
        "m::step at src/a.f90:7",
        "x",
        2,
        2 * MIB,
        20_000
    ]]);
    assert_eq!(columns(&resending(3).summary()["findings"], keys), expected);
}

#[test]
fn a_single_repeat_is_none() {
    assert_nothing_in(&resending(2));
    assert_nothing_in(&looping(2, |program, step| {
        for array in 1..5 {
            program.alloc(array, 10 + array, MIB);
            program.send(array, 10 + array, MIB, step + 1);
            program.kernel("k");
            program.fetch(array, 10 + array, MIB, step + 2);
            program.free(10 + array, MIB);
        }
    }));
}

#[test]
fn equal_bytes_are_no_duplicate_in_other_data_or_another_live_place() {
    assert_nothing_in(&looping(9, |program, step| {
        program.send(1 + step, 20, MIB, 5);
        program.kernel("k");
    }));
    assert_nothing_in(&looping(9, |program, step| {
        program.alloc(0, 20 + step, MIB);
        program.send(1, 20 + step, MIB, 5);
        program.kernel("k");
    }));
    let moving = looping(9, |program, step| {
        program.alloc(0, 20 + step, MIB);
        program.send(1, 20 + step, MIB, 5);
        program.kernel("k");
        program.free(20 + step, MIB);
    });
    assert_eq!(found(&moving), json!([["duplicate_transfer", 8]]));
}

#[test]
fn data_that_the_host_changes_makes_no_round_trip() {
    let solver = |change| {
        looping(9, move |program, step| {
            program.send(1, 9, MIB, 10 * step + change + 1);
            program.kernel("k");
            program.fetch(1, 9, MIB, 10 * step + 11);
        })
    };
    assert_eq!(found(&solver(0)), json!([["round_trip", 8]]));
    assert_nothing_in(&solver(1));
}

#[test]
fn a_copy_is_unused_only_if_nothing_could_have_read_it() {
    type Step = fn(&mut Program);
    let cases: [(bool, Step); 8] = [
        (true, |_| {}),
        (true, |program| _ = program.fetch(1, 9, MIB, 0)),
        (false, |program| _ = program.fetch(2, 9, 8, 0)),
        (false, |program| {
            program.kernel("k")["args"]["device"] = json!(1)
        }),
        (false, |program| {
            _ = program.span("host_function", "f", json!({}))
        }),
        (false, |program| {
            program.fetch(2, 8, 8, 0)["args"]["strided"] = json!(true)
        }),
        // It was queued before the free, and ran after it.
        (false, |program| {
            let kernel = program.kernel("k");
            kernel["ts"] = json!(kernel["ts"].as_u64().unwrap() + 50);
            kernel["args"]["delay_us"] = json!(50);
        }),
        (false, |program| {
            let dropped = json!({"ph": "C", "cat": "dropped", "name": "dropped", "pid": 1,
                "ts": 1000, "args": {"records": 1}});
            program.events.push(dropped);
        }),
    ];
    for (number, (is_unused, between)) in cases.into_iter().enumerate() {
        let mut program = Program::new();
        program.alloc(0, 9, MIB);
        program.send(1, 9, MIB, 0);
        between(&mut program);
        program.free(9, MIB);
        assert_eq!(
            found(&program) == json!([["unused_transfer", 1]]),
            is_unused,
            "case {number}"
        );
    }
}

#[test]
fn a_reduction_is_ordinary_until_there_are_very_many() {
    let reducing = |steps| {
        looping(steps, |program, step| {
            program.alloc(1, 9, 8);
            program.send(1, 9, 8, 1);
            program.kernel("dot");
            program.fetch(1, 9, 8, step + 2);
            program.free(9, 8);
        })
    };
    assert_nothing_in(&reducing(100));
    let expected = json!([["small_transfers", 1200]]);
    assert_eq!(found(&reducing(600)), expected);
    assert_eq!(
        columns(&reducing(600).summary()["transfers"], "small"),
        json!([[600], [600]])
    );
}

#[test]
fn streams_for_phases_need_not_overlap() {
    let on_streams = |stream: fn(u64) -> u64| {
        looping(400, move |program, step| {
            program.kernel("k")["args"]["stream"] = json!(stream(step))
        })
    };
    assert_nothing_in(&on_streams(|step| 1 + step / 200));
    assert_eq!(
        found(&on_streams(|step| 1 + step % 2)),
        json!([["no_overlap", 400]])
    );
}

#[test]
fn a_gap_is_put_down_to_the_innermost_range_and_never_to_hashing() {
    let program = looping(5, |program, _| {
        program.range("step", |program| {
            program.kernel("k");
            program.range("output", |program| program.now += 20_000);
        });
    });
    let keys = "kind count location host_activity";
    let expected = json!([["idle_device", 4, "range output", "is in the range output"]]);
    assert_eq!(columns(&program.summary()["findings"], keys), expected);
    assert_nothing_in(&looping(5, |program, step| {
        program.fetch(1, 9, MIB, step + 1)["args"]["hash_us"] = json!(20_000);
        program.now += 20_000;
    }));
}

#[test]
fn five_findings_lead_and_the_greatest_is_first() {
    let program = looping(9, |program, step| {
        for line in 1..=7_u64.min(step + 1) {
            program.context = json!({"file": "a.c", "line": 10 * line});
            program.send(line, 10 + line, MIB, 5);
        }
        program.kernel("k");
    });
    let (summary, folder) = (program.summary(), Folder::with("t.json", program.text()));
    let lines = Value::from_iter((1..=5).map(|line| json!([format!("a.c:{line}0")])));
    assert_eq!(
        (
            columns(&summary["findings"], "location"),
            &summary["more_findings"]
        ),
        (lines, &json!(2))
    );
    assert_eq!(
        folder.summary(&["--all", "t.json"])["findings"]
            .as_array()
            .unwrap()
            .len(),
        7
    );
    let output = folder.offload(&["report", "t.json"]);
    assert!(
        text(&output.stdout)
            .lines()
            .nth(2)
            .unwrap()
            .starts_with("Findings")
    );
}

#[test]
fn findings_add_up_over_ranks() {
    let folder = Folder::new();
    for rank in 0..2 {
        let mut program = resending(3 + rank);
        program.events[0]["args"]["rank"] = json!(rank);
        program.events[0]["args"]["pid"] = json!(rank);
        folder.write(&format!("{rank}.json"), program.text());
    }
    for files in [&["--merge=all.json", "0.json", "1.json"][..], &["all.json"]] {
        assert_eq!(
            columns(&folder.summary(files)["findings"], "count wasted_ns"),
            json!([[5, 50_000]])
        );
    }
}
