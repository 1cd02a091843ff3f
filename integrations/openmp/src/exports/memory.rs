//! OpenMP's device memory routines, and those behind libomp's device allocators.

use anyhow::{Context, Result, ensure};

use super::{routine, status};
use crate::compiler::array;
use crate::diagnostics::terminate;
use crate::libomp::{self, Dependence};
use crate::memory::{self, Array, Place, RectangularCopy};
use crate::offload::MemoryKind;
use crate::span::Span;
use crate::{library, runtime};

macro_rules! allocator {
    ($alloc:ident, $free:ident, $kind:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $alloc(size: usize, device: i32) -> usize {
            let alloc = || memory::alloc(runtime::device(device)?, $kind, size);
            routine(stringify!($alloc), alloc).unwrap_or(0)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(block: usize, device: i32) {
            if block != 0 {
                // SAFETY: the program is done with the block.
                routine(stringify!($free), || unsafe {
                    memory::free(Place::new(block, device)?)
                });
            }
        }
    };
}

allocator!(omp_target_alloc, omp_target_free, MemoryKind::Device);
allocator!(
    llvm_omp_target_alloc_device,
    llvm_omp_target_free_device,
    MemoryKind::Device
);
allocator!(
    llvm_omp_target_alloc_host,
    llvm_omp_target_free_host,
    MemoryKind::Pinned
);
allocator!(
    llvm_omp_target_alloc_shared,
    llvm_omp_target_free_shared,
    MemoryKind::Managed
);

/// Only code on a GPU has dynamic shared memory.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> usize {
    0
}

/// Gives the address that the device knows the memory by. The host's devices need no pinning.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_lock_mem(start: usize, _size: usize, device: i32) -> usize {
    routine("llvm_omp_target_lock_mem", || Place::new(start, device)).map_or(0, |_| start)
}

#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_unlock_mem(_start: usize, _device: i32) {}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(address: usize, device: i32) -> i32 {
    let is_present = || {
        let device = runtime::device(device)?;
        Ok(address != 0 && device.is_none_or(|device| device.table.translate(address).is_some()))
    };
    routine("omp_target_is_present", is_present)
        .unwrap_or(false)
        .into()
}

/// Code on the host's devices can reach all of the host's memory.
#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(address: usize, _size: usize, device: i32) -> i32 {
    let device = routine("omp_target_is_accessible", || runtime::device(device));
    (device.is_some() && address != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(address: usize, device: i32) -> usize {
    let unmapped = if library::requires_unified_memory() {
        address
    } else {
        0
    };
    match routine("omp_get_mapped_ptr", || runtime::device(device)) {
        Some(Some(device)) => device.table.translate(address).unwrap_or(unmapped),
        Some(None) => address,
        None => 0,
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_associate_ptr(
    host: usize,
    storage: usize,
    size: usize,
    offset: usize,
    device: i32,
) -> i32 {
    status(routine("omp_target_associate_ptr", || {
        ensure!(host != 0, "the host pointer is null");
        let storage = Place::new(storage, device)?.offset(offset);
        let device = storage.device.context("the host has no mappings")?;
        device
            .table
            .associate(Span::new(host, size), storage.address)
    }))
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: usize, device: i32) -> i32 {
    status(routine("omp_target_disassociate_ptr", || {
        let device = runtime::device(device)?.context("the host has no mappings")?;
        device.table.disassociate(host)
    }))
}

/// When a copy or a fill is done: at once, or in a task with these dependences.
enum When {
    Now,
    After(Vec<Dependence>),
}

impl When {
    /// # Safety
    ///
    /// `objects` has `count` initialised `omp_depend_t`.
    unsafe fn after(count: i32, objects: *const &Dependence) -> Self {
        // SAFETY: passed on to the caller.
        let objects = unsafe { array(objects, count.max(0) as usize) };
        Self::After(objects.iter().map(|&&dependence| dependence).collect())
    }

    /// Checks the arguments with `prepare` at once. A task has nobody to return its failure to.
    fn run<Work>(self, name: &'static str, prepare: impl FnOnce() -> Result<Work>) -> Option<()>
    where
        Work: FnOnce() -> Result<()> + Send + 'static,
    {
        match self {
            Self::Now => routine(name, || prepare()?()),
            Self::After(dependences) => {
                let work = routine(name, prepare)?;
                let task = move || work().unwrap_or_else(|error| terminate(error.context(name)));
                libomp::defer(&dependences, task);
                Some(())
            }
        }
    }
}

/// Defines a routine, and its `_async` twin that also takes dependences.
macro_rules! now_or_later {
    (fn $now:ident / $later:ident($($argument:ident: $type:ty),+ $(,)?) -> $result:ty
        = |$when:ident, $name:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $now($($argument: $type),+) -> $result {
            let ($when, $name) = (When::Now, stringify!($now));
            $body
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $later(
            $($argument: $type),+,
            count: i32,
            objects: *const &Dependence,
        ) -> $result {
            // SAFETY: the program passes that many objects.
            let ($when, $name) = (unsafe { When::after(count, objects) }, stringify!($later));
            $body
        }
    };
}

now_or_later! {
    fn omp_target_memcpy / omp_target_memcpy_async(
        to: usize,
        from: usize,
        size: usize,
        to_offset: usize,
        from_offset: usize,
        to_device: i32,
        from_device: i32,
    ) -> i32 = |when, name| status(when.run(name, || {
        let to = Place::new(to, to_device)?.offset(to_offset);
        let from = Place::new(from, from_device)?.offset(from_offset);
        // SAFETY: both ends are the program's word.
        Ok(move || unsafe { memory::copy(to, from, size) })
    }))
}

now_or_later! {
    fn omp_target_memcpy_rect / omp_target_memcpy_rect_async(
        to: usize,
        from: usize,
        element_size: usize,
        rank: i32,
        volume: *const usize,
        to_offsets: *const usize,
        from_offsets: *const usize,
        to_dimensions: *const usize,
        from_dimensions: *const usize,
        to_device: i32,
        from_device: i32,
    ) -> i32 = |when, name| match (to, from) {
        // That asks for the most dimensions that are supported.
        (0, 0) => i32::MAX,
        _ => status(when.run(name, || {
            let list = |first: *const usize| {
                ensure!(rank > 0 && !first.is_null(), "the dimensions are missing");
                // SAFETY: each list has a number for each dimension.
                Ok(unsafe { array(first, rank as usize) })
            };
            let end = |address, device, offsets, dimensions| {
                let start = Place::new(address, device)?;
                anyhow::Ok(Array { start, offsets: list(offsets)?, dimensions: list(dimensions)? })
            };
            let to = end(to, to_device, to_offsets, to_dimensions)?;
            let from = end(from, from_device, from_offsets, from_dimensions)?;
            let copy = RectangularCopy::new(to, from, element_size, list(volume)?)?;
            // SAFETY: both arrays are the program's word.
            Ok(move || unsafe { copy.run() })
        })),
    }
}

now_or_later! {
    fn omp_target_memset / omp_target_memset_async(
        start: usize,
        value: i32,
        size: usize,
        device: i32,
    ) -> usize = |when, name| match (start, size) {
        (0, _) | (_, 0) => start,
        _ => when.run(name, || {
            let to = Place::new(start, device)?;
            // SAFETY: the memory is the program's word.
            Ok(move || unsafe { memory::fill(to, value as u8, size) })
        }).map_or(0, |()| start),
    }
}
