//! OpenMP's device memory routines, and those behind libomp's device allocators.

use anyhow::{Context, Result, ensure};
use offload_support::span::{Span, array};
use offload_sys::MemoryKind;

use super::{routine, status};
use crate::annotation::Annotation;
use crate::diagnostics::terminate;
use crate::hardware::DriverEnded;
use crate::libomp::{self, Dependence};
use crate::memory::{self, Array, Pointer, RectangularCopy, device_in_use};
use crate::{devices, library, sanitizer};

fn alloc(name: &'static str, caller: usize, kind: MemoryKind, size: usize, device: i32) -> usize {
    let block = routine(name, || {
        let device = device_in_use(device)?;
        let _annotation = device.and_then(|device| Annotation::of_call(&device.hardware, caller));
        let _routine = sanitizer::enter_routine(caller);
        memory::alloc(device, kind, size)
    });
    block.unwrap_or(0)
}

/// # Safety
///
/// The program is done with the block.
unsafe fn free(name: &'static str, caller: usize, block: usize, device: i32) {
    routine(name, || {
        // Nothing that could fail comes before the block is given back.
        let device = devices::as_it_is(device.into())?;
        if block == 0 {
            return Ok(());
        }
        let block = Pointer {
            device,
            address: block,
        };
        let _annotation = block.annotation(caller);
        let _routine = sanitizer::enter_routine(caller);
        // SAFETY: passed on to the caller.
        unsafe { memory::free(block) }?;
        // After the driver's end there is no context left to make current.
        let hardware = device
            .map(|device| &device.hardware)
            .filter(|own| own.check_driver().is_ok());
        hardware.map_or(Ok(()), |hardware| hardware.enter().map(drop))
    });
}

