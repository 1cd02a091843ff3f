//! What a cubin says about itself.

use super::ImageKind;
use crate::Result;
use crate::binary::elf::Elf;

pub const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// `sm_90`, `sm_90a` and the like. A bare cubin does not record the suffix `f`.
pub fn cubin_arch(elf: &Elf) -> Result<String> {
    let flags = elf.flags();
    let (number, suffix_flag) = match elf.abi_version() {
        ..=7 => (flags & 0xff, 0x800),
        _ => (flags >> 8 & 0xff, 0x8),
    };
    let is_specific = flags & suffix_flag != 0 || compat_section_says_specific(elf)?;
    Ok(format!("sm_{number}{}", if is_specific { "a" } else { "" }))
}

/// From CUDA 13 the suffix `a` is attribute 9 of `.nv.compat`, and not in the flags.
fn compat_section_says_specific(elf: &Elf) -> Result<bool> {
    const ARCH_SPECIFIC: u8 = 9;
    const FORMAT_WITH_DATA: u8 = 4;
    let Some(section) = elf.section_named(".nv.compat") else {
        return Ok(false);
    };
    let mut records = elf.contents_of(section)?;
    while let &[format, attribute, low, high, ref rest @ ..] = records {
        let data_length = match format {
            FORMAT_WITH_DATA => u16::from_le_bytes([low, high]).into(),
            _ if attribute == ARCH_SPECIFIC => return Ok(low == 1),
            _ => 0,
        };
        records = rest.get(data_length..).unwrap_or_default();
    }
    Ok(false)
}

/// A fatbin's payload without what was added to align it. Takes no time by the payload's size.
pub fn without_padding(kind: ImageKind, payload: &[u8]) -> &[u8] {
    const MAX_PADDING: usize = 64;
    let end = if kind == ImageKind::Ptx {
        let last = payload.iter().rposition(|&byte| byte != 0);
        let end = last.map_or(0, |last| last + 1);
        let mut tail = end.saturating_sub(MAX_PADDING)..end;
        tail.find(|&at| payload[at] == 0).unwrap_or(end)
    } else {
        // A cubin that we cannot measure is still listed; loading it reports the damage.
        let extent = Elf::parse(payload).and_then(|elf| elf.extent());
        extent.unwrap_or(payload.len())
    };
    &payload[..end]
}
