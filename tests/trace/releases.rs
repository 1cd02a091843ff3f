//! Traces that earlier releases wrote open whole. The figures are those of each release's own report.
//!
//! The program is examples-c/heat/slow.c with 1,024 cells and 4 steps, under `offload trace` and
//! LLVM 22. Users keep such files, so these must never be changed to suit the reader.

use serde_json::json;

use crate::made_up::columns;
use crate::{Folder, text};

/// That release had no ranges, lines, hashes or gzip.
const OF_0_1_1: &[u8] = include_bytes!("release-0.1.1.json");
/// Written with `--hash`.
const OF_0_2_0: &[u8] = include_bytes!("release-0.2.0.json.gz");

fn stored() -> Folder {
    let folder = Folder::with("0.1.1.json", OF_0_1_1);
    folder.write("0.2.0.json.gz", OF_0_2_0);
    folder
}

fn printed(arguments: &[&str]) -> String {
    let output = stored().offload(&[&["report"], arguments].concat());
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
    Vec::from_iter(text(&output.stdout).split_whitespace()).join(" ")
}

#[test]
fn each_has_all_its_work() {
    for (file, elapsed_ns, kernel_ns, to_device_ns, to_host_ns) in [
        ("0.1.1.json", 17_649_834, 16_617_281, 10_680, 12_875),
        ("0.2.0.json.gz", 8_526_427, 1_472_725, 12_884, 24_639),
    ] {
        let summary = stored().summary(&[file]);
        assert_eq!(
            columns(&summary["processes"], "elapsed_ns exited cut_short"),
            json!([[elapsed_ns, true, false]])
        );
        assert_eq!(
            columns(&summary["kernels"], "count total_ns"),
            json!([[4, kernel_ns]])
        );
        assert_eq!(
            columns(&summary["transfers"], "direction count bytes total_ns"),
            json!([
                ["to_device", 8, 65_536, to_device_ns],
                ["to_host", 4, 32_768, to_host_ns]
            ])
        );
        let memory = &summary["processes"][0]["devices"][0]["memory"];
        assert_eq!(
            columns(memory, "allocations peak_bytes never_freed_blocks"),
            json!([[8, 16_384, 0]])
        );
        assert_eq!(summary["warnings"], json!([]));

        let row = format!(" to_device,8,65536,{to_device_ns},");
        assert!(printed(&["--csv=transfers", file]).contains(&row), "{file}");
        assert!(printed(&[file]).contains("to device 8 64.0 KiB"), "{file}");
    }
}

#[test]
fn the_ranges_lines_and_hashes_of_0_2_0_are_read() {
    let summary = stored().summary(&["0.2.0.json.gz"]);
    assert_eq!(
        columns(&summary["ranges"], "name count total_ns kernels transfers"),
        json!([["target", 4, 2_589_945, 4, 12]])
    );
    assert_eq!(
        columns(&summary["lines"], "location transfer_bytes allocations"),
        json!([["main at heat.c:14", 98_304, 8]])
    );
    // That release listed the repeated allocations of the two arrays apart.
    let findings = json!([
        ["round_trip", 3, 27_483],
        ["repeated_allocation", 3 + 3, 4758 + 4278],
        ["duplicate_transfer", 3, 2315],
    ]);
    assert_eq!(
        columns(&summary["findings"], "kind count wasted_ns"),
        findings
    );
}

#[test]
fn the_two_can_be_compared() {
    let words = printed(&["--compare", "0.1.1.json", "0.2.0.json.gz"]);
    for row in [
        "96.0 KiB 96.0 KiB same bytes copied",
        "16.62 ms 1.47 ms -91.1% main, line 14",
    ] {
        assert!(words.contains(row), "no {row:?} in {words}");
    }
}
