use offload::binary::*;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{corpus_file, expectations};

#[test]
fn every_file_gives_its_images_at_any_alignment() {
    assert_eq!(expectations().len(), 67);
    for (name, expected) in expectations() {
        for shift in [0, 1] {
            let buffer = [vec![0; shift], corpus_file(&name)].concat();
            let binary = Binary::parse(&buffer[shift..]).unwrap_or_else(|e| panic!("{name}: {e}"));
            let expected = expected["images"].as_array().unwrap();
            assert_eq!(binary.images().len(), expected.len(), "{name}");
            for (image, expected) in binary.images().iter().zip(expected) {
                let listed_kind = image.kind().name();
                let sha256 = format!("{:x}", Sha256::digest(image.data().unwrap()));
                let found = json!({"kind": listed_kind, "triple": image.triple(),
                    "arch": image.arch(), "size": image.size(), "sha256": sha256});
                for (key, value) in expected.as_object().unwrap() {
                    assert_eq!(&found[key], value, "{name}: {key}");
                }
            }
        }
    }
}

#[test]
fn plain_payloads_point_into_the_input() {
    for (name, _) in expectations() {
        let file = corpus_file(&name);
        for image in Binary::parse(&file).unwrap().images() {
            let inside = file
                .as_ptr_range()
                .contains(&image.data().unwrap().as_ptr());
            let is_in_bitcode = name.starts_with("bitcode") && image.container() != Container::None;
            assert_eq!(
                inside,
                image.compression().is_none() && !is_in_bitcode,
                "{name}"
            );
        }
    }
}

#[test]
fn a_compressed_entry_is_not_inflated_to_list_it() {
    let mut file = corpus_file("fatbin135_zstd_all.fatbin");
    let frame = file
        .windows(4)
        .position(|at| at == [0x28, 0xb5, 0x2f, 0xfd])
        .unwrap();
    file[frame] = 0;
    let binary = Binary::parse(&file).unwrap();
    assert!(
        binary.images()[0]
            .data()
            .unwrap_err()
            .to_string()
            .contains("zstd stream at offset")
    );
    assert!(binary.images()[1].data().is_ok());
}

#[test]
fn containers_of_all_families_follow_one_another() {
    let names = [
        "ccob_v1_zstd.hipfb",
        "fatbin129_lz4_all.fatbin",
        "ob23_v2_multi.bin",
        "ccob_v2_zlib.hipfb",
        "bundle22_plain_unaligned.hipfb",
        "ccob_v1_zstd.hipfb",
    ];
    for padding in [0, 3] {
        let file = names.map(corpus_file).join(&vec![0; padding][..]);
        assert_eq!(
            Binary::parse(&file).unwrap().images().len(),
            2 + 3 + 4 + 1 + 3 + 2
        );
    }
}

#[test]
fn a_version_1_zlib_bundle_ends_where_its_stream_ends() {
    let plain = corpus_file("bundle14_short_ids.bc");
    let header = [
        &b"CCOB\x01\0\0\0"[..],
        &(plain.len() as u32).to_le_bytes(),
        &[0; 8],
    ]
    .concat();
    let one = [
        header,
        miniz_oxide::deflate::compress_to_vec_zlib(&plain, 6),
    ]
    .concat();
    let file = one.repeat(2);
    let kinds: Vec<_> = Binary::parse(&file)
        .unwrap()
        .images()
        .iter()
        .map(Image::kind)
        .collect();
    assert_eq!(kinds, [ImageKind::Bitcode; 4]);
}

fn symbols_of(file: &[u8]) -> Vec<(String, SymbolKind, u64)> {
    let binary = Binary::parse(file).unwrap();
    let symbols = binary.images()[0].symbols().unwrap().into_iter();
    symbols
        .map(|symbol| (symbol.name.into_owned(), symbol.kind, symbol.size))
        .collect()
}

