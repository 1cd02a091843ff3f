use offload::Status;
use offload::binary::*;

use crate::corpus_file;

/// Packs stand-ins for `images` (`ptx:` marks PTX), and returns the one chosen for `device`.
fn choose<'a>(images: &[&'a str], device: &str) -> Option<&'a str> {
    let [cubin, ptx, amd] = [
        "cubin120_sm_52.cubin",
        "ptx_crlf.ptx",
        "hsaco_v5_gfx90a.hsaco",
    ]
    .map(corpus_file);
    let packed = images.iter().map(|name| {
        let (data, arch) = match name.strip_prefix("ptx:") {
            Some(arch) => (&ptx, arch),
            None if name.starts_with("sm_") => (&cubin, *name),
            None => (&amd, *name),
        };
        PackedImage {
            arch: arch.into(),
            ..PackedImage::describe(data).unwrap()
        }
    });
    let file = pack(&packed.collect::<Vec<_>>()).unwrap();
    let chosen = Binary::parse(&file)
        .unwrap()
        .select(&Target::new("", device));
    chosen.ok().map(|index| images[index])
}

#[test]
fn what_runs_where() {
    for (image, runs_on, not_on) in [
        ("sm_86", "sm_86 sm_89", "sm_80 sm_90 gfx90a x86_64"),
        ("ptx:sm_86", "sm_86 sm_90 sm_120", "sm_80"),
        ("sm_87", "sm_87", "sm_89"),
        ("sm_72", "sm_72", "sm_75"),
        ("ptx:sm_87", "sm_87 sm_89", "sm_86"),
        ("sm_90a", "sm_90", "sm_100"),
        ("ptx:sm_100a", "sm_100", "sm_103 sm_120"),
        ("sm_100f", "sm_100 sm_103", "sm_101 sm_110 sm_120"),
        ("ptx:sm_103f", "sm_103", "sm_100 sm_120"),
        ("sm_101a", "sm_101 sm_110", "sm_103"),
        (
            "gfx90a",
            "gfx90a gfx90a:sramecc+:xnack-",
            "gfx908 gfx942 sm_90",
        ),
        (
            "gfx90a:xnack+",
            "gfx90a:sramecc-:xnack+",
            "gfx90a:xnack- gfx90a",
        ),
        (
            "gfx90a:sramecc+",
            "gfx90a:sramecc+:xnack+",
            "gfx90a:sramecc-:xnack+",
        ),
        (
            "gfx9-generic",
            "gfx900 gfx90c:xnack-",
            "gfx908 gfx90a gfx942",
        ),
        ("gfx9-4-generic:xnack-", "gfx950:xnack-", "gfx950:xnack+"),
        ("gfx11-generic", "gfx1100 gfx1154", "gfx1170 gfx1200"),
        ("gfx11-7-generic", "gfx1170 gfx1172", "gfx1100"),
        ("gfx12-5-generic", "gfx1250 gfx1251", "gfx1200"),
        ("gfx13-generic", "gfx1310", "gfx1250"),
        ("gfx1250:xnack+", "gfx1250", "gfx1251"),
    ] {
        for device in runs_on.split(' ') {
            assert_eq!(choose(&[image], device), Some(image), "on {device}");
        }
        for device in not_on.split(' ') {
            assert_eq!(choose(&[image], device), None, "on {device}");
        }
    }
}

#[test]
fn the_best_wins_in_either_order() {
    for (device, better, worse) in [
        ("sm_89", "sm_89", "sm_86"),
        ("sm_89", "sm_86", "sm_80"),
        ("sm_89", "sm_80", "ptx:sm_89"),
        ("sm_89", "sm_80", "sm_87"),
        ("sm_87", "sm_87", "ptx:sm_87"),
        ("sm_87", "ptx:sm_80", "sm_86"),
        ("sm_87", "sm_86", "sm_80"),
        ("sm_62", "ptx:sm_50", "sm_61"),
        ("sm_90", "sm_90a", "sm_90"),
        ("sm_120", "ptx:sm_90", "ptx:sm_75"),
        ("gfx942:xnack+", "gfx942", "gfx9-4-generic:xnack+"),
        ("gfx90a:xnack+", "gfx90a:xnack+", "gfx90a"),
    ] {
        assert_eq!(choose(&[better, worse], device), Some(better));
        assert_eq!(choose(&[worse, better], device), Some(better));
    }
}

#[test]
fn a_refusal_says_what_there_is_and_what_is_needed() {
    let file = corpus_file("ob22_five_kinds.bin");
    let binary = Binary::parse(&file).unwrap();
    let error = binary.select(&Target::new("", "sm_70")).unwrap_err();
    assert_eq!(error.status(), Status::NotFound);
    for part in [
        "sm_70",
        "gfx11-generic",
        "sm_90a",
        "newer processor",
        "bitcode must be compiled",
    ] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

#[test]
fn a_fatbin_inside_a_container_goes_by_its_contents() {
    let file = corpus_file("ob22_nested_fatbin.bin");
    let binary = Binary::parse(&file).unwrap();
    assert_eq!(binary.select(&Target::new("", "sm_86")).unwrap(), 0);
    assert!(binary.select(&Target::new("", "sm_60")).is_err());
}

#[test]
fn a_host_image_matches_whatever_the_vendor() {
    let file = corpus_file("ob22_magic_in_payload.bin");
    let binary = Binary::parse(&file).unwrap();
    assert_eq!(
        binary
            .select(&Target::new("x86_64-unknown-linux-gnu", ""))
            .unwrap(),
        1
    );
    assert!(
        binary
            .select(&Target::new("aarch64-unknown-linux-gnu", ""))
            .is_err()
    );
}
