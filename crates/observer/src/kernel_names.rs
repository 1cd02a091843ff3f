//! Names for kernels. OMPT gives none, only the place in the program that launched a kernel.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::slice;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use offload_support::loaded::{Elf, Loaded};
use offload_support::process::PerProcess;
use offload_support::sync::Mutex;
use offload_sys::binary::openmp_entries;
use rustc_hash::{FxHashMap, FxHashSet};

/// Naming reads a file, so each name is kept.
#[derive(Default)]
struct Names {
    by_launch: FxHashMap<(usize, usize), &'static CStr>,
    all: FxHashSet<&'static CStr>,
}

static NAMES: PerProcess<Mutex<Names>> = PerProcess::new();

/// A call site may mean another kernel from now on.
pub fn expire() {
    NAMES.get().lock().by_launch.clear();
}

/// The name of the kernel that a running call launches. The call returns to `code`, and passes `key`
/// if that is not 0. The name is the kernel's symbol if that is sure, or else `function+offset`, or
/// `file+offset`.
pub fn of(code: usize, key: usize) -> &'static CStr {
    if let Some(known) = NAMES.get().lock().by_launch.get(&(code, key)) {
        return known;
    }
    let name = describe(code, key).unwrap_or(c"target region".into());
    let mut names = NAMES.get().lock();
    let name = (names.all.get(&*name).copied()).unwrap_or_else(|| Box::leak(name.into()));
    names.all.insert(name);
    names.by_launch.insert((code, key), name);
    name
}

fn describe(code: usize, key: usize) -> Option<CString> {
    let caller = Loaded::holding(code);
    let function = caller
        .as_ref()
        .and_then(|caller| caller.with_file(|file| function_holding(file, caller.base, code)));
    #[cfg(target_arch = "x86_64")]
    let key = match (key, &caller) {
        (0, Some(caller)) => {
            let bounds = function.as_ref().map(|(_, bounds)| bounds.clone());
            crate::call_site::key_passed(caller, bounds, code).unwrap_or(0)
        }
        _ => key,
    };
    // The loader may have bound an inline function's key to another library's.
    let holder = Loaded::holding(key);
    if let Some(name) =
        holder.and_then(|own| own.with_file(|file| kernel_with_key(file, &own, key)))
    {
        return Some(name);
    }
    let caller = caller?;
    let (mut name, start) = match function {
        Some((name, bounds)) => (name, bounds.start),
        None => {
            let program = std::env::current_exe().unwrap_or_default();
            let file = caller.path.file_name().or(program.file_name())?;
            (file.as_bytes().into(), caller.base)
        }
    };
    name.extend(format!("+{:#x}", code - start).bytes());
    CString::new(name).ok()
}

type Function = (Vec<u8>, std::ops::Range<usize>);

fn function_holding(file: &Elf, base: usize, code: usize) -> Option<Function> {
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let mut functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.find_map(|symbol| {
        let start = base.wrapping_add(symbol.address() as usize);
        let bounds = Some(start..start.saturating_add(symbol.size() as usize));
        let bounds = bounds.filter(|own| own.contains(&code))?;
        Some((symbol.name_bytes().ok()?.into(), bounds))
    })
}

fn kernel_with_key(file: &Elf, loaded: &Loaded, key: usize) -> Option<CString> {
    let sections = ["omp_offloading_entries", "llvm_offload_entries"].into_iter();
    (sections.filter_map(|name| file.section_by_name(name))).find_map(|section| {
        let start = loaded.base.wrapping_add(section.address() as usize);
        let size = Some(section.size() as usize).filter(|&size| loaded.has(start, size))?;
        // SAFETY: the table is the compiler's, and its library stays while its kernel is launched.
        let entries = unsafe { openmp_entries(slice::from_raw_parts(start as _, size)) }.ok()?;
        let kernel = (entries.iter()).find(|entry| entry.address == key && entry.size == 0)?;
        Some(kernel.name.into())
    })
}
