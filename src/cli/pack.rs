//! `offload pack`: images into an LLVM offload binary.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{OsStringValueParser, TypedValueParser};
use offload::binary::{self, PackedImage, Producer};

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::{output, terminal};

/// Pack device images into an LLVM offload binary (version 1)
#[derive(clap::Args)]
#[command(after_help = "\
An image's triple and arch are read from its own bytes unless they are given.

Examples:
  offload pack -o saxpy.bin --image saxpy.so --image saxpy.ptx
  offload pack -o k.bin --image file=k.bc,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=openmp")]
pub struct Args {
    /// The file to write or replace; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A file, or file=FILE[,triple=T][,arch=A][,kind=openmp|cuda|hip|sycl][,KEY=VALUE]...
    #[arg(short, long = "image", value_name = "IMAGE", required = true)]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_image))]
    images: Vec<ImageSpec>,
}

#[derive(Clone, Default)]
struct ImageSpec {
    file: PathBuf,
    triple: Option<String>,
    arch: Option<String>,
    producer: Producer,
    strings: Vec<(String, String)>,
}

fn parse_image(text: OsString) -> Result<ImageSpec, String> {
    let mut spec = ImageSpec::default();
    if !text.as_bytes().contains(&b'=') || Path::new(&text).exists() {
        spec.file = text.into();
        return Ok(spec);
    }
    for (index, part) in text.as_bytes().split(|&byte| byte == b',').enumerate() {
        // A file's name may be any bytes, and all else is text.
        let is_bare_name = index == 0 && !part.contains(&b'=');
        if let Some(name) = part.strip_prefix(b"file=").or(is_bare_name.then_some(part)) {
            spec.file = OsStr::from_bytes(name).into();
            continue;
        }
        let part =
            str::from_utf8(part).map_err(|_| format!("{} is not UTF-8", part.escape_ascii()))?;
        match part.split_once('=') {
            Some(("triple", value)) => spec.triple = Some(value.into()),
            Some(("arch", value)) => spec.arch = Some(value.into()),
            Some(("kind", value)) => spec.producer = parse_producer(value)?,
            Some((key, value)) => spec.strings.push((key.into(), value.into())),
            None => return Err(format!("{part:?} is not KEY=VALUE")),
        }
    }
    if spec.file.as_os_str().is_empty() {
        return Err("it needs file=FILE".into());
    }
    Ok(spec)
}

fn parse_producer(name: &str) -> Result<Producer, String> {
    let known = [
        Producer::OpenMp,
        Producer::Cuda,
        Producer::Hip,
        Producer::Sycl,
    ];
    let found = known.into_iter().find(|known| known.name() == name);
    found.ok_or_else(|| format!("kind {name:?} is none of openmp, cuda, hip and sycl"))
}

impl ImageSpec {
    fn apply<'a>(&self, data: &'a [u8]) -> Outcome<PackedImage<'a>> {
        let own = match PackedImage::describe(data) {
            Err(error) if self.triple.is_none() => return Err(Failure::about(&self.file, error)),
            described => described.unwrap_or_default(),
        };
        if self.triple.is_none() && own.triple.is_empty() {
            let advice = "its bytes name no target, so give triple=TRIPLE";
            return Err(Failure::about(&self.file, advice));
        }
        Ok(PackedImage {
            data,
            producer: self.producer,
            flags: 0,
            triple: self.triple.clone().unwrap_or(own.triple),
            arch: self.arch.clone().unwrap_or(own.arch),
            strings: self.strings.clone(),
        })
    }
}

impl Args {
    pub fn run(self) -> Outcome {
        let inputs = self.images.iter().map(|spec| Input::open(&spec.file));
        let inputs: Vec<Input> = inputs.collect::<Outcome<_>>()?;
        let images = self.images.iter().zip(&inputs);
        let images = images.map(|(spec, data)| spec.apply(data));
        let packed = binary::pack(&images.collect::<Outcome<Vec<_>>>()?)?;

        let Ok(existing) = self.output.canonicalize() else {
            if self.output == Path::new("-") {
                let mut out = terminal::stdout();
                out.write_all(&packed).and_then(|()| out.flush())?;
            } else {
                output::write(&self.output, &packed, true)?;
            }
            return Ok(ExitCode::SUCCESS);
        };
        let is_output = |spec: &ImageSpec| spec.file.canonicalize().is_ok_and(|at| at == existing);
        if self.images.iter().any(is_output) {
            return Err(Failure::about(&self.output, "the output is also an image"));
        } else if existing.is_file() {
            output::write(&existing, &packed, true)?;
        } else {
            std::fs::write(&existing, packed).map_err(|error| Failure::about(&existing, error))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
