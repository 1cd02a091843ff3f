//! AMD's compatibility rules.

use super::Refusal;

/// Membership is a list, not a prefix: gfx908 is no member of gfx9-generic.
#[rustfmt::skip]
const GENERIC_TARGETS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["900", "902", "904", "906", "909", "90c"]),
    ("gfx9-4-generic", &["940", "941", "942", "950"]),
    ("gfx10-1-generic", &["1010", "1011", "1012", "1013"]),
    ("gfx10-3-generic", &["1030", "1031", "1032", "1033", "1034", "1035", "1036"]),
    ("gfx11-generic", &["1100", "1101", "1102", "1103", "1150", "1151", "1152", "1153", "1154"]),
    ("gfx11-7-generic", &["1170", "1171", "1172"]),
    ("gfx12-generic", &["1200", "1201"]),
    ("gfx12-5-generic", &["1250", "1251"]),
    ("gfx13-generic", &["1310"]),
];

/// Whether the image is for exactly this processor, and how many features it spells.
pub fn fit(image: &str, device: &str) -> Result<(bool, u64), Refusal> {
    let (mut needs, mut has) = (image.split(':'), device.split(':'));
    let (needed, present) = (needs.next(), has.next().unwrap_or_default());
    let is_exact = needed == Some(present);
    if !is_exact {
        let family = GENERIC_TARGETS
            .iter()
            .find(|(name, _)| Some(*name) == needed);
        let (_, members) = family.ok_or("it is for another processor")?;
        if !members.contains(&present.trim_start_matches("gfx")) {
            return Err("the processor is not of its generic family".into());
        }
    }
    let mut spelled = 0;
    for feature in needs {
        // Compilers may mark these as xnack on, though they have no such switch.
        let is_always_on = feature == "xnack+" && present.starts_with("gfx125");
        if !is_always_on && !has.clone().any(|setting| setting == feature) {
            return Err(format!("it needs {feature}"));
        }
        spelled += 1;
    }
    Ok((is_exact, spelled))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::image::amd::PROCESSORS;

    #[test]
    fn each_generic_target_that_is_recognised_has_members() {
        for (_, name) in PROCESSORS
            .iter()
            .filter(|(_, name)| name.ends_with("generic"))
        {
            let name = format!("gfx{name}");
            assert!(
                GENERIC_TARGETS.iter().any(|(known, _)| *known == name),
                "{name}"
            );
        }
    }
}
