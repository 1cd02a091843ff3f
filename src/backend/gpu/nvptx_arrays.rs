//! The arrays of constructors and destructors, which NVIDIA's linker does not make.
//!
//! LLVM gives each such function a global that points to it, named `__init_array_object_*_PRIORITY`
//! or `__fini_array_object_*_PRIORITY`. Its kernels `nvptx$device$init` and `nvptx$device$fini` call
//! whatever lies between the pointers `__init_array_start` and `__init_array_end`, or those of `fini`.
//! The backend fills these in at the load, and the module's user launches the kernels.

use std::ffi::CString;

use super::Gpu;
use super::vendor::Vendor;
use crate::Result;
use crate::backend::{Address, Backend, CopySpan, Direction, MemoryKind, RawModule};
use crate::binary::{Symbol, SymbolKind};
use crate::error::bail;

const POINTER: usize = size_of::<Address>();

/// Makes both arrays in one block of device memory, which the module must then own. `None` if the
/// image needs neither.
///
/// # Safety
///
/// `module` was loaded on `gpu` from `image`.
pub unsafe fn link<V: Vendor>(
    gpu: &Gpu<V>,
    module: RawModule,
    image: &[u8],
) -> Result<Option<Address>> {
    if memchr::memmem::find(image, b"_array_object_").is_none() {
        return Ok(None);
    }
    let symbols = Symbol::all_in(image).unwrap_or_default();
    let find = |name: &str| match unsafe {
        gpu.module_global(module, &CString::new(name).unwrap_or_default())
    }? {
        (address, POINTER) => Ok(address),
        (_, size) => bail!(
            InvalidBinary,
            "{name} has {size} bytes, and so is no pointer"
        ),
    };
    // The globals that the block's entries come from, and each bound with its index in the block.
    let (mut entries, mut bounds) = (Vec::new(), Vec::new());
    for phase in ["init", "fini"] {
        let names = pointers(&symbols, phase);
        let kernel = format!("nvptx$device${phase}");
        if names.is_empty() || !symbols.iter().any(|symbol| symbol.name == kernel) {
            continue;
        }
        let end = find(&format!("__{phase}_array_end"))?;
        let start = find(&format!("__{phase}_array_start"))?;
        bounds.extend([(start, entries.len()), (end, entries.len() + names.len())]);
        for name in names {
            entries.push(find(name)?);
        }
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let block = unsafe { gpu.alloc(MemoryKind::Device, entries.len() * POINTER) }?;
    unsafe { fill(gpu, block, &entries, &bounds) }
        .map(|()| Some(block))
        .inspect_err(|_| _ = unsafe { gpu.free(MemoryKind::Device, block) })
}

/// The globals that point to the functions of a phase, in order of priority.
fn pointers<'a>(symbols: &'a [Symbol], phase: &str) -> Vec<&'a str> {
    let prefix = format!("__{phase}_array_object_");
    let globals = symbols
        .iter()
        .filter(|symbol| symbol.kind == SymbolKind::Global);
    let names = globals.map(|symbol| &*symbol.name);
    let mut names: Vec<_> = names.filter(|name| name.starts_with(&prefix)).collect();
    names.sort_by_key(|name| name.rsplit('_').next()?.parse::<u32>().ok());
    names
}

unsafe fn fill<V: Vendor>(
    gpu: &Gpu<V>,
    block: Address,
    entries: &[Address],
    bounds: &[(Address, usize)],
) -> Result<()> {
    let entry = |index| block + index * POINTER;
    let values: Vec<_> = bounds.iter().map(|&(_, index)| entry(index)).collect();
    let gathered = (entries.iter().enumerate())
        .map(|(index, &global)| (entry(index), global, Direction::OnDevice));
    let written = (bounds.iter().zip(&values)).map(|(&(bound, _), value)| {
        (
            bound,
            std::ptr::from_ref(value) as Address,
            Direction::ToDevice,
        )
    });
    let stream = unsafe { gpu.stream_create() }?;
    let queued = gathered
        .chain(written)
        .try_for_each(|(to, from, direction)| {
            let size = POINTER;
            unsafe { gpu.copy(stream, CopySpan { to, from, size }, direction) }
        });
    // As elsewhere in teardown, a call that fails gets one more try.
    let finish = || unsafe {
        gpu.stream_synchronize(stream)
            .and_then(|()| gpu.stream_destroy(stream))
    };
    queued.and(finish().or_else(|_| finish()))
}