#[unsafe(no_mangle)]
extern "C" fn from_omp_target_alloc(caller: usize, size: usize, device: i32) -> usize {
    alloc("omp_target_alloc", caller, MemoryKind::Device, size, device)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn from_omp_target_free(caller: usize, block: usize, device: i32) {
    // SAFETY: the program is done with the block.
    unsafe { free("omp_target_free", caller, block, device) }
}

macro_rules! allocator {
    ($alloc:ident, $free:ident, $kind:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $alloc(size: usize, device: i32) -> usize {
            alloc(stringify!($alloc), 0, $kind, size, device)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(block: usize, device: i32) {
            // SAFETY: the program is done with the block.
            unsafe { free(stringify!($free), 0, block, device) }
        }
    };
}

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

/// Gives the address that the device knows the memory by.
#[unsafe(no_mangle)]
unsafe extern "C" fn llvm_omp_target_lock_mem(start: usize, size: usize, device: i32) -> usize {
    let pinned = routine("llvm_omp_target_lock_mem", || {
        let Some(device) = Pointer::new(start, device)?.device else {
            return Ok(start);
        };
        // SAFETY: the program unlocks it before it goes.
        unsafe { device.hardware.handle().pin(Span::new(start, size)) }?;
        Ok(offload_sys::host_block_at(start).map_or(start, |block| {
            block.device_address.wrapping_add(start - block.start)
        }))
    });
    pinned.unwrap_or(0)
}

/// libomp names the default device of the moment, and not the one that it locked the memory for.
/// That may also have been the host, for which nothing is pinned.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_unlock_mem(start: usize, _device: i32) {
    routine("llvm_omp_target_unlock_mem", || {
        offload_sys::host_block_at(start).map_or(Ok(()), |block| block.device.unpin(start))
    });
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(address: usize, device: i32) -> i32 {
    let is_present = || {
        let device = device_in_use(device)?;
        Ok(address != 0 && device.is_none_or(|device| device.table.find(address, false).is_some()))
    };
    routine("omp_target_is_present", is_present)
        .unwrap_or(false)
        .into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(address: usize, size: usize, device: i32) -> i32 {
    let is_accessible = match routine("omp_target_is_accessible", || device_in_use(device)) {
        Some(Some(device)) if !device.hardware.info.reaches_pageable_memory => {
            let last = Span::new(address, size.max(1)).end() - 1;
            [address, last].into_iter().all(|end| {
                offload_sys::host_block_at(end)
                    .is_some_and(|block| block.device_address == block.start)
            })
        }
        device => device.is_some(),
    };
    (is_accessible && address != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(address: usize, device: i32) -> usize {
    let unmapped = if library::requires_unified_memory() {
        address
    } else {
        0
    };
    match routine("omp_get_mapped_ptr", || device_in_use(device)) {
        Some(Some(device)) => (device.table.find(address, true))
            .map_or(unmapped, |mapping| mapping.translate(address)),
        Some(None) => address,
        None => 0,
    }
}

#[unsafe(no_mangle)]
extern "C" fn from_omp_target_associate_ptr(
    caller: usize,
    host: usize,
    storage: usize,
    size: usize,
    offset: usize,
    device: i32,
) -> i32 {
    status(routine("omp_target_associate_ptr", || {
        ensure!(host != 0, "the host pointer is null");
        let storage = Pointer::new(storage, device)?.offset(offset);
        let device = storage.device.context("the host has no mappings")?;
        let host = Span::new(host, size);
        // SAFETY: the storage is the program's word.
        unsafe { device.table.associate(host, storage.address) }?;
        offload_ompt::tell_association(
            device.hardware.number_in_records(),
            true,
            host,
            storage.address,
            caller,
        );
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn from_omp_target_disassociate_ptr(caller: usize, host: usize, device: i32) -> i32 {
    status(routine("omp_target_disassociate_ptr", || {
        let device = device_in_use(device)?.context("the host has no mappings")?;
        let offload_mapping::Summary {
            host,
            device: storage,
            ..
        } = device.table.disassociate(host)?;
        offload_ompt::tell_association(
            device.hardware.number_in_records(),
            false,
            host,
            storage,
            caller,
        );
        Ok(())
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
                let task = move || match work() {
                    // Nobody waits for a task that is still pending as a GPU's driver ends.
                    Err(error) if !error.is::<DriverEnded>() => terminate(error.context(name)),
                    _ => {}
                };
                libomp::defer(&dependences, task);
                Some(())
            }
        }
    }
}

/// Defines a routine, and its `_async` twin that also takes dependences.
macro_rules! now_or_later {
    (fn $now:ident $([$caller:ident])? / $later:ident($($argument:ident: $type:ty),+ $(,)?)
        -> $result:ty = |$when:ident, $name:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $now($($caller: usize,)? $($argument: $type),+) -> $result {
            let ($when, $name) = (When::Now, stringify!($now).trim_start_matches("from_"));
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
            $(let $caller = 0;)?
            $body
        }
    };
}

now_or_later! {
    fn from_omp_target_memcpy [caller] / omp_target_memcpy_async(
        to: usize,
        from: usize,
        size: usize,
        to_offset: usize,
        from_offset: usize,
        to_device: i32,
        from_device: i32,
    ) -> i32 = |when, name| status(when.run(name, || {
        // `omp_target_alloc` gives null for 0 bytes, so an empty copy may have null ends.
        let end = |address, device| match size {
            0 => device_in_use(device).map(|device| Pointer { device, address }),
            _ => Pointer::new(address, device),
        };
        let (to, from) = (end(to, to_device)?.offset(to_offset), end(from, from_device)?.offset(from_offset));
        Ok(move || {
            let _annotation = to.annotation(caller).or_else(|| from.annotation(caller));
            let _routine = sanitizer::enter_routine(caller);
            // SAFETY: both ends are the program's word.
            unsafe { memory::copy(to, from, size) }
        })
    }))
}

now_or_later! {
    fn from_omp_target_memcpy_rect [caller] / omp_target_memcpy_rect_async(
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
                let start = Pointer::new(address, device)?;
                anyhow::Ok(Array { start, offsets: list(offsets)?, dimensions: list(dimensions)? })
            };
            let to = end(to, to_device, to_offsets, to_dimensions)?;
            let from = end(from, from_device, from_offsets, from_dimensions)?;
            let ends = [to.start, from.start];
            let copy = RectangularCopy::new(to, from, element_size, list(volume)?)?;
            Ok(move || {
                let _annotation = ends.iter().find_map(|end| end.annotation(caller));
                let _routine = sanitizer::enter_routine(caller);
                // SAFETY: both arrays are the program's word.
                unsafe { copy.run() }
            })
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
        (0, _) | (_, 0) => routine(name, || device_in_use(device)).map_or(0, |_| start),
        _ => when.run(name, || {
            let to = Pointer::new(start, device)?;
            // SAFETY: the memory is the program's word.
            Ok(move || unsafe { memory::fill(to, value as u8, size) })
        }).map_or(0, |()| start),
    }
}
