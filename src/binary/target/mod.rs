//! Which images run on a device, and which of them is best.

mod amd;
mod nvidia;

use std::cmp::Reverse;
use std::fmt::{self, Display};

use super::image::{self, Image, ImageKind};
use super::{Binary, elf};
use crate::error::error;
use crate::{Error, Result};

/// How many images an error lists before it gives only their number.
const MAX_IMAGES_IN_ERROR: usize = 24;

/// A device, as far as the choice of an image goes.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    triple: &'a str,
    arch: &'a str,
    family: Family<'a>,
}

/// How well an image suits a device. The greater is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    is_linked: bool,
    /// Says when it runs, if that is not always. Reversed, so that no doubt is best.
    doubt: Reverse<Option<&'static str>>,
    is_machine_code: bool,
    is_exact: bool,
    /// Breaks ties: the newer or more specific image is greater.
    closeness: u64,
}

/// Why an image does not run on a device.
type Refusal = String;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family<'a> {
    Nvidia,
    Amd,
    /// A CPU or anything else, by the first part of its triple.
    Other(&'a str),
}

impl<'a> Family<'a> {
    fn of(triple: &'a str, arch: &'a str) -> Self {
        let name = if triple.is_empty() { arch } else { triple };
        let starts = |prefixes: [&str; 3]| prefixes.iter().any(|start| name.starts_with(start));
        if starts(["nvptx", "sm_", "compute_"]) {
            return Self::Nvidia;
        }
        if starts(["amdgcn", "amdgpu", "gfx"]) {
            return Self::Amd;
        }
        Self::Other(match name.split('-').next().unwrap_or_default() {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            "ppc64le" => "powerpc64le",
            other => other,
        })
    }
}

impl<'a> Target<'a> {
    /// A device with this triple and processor. For a GPU the triple may be empty; for a CPU the
    /// processor may be.
    pub fn new(triple: &'a str, arch: &'a str) -> Self {
        let family = Family::of(triple, arch);
        Self {
            triple,
            arch,
            family,
        }
    }

    /// Whether it is a processor that we have rules for, or has the form of a triple.
    pub fn is_recognised(&self) -> bool {
        match self.family {
            Family::Nvidia | Family::Amd => true,
            Family::Other(name) => {
                let is_triple = !self.triple.is_empty() || self.arch.split('-').count() > 2;
                is_triple || is_cpu(name) || name.starts_with("spir")
            }
        }
    }

    /// How well `image` suits this device, or why it does not run there.
    pub fn fit(&self, image: &Image) -> Result<Fit, String> {
        // A container may leave the processor out, though the payload names it.
        let is_vague = image.triple().is_empty()
            || names_no_processor(image.arch()) && !matches!(self.family, Family::Other(_));
        let data = image.data_at_hand();
        let own = data
            .filter(|_| is_vague)
            .and_then(|data| image::bare(data).ok());
        let (triple, arch) = match &own {
            Some(own) => (own.triple(), own.arch()),
            None => (image.triple(), image.arch()),
        };
        if Family::of(triple, arch) != self.family {
            return Err("it is for another kind of device".into());
        }
        let kind = image.kind();
        let is_builtin = !matches!(self.family, Family::Other(name) if !is_cpu(name));
        let (is_exact, closeness) = match (kind, self.family) {
            (ImageKind::Fatbin, Family::Nvidia) => return self.fit_inside(image),
            (ImageKind::Bitcode, _) if is_builtin => {
                return Err("LLVM bitcode must be compiled and linked before it can load".into());
            }
            (ImageKind::Spirv, _) if is_builtin => {
                return Err("SPIR-V must be compiled before it can load".into());
            }
            (ImageKind::Cubin | ImageKind::Ptx, Family::Nvidia) => {
                nvidia::fit(arch, kind == ImageKind::Ptx, self.arch)?
            }
            (ImageKind::Elf, Family::Amd) => amd::fit(arch, self.arch)?,
            (_, Family::Other(_)) if kind == ImageKind::Elf || !is_builtin => {
                self.fit_other(arch)?
            }
            _ => return Err("its bytes are not code for this kind of device".into()),
        };
        let is_older_cubin = kind == ImageKind::Cubin && self.family == Family::Nvidia && !is_exact;
        Ok(Fit {
            doubt: Reverse(nvidia::doubt_about_older_cubin(self.arch).filter(|_| is_older_cubin)),
            is_linked: !data.is_some_and(elf::is_relocatable),
            is_machine_code: kind != ImageKind::Ptx,
            is_exact,
            closeness,
        })
    }

