//! Clang's AMD images are made for HSA. This is what they need in order to run through HIP.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use offload_sys::{Block, Module};

use super::variables::{allocate_heap, write};
use crate::dialect::Dialect;
use crate::hardware::Hardware;

/// For kernels whose stack the compiler could not size. HIP starts with 1 KiB, and an overflow hangs.
pub const STACK_SIZE: u64 = 16 << 10;

/// Changes words in the image's metadata, each for one of the same length.
pub fn prepare(image: &mut [u8], dialect: Dialect) -> Result<()> {
    const ABI_VERSION_AT: usize = 8;
    const CODE_OBJECT_4: u8 = 2;
    ensure!(
        dialect.runs_code_object_4 || image[ABI_VERSION_AT] > CODE_OBJECT_4,
        "code object version 4 from clang 22 gives wrong results; build with -mcode-object-version=5"
    );
    let uses_hostcall = [&b"__ockl_hostcall"[..], b"amdhsa.printf"]
        .iter()
        .any(|sign| memmem::find(image, sign).is_some());
    let file = ElfFile64::<LittleEndian>::parse(&*image)?;
    let range = file
        .section_by_name(".note")
        .and_then(|note| note.file_range());
    let (start, size) = range.context("the image has no metadata")?;
    let note = (image.get_mut(start as usize..)).and_then(|rest| rest.get_mut(..size as usize));
    let note = note.context("the image's metadata is cut short")?;

    // HIP would run constructors within the load, before they have their environment.
    replace(note, b"\xa5.kind\xa4init", b"\xa5.kind\xa4none");
    replace(note, b"\xa5.kind\xa4fini", b"\xa5.kind\xa4none");
    // Kernels list this buffer though only ROCm's printf and assert use it. Without PCIe atomics
    // HIP refuses them for it, and elsewhere it starts a thread.
    if !uses_hostcall {
        replace(note, b"hidden_hostcall_buffer", b"hidden_global_offset_x");
    }
    Ok(())
}

fn replace<const N: usize>(bytes: &mut [u8], old: &[u8; N], new: &[u8; N]) {
    for at in Vec::from_iter(memmem::find_iter(bytes, old)) {
        bytes[at..at + N].copy_from_slice(new);
    }
}

/// Clang 19's images get their heap from the host. Those of 22 have their own.
pub fn give_heap(device: &Hardware, module: Module) -> Result<Option<Block>> {
    let Some(pool) = module.global(c"__omp_rtl_device_memory_pool")? else {
        return Ok(None);
    };
    let (heap, size) = allocate_heap(device)?;
    // The image measures the heap's end from this variable's own address.
    let reach = (heap.address() + size).wrapping_sub(pool.start);
    write(device.handle(), pool, &[heap.address(), reach])?;
    Ok(Some(heap))
}
