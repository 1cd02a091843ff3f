//! `offload extract`: each image into a file of its own.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use offload::binary::{Binary, Image, ImageKind, Target};

use crate::failure::{Failure, Outcome};
use crate::input::Input;
use crate::terminal::{self, Escaped};
use crate::{inspect, output};

/// Write the device images of a file into a folder
#[derive(clap::Args)]
#[command(after_help = "\
Files are named <input>.<index>.<arch>.<kind>, and their paths are printed.

Examples:
  offload extract -o images libkernels.so
  offload extract --for sm_90 libkernels.so")]
pub struct Args {
    /// The file to read; `-` is standard input
    file: PathBuf,
    /// The folder to write into, made if it is absent
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    output: PathBuf,
    /// Write only the image that this processor (or triple) would get
    #[arg(long = "for", value_name = "ARCH")]
    target: Option<String>,
    /// Replace files that are already there
    #[arg(short, long)]
    force: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let input = Input::open(&self.file)?;
        let about = |error| Failure::about(&self.file, error);
        let binary = Binary::parse(&input).map_err(about)?;
        let only = (self.target.as_deref()).map(|arch| binary.select(&Target::new("", arch)));
        let only = only.transpose().map_err(about)?;
        if binary.images().is_empty() || inspect::is_ordinary_program(binary.images()) {
            terminal::note(format_args!("{}: no device code", self.file.display()));
            return Ok(ExitCode::SUCCESS);
        }
        let wanted: Vec<_> = (binary.into_images().into_iter().enumerate())
            .filter(|&(index, _)| only.is_none_or(|only| only == index))
            .collect();
        // Before the first write, so that a refusal leaves nothing half done.
        for (index, image) in wanted.iter().filter(|_| !self.force) {
            output::refuse_existing(&self.path_for(*index, image))?;
        }
        fs::create_dir_all(&self.output).map_err(|error| Failure::about(&self.output, error))?;
        let mut out = terminal::stdout();
        for (index, image) in wanted {
            let data = image.data().map_err(about)?;
            let path = self.path_for(index, &image);
            output::write(&path, data, self.force)?;
            // The files are the work: it goes on when nobody reads the list.
            let _ = writeln!(out, "{}", Escaped(&path.to_string_lossy()));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The index keeps names apart, and `safe_name` keeps them in the folder.
    fn path_for(&self, index: usize, image: &Image) -> PathBuf {
        let stem = self
            .file
            .file_stem()
            .filter(|_| self.file != Path::new("-"));
        let stem = stem.map_or("image".into(), |stem| safe_name(&stem.to_string_lossy()));
        let target = [image.arch(), image.triple(), "unknown"];
        let target = target.into_iter().find(|name| !name.is_empty());
        let suffix = match image.kind() {
            ImageKind::Elf if image.arch().starts_with("gfx") => "hsaco",
            ImageKind::Bitcode => "bc",
            ImageKind::Spirv => "spv",
            ImageKind::Unknown => "bin",
            kind => kind.name(),
        };
        let target = safe_name(target.unwrap_or_default());
        self.output
            .join(format!("{stem}.{index}.{target}.{suffix}"))
    }
}

fn safe_name(text: &str) -> String {
    const MAX_LENGTH: usize = 96;
    let keep = |c: char| c.is_ascii_alphanumeric() || "+-_".contains(c);
    let safe = text.chars().map(|c| if keep(c) { c } else { '_' });
    safe.take(MAX_LENGTH).collect()
}
