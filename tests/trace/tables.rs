use serde_json::json;

use crate::made_up::{MIB, Program, columns, looping};
use crate::{Folder, text};

fn printed(program: &Program, options: &[&str]) -> String {
    let folder = Folder::with("t.json", program.text());
    let mut command = folder.command(&[&["report", "t.json"], options].concat());
    text(&command.env_remove("COLUMNS").output().unwrap().stdout).into()
}

fn nested() -> Program {
    looping(3, |program, _| {
        program.range("step", |program| {
            program.context["file"] = json!("a.c");
            program.context["line"] = json!(1);
            program.fetch(1, 9, MIB, 0);
            program.context["line"] = json!(2);
            program.range("solve", |program| {
                program.range("inner", |program| _ = program.kernel("k"))
            });
        });
        program.kernel("outside");
    })
}

#[test]
fn work_is_added_up_by_range_and_by_line() {
    let summary = nested().summary();
    let ranges = json!([
        ["step", 3, 69_000, 3, 3],
        ["solve", 3, 36_000, 3, 0],
        ["inner", 3, 33_000, 3, 0]
    ]);
    assert_eq!(
        columns(&summary["ranges"], "name count total_ns kernels transfers"),
        ranges
    );
    let lines = json!([["a.c:2", 60_000, 0], ["a.c:1", 0, 3 * MIB]]);
    assert_eq!(
        columns(&summary["lines"], "location kernel_ns transfer_bytes"),
        lines
    );
}

