//! The commands on libraries: many units, many images, and thin archives.
#![cfg(feature = "cli")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use nix::sys::resource::{UsageWho, getrusage};
use offload::binary::{Binary, PackedImage, pack};
use serde_json::{Value, json};

use crate::command::{OFFLOAD, offload, printed};
use crate::{corpus_file, corpus_path, objects};

/// The exit status, and all that was printed.
fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let output = offload(folder, &Vec::from_iter(arguments.split(' ')));
    (output.status.code().unwrap(), printed(&output))
}

fn report(folder: &Path, arguments: &str) -> Value {
    let arguments = format!("inspect --json {arguments}");
    serde_json::from_slice(&offload(folder, &Vec::from_iter(arguments.split(' '))).stdout).unwrap()
}

/// A folder with the file `lib`, which has this image for each of `archs`.
fn library_of(name: &str, archs: &[&str]) -> tempfile::TempDir {
    let (folder, data) = (tempfile::tempdir().unwrap(), corpus_file(name));
    let image = |&arch: &&str| PackedImage {
        arch: arch.into(),
        ..PackedImage::describe(&data).unwrap()
    };
    let images: Vec<_> = archs.iter().map(image).collect();
    fs::write(folder.path().join("lib"), pack(&images).unwrap()).unwrap();
    folder
}

#[test]
fn a_unit_with_no_image_fails_and_its_kernels_are_named() {
    let corpus = &corpus_path("");
    let (status, text) = run(corpus, "inspect --for gfx90a hip_three_ccob.so");
    assert_eq!(status, 1);
    assert!(
        text.contains("4 images in 3 units") && text.contains("in 1 of 3 units"),
        "{text}"
    );
    assert!(text.contains("k292") && !text.contains("k290"), "{text}");
    let found = report(corpus, "--for gfx90a hip_three_ccob.so");
    assert_eq!(
        (&found["runs"], &found["selected"]),
        (&json!(false), &json!(0))
    );
    let units = json!([{"images": [0, 1], "selected": 0}, {"images": [2], "selected": 2},
        {"images": [3], "selected": null, "missing_kernels": ["k292"]}]);
    assert_eq!(found["units"], units);
    assert_eq!(run(corpus, "inspect --for sm_89 nvcc135_two_units.so").0, 0);
}

#[test]
fn a_unit_with_no_code_needs_no_image() {
    let folder = tempfile::tempdir().unwrap();
    let (full, ptx) = (
        corpus_file("cubin120_sm_52.cubin"),
        corpus_file("ptx_crlf.ptx"),
    );
    // With its symbol table marked as some other section, it defines nothing.
    let mut empty = full.clone();
    let table = u64::from_le_bytes(full[40..48].try_into().unwrap()) as usize;
    let symbols = (table + 4..)
        .step_by(64)
        .find(|&at| full[at..at + 4] == [2, 0, 0, 0]);
    empty[symbols.unwrap()] = 1;
    for (cubin, status) in [(&empty, 0), (&full, 1)] {
        let library = objects::archive(&[("link.o", cubin), ("k.o", &ptx)]);
        fs::write(folder.path().join("lib"), library).unwrap();
        assert_eq!(run(folder.path(), "inspect --for sm_90 lib").0, status);
    }
}

#[test]
fn extraction_takes_the_best_of_each_unit() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("lib"),
        corpus_file("nvcc135_two_units.so"),
    )
    .unwrap();
    let both = "./lib.1.sm_80.cubin\n./lib.2.sm_89.cubin\n";
    assert_eq!(
        run(folder.path(), "extract --for sm_89 lib"),
        (0, both.into())
    );
    let (_, text) = run(folder.path(), "extract --for sm_90 lib");
    assert!(
        text.starts_with("./lib.0.sm_80.ptx\n") && text.contains("in 1 of 2 units"),
        "{text}"
    );
}

#[test]
fn a_bare_amd_name_matches_one_setting_for_all_units() {
    let (on, off) = ("gfx90a:xnack+", "gfx90a:xnack-");
    for (archs, asked, taken_as, runs) in [
        (&[on, off][..], "gfx90a", off, true),
        (&[on, off, on], "gfx90a", on, true),
        (&[on, on, off, off], "gfx90a", off, false),
        (&["gfx90a", "gfx942:xnack+"], "gfx90a", "gfx90a", true),
        (
            &["gfx90a:sramecc-:xnack+"],
            "gfx90a",
            "gfx90a:sramecc-:xnack+",
            true,
        ),
        (&[on], off, off, false),
    ] {
        let folder = library_of("hsaco_v5_gfx90a.hsaco", archs);
        let found = report(folder.path(), &format!("--for {asked} lib"));
        assert_eq!(
            (&found["selected_for"], &found["runs"]),
            (&json!(taken_as), &json!(runs))
        );
        let (_, text) = run(folder.path(), &format!("inspect --for {asked} lib"));
        assert_eq!(
            text.contains(&format!("is taken as {taken_as}")),
            asked != taken_as
        );
    }
}

