//! Names the kinds of file that we do not read.

use crate::Error;
use crate::error::error;

/// The error for an object file or archive of another platform, if this is one.
pub fn foreign_object(data: &[u8]) -> Option<Error> {
    let kind = match data {
        [b'M', b'Z', ..] => "a Windows (PE/COFF) program",
        [0x64, 0x86 | 0xaa, ..] | [0x4c, 0x01, ..] | [0, 0, 0xff, 0xff, ..] => "a COFF object",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            "a Mach-O file"
        }
        [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => "a universal Mach-O file",
        _ if data.starts_with(b"!<thin>\n") => "a thin archive (give its members instead)",
        _ => return None,
    };
    Some(unsupported(kind))
}

/// Why `data`, which is no container or image that we know, cannot be read.
pub fn explain(data: &[u8]) -> Error {
    const TEXT_BUNDLE_MARK: &[u8] = b"__CLANG_OFFLOAD_BUNDLE____START__";
    let head = &data[..data.len().min(256)];
    let is_text_bundle = (head.windows(TEXT_BUNDLE_MARK.len())).any(|at| at == TEXT_BUNDLE_MARK);
    let kind = match data {
        [] => return error!(InvalidBinary, "the input is empty"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text (save PTX as UTF-8)",
        [0x1f, 0x8b, ..] => "a gzip file (unpack it first)",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file (unpack it first)",
        [b'P', b'K', 3, 4, ..] => "a zip file (unpack it first)",
        _ if is_text_bundle => "a text offload bundle",
        _ => {
            return foreign_object(data).unwrap_or_else(|| {
                let magic = &data[..data.len().min(4)];
                error!(
                    InvalidBinary,
                    "no known container or device image: magic number at offset 0 is {magic:02x?}"
                )
            });
        }
    };
    unsupported(kind)
}

fn unsupported(kind: &str) -> Error {
    error!(Unsupported, "cannot read {kind}")
}
