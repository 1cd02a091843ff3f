//! Gives a driver the best image of each unit, and the next best if it refuses that.

use super::elf::Elf;
use super::image::ptx::without_byte_order_mark;
use super::{Binary, Image, ImageKind, ImageReader, Target, Unit};
use crate::{Error, Result, Status};

/// How many units that were left out an error names.
const MAX_REASONS: usize = 3;

/// Loads one bare image, whose headers have been checked: drivers take an image with no length.
type Load<'a, T> = &'a mut dyn FnMut(&[u8], ImageKind) -> Result<T>;

/// A module for each unit that could be loaded, and at least one.
pub struct Loaded<T> {
    pub modules: Vec<T>,
    /// Why each of the others could not. As with CUDA's own loader, that matters only to one who
    /// asks for their kernels.
    refusals: Vec<Error>,
}

/// Loads what `target` should run, from any container or bare image.
pub fn load_units<T>(bytes: &[u8], target: &Target, load: Load<T>) -> Result<Loaded<T>> {
    let binary = Binary::parse(bytes)?;
    binary.select(target)?;
    let (mut modules, mut refusals, mut first_of_driver) = (Vec::new(), Vec::new(), None);
    // The inputs of a device link would give its kernels and globals a second time.
    let is_link_input = |unit: &Unit| unit.images()[0].is_link_input;
    let runs = |unit: &Unit| !unit.candidates(target).is_empty();
    let has_linked = binary
        .units()
        .any(|unit| !is_link_input(&unit) && runs(&unit));
    let mut reader = ImageReader::default();
    for unit in binary
        .units()
        .filter(|unit| !has_linked || !is_link_input(unit))
    {
        let candidates = unit.candidates(target);
        if candidates.is_empty() {
            refusals.extend(unit.select(target).err());
            continue;
        }
        let images = candidates.into_iter().map(|index| &binary.images()[index]);
        match load_first(images, target, &mut reader, load) {
            Ok(loaded) => modules.extend(loaded),
            Err(error) if is_about_image(&error) => {
                refusals.push(
                    error
                        .clone()
                        .context(format_args!("unit {}", unit.number())),
                );
                first_of_driver.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    match first_of_driver {
        Some(error) if modules.is_empty() => Err(error),
        _ => Ok(Loaded { modules, refusals }),
    }
}

/// Whether another image might fare better. After any other failure, nothing would.
fn is_about_image(error: &Error) -> bool {
    matches!(
        error.status(),
        Status::InvalidBinary | Status::Unsupported | Status::NotFound
    )
}

/// The first of `images`, which are at least one, that the driver takes. If it takes none, the
/// error is that of the first, followed by the others.
fn load_first<'a: 'b, 'b, T>(
    images: impl Iterator<Item = &'b Image<'a>>,
    target: &Target,
    reader: &mut ImageReader<'a>,
    load: Load<T>,
) -> Result<Vec<T>> {
    let mut refusal: Option<Error> = None;
    for image in images {
        let loaded = reader
            .read(image)
            .and_then(|data| load_image(data, image.kind_given(data), target, load));
        refusal = Some(match (loaded, refusal) {
            (Err(error), None) if is_about_image(&error) => error,
            (Err(error), Some(earlier)) if is_about_image(&error) => {
                let (kind, arch) = (image.kind().name(), image.arch());
                Error::new(
                    earlier.status(),
                    format_args!("{earlier}\nnext, {kind} for {arch}: {error}"),
                )
            }
            (outcome, _) => return outcome,
        });
    }
    refusal.map_or(Ok(Vec::new()), Err)
}

fn load_image<T>(data: &[u8], kind: ImageKind, target: &Target, load: Load<T>) -> Result<Vec<T>> {
    let data = match kind {
        ImageKind::Fatbin => return load_units(data, target, load).map(|inner| inner.modules),
        ImageKind::Elf | ImageKind::Cubin => Elf::parse(data)?.extent().map(|_| data)?,
        ImageKind::Ptx => without_byte_order_mark(data),
        _ => data,
    };
    load(data, kind).map(|module| vec![module])
}

impl<T> Loaded<T> {
    /// The same units, each with what `convert` makes of its module.
    pub fn map(&self, convert: impl Fn(&T) -> T) -> Self {
        Self {
            modules: self.modules.iter().map(convert).collect(),
            refusals: self.refusals.clone(),
        }
    }

    /// What `find` gives for the first module that has it.
    pub fn find<Found>(&self, find: impl Fn(&T) -> Result<Found>) -> Result<Found> {
        let mut outcomes = self.modules.iter().map(find);
        let is_absent = |outcome: &Result<_>| {
            outcome
                .as_ref()
                .is_err_and(|error| error.status() == Status::NotFound)
        };
        let first = outcomes
            .next()
            .unwrap_or_else(|| Err(Error::new(Status::NotFound, "nothing is loaded")));
        if !is_absent(&first) {
            return first;
        }
        (outcomes.find(|outcome| !is_absent(outcome)))
            .unwrap_or_else(|| first.map_err(|error| self.explain(error)))
    }

    fn explain(&self, absence: Error) -> Error {
        if self.refusals.is_empty() {
            return absence;
        }
        let (left_out, all) = (
            self.refusals.len(),
            self.refusals.len() + self.modules.len(),
        );
        let reasons = self
            .refusals
            .iter()
            .take(MAX_REASONS)
            .map(|refusal| format!("\n{refusal}"));
        let reasons = String::from_iter(reasons);
        let message =
            format_args!("{absence}; {left_out} of {all} units could not be loaded:{reasons}");
        Error::new(Status::NotFound, message)
    }
}
