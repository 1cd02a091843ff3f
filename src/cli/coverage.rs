//! Which image of each unit a processor gets: the answer to `--for`.

use offload::binary::{Binary, Image, ImageKind, ImageReader, Symbol, SymbolKind, Target, Unit};

use crate::failure::{Failure, Outcome};
use crate::library::{Library, is_ordinary_program};
use crate::terminal::count_of;

/// AMD's features in the order of a target id, each with its more usual setting first.
const FEATURES: [(&str, [char; 2]); 2] = [("sramecc", ['+', '-']), ("xnack", ['-', '+'])];

pub struct Coverage<'a> {
    /// As on the command line.
    pub asked: &'a str,
    /// What that may stand for, the best served first.
    settings: Vec<Setting>,
    /// The units with no image for the best served setting.
    pub gaps: Vec<Gap>,
}

/// A processor with those of its features that matter to the file.
struct Setting {
    arch: String,
    /// For each unit, the index of its best image.
    choices: Vec<Option<usize>>,
    covered: usize,
}

pub struct Gap {
    pub unit: usize,
    /// `None` if no image of the unit can be looked into.
    pub kernels: Option<Box<[String]>>,
}

impl<'a> Coverage<'a> {
    pub fn new(library: &Library, binary: &Binary, asked: &'a str) -> Outcome<Self> {
        let choose = |arch: String| {
            let best = |unit: Unit| {
                library.note_read(0);
                unit.candidates(&Target::new("", &arch)).first().copied()
            };
            let choices: Vec<_> = binary.units().map(best).collect();
            let covered = choices.iter().flatten().count();
            Setting {
                arch,
                choices,
                covered,
            }
        };
        let mut settings: Vec<_> = settings_of(asked, binary).into_iter().map(choose).collect();
        settings.sort_by_key(|setting| std::cmp::Reverse(setting.covered));
        // "No image runs there" would be a false answer to a misspelt question.
        if settings[0].covered == 0 && !Target::new("", asked).is_recognised() {
            return Err(Failure::new(format_args!(
                "--for {asked}: no image has that name, and it is no processor that we know; \
                 write it as sm_90, gfx90a or x86_64-pc-linux-gnu"
            )));
        }
        let mut reader = ImageReader::default();
        let gaps = (binary.units().zip(&settings[0].choices))
            .filter(|(_, choice)| choice.is_none() && !is_ordinary_program(binary))
            .filter_map(|(unit, _)| gap_in(unit, library, &mut reader))
            .collect();
        Ok(Self {
            asked,
            settings,
            gaps,
        })
    }

    /// The processor that the choices are for.
    pub fn arch(&self) -> &str {
        &self.settings[0].arch
    }

    /// For each unit, the index of its best image.
    pub fn choices(&self) -> &[Option<usize>] {
        &self.settings[0].choices
    }

    /// Why `image` runs, or why not.
    pub fn verdict(&self, image: &Image) -> Result<String, String> {
        let fit = |arch| Target::new("", arch).fit(image);
        let elsewhere = (self.settings.iter()).find_map(|setting| fit(&setting.arch).ok());
        let mut reason = elsewhere.map_or_else(|| fit(self.arch()), Ok)?.to_string();
        if fit(self.asked).is_err() {
            let features = image.arch().split(':').skip(1);
            let open: Vec<_> = features.filter(|name| !self.asked.contains(name)).collect();
            reason += &format!(", with {}", open.join(" and "));
        }
        Ok(reason)
    }

    /// What a name with no features was taken for, if that made a difference.
    pub fn assumption(&self) -> Option<String> {
        let (best, others) = self.settings.split_first()?;
        let mut text = format!("{} is taken as {}", self.asked, best.arch);
        for other in others {
            text += &match other.covered {
                0 => format!("; {} has no image", other.arch),
                covered if covered == best.covered => format!("; {} does as well", other.arch),
                covered => format!(
                    "; {} has images for {}",
                    other.arch,
                    count_of(covered, "unit")
                ),
            };
        }
        (!others.is_empty()).then_some(text)
    }

    /// Says how many units have no image, if any have none.
    pub fn shortfall(&self) -> Option<String> {
        let (gaps, units) = (self.gaps.len(), count_of(self.choices().len(), "unit"));
        (gaps != 0).then(|| format!("no image runs on {} in {gaps} of {units}", self.arch()))
    }
}

/// `asked` with each setting of the features that it leaves open and that some image needs.
fn settings_of(asked: &str, binary: &Binary) -> Vec<String> {
    let with_each_setting = |features: &[(&str, [char; 2])]| {
        features
            .iter()
            .fold(vec![asked.to_owned()], |archs, (name, signs)| {
                let with_signs = |arch: &String| signs.map(|sign| format!("{arch}:{name}{sign}"));
                archs.iter().flat_map(with_signs).collect()
            })
    };
    let mut open = Vec::from(FEATURES);
    open.retain(|(name, _)| asked.starts_with("gfx") && !asked.contains(name));
    let all = with_each_setting(&open);
    let runs = |image, arch: &str| Target::new("", arch).fit(image).is_ok();
    open.retain(|(name, _)| {
        binary.images().iter().any(|image| {
            image.arch().contains(name)
                && !runs(image, asked)
                && all.iter().any(|arch| runs(image, arch))
        })
    });
    with_each_setting(&open)
}

/// What is lost if `unit` has no image. `None` if that is nothing.
fn gap_in<'a>(unit: Unit<'_, 'a>, library: &Library, reader: &mut ImageReader<'a>) -> Option<Gap> {
    const LINKED: u8 = 2;
    let mut gap = Gap {
        unit: unit.number(),
        kernels: None,
    };
    // Machine code first, since PTX is slow to search.
    let images = unit.images().iter();
    let is_ptx = |image: &&Image| image.kind() == ImageKind::Ptx;
    for image in (images.clone().filter(|image| !is_ptx(image))).chain(images.filter(is_ptx)) {
        library.note_read(image.size());
        let Ok(data) = reader.read(image) else {
            continue;
        };
        let Ok(symbols) = Symbol::all_in(data) else {
            continue;
        };
        // nvcc links an empty unit with no PTX into most programs, and they run without it.
        if symbols.is_empty() && image.kind() == ImageKind::Cubin && data.get(16) == Some(&LINKED) {
            return None;
        }
        let kernels = symbols
            .into_iter()
            .filter(|symbol| symbol.kind == SymbolKind::Kernel);
        gap.kernels = Some(kernels.map(|symbol| symbol.name.into_owned()).collect());
        break;
    }
    Some(gap)
}