    fn fit_inside(&self, fatbin: &Image) -> Result<Fit, Refusal> {
        let inner = fatbin.data().and_then(Binary::parse);
        let inner = inner.map_err(|error| error.to_string())?;
        let plain = inner.images().iter();
        let plain = plain.filter(|image| image.kind() != ImageKind::Fatbin);
        let best = plain.filter_map(|image| self.fit(image).ok()).max();
        best.ok_or_else(|| "nothing in this fatbin runs there".into())
    }

    /// We know no rules between these processors, so a named one must match if both name one.
    fn fit_other(&self, arch: &str) -> Result<(bool, u64), Refusal> {
        let device_is_vague = self.triple.is_empty() || names_no_processor(self.arch);
        match (names_no_processor(arch), device_is_vague) {
            (true, _) => Ok((device_is_vague, 1)),
            (false, true) => Ok((false, 0)),
            (false, false) if arch == self.arch => Ok((true, 2)),
            (false, false) => Err("it is for another processor".into()),
        }
    }

    pub(super) fn best_of<'i, 'file: 'i>(
        &self,
        images: impl Iterator<Item = &'i Image<'file>>,
    ) -> Option<usize> {
        let fits = images
            .enumerate()
            .filter_map(|(index, image)| Some((index, self.fit(image).ok()?)));
        fits.min_by_key(|&(_, fit)| Reverse(fit))
            .map(|(index, _)| index)
    }

    /// The error for `images`, which are those of `owner`.
    pub(super) fn nothing_fits<'i, 'file: 'i>(
        &self,
        images: impl ExactSizeIterator<Item = &'i Image<'file>>,
        owner: impl Display,
    ) -> Error {
        let count = images.len();
        let mut lines = Vec::new();
        for image in images {
            let name = [image.arch(), image.triple(), "no named target"];
            let name = name.into_iter().find(|name| !name.is_empty());
            let (kind, why) = (image.kind().name(), self.fit(image).err());
            let (name, why) = (name.unwrap_or_default(), why.unwrap_or_default());
            let line = format!("{kind} for {name} ({why})");
            if lines.len() == MAX_IMAGES_IN_ERROR {
                lines.push(format!("and more, {count} images in all"));
                break;
            } else if !lines.contains(&line) {
                lines.push(line);
            }
        }
        let has = match lines.is_empty() {
            true => "no image".into(),
            false => lines.join("; "),
        };
        error!(NotFound, "no image runs on {self}; {owner} has {has}")
    }
}

/// Whether a bare image is for a GPU, and not for a CPU that could be the host.
pub(super) fn is_for_accelerator(image: &Image) -> bool {
    match Family::of(image.triple(), image.arch()) {
        Family::Nvidia | Family::Amd => true,
        Family::Other(name) => name.starts_with("spir"),
    }
}

fn names_no_processor(arch: &str) -> bool {
    matches!(arch, "" | "generic")
}

fn is_cpu(name: &str) -> bool {
    matches!(name, "x86_64" | "aarch64" | "powerpc64le" | "riscv64")
}

impl Display for Target<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.triple, self.arch) {
            ("", name) | (name, "") => out.write_str(name),
            (triple, arch) => write!(out, "{arch} ({triple})"),
        }
    }
}

impl Display for Fit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match (self.is_machine_code, self.is_exact) {
            (true, true) => "machine code for exactly this processor",
            (true, false) => "machine code that this processor can run",
            (false, true) => "PTX for exactly this processor",
            (false, false) => "PTX that the driver can compile for this processor",
        })?;
        if let Reverse(Some(doubt)) = self.doubt {
            write!(out, " {doubt}")?;
        }
        if !self.is_linked {
            out.write_str(", though not yet linked")?;
        }
        Ok(())
    }
}
