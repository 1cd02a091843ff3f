//! Large files: gzip, the limits on memory, and an interrupted merge.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::made_up::columns;
use crate::{Folder, OFFLOAD, VERSION_1, summary_of, text};

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_read_whole_in_parts_and_cut_short() {
    let (whole, (start, end)) = (gzipped(VERSION_1), VERSION_1.split_at(1000));
    assert_eq!(summary_of(&whole), summary_of(VERSION_1));
    assert_eq!(
        summary_of([gzipped(start), gzipped(end)].concat()),
        summary_of(VERSION_1)
    );
    assert_eq!(
        summary_of(&whole[..whole.len() - 40])["processes"][0]["cut_short"],
        true
    );
    let mut damaged = whole.clone();
    damaged[whole.len() - 6] ^= 1;
    Folder::with("t.json", damaged).assert_refuses(&["t.json"], "gzip data is damaged");
}

#[test]
fn a_merge_is_gzipped_if_its_name_asks() {
    let folder = Folder::with("t.json", VERSION_1);
    for name in ["all.json", "all.json.gz"] {
        folder.summary(&["--merge", name, "t.json"]);
    }
    let (file, mut unpacked) = (
        std::fs::File::open(folder.0.path().join("all.json.gz")),
        String::new(),
    );
    GzDecoder::new(file.unwrap())
        .read_to_string(&mut unpacked)
        .unwrap();
    assert_eq!(unpacked, folder.read("all.json"));
}

/// Runs the command under one of the shell's limits.
fn limited(folder: &Folder, limit: &str, arguments: &str) -> std::process::Output {
    let script = format!("ulimit -c 0; ulimit {limit}; exec \"$0\" report {arguments}");
    let mut command = Command::new("sh");
    command
        .current_dir(&folder.0)
        .args(["-c", &script, OFFLOAD])
        .output()
        .unwrap()
}

#[test]
fn a_merge_that_is_killed_as_it_writes_leaves_no_draft() {
    let folder = Folder::with("t.json", VERSION_1);
    let output = limited(&folder, "-f 1", "--merge all.json t.json");
    assert_eq!(output.status.signal(), Some(libc::SIGXFSZ));
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 1);
}

#[test]
fn past_its_limits_the_report_says_what_it_left_out() {
    const STEPS: u64 = 130_000;
    let mut trace = String::from_iter(VERSION_1.split_inclusive('\n').take(2));
    for step in 1..=STEPS {
        let span = format!(r#"{{"ph":"X","pid":18759,"ts":{step},"dur":1,"#);
        let args = format!(
            r#""args":{{"device":0,"stream":{step},"range":{step},"bytes":{step},"address":"0x{step:x}000000","source":"0x{step:x}","#
        );
        writeln!(trace, r#"{span}"cat":"alloc","name":"",{args}"memory":"device","file":"a.c","line":{step}}}}},"#).unwrap();
        writeln!(
            trace,
            r#"{span}"cat":"transfer","name":"",{args}"direction":"to_device","hash":"0x1"}}}},"#
        )
        .unwrap();
        writeln!(
            trace,
            r#"{span}"cat":"kernel","name":"k{step}","args":{{"device":0}}}},"#
        )
        .unwrap();
    }
    let output = limited(&Folder::with("t.json", trace), "-v 200000", "--json t.json");
    assert!(output.status.success(), "{}", text(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    for what in [
        "kernel names",
        "source lines",
        "live blocks to list",
        "streams",
        "different data",
    ] {
        assert!(
            summary["left_out"].to_string().contains(what),
            "{what}: {}",
            summary["left_out"]
        );
    }
    let memory = &summary["processes"][0]["devices"][0]["memory"];
    let all = serde_json::json!([[STEPS, STEPS * (STEPS + 1) / 2]]);
    assert_eq!(columns(memory, "never_freed_blocks never_freed_bytes"), all);
}
