#![cfg(feature = "cli")]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use offload::binary::{PackedImage, pack};

use crate::{corpus_file, corpus_path, expectations};

pub const OFFLOAD: &str = env!("CARGO_BIN_EXE_offload");

pub fn offload(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(OFFLOAD)
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap()
}

pub fn printed(output: &Output) -> String {
    String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap()
}

#[test]
fn json_matches_the_corpus() {
    for (name, expected) in expectations() {
        let output = offload(&corpus_path(""), &["inspect", "--json", "--sha256", &name]);
        let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        for (index, image) in expected["images"].as_array().unwrap().iter().enumerate() {
            for (key, value) in image.as_object().unwrap() {
                assert_eq!(&found["images"][index][key], value, "{name}");
            }
        }
    }
}

#[test]
fn statuses_and_verdicts() {
    for (arguments, status, words) in [
        (&["inspect", OFFLOAD][..], 0, "no device code"),
        (
            &["inspect", "--for", "sm_89", "fatbin120_plain.fatbin"],
            0,
            "chosen: machine code that",
        ),
        (
            &["inspect", "--for", "sm_35", "fatbin120_plain.fatbin"],
            1,
            "no image runs on sm_35",
        ),
        (
            &["inspect", "--symbols", "omp19_x86.so"],
            0,
            "offload entries",
        ),
        (
            &["inspect", "--for", "sm90", "fatbin120_plain.fatbin"],
            1,
            "write it as sm_90",
        ),
        (
            &["extract", "--for", "MI300X", "hip_two_plain.so"],
            1,
            "no processor that we know",
        ),
        (
            &["inspect", "--for", "ve-unknown-linux", "hip_two_plain.so"],
            1,
            "no image runs on ve-unknown-linux",
        ),
        (&["inspect", "absent"], 1, "absent: No such file"),
        (&["inspect", "expected.json"], 1, "no known container"),
        (&["inspect"], 2, "Usage"),
    ] {
        let output = offload(&corpus_path(""), arguments);
        assert_eq!(output.status.code(), Some(status), "{arguments:?}");
        assert!(printed(&output).contains(words), "{}", printed(&output));
    }
}

#[test]
fn a_host_programs_functions_are_not_missing_kernels() {
    let output = offload(&corpus_path(""), &["inspect", "--for", "sm_90", OFFLOAD]);
    let text = printed(&output);
    assert!(
        text.contains("no device code") && !text.contains("Kernels"),
        "{text}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn host_libraries_among_several_files_are_passed_over() {
    let code = "fatbin120_plain.fatbin";
    for (arch, file, status, words) in [
        ("sm_89", code, 0, "passed over 2 files with no device code"),
        ("sm_35", code, 1, "no image runs on sm_35"),
        ("sm_89", "absent.so", 1, "absent.so"),
        ("sm_89", OFFLOAD, 1, "none of the 3 files has device code"),
    ] {
        let output = offload(
            &corpus_path(""),
            &["inspect", "--for", arch, OFFLOAD, file, OFFLOAD],
        );
        let text = printed(&output);
        assert!(text.contains(words) && !text.contains(OFFLOAD), "{text}");
        assert_eq!(output.status.code(), Some(status), "{text}");
    }
}

#[test]
fn hostile_names_stay_in_the_folder_and_off_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let image = PackedImage {
        data: b"payload",
        triple: "\x1b[2J\u{9b}\u{202e}".into(),
        arch: "../../escape".into(),
        ..PackedImage::default()
    };
    fs::write(
        folder.path().join("in.bin"),
        pack(&[image.clone(), image]).unwrap(),
    )
    .unwrap();
    for arguments in [&["inspect", "in.bin"][..], &["inspect", "--json", "in.bin"]] {
        let text = printed(&offload(folder.path(), arguments));
        assert!(
            text.contains("escape") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{text}"
        );
    }

    let extract = |more: &[&str]| {
        offload(
            folder.path(),
            &[&["extract", "-o", "out", "in.bin"], more].concat(),
        )
    };
    assert!(extract(&[]).status.success());
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 2);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);

    let (first, precious) = (
        folder.path().join("out/in.0.______escape.bin"),
        folder.path().join("mine"),
    );
    fs::write(&precious, "mine").unwrap();
    fs::remove_file(&first).unwrap();
    std::os::unix::fs::symlink(&precious, &first).unwrap();
    assert!(printed(&extract(&[])).contains("already exists"));
    assert!(extract(&["--force"]).status.success());
    assert_eq!(fs::read(precious).unwrap(), b"mine");
    assert_eq!(fs::read(first).unwrap(), b"payload");
}

#[test]
fn pack_then_extract_gives_the_image_back() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), corpus_file("ptx_crlf.ptx")).unwrap();
    let run = |arguments: &[&str]| offload(folder.path(), arguments).status.success();
    assert!(run(&[
        "pack",
        "-o",
        "k.bin",
        "--image",
        "file=k.ptx,kind=cuda,note=hello"
    ]));
    assert!(!run(&["pack", "-o", "k.ptx", "--image", "k.ptx"]));
    assert!(run(&["extract", "k.bin"]));
    assert_eq!(
        fs::read(folder.path().join("k.0.sm_80.ptx")).unwrap(),
        corpus_file("ptx_crlf.ptx")
    );
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(OFFLOAD);
    let output = command
        .arg("inspect")
        .arg(corpus_path("nvcc135.o"))
        .stdout(writer)
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}