#[test]
fn every_loadable_image_lists_a_kernel() {
    for (name, _) in expectations() {
        let file = corpus_file(&name);
        for image in Binary::parse(&file).unwrap().images() {
            if matches!(
                image.kind(),
                ImageKind::Elf | ImageKind::Cubin | ImageKind::Ptx
            ) {
                let symbols = image.symbols().unwrap();
                assert!(
                    symbols
                        .iter()
                        .any(|symbol| symbol.kind == SymbolKind::Kernel),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn ptx_reads_the_same_however_it_was_saved() {
    let text = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n\
        .extern .global .u32 elsewhere;\n.visible .global .align 8 .f64 table[3][2] = {1};\n\
        .const .v2 .u16 pair;\n.visible .entry go(.param .u64 .ptr .global p)\n{ ld.global.u32 r, [p]; }\n";
    let expected = [
        ("table", SymbolKind::Global, 48),
        ("pair", SymbolKind::Global, 4),
        ("go", SymbolKind::Kernel, 0),
    ]
    .map(|(name, kind, size)| (name.to_owned(), kind, size));
    for saved in [
        text.to_owned(),
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        format!("// a comment\n{text}").replace('\n', "\r"),
        text.replace(' ', "\t"),
        format!("\n // .target sm_30 é\n/* .entry no\n*/{text}"),
        text.trim_end().to_owned(),
        format!("{text}\0"),
    ] {
        assert_eq!(
            Binary::parse(saved.as_bytes()).unwrap().images()[0].arch(),
            "sm_90a"
        );
        assert_eq!(symbols_of(saved.as_bytes()), expected, "{saved:?}");
    }
}

#[test]
fn an_unknown_amd_processor_is_named_by_its_note_or_its_number() {
    let mut file = corpus_file("hsaco_v5_gfx1030.hsaco");
    file[48] = 0xf0;
    assert_eq!(Binary::parse(&file).unwrap().images()[0].arch(), "gfx1030");
    let key = file
        .windows(13)
        .position(|at| at == b"amdhsa.target")
        .unwrap();
    file[key] = b'x';
    assert_eq!(
        Binary::parse(&file).unwrap().images()[0].arch(),
        "amdgcn-0xf0"
    );
}

#[test]
fn entry_tables_read_in_both_layouts() {
    for (name, layout) in [
        ("omp15_x86.o", EntryLayout::Old),
        ("omp15_x86.exe", EntryLayout::Old),
        ("omp19_x86.so", EntryLayout::Old),
        ("omp22_gpu.o", EntryLayout::New),
        ("omp22_x86_stripped.exe", EntryLayout::New),
    ] {
        let file = corpus_file(name);
        let entries = entries_in_file(&file).unwrap();
        let kernel = entries
            .iter()
            .find(|named| named.name.starts_with("__omp_offloading_"));
        let entry = kernel
            .unwrap_or_else(|| panic!("{name}: {entries:?}"))
            .entry;
        assert_eq!(
            (entry.layout, entry.producer, entry.size),
            (layout, Producer::OpenMp, 0)
        );
    }
}

#[test]
fn what_is_packed_parses_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut word = |least| -> String {
            (0..random.usize(least..12))
                .map(|_| random.char('\u{1}'..='\u{400}'))
                .collect()
        };
        let payloads: Vec<String> = (0..4).map(|_| word(0)).collect();
        let images: Vec<_> = (payloads.iter().enumerate())
            .map(|(index, data)| PackedImage {
                data: data.as_bytes(),
                producer: [
                    Producer::OpenMp,
                    Producer::Cuda,
                    Producer::Hip,
                    Producer::Sycl,
                ][index],
                flags: index as u32,
                triple: word(1),
                arch: word(0),
                strings: (0..index)
                    .map(|key| (format!("{key}{}", word(0)), word(0)))
                    .collect(),
            })
            .collect();
        let file = pack(&images).unwrap();
        let binary = Binary::parse(&file).unwrap();
        assert_eq!(binary.images().len(), images.len());
        for (read, written) in binary.images().iter().zip(&images) {
            assert_eq!(read.data().unwrap(), written.data);
            assert_eq!(
                (read.triple(), read.arch()),
                (&*written.triple, &*written.arch)
            );
            assert_eq!(
                (read.producer(), read.flags()),
                (written.producer, written.flags)
            );
            for (key, value) in &written.strings {
                assert_eq!(read.string(key.as_bytes()), Some(value.as_bytes()));
            }
        }
    }
}
