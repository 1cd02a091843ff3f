//! Device code that is not in a plain container: it is listed, or else named.

use offload::binary::*;

use crate::corpus_file;
use crate::objects::{archive, assemble};

fn unread_in(file: &[u8]) -> String {
    let binary = Binary::parse(file).unwrap();
    binary.unread().iter().map(ToString::to_string).collect()
}

#[test]
fn an_archive_gives_its_lto_members_and_its_bare_device_images() {
    let names = [
        "bitcode22_lto_omp.o",
        "omp14_device_image.so",
        "bitcode22_amdgcn.bc",
        "cubin130_sm_75_relocatable.cubin",
        "README.md",
    ];
    let [lto, host, bitcode, cubin, text] = names.map(corpus_file);
    let file = archive(&[
        ("lto", &lto),
        ("host", &host),
        ("bc", &bitcode),
        ("cubin", &cubin),
        ("text", &text),
    ]);
    let binary = Binary::parse(&file).unwrap();
    let members: Vec<_> = binary.images().iter().filter_map(Image::member).collect();
    assert_eq!(members, [&b"lto"[..], b"bc", b"cubin"]);
    let image = &binary.images()[0];
    assert_eq!(image.producer(), Producer::OpenMp);
    assert!(
        image
            .string_pairs()
            .any(|pair| pair == (b"triple", b"x86_64-pc-linux-gnu"))
    );
}

#[test]
fn a_sycl_section_is_split_into_its_images() {
    let spirv = corpus_file("spirv22.spv");
    let longer = [&spirv[..], &[0; 12]].concat();
    let mut frame = Vec::with_capacity(4096);
    zstd_safe::compress(&mut frame, &longer, 3).unwrap();
    let source = format!(
        r#".section __CLANG_OFFLOAD_BUNDLE__sycl-spir64, "a"
        one: .incbin "0"
        .balign 16; two: .incbin "1"
        .balign 16; three: .incbin "2"
        .balign 16; four: .incbin "0"
        .section .tgtimg, "aw"
        .quad one, {short}, two, {long}, three, {long}, four, {short}"#,
        short = spirv.len(),
        long = longer.len(),
    );
    for option in ["-c", "-shared"] {
        let file = assemble(option, &source, &[&spirv, &frame, &longer]);
        let binary = Binary::parse(&file).unwrap();
        assert_eq!(binary.unit_count(), 4);
        for (image, data) in binary
            .images()
            .iter()
            .zip([&spirv, &longer, &longer, &spirv])
        {
            assert_eq!((image.kind(), image.size()), (ImageKind::Spirv, data.len()));
            assert_eq!(image.data().unwrap(), data);
        }
        assert_eq!(binary.images()[1].compression(), Some("zstd"));
    }

    let packed = PackedImage {
        data: &frame,
        producer: Producer::Sycl,
        triple: "spir64".into(),
        ..PackedImage::default()
    };
    let file = pack(&[packed]).unwrap();
    assert_eq!(
        Binary::parse(&file).unwrap().images()[0].data().unwrap(),
        longer
    );
}

#[test]
fn code_that_is_elsewhere_is_named() {
    let kpack = b"\x82\xabkernel_name\xa1k\xb2kpack_search_paths\x92\xa7a.kpack\xd9\x07b.kpack";
    let kpacked = ".section .hip_fatbin, \"a\"; .ascii \"scraps\"\n\
        .section .rocm_kpack_ref, \"a\"; .incbin \"0\"";
    for (option, source, words) in [
        ("-shared", kpacked, "ROCm kpack archives: a.kpack, b.kpack"),
        (
            "-c",
            ".section .nv_fatbin, \"a\", %nobits; .zero 8",
            "has no bytes",
        ),
        (
            "-c",
            ".section .gnu.offload_lto_.opts; .byte 0",
            "GCC's intermediate form",
        ),
        (
            "-c",
            ".section .gnu.lto_.symtab.1; .asciz \"__cudaRegisterFatBinary\"",
            "__cudaRegister",
        ),
        (
            "-c",
            ".data; .quad __tgt_register_lib",
            "calls __tgt_register_lib",
        ),
        (
            "-shared",
            ".data; .quad GOMP_offload_register_ver",
            "calls GOMP_offload_register",
        ),
    ] {
        let file = assemble(option, source, &[kpack]);
        assert!(unread_in(&file).contains(words), "{source}");
        let library = archive(&[("a.o", &file), ("b.o", &file)]);
        assert!(unread_in(&library).starts_with("member a.o and 1 more: "));
        let refusal = Binary::parse(&file)
            .unwrap()
            .select(&Target::new("", "gfx942"));
        assert!(refusal.unwrap_err().to_string().contains(words));
    }
    assert!(unread_in(&corpus_file("fatbin135_with_lto_ir.fatbin")).contains("LTO IR"));
}

#[test]
fn nothing_is_said_to_be_missing_where_nothing_is() {
    let runtime = assemble(
        "-shared",
        ".data; .globl __tgt_register_lib; __tgt_register_lib: .quad 0",
        &[],
    );
    assert_eq!(unread_in(&runtime), "");
    for name in [
        "omp19_x86.so",
        "omp14_device_image.so",
        "nvcc135.o",
        "bitcode22_lto_omp.o",
    ] {
        assert_eq!(unread_in(&corpus_file(name)), "", "{name}");
    }
}
