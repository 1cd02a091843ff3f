//! What an executable's file says about the OpenMP runtime that it will get.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadCache};

const SET_ID_BITS: u32 = 0o6000;
const NEVER_STARTED: &str = "ended before it started, or was run with another environment";

pub struct Program {
    path: PathBuf,
    is_set_id: bool,
    /// The shared libraries that it names.
    needs: Vec<String>,
    /// It has an RPATH, which unlike a RUNPATH comes before the library path.
    has_rpath: bool,
}

impl Program {
    /// The command itself, and the arguments that are programs too, as `mpirun` takes them.
    pub fn all_in(command: &[OsString]) -> Vec<Self> {
        let paths = command.iter().filter_map(|word| which::which(word).ok());
        paths.filter_map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Option<Self> {
        let is_set_id = path.metadata().ok()?.permissions().mode() & SET_ID_BITS != 0;
        let file = &ReadCache::new(File::open(&path).ok()?);
        let header = FileHeader64::<Endianness>::parse(file).ok()?;
        let order = header.endian().ok()?;
        let sections = header.sections(order, file).ok()?;
        let entries = sections.dynamic_table(order, file).ok()?;
        let has = |tag| entries.iter().any(|entry| entry.tag == tag);
        let needs = entries.iter().filter(|entry| entry.tag == DT_NEEDED);
        let needs = needs.filter_map(|entry| entries.string(entry).ok());
        Some(Self {
            needs: (needs.map(|name| String::from_utf8_lossy(name).into())).collect(),
            has_rpath: has(DT_RPATH) && !has(DT_RUNPATH),
            is_set_id,
            path,
        })
    }

    /// An executable's RPATH also serves its libraries, so it need not name libomptarget itself.
    pub fn ignores_library_path(&self) -> bool {
        self.has_rpath && self.needed("libomp").is_some()
    }

    fn needed(&self, prefix: &str) -> Option<&str> {
        let mut names = self.needs.iter().map(String::as_str);
        names.find(|name| name.starts_with(prefix))
    }

    fn has_our_runtime(&self) -> bool {
        self.needed("liboffload_omp.").is_some()
    }

    /// Why it cannot get the runtime in `folder`, if its file shows a reason.
    fn obstacle(&self, folder: &Path) -> Option<String> {
        let obstacle = match self.needed("libomptarget.") {
            Some(name) if !folder.join(name).exists() => {
                format!("needs {name}, and we stand in only for those of clang 19 to 23")
            }
            Some(_) if self.is_set_id => "is set-uid or set-gid".into(),
            Some(_) => NEVER_STARTED.into(),
            None if self.has_our_runtime() => NEVER_STARTED.into(),
            None if self.needs.is_empty() => "is linked statically".into(),
            None => self.why_no_libomptarget()?.into(),
        };
        Some(format!("{} {obstacle}", self.path.display()))
    }

    fn why_no_libomptarget(&self) -> Option<&'static str> {
        if self.needed("libgomp.").is_some() {
            return Some("uses gcc's libgomp, which has its own offloading; build it with clang");
        }
        let is_plain = self.needed("libomp.").is_some() && self.needed("liboffload.").is_none();
        is_plain.then_some("was built without offloading; see -fopenmp-targets and --offload-arch")
    }

    /// Why our OMPT tool would see nothing of it, if its file shows a reason.
    pub fn why_not_observed(&self) -> Option<String> {
        let obstacle = match self.needed("libomptarget.") {
            _ if self.is_set_id => "is set-uid or set-gid",
            Some(_) => return None,
            None if self.has_our_runtime() => return None,
            None => self.why_no_libomptarget()?,
        };
        Some(format!("{} {obstacle}", self.path.display()))
    }
}

/// The last program on a command line is the likeliest to be the user's own.
pub fn why_not_served(programs: &[Program], folder: &Path) -> String {
    let mut obstacles = programs.iter().filter_map(|it| it.obstacle(folder));
    obstacles.next_back().unwrap_or_else(|| {
        "no process on this machine had OpenMP device code, or its RPATH led to LLVM's runtime; \
         --preload overrides that"
            .into()
    })
}

/// Puts `first` at the start of a list in the command's environment.
pub fn prepend(command: &mut Command, variable: &str, first: &OsStr) {
    let mut list = first.to_owned();
    if let Some(users) = env::var_os(variable).filter(|users| !users.is_empty()) {
        list.extend([":".as_ref(), &*users]);
    }
    command.env(variable, list);
}
