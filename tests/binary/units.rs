use offload::binary::*;

use crate::objects::archive;
use crate::{corpus_file, expectations};

fn units_of(file: &[u8]) -> Vec<usize> {
    let binary = Binary::parse(file).unwrap();
    binary.images().iter().map(Image::unit).collect()
}

#[test]
fn each_container_and_each_member_is_a_unit() {
    for (name, units) in [
        ("nvcc135_two_units.so", &[0, 0, 1, 1][..]),
        ("fatbin135_grouped.fatbin", &[0; 5]),
        ("hip_three_ccob.so", &[0, 0, 1, 2]),
        ("hip19_rdc_sections.o", &[0, 0]),
        ("omp22_gpu.o", &[0, 0]),
        ("omp_archive.a", &[0, 1, 1]),
        ("ob22_five_kinds.bin", &[0; 5]),
        ("ob_concat_v1_v2.bin", &[0, 1, 1, 2]),
    ] {
        assert_eq!(units_of(&corpus_file(name)), units, "{name}");
    }
}

#[test]
fn among_offload_binaries_a_repeated_target_begins_a_unit() {
    let names = [
        "ptx_crlf.ptx",
        "hsaco_v5_gfx90a.hsaco",
        "hsaco_v5_gfx1030.hsaco",
    ];
    let [ptx, gfx90a, gfx1030] = names.map(corpus_file);
    let mut older = gfx90a.clone();
    older[8] -= 1;
    let images = [&ptx, &gfx90a, &older, &ptx, &gfx1030, &gfx90a, &gfx1030];
    let images = images.map(|data| PackedImage::describe(data).unwrap());
    assert_eq!(units_of(&pack(&images).unwrap()), [0, 0, 0, 1, 1, 1, 2]);
}

#[test]
fn the_units_are_the_images_in_order() {
    for (name, _) in expectations() {
        let file = corpus_file(&name);
        let binary = Binary::parse(&file).unwrap();
        let indices = binary.units().flat_map(|unit| unit.indices());
        assert!(indices.eq(0..binary.images().len()), "{name}");
        for (number, unit) in binary.units().enumerate() {
            assert_eq!(unit.number(), number, "{name}");
            assert_eq!(binary.unit(number).unwrap().indices(), unit.indices());
        }
        assert!(binary.unit(binary.unit_count()).is_none());
    }
}

#[test]
fn each_unit_has_its_own_best_image() {
    let file = corpus_file("nvcc135_two_units.so");
    let binary = Binary::parse(&file).unwrap();
    let candidates = |arch| -> Vec<_> {
        let target = Target::new("", arch);
        binary
            .units()
            .map(|unit| unit.candidates(&target))
            .collect()
    };
    assert_eq!(candidates("sm_89"), [vec![1, 0], vec![2]]);
    assert_eq!(candidates("sm_90"), [vec![0], vec![]]);
    assert_eq!(binary.select(&Target::new("", "sm_89")).unwrap(), 2);
    let refusal = binary.unit(1).unwrap().select(&Target::new("", "sm_90"));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("unit 1 has cubin for sm_89")
    );
}

#[test]
fn members_with_one_name_stay_apart() {
    let object = corpus_file("bitcode22_thinlto_hip.o");
    assert_eq!(
        units_of(&archive(&[("k.o", &object), ("k.o", &object)])),
        [0, 0, 1, 1]
    );
}

#[test]
fn a_reader_gives_the_same_bytes_and_the_image_keeps_none() {
    for (name, _) in expectations() {
        let file = corpus_file(&name);
        let [binary, other] = [(); 2].map(|()| Binary::parse(&file).unwrap());
        let mut reader = ImageReader::default();
        for (image, same) in binary.images().iter().zip(other.images()) {
            let listed_size = image.size();
            assert_eq!(reader.read(image).unwrap(), same.data().unwrap(), "{name}");
            assert_eq!(image.size(), listed_size, "{name}");
        }
    }
}