#[test]
fn a_large_library_is_summed_up_by_processor() {
    let archs = [["sm_100", "sm_90"].repeat(30), vec!["sm_90"]].concat();
    let folder = library_of("ptx_crlf.ptx", &archs);
    let (_, text) = run(folder.path(), "inspect lib");
    let rows: Vec<Vec<_>> = text
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(rows[2][..6], ["sm_90", "ptx", "31", "31", "of", "31"]);
    assert_eq!(rows[3][..6], ["sm_100", "ptx", "30", "30", "of", "31"]);
    assert!(rows.len() < 8);
    assert!(run(folder.path(), "inspect --all lib").1.lines().count() > archs.len());
}

#[test]
fn a_thin_archive_is_read_from_its_members() {
    let folder = tempfile::tempdir().unwrap();
    let inner = &folder.path().join("inner");
    fs::create_dir(inner).unwrap();
    for name in ["nvcc135.o", "bitcode22_thinlto_hip.o"] {
        fs::write(inner.join(name), corpus_file(name)).unwrap();
    }
    objects::run(inner, "ar rcS whole.a nvcc135.o bitcode22_thinlto_hip.o");
    objects::run(inner, "ar rcST thin.a nvcc135.o bitcode22_thinlto_hip.o");
    let images = |name| report(folder.path(), &format!("--sha256 inner/{name}"))["images"].take();
    assert_eq!(images("thin.a").as_array().unwrap().len(), 5);
    assert_eq!(images("thin.a"), images("whole.a"));
    objects::run(inner, "ar rcT outer.a whole.a");
    assert_eq!(images("outer.a"), images("whole.a"));
    fs::remove_file(inner.join("nvcc135.o")).unwrap();
    let (status, text) = run(folder.path(), "inspect inner/thin.a");
    assert!(
        status == 1 && text.contains("nvcc135.o: No such file"),
        "{text}"
    );
}

#[test]
fn a_file_with_code_elsewhere_is_not_said_to_have_none() {
    let folder = tempfile::tempdir().unwrap();
    let file = objects::assemble("-shared", ".section .rocm_kpack_ref; .byte 0x80", &[]);
    fs::write(folder.path().join("lib"), file).unwrap();
    for (arguments, expected) in [("inspect lib", 0), ("extract lib", 1)] {
        let (status, text) = run(folder.path(), arguments);
        assert!(
            text.contains("kpack") && !text.contains("no device code"),
            "{text}"
        );
        assert_eq!(status, expected);
    }
}

#[test]
fn pack_takes_70_000_images_and_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, odd] = [&b"k"[..], b"\xff"].map(OsStr::from_bytes);
    for name in [plain, odd] {
        fs::write(folder.path().join(name), ".version 8.0\n.target sm_80\n").unwrap();
    }
    let mut command = Command::new(OFFLOAD);
    command.current_dir(&folder).args(["pack", "-o", "out"]);
    command.args([&b"-i\xff"[..], b"-ifile=\xff,kind=cuda"].map(OsStr::from_bytes));
    assert!(
        command
            .args(vec!["-ik"; 69_998])
            .status()
            .unwrap()
            .success()
    );
    let packed = fs::read(folder.path().join("out")).unwrap();
    assert_eq!(Binary::parse(&packed).unwrap().images().len(), 70_000);
}

/// Runs in a process of its own, since the peak is that of all the children of a process.
#[test]
fn extraction_does_not_hold_the_file() {
    const IS_ALONE: &str = "OFFLOAD_TEST_IS_ALONE";
    const IMAGES: usize = 160;
    if std::env::var_os(IS_ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone
            .env(IS_ALONE, "1")
            .args(["--exact", "libraries::extraction_does_not_hold_the_file"]);
        let output = alone.output().unwrap();
        return assert!(
            printed(&output).contains("1 passed"),
            "{}",
            printed(&output)
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let image = PackedImage {
        data: &vec![1; 1 << 20],
        triple: "any".into(),
        ..PackedImage::default()
    };
    let (one, mut file) = (
        pack(&[image]).unwrap(),
        fs::File::create(folder.path().join("lib")).unwrap(),
    );
    (0..IMAGES).for_each(|_| std::io::Write::write_all(&mut file, &one).unwrap());
    assert_eq!(
        run(folder.path(), "extract -o out lib").1.lines().count(),
        IMAGES
    );
    let peak_mib = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() >> 10;
    assert!(peak_mib < IMAGES as i64 / 2, "{peak_mib} MiB");
}
