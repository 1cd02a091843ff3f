//! NVIDIA's compatibility rules.

use super::Refusal;

/// The processors of Jetson boards, whose cubins run on no other.
const TEGRA: [u32; 4] = [53, 62, 72, 87];
const ORIN: u32 = 87;

#[derive(Clone, Copy, PartialEq)]
enum Suffix {
    None = 0,
    /// `f`: this family only.
    Family = 1,
    /// `a`: this processor only.
    Specific = 2,
}

/// The SM number, major * 10 + minor, and the suffix.
fn parse(arch: &str) -> Option<(u32, Suffix)> {
    let name = arch.strip_prefix("sm_").or(arch.strip_prefix("compute_"))?;
    let (digits, suffix) = match (name.strip_suffix('a'), name.strip_suffix('f')) {
        (Some(digits), _) => (digits, Suffix::Specific),
        (_, Some(digits)) => (digits, Suffix::Family),
        _ => (name, Suffix::None),
    };
    match digits.parse().ok()? {
        // CUDA 12's name for sm_110.
        101 => Some((110, suffix)),
        number => Some((number, suffix)),
    }
}

/// Whether the image is for exactly this processor, and how close it is.
pub fn fit(image: &str, is_ptx: bool, device: &str) -> Result<(bool, u64), Refusal> {
    let (needed, suffix) = parse(image).ok_or("it names no SM")?;
    let (present, _) = parse(device).ok_or("the device names no SM, such as sm_90")?;
    let same_major = needed / 10 == present / 10;
    let why_not = match suffix {
        _ if needed > present => "it needs a newer processor",
        Suffix::Specific if needed != present => "the suffix a ties it to one processor",
        Suffix::Family if !same_major => "the suffix f ties it to one family",
        _ if !is_ptx && !same_major => "a cubin runs within its major version only",
        _ if !is_ptx && needed != present && TEGRA.contains(&needed) => {
            "a Tegra's cubin runs on that processor alone"
        }
        _ => return Ok((needed == present, u64::from(needed) * 4 + suffix as u64)),
    };
    Err(why_not.into())
}

/// Why a cubin that fits `device`, but is not for exactly that processor, may yet be refused.
pub fn doubt_about_older_cubin(device: &str) -> Option<&'static str> {
    match parse(device)?.0 {
        ORIN => Some("only from CUDA 13.2"),
        other => TEGRA
            .contains(&other)
            .then_some("only if its driver allows, as a Tegra's may not"),
    }
}
