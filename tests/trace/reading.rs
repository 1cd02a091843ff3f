use serde_json::{Value, json};

use crate::{Folder, VERSION_1, events, summary_of, version_1};

#[test]
fn a_trace_that_was_saved_again_gives_the_same_summary() {
    let pretty = serde_json::to_string_pretty(&version_1()).unwrap();
    let mut trace = version_1();
    events(&mut trace).reverse();
    let reversed = json!({"traceEvents": trace["traceEvents"], "otherData": trace["otherData"]});
    let expected = summary_of(VERSION_1);
    for (form, content) in [
        ("on one line", version_1().to_string()),
        ("with a BOM", format!("\u{feff}{VERSION_1}")),
        ("with CRLF", pretty.replace('\n', "\r\n")),
        ("with escapes", VERSION_1.replace("kernel", r"\u006bernel")),
        ("in another order", reversed.to_string()),
        ("pretty-printed", pretty),
    ] {
        assert_eq!(summary_of(content), expected, "{form}");
    }
}

#[test]
fn a_trace_that_was_cut_gives_each_event_before_the_cut() {
    let folder = Folder::new();
    let first_event_end = VERSION_1.find("}},\n").unwrap() + 2;
    for cut in (first_event_end..VERSION_1.len() - 2).step_by(37) {
        let whole_kernel = |line: &&str| line.contains(r#""cat":"kernel""#) && line.contains("}}");
        let kernels = VERSION_1[..cut].lines().filter(whole_kernel).count();
        let after = ["", "\n", "\0\0\0"][cut % 3];
        folder.write("t.json", format!("{}{after}", &VERSION_1[..cut]));
        let process = &folder.summary(&["t.json"])["processes"][0];
        assert_eq!(process["kernels"], kernels, "cut at {cut}");
        assert_eq!(process["cut_short"], true);
    }
}

/// The trace with its last kernel `count` times over: several times what the reader holds at once.
fn long_trace(count: usize) -> String {
    let kernel = VERSION_1.lines().find(|line| line.contains("reduce"));
    let kernel = format!("{}\n", kernel.unwrap());
    VERSION_1.replace(&kernel, &kernel.repeat(count))
}

#[test]
fn a_long_trace_is_counted_to_the_last_event_and_line() {
    let trace = long_trace(200_000);
    assert_eq!(summary_of(&trace)["kernels"][0]["count"], 200_000);
    let line = trace.lines().count() - 1;
    let folder = Folder::with("t.json", trace.replace(r#""exit""#, "exit"));
    folder.assert_refuses(&["t.json"], &format!("t.json: line {line} "));
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let folder = Folder::with("t.json", long_trace(300_000));
    assert_eq!(folder.offload(&["report", "t.json"]).stderr, b"");

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = folder.command(&["report", "t.json"]);
    let output = command.stderr(terminal.slave).output().unwrap();
    assert!(output.status.success());
    let mut shown = [0; 256];
    let length = nix::unistd::read(&terminal.master, &mut shown).unwrap();
    let shown = crate::text(&shown[..length]);
    assert!(
        shown.contains("reading ") && shown.contains("%)"),
        "{shown}"
    );
}

#[test]
fn anything_else_is_refused_by_its_cause() {
    let edited = |from, to| VERSION_1.replacen(from, to, 1).into_bytes();
    let utf_16 = ("\u{feff}".encode_utf16().chain(VERSION_1.encode_utf16()))
        .flat_map(u16::to_le_bytes)
        .collect();
    let of_llvm = json!({"traceEvents": [{"pid": "1", "ph": "X"}], "beginningOfTime": 1});
    let mut nameless = version_1();
    events(&mut nameless).remove(0);
    let bytes = |value: &Value| value.to_string().into_bytes();
    for (content, words) in [
        (edited("\"version\":1", "\"version\":2"), "format version 2"),
        (
            edited("\"version\":1", "\"version\":0"),
            "no format version",
        ),
        (Vec::new(), "not a trace"),
        (b"{\"otherDa".to_vec(), "cut short before"),
        (b"kernel,time".to_vec(), "not a trace"),
        (b"\x1f\x8b\x08".to_vec(), "gzip"),
        (utf_16, "JSON in UTF-8"),
        (bytes(&of_llvm), "not a trace of offload's"),
        (bytes(&version_1()["traceEvents"]), "starts with `{`"),
        (bytes(&nameless), "lost its process_name"),
        (VERSION_1.repeat(2).into_bytes(), "more follows the end"),
        (edited("}},\n", "}}\n"), "line 3 (byte"),
        (edited("\"dur\":10.000", "\"dur\":-10"), "-10 is not a time"),
        (edited("\"dur\":10.000,", ""), "has no `dur`"),
        (edited("\"bytes\":4000", "\"bytes\":\"4K\""), "\"4K\""),
        (edited("reduce", &"x".repeat(2 << 20)), "longer than 1 MiB"),
    ] {
        Folder::with("t.json", content).assert_refuses(&["t.json"], words);
    }
    Folder::new().assert_refuses(&["absent.json"], "absent.json: No such file");
    Folder::new().assert_refuses(&["."], "Is a directory");
}

#[test]
fn damage_never_crashes_the_reader() {
    let (mut random, folder) = (fastrand::Rng::with_seed(6), Folder::new());
    let pieces = [
        "18446744073709551615",
        "-",
        "\"",
        "{",
        "]",
        "null",
        "e99",
        "",
    ];
    for _ in 0..200 {
        let mut damaged = VERSION_1.to_owned();
        let at = random.usize(..damaged.len() - 8);
        damaged.replace_range(at..at + random.usize(..8), random.choice(pieces).unwrap());
        folder.write("t.json", &damaged);
        let output = folder.offload(&["report", "--merge=all.json", "--force", "t.json"]);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{damaged}");
    }
}
