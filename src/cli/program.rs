//! What an executable's file says about the OpenMP runtime that it will get.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64, SHT_DYNSYM};
use object::read::elf::FileHeader;
use object::{Endianness, ReadCache};

const SET_ID_BITS: u32 = 0o6000;
const NEVER_STARTED: &str = "ended before it started, or was run with another environment";
const OUR_RUNTIME: &str = "liboffload_omp.so";
const LIBOMPTARGET: &str = "libomptarget.so";

pub struct Program {
    path: PathBuf,
    is_set_id: bool,
    /// The shared libraries that it names.
    needs: Vec<String>,
    /// It has an RPATH, which unlike a RUNPATH comes before the library path.
    has_rpath: bool,
    has_device_code: bool,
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
        let symbols = sections.symbols(order, file, SHT_DYNSYM).ok()?;
        let mut names = symbols
            .iter()
            .map(|symbol| symbols.symbol_name(order, symbol));
        Some(Self {
            has_device_code: names.any(|name| name == Ok(b"__tgt_register_lib")),
            needs: (needs.map(|name| String::from_utf8_lossy(name).into())).collect(),
            has_rpath: has(DT_RPATH) && !has(DT_RUNPATH),
            is_set_id,
            path,
        })
    }

    pub fn needs_libomptarget(&self) -> bool {
        self.needed(LIBOMPTARGET).is_some()
    }

    /// An executable's RPATH also serves its libraries, so it need not name libomptarget itself.
    pub fn ignores_library_path(&self) -> bool {
        self.has_rpath && self.needed("libomp").is_some()
    }

    /// Adds what its libraries need in turn. That takes a run of `ldd`.
    pub fn add_indirect_needs(&mut self) {
        if self.needed(LIBOMPTARGET).is_some() || self.needs.is_empty() {
            return;
        }
        if let Ok(listed) = Command::new("ldd").arg(&self.path).output() {
            let text = String::from_utf8_lossy(&listed.stdout);
            let names = text
                .lines()
                .filter_map(|line| line.split_whitespace().next());
            self.needs.extend(names.map(String::from));
        }
    }

    /// Says so if it needs a libomptarget that the runtime in `folder` does not stand in for.
    pub fn why_unserved(&self, folder: &Path) -> Option<String> {
        let is_unserved =
            |name: &&String| name.starts_with(LIBOMPTARGET) && !folder.join(name).exists();
        let name = self.needs.iter().find(is_unserved)?;
        let version = name[LIBOMPTARGET.len()..].trim_start_matches('.');
        let maker = match version.split('.').next().unwrap_or_default() {
            "" => "clang 14 or earlier, or a vendor's compiler".into(),
            _ if version.contains("git") => "ROCm's compiler, or an unreleased clang".into(),
            release => format!("clang {release}"),
        };
        Some(format!(
            "{} needs {name}, from {maker}, and so stays on that runtime; ours serves only LLVM's clang 18 to 23",
            self.path.display()
        ))
    }

    fn needed(&self, prefix: &str) -> Option<&str> {
        let mut names = self.needs.iter().map(String::as_str);
        names.find(|name| name.starts_with(prefix))
    }

    /// Why it cannot get the runtime in `folder`, if its file shows a reason.
    fn obstacle(&self, folder: &Path) -> Option<String> {
        if let Some(cause) = self.why_unserved(folder) {
            return Some(cause);
        }
        let obstacle = match self.needed(LIBOMPTARGET).or(self.needed(OUR_RUNTIME)) {
            Some(_) if self.is_set_id => "is set-uid or set-gid",
            Some(_) if self.has_device_code => NEVER_STARTED,
            Some(_) => "has no device code of its own, and asked nothing of a device",
            None if self.needs.is_empty() => "is linked statically",
            None => self.why_no_libomptarget()?,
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
        let obstacle = match self.needed(LIBOMPTARGET) {
            _ if self.is_set_id => "is set-uid or set-gid",
            Some(_) => return None,
            None if self.needed(OUR_RUNTIME).is_some() => return None,
            None => self.why_no_libomptarget()?,
        };
        Some(format!("{} {obstacle}", self.path.display()))
    }
}

/// The last program on a command line is the likeliest to be the user's own.
pub fn why_not_served(programs: &[Program], folder: &Path, was_preloaded: bool) -> String {
    let mut obstacles = programs.iter().filter_map(|it| it.obstacle(folder));
    obstacles.next_back().unwrap_or_else(|| {
        let causes = "no process on this machine had OpenMP device code from LLVM's clang 18 to 23 or flang 22";
        match was_preloaded {
            true => causes.into(),
            false => {
                format!("{causes}, or its RPATH led to LLVM's runtime; --preload overrides that")
            }
        }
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

/// Has the loader load `libraries` into each of the command's processes, before all others.
pub fn preload(command: &mut Command, libraries: &OsStr) {
    prepend(command, "LD_PRELOAD", libraries);
    // Or gcc's AddressSanitizer would refuse to start behind any preloaded library.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
}
