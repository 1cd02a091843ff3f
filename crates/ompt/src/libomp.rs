//! The host's OpenMP runtime, which starts and ends the tool.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::*};

use libc::{PROT_READ, PROT_WRITE, PT_GNU_RELRO, RTLD_DEFAULT, RTLD_LAZY, RTLD_NOLOAD};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use offload_support::process::call_loader;

use crate::abi::{Function, StartTool, Tool};
use crate::loaded::Loaded;

const START_TOOL: &CStr = c"ompt_start_tool";
const CONNECT: &CStr = c"ompt_libomp_connect";

fn function(name: &CStr) -> Function {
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

/// The entry of libomp's global offset table through which libomp calls `ompt_start_tool`.
///
/// OpenMP has one place for a tool, and the loader gives that place to whichever tool comes first: one
/// in the program, or one that a launcher has preloaded. Only by changing this entry can a library
/// stand between libomp and every tool.
pub struct ToolSlot {
    libomp: Loaded,
    entry: &'static AtomicUsize,
}

impl ToolSlot {
    pub fn find() -> Option<Self> {
        let libomp = Loaded::holding(function(CONNECT))?;
        let offset = libomp.with_file(|file| {
            let symbols = file.dynamic_symbol_table()?;
            let is_start = |index| {
                let name = symbols
                    .symbol_by_index(index)
                    .and_then(|own| own.name_bytes());
                name == Ok(START_TOOL.to_bytes())
            };
            let (offset, _) = file.dynamic_relocations()?.find(|(_, relocation)| {
                matches!(relocation.target(), RelocationTarget::Symbol(index) if is_start(index))
            })?;
            Some(offset as usize)
        })?;
        // SAFETY: the entry is an aligned word of libomp, which `function` keeps loaded.
        let entry = unsafe { AtomicUsize::from_ptr((libomp.base + offset) as *mut usize) };
        Some(Self { libomp, entry })
    }

    /// What libomp would call now.
    pub fn holder(&self) -> Option<StartTool> {
        let bound = self.entry.load(Acquire);
        // SAFETY: both are 0 or an `ompt_start_tool`.
        unsafe {
            // An entry that points into libomp may be a stub, which would bind the entry anew.
            match self.libomp.has(bound, 1) {
                true => start_tool_in(RTLD_DEFAULT).or(transmute(function(START_TOOL))),
                false => transmute::<Function, Option<StartTool>>(bound),
            }
        }
    }

    /// Has no effect on a libomp that has looked for its tool, or whose table cannot be written.
    pub fn take(self, start: StartTool) {
        // SAFETY: the name is a valid one.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = self.entry.as_ptr() as usize / page_size * page_size;
        // The loader leaves the last page of this segment writable, unless the segment fills it.
        let mut sealed = self.libomp.segments(PT_GNU_RELRO);
        let is_sealed = sealed.any(|own| (own.start + 1..=own.end).contains(&(page + page_size)));
        // SAFETY: the page stays readable, and gets back the protection that it had.
        let protect = |access| unsafe { libc::mprotect(page as _, page_size, access) } == 0;
        if !is_sealed || protect(PROT_READ | PROT_WRITE) {
            self.entry.store(start as Function, Release);
            let _ = is_sealed && protect(PROT_READ);
        }
    }
}
