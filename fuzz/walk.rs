//! What every target does with its input: all that a caller can ask of a binary.

use offload::binary::{Binary, Target, entries_in_file};

/// Parses `input` behind `magic`, which keeps the fuzzer on one parser.
pub fn walk(magic: &[u8], input: &[u8]) {
    let bytes = [magic, input.get(magic.len()..).unwrap_or_default()].concat();
    let _ = entries_in_file(&bytes);
    let Ok(binary) = Binary::parse(&bytes) else {
        return;
    };
    for arch in ["sm_90", "gfx90a:sramecc+:xnack-", "x86_64"] {
        if let Ok(best) = binary.select(&Target::new("", arch)) {
            assert!(best < binary.images().len());
        }
        for unit in binary.units() {
            let candidates = unit.candidates(&Target::new("", arch));
            assert!(
                candidates
                    .iter()
                    .all(|index| unit.indices().contains(index))
            );
        }
    }
    for image in binary.images() {
        if let Ok(data) = image.data() {
            assert_eq!(data.len(), image.size());
            let _ = image.symbols();
        }
    }
}
