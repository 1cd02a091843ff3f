//! `offload extract`: each image into a file of its own.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, thread};

use offload::binary::{Binary, Image, ImageKind, ImageReader, Target};

use crate::coverage::Coverage;
use crate::failure::{Failure, Outcome};
use crate::library::{Library, is_ordinary_program};
use crate::output;
use crate::terminal::{self, Escaped};

/// Each thread holds an inflated image, and more than these only wait for the disk.
const MAX_THREADS: usize = 8;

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
    /// Write only the image of each unit that this processor (or triple) would get
    #[arg(long = "for", value_name = "ARCH")]
    target: Option<String>,
    /// Replace files that are already there
    #[arg(short, long)]
    force: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let library = Library::open(&self.file)?;
        let binary = library.parse()?;
        let wanted = match &self.target {
            Some(arch) => self.choose(&library, &binary, arch)?,
            None => (0..binary.images().len()).collect(),
        };
        for unread in binary.unread() {
            self.note(format_args!("not extracted: {unread}"));
        }
        if wanted.is_empty() || is_ordinary_program(&binary) {
            if !binary.unread().is_empty() {
                return Ok(ExitCode::FAILURE);
            }
            self.note("no device code");
            return Ok(ExitCode::SUCCESS);
        }
        let images = binary.images();
        // Before the first write, so that a refusal leaves nothing half done.
        for &index in wanted.iter().filter(|_| !self.force) {
            library.note_read(0);
            output::refuse_existing(&self.path_for(index, &images[index], images[index].kind()))?;
        }
        fs::create_dir_all(&self.output).map_err(|error| Failure::about(&self.output, error))?;
        let (written, outcome) = self.write_all(&library, images, &wanted);
        let mut out = terminal::stdout();
        for (index, kind) in written {
            library.note_read(0);
            let path = self.path_for(index, &images[index], kind);
            // The files are the work, whether or not anybody reads the list.
            let _ = writeln!(out, "{}", Escaped(&path.to_string_lossy()));
        }
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn note(&self, message: impl std::fmt::Display) {
        terminal::note(format_args!("{}: {message}", self.file.display()));
    }

    fn choose(&self, library: &Library, binary: &Binary, arch: &str) -> Outcome<Vec<usize>> {
        let coverage = Coverage::new(library, binary, arch)?;
        let any = binary.select(&Target::new("", coverage.arch()));
        any.map_err(|error| Failure::about(&self.file, error))?;
        for remark in [coverage.assumption(), coverage.shortfall()]
            .into_iter()
            .flatten()
        {
            self.note(remark);
        }
        Ok(coverage.choices().iter().flatten().copied().collect())
    }

    /// Writes on every core. Returns what was written, in order, and whether that is all.
    fn write_all(
        &self,
        library: &Library,
        images: &[Image],
        wanted: &[usize],
    ) -> (Vec<(usize, ImageKind)>, Outcome<()>) {
        let batches = wanted.chunk_by(|&one, &next| images[one].shares_stream_with(&images[next]));
        // The first failure takes the queue away.
        let queue = Mutex::new(Ok(batches));
        let written = Mutex::new(Vec::new());
        let next_batch = || queue.lock().ok()?.as_mut().ok()?.next();
        let write_batches = || -> Outcome<()> {
            let mut reader = ImageReader::default();
            while let Some(batch) = next_batch() {
                for &index in batch {
                    let image = &images[index];
                    let data =
                        (reader.read(image)).map_err(|error| Failure::about(&self.file, error))?;
                    let kind = image.kind_given(data);
                    output::write(&self.path_for(index, image, kind), data, self.force)?;
                    written.lock().unwrap().push((index, kind));
                    library.note_read(data.len());
                }
            }
            Ok(())
        };
        let work =
            || write_batches().unwrap_or_else(|failure| *queue.lock().unwrap() = Err(failure));
        let threads = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            for _ in 1..threads.min(MAX_THREADS).min(wanted.len()) {
                // If no thread is to be had, this one does the work.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let mut written = written.into_inner().unwrap();
        written.sort_unstable_by_key(|&(index, _)| index);
        (written, queue.into_inner().unwrap().map(drop))
    }

    /// The index keeps names apart, and `safe_name` keeps them in the folder.
    fn path_for(&self, index: usize, image: &Image, kind: ImageKind) -> PathBuf {
        let stem = self
            .file
            .file_stem()
            .filter(|_| self.file != Path::new("-"));
        let stem = stem.map_or("image".into(), |stem| safe_name(&stem.to_string_lossy()));
        let target = [image.arch(), image.triple(), "unknown"];
        let target = target.into_iter().find(|name| !name.is_empty());
        let suffix = match kind {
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