#[test]
fn a_range_or_a_window_selects_the_work() {
    let folder = Folder::with("t.json", nested().text());
    let of = |options: &[&str]| {
        let summary = folder.summary(&[options, &["t.json"]].concat());
        json!([
            columns(&summary["kernels"], "name count"),
            summary["processes"][0]["elapsed_ns"]
        ])
    };
    assert_eq!(of(&["--range", "solve"]), json!([[["k", 3]], 36_000]));
    assert_eq!(
        of(&["--from", "33us", "--to", "0.05ms"]),
        json!([[["k", 1]], 17_000])
    );
    assert_eq!(
        of(&["--range=step", "--from=33us"]),
        json!([[["k", 2]], 46_000])
    );
    folder.assert_refuses(
        &["--range", "slove", "t.json"],
        r#"some are "inner", "solve", "step""#,
    );
    folder.assert_refuses(&["--from=2s", "--to=1s", "t.json"], "earlier than");
    assert_eq!(
        folder
            .offload(&["report", "--from=2", "t.json"])
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn streams_have_their_overlap_delay_and_waits() {
    let mut program = Program::new();
    program.context = json!({"stream": 1});
    program.kernel("k")["dur"] = json!(14);
    program.context = json!({"stream": 2});
    program.kernel("k")["args"]["delay_us"] = json!(3);
    program.span("synchronize", "synchronize", json!({}));
    program.span("wait", "wait for event", json!({}))["dur"] = json!(2);
    let named = json!({"device": 0, "stream": 2, "stream_name": "halo"});
    program
        .events
        .push(json!({"ph": "M", "name": "thread_name", "pid": 1, "args": named}));
    let summary = program.summary();
    let keys = "stream name busy_ns overlap_ns queue_delay_ns synchronize_ns event_wait_ns";
    let streams = json!([
        [1, null, 14_000, 4000, 0, 0, 0],
        [2, "halo", 10_000, 4000, 3000, 10_000, 2000]
    ]);
    assert_eq!(columns(&summary["streams"], keys), streams);
    assert_eq!(summary["processes"][0]["devices"][0]["overlap_ns"], 4000);
}

#[test]
fn the_median_is_within_one_percent() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut durations = Vec::from_iter((0..1001).map(|_| random.u64(1..100_000)));
    let program = looping(1001, |program, step| {
        program.kernel("k")["dur"] = json!(durations[step as usize])
    });
    durations.sort();
    let kernel = &program.summary()["kernels"][0];
    assert_eq!(kernel["min_ns"], durations[0] * 1000);
    assert!(
        kernel["median_ns"]
            .as_u64()
            .unwrap()
            .abs_diff(durations[500] * 1000)
            < durations[500] * 10
    );
}

#[test]
fn bounds_are_counted_and_add_no_time() {
    let program = looping(100, |program, step| {
        let copy = program.fetch(1, 9, MIB, 0);
        if step != 0 {
            (copy["args"]["timing"], copy["dur"]) = (json!("bounds"), json!(1000 - step * 10));
        }
    });
    let keys = "count untimed total_ns bytes_per_second";
    let expected = json!([[100, 99, 10_000, MIB as f64 * 1e5]]);
    assert_eq!(columns(&program.summary()["transfers"], keys), expected);
    assert!(printed(&program, &[]).contains("up to 1.00 ms"));
}

#[test]
fn the_text_fits_the_terminal_unless_all_is_asked_for() {
    let long = "name".repeat(60);
    let mut program = looping(12, |program, step| {
        program.context =
            json!({"file": format!("/{long}/a.c"), "line": step + 1, "function": long});
        program.range(&long, |program| {
            _ = program.kernel(&format!("void {long}{step}<int>(int)"))
        });
    });
    program.context = json!({"device": 3});
    program.span("device", "open device", json!({"name": "spare"}));
    let (short, all) = (
        printed(&program, &[]),
        printed(&program, &["--all", "--full-names"]),
    );
    assert!(short.lines().all(|line| line.len() <= 100), "{short}");
    assert!(
        short.contains("and 2 more") && !short.contains("spare") && short.contains("a.c:1"),
        "{short}"
    );
    assert!(
        all.contains(&format!("void {long}9<int>(int)")) && all.contains("spare"),
        "{all}"
    );
}

#[test]
fn a_name_stays_text_in_a_spreadsheet() {
    for (name, cell) in [
        ("f(int, \"a\")", r#""f(int, ""a"")""#),
        ("=cmd()", "\"'=cmd()\""),
        ("-1+2", "\"'-1+2\""),
        ("@sum", "\"'@sum\""),
        ("1e5", "\"'1e5\""),
        ("TRUE", "\"'TRUE\""),
        ("dec2", "\"'dec2\""),
        ("decode", "decode"),
        ("a;b", "\"a;b\""),
        ("\t=1", r#""'\t=1""#),
    ] {
        let csv = printed(
            &looping(1, |program, _| _ = program.kernel(name)),
            &["--csv"],
        );
        let header = "name,count,total_ns,mean_ns,max_ns,min_ns,median_ns,share,untimed";
        assert_eq!(
            csv,
            format!("{header}\n{cell},1,10000,10000,10000,10000,10000,1.0,0\n")
        );
    }
    assert!(printed(&nested(), &["--csv=ranges"]).contains("\nstep,3,69000,3,"));
}

#[test]
fn a_table_named_without_its_equals_sign_gets_a_hint() {
    crate::Folder::new().assert_refuses(&["--csv", "lines", "run.json"], "write --csv=lines");
}

#[test]
fn a_comparison_follows_a_region_whose_line_has_moved() {
    let run = |steps, line| {
        let name = format!("main, line {line} (__omp_offloading_1_2_main_l{line})");
        looping(steps, |program, _| _ = program.kernel(&name)).text()
    };
    let folder = Folder::with("before.json", run(4, 10));
    folder.write("after.json", run(1, 12));
    let arguments = ["--compare", "before.json", "after.json"];
    let changes = columns(&folder.summary(&arguments)["changes"], "table before after");
    assert_eq!(changes[0], json!(["totals", 40_000, 10_000]));
    assert_eq!(
        changes.as_array().unwrap().last().unwrap(),
        &json!(["kernels", 40_000, 10_000])
    );
    let output = folder.offload(&[&["report"], &arguments[..]].concat());
    assert!(text(&output.stdout).contains("40.00 us  10.00 us  -75.0%  main, line 12\n"));
}

#[test]
fn warnings_come_first() {
    let mut program = looping(1, |program, _| _ = program.kernel("k"));
    let mark = json!({"ph": "i", "cat": "mark", "name": "offload: beware", "pid": 1, "ts": 1000});
    program.events.extend([mark.clone(), mark]);
    assert_eq!(program.summary()["warnings"], json!(["beware"]));
    assert!(printed(&program, &[]).starts_with("warning: beware\n"));

    let folder = Folder::with("one.json", nested().text());
    let other = nested()
        .text()
        .replace("\"run\":\"", "\"run\":\"2")
        .replace("node1", "node2");
    folder.write("other.json", other);
    for arguments in [
        &["--merge", "both.json", "one.json", "other.json"][..],
        &["--merge", "again.json", "both.json"],
        &["again.json"],
    ] {
        let warnings = folder.summary(arguments)["warnings"].to_string();
        assert!(warnings.contains("2 different runs"), "{arguments:?}");
    }
}
