use offload::Status;
use offload::binary::*;

use crate::{corpus_file, expectations};

/// Does all that a caller can. Returns how many images there are, if each could be read.
fn exercise(file: &[u8]) -> offload::Result<usize> {
    let _ = entries_in_file(file);
    let binary = Binary::parse(file)?;
    for arch in ["sm_90", "gfx90a:xnack+", "x86_64"] {
        let _ = binary.select(&Target::new("", arch));
    }
    for image in binary.images() {
        assert_eq!(image.data()?.len(), image.size());
        let _ = image.symbols();
    }
    Ok(binary.images().len())
}

#[test]
fn every_truncation_is_refused_or_loses_whole_containers() {
    for (name, expected) in expectations() {
        let file = corpus_file(&name);
        let all = expected["images"].as_array().unwrap().len();
        // These do not say where they end.
        let is_open_ended = ["ptx", "spirv", "bitcode"]
            .iter()
            .any(|kind| name.starts_with(kind));
        for length in 0..file.len() {
            let Ok(binary) = Binary::parse(&file[..length]) else {
                continue;
            };
            let lost_only_padding = file[length..].iter().all(|byte| b"\0\n".contains(byte));
            assert!(
                is_open_ended || lost_only_padding || binary.images().len() < all,
                "{name} {length}"
            );
        }
    }
}

#[test]
fn mutated_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for (name, _) in expectations() {
        let original = corpus_file(&name);
        for _ in 0..200 {
            let mut file = original.clone();
            let span = if random.bool() { 200 } else { file.len() - 8 };
            let value = [
                0,
                1,
                u64::MAX,
                1 << 31,
                1 << 40,
                random.u64(..),
                random.u64(..4096),
            ];
            let value = random.choice(value).unwrap().to_le_bytes();
            let (at, width) = (random.usize(..span) & !1, 1 << random.usize(..4));
            file[at..at + width].copy_from_slice(&value[..width]);
            refused += usize::from(exercise(&file).is_err());
        }
    }
    assert!(refused > 1000, "only {refused} mutations were noticed");
}

fn error_after_edit(name: &str, at: usize, value: &[u8]) -> offload::Error {
    let mut file = corpus_file(name);
    file[at..at + value.len()].copy_from_slice(value);
    exercise(&file).unwrap_err()
}

#[test]
fn errors_name_the_field_and_its_offset() {
    let huge = &(1_u64 << 40).to_le_bytes()[..];
    for (name, at, value, field) in [
        ("ob15_x86.bin", 8, &[0; 8][..], "total size"),
        ("ob15_x86.bin", 16, huge, "entry table offset"),
        ("ob15_x86.bin", 48, huge, "string count"),
        ("ob15_x86.bin", 64, huge, "payload size"),
        ("ob15_x86.bin", 72, huge, "key offset"),
        ("ob23_v2_multi.bin", 24, huge, "entry count"),
        ("bundle15_plain.hipfb", 24, huge, "entry count"),
        ("bundle15_plain.hipfb", 48, huge, "id length"),
        ("ccob_v3_zlib.hipfb", 8, &[0; 8], "total size"),
        ("ccob_v3_zlib.hipfb", 16, huge, "plain size"),
        ("fatbin120_plain.fatbin", 20, &[0; 4], "entry header size"),
        ("fatbin120_plain.fatbin", 24, huge, "stored size"),
        ("fatbin135_zstd_all.fatbin", 72, huge, "plain size"),
        ("omp15_x86.o", 40, huge, "ELF section table offset"),
    ] {
        let error = error_after_edit(name, at, value);
        assert_eq!(error.status(), Status::InvalidBinary, "{error}");
        assert!(
            error
                .to_string()
                .contains(&format!("{field} at offset {at} ")),
            "{error}"
        );
    }
}

#[test]
fn a_stream_must_hold_what_it_states() {
    for name in ["ccob_v3_zlib.hipfb", "ccob_v3_zstd.hsaco"] {
        let error = error_after_edit(name, 16, &(1_u64 << 20).to_le_bytes());
        assert!(
            error.to_string().contains("stated 1048576 bytes"),
            "{error}"
        );
    }
}

#[test]
fn kinds_that_are_not_read_are_named() {
    let cases = [
        (
            error_after_edit("ob15_x86.bin", 4, &[3]),
            "version at offset 4 is 3",
        ),
        (
            error_after_edit("ccob_v3_zlib.hipfb", 4, &[4]),
            "version at offset 4 is 4",
        ),
        (error_after_edit("omp15_x86.o", 4, &[1]), "32-bit ELF"),
        (error_after_edit("omp15_x86.o", 5, &[2]), "big-endian ELF"),
        (exercise(b"\x64\x86\x03\0").unwrap_err(), "COFF"),
        (exercise(b"\xcf\xfa\xed\xfe").unwrap_err(), "Mach-O"),
        (exercise(b"!<thin>\n").unwrap_err(), "thin archive"),
    ];
    for (error, kind) in cases {
        assert_eq!(error.status(), Status::Unsupported, "{error}");
        assert!(error.to_string().contains(kind), "{error}");
    }
}

#[test]
fn nesting_is_limited() {
    let mut file = corpus_file("ob15_x86.bin");
    for depth in 1..=limits::MAX_NESTING + 1 {
        let header = format!("!<arch>\n{:<48}{:<10}`\n", "inner/", file.len());
        file = [header.as_bytes(), &file].concat();
        assert_eq!(exercise(&file).is_ok(), depth <= limits::MAX_NESTING);
    }
}

#[test]
fn the_number_of_images_is_limited() {
    let count = limits::MAX_IMAGES as u64 + 1;
    let header = [0x2_ad10_ff10, 32 + count * 40, 32, count]
        .map(u64::to_le_bytes)
        .concat();
    let file = [header, vec![0; count as usize * 40]].concat();
    assert!(
        exercise(&file)
            .unwrap_err()
            .to_string()
            .contains("limit of 1048576 images")
    );
}

#[test]
fn the_memory_of_the_list_is_limited() {
    // Each entry has the same nine strings, which are empty.
    let (count, strings) = (400_000, 9);
    let (strings_at, words) = (32 + count * 40, |words: &[u64]| -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    });
    let file = [
        words(&[0x2_ad10_ff10, strings_at + strings * 24, 32, count]),
        words(&[0, strings_at, strings, 0, 0]).repeat(count as usize),
        words(&[7, 0, 0]).repeat(strings as usize),
    ];
    let error = exercise(&file.concat()).unwrap_err();
    assert!(error.to_string().contains("limit of 320 MiB"), "{error}");
}
