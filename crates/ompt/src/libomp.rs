//! The host's OpenMP runtime, which starts and ends the tool.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::*};

use libc::{PROT_READ, PROT_WRITE, PT_GNU_RELRO, RTLD_DEFAULT, RTLD_LAZY, RTLD_NOLOAD};
use object::{Object, ObjectSymbol, RelocationTarget};
use offload_support::process::call_loader;

use crate::abi::{Function, StartTool, Tool};
use crate::once::Gate;
use offload_support::loaded::{Elf, Loaded};

const START_TOOL: &CStr = c"ompt_start_tool";
const CONNECT: &CStr = c"ompt_libomp_connect";

/// The address of one of libomp's functions, or 0.
pub fn function(name: &CStr) -> Function {
    // A libomp that came with a `dlopen` is out of our scope if we were preloaded. Under any other
    // name it leaves the handle null, which is `RTLD_DEFAULT`. The handle stays open.
    // SAFETY: both names are C strings, and `RTLD_NOLOAD` runs no code.
    call_loader(|| unsafe {
        let libomp = libc::dlopen(c"libomp.so.5".as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        libc::dlsym(libomp, name.as_ptr()) as Function
    })
}

pub(crate) fn wall_time() -> Option<extern "C" fn() -> f64> {
    // SAFETY: that is the function's type.
    unsafe { transmute(function(c"omp_get_wtime")) }
}

/// Starts libomp and its tool. If there is a tool, libomp initialises the connection. A libomp that
/// was built without OMPT lacks this function.
pub(crate) fn connector() -> Option<extern "C" fn(connection: &'static Tool)> {
    // SAFETY: that is the function's type.
    unsafe { transmute(function(CONNECT)) }
}

/// # Safety
///
/// `scope` is a handle that `dlsym` takes.
pub unsafe fn start_tool_in(scope: *mut c_void) -> Option<StartTool> {
    // SAFETY: OpenMP gives that name this type.
    unsafe { transmute(call_loader(|| libc::dlsym(scope, START_TOOL.as_ptr()))) }
}

static DISPLACED: OnceLock<Option<StartTool>> = OnceLock::new();

/// What libomp would have called in place of the function that was given to [`take_tool_slot`].
pub fn displaced() -> Option<StartTool> {
    *DISPLACED.get()?
}

/// Has libomp call `start` for its tool, unless it has looked for one already. Only the first call counts.
///
/// OpenMP has one place for a tool, and the loader gives that place to whichever tool comes first: one
/// in the program, or one that a launcher has preloaded. Only by changing libomp's global offset table
/// can a library stand between libomp and every tool.
pub fn take_tool_slot(start: StartTool) {
    static TAKEN: Gate = Gate::new();
    TAKEN.pass(|| _ = replace_entry(start));
}

fn replace_entry(start: StartTool) -> Option<()> {
    let libomp = Loaded::holding(function(CONNECT))?;
    let address = libomp.base + libomp.with_file(entry_of_start_tool)?;
    // SAFETY: the entry is an aligned word of libomp, which `function` keeps loaded.
    let entry = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
    // SAFETY: both are 0 or an `ompt_start_tool`.
    let holder = unsafe {
        let as_start = |function| transmute::<Function, Option<StartTool>>(function);
        // An entry that points into libomp may be a stub, which would bind the entry anew.
        match libomp.has(entry.load(Acquire), 1) {
            true => start_tool_in(RTLD_DEFAULT).or(as_start(function(START_TOOL))),
            false => as_start(entry.load(Acquire)),
        }
    };
    DISPLACED.set(holder).ok()?;
    // SAFETY: the name is a valid one.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page = address / page_size * page_size;
    // The loader leaves the last page of this segment writable, unless the segment fills that page.
    let is_sealed =
        (libomp.segments(PT_GNU_RELRO)).any(|own| own.contains(&(page + page_size - 1)));
    // SAFETY: the page stays readable, and gets back the protection that it had.
    let protect =
        |access| !is_sealed || unsafe { libc::mprotect(page as _, page_size, access) } == 0;
    protect(PROT_READ | PROT_WRITE).then(|| entry.store(start as Function, Release))?;
    protect(PROT_READ).then_some(())
}

fn entry_of_start_tool(file: &Elf) -> Option<usize> {
    let mut symbols = file.dynamic_symbols();
    let symbol = symbols.find(|own| own.name_bytes() == Ok(START_TOOL.to_bytes()))?;
    let target = RelocationTarget::Symbol(symbol.index());
    let (offset, _) = (file.dynamic_relocations()?).find(|(_, own)| own.target() == target)?;
    Some(offset as usize)
}
