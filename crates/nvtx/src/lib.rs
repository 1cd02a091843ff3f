//! Turns a program's NVTX 3 ranges and marks into records. NVTX opens this library at the program's
//! first call, and has it fill in tables of functions.
//!
//! Each `unsafe` block here rests on NVTX's contract: a pointer is null, or what its header says.

#![allow(clippy::undocumented_unsafe_blocks, clippy::missing_safety_doc)]

mod names;
mod ranges;

use std::ffi::{c_int, c_uint, c_void};

use names::{Attributes, Domain, Narrow, Text, Wide};

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: c_int = 1;
const DOMAINS_MODULE: c_int = 5;

type Slot = *mut *const ();

#[repr(C)]
struct Callbacks {
    struct_size: usize,
    slots_of: unsafe extern "C" fn(module: c_int, *mut *const Slot, count: *mut c_uint) -> c_int,
}

/// NVTX's entry. It returns 0 to decline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const c_void,
) -> c_int {
    let core: [(usize, *const ()); 11] = [
        (1, mark::<Attributes> as _),
        (2, mark::<Narrow> as _),
        (3, mark::<Wide> as _),
        (4, start::<Attributes> as _),
        (5, start::<Narrow> as _),
        (6, start::<Wide> as _),
        (7, end as _),
        (8, push::<Attributes> as _),
        (9, push::<Narrow> as _),
        (10, push::<Wide> as _),
        (11, pop as _),
    ];
    let domains: [(usize, *const ()); 9] = [
        (1, mark_in::<Attributes> as _),
        (2, start_in::<Attributes> as _),
        (3, end_in as _),
        (4, push_in::<Attributes> as _),
        (5, pop_in as _),
        (10, register::<Narrow> as _),
        (11, register::<Wide> as _),
        (12, create_domain::<Narrow> as _),
        (13, create_domain::<Wide> as _),
    ];
    let Some(callbacks) = (unsafe { export_table(CALLBACKS_TABLE).cast::<Callbacks>().as_ref() })
    else {
        return 0;
    };
    for (module, functions) in [(CORE_MODULE, &core[..]), (DOMAINS_MODULE, &domains[..])] {
        let (mut slots, mut count) = (std::ptr::null(), 0);
        if unsafe { (callbacks.slots_of)(module, &mut slots, &mut count) } != 0 {
            for &(index, function) in functions
                .iter()
                .filter(|(index, _)| *index < count as usize)
            {
                unsafe { slots.add(index).read().write(function) };
            }
        }
    }
    1
}

unsafe extern "C" fn mark<T: Text>(text: T) {
    unsafe { mark_in(Domain::DEFAULT, text) }
}

unsafe extern "C" fn mark_in<T: Text>(domain: Domain, text: T) {
    offload_sys::profiler::mark(&unsafe { domain.title(text) });
}

unsafe extern "C" fn start<T: Text>(text: T) -> u64 {
    unsafe { start_in(Domain::DEFAULT, text) }
}

unsafe extern "C" fn start_in<T: Text>(domain: Domain, text: T) -> u64 {
    ranges::start(unsafe { domain.title(text) })
}

extern "C" fn end(id: u64) {
    ranges::end(id);
}

extern "C" fn end_in(_: Domain, id: u64) {
    ranges::end(id);
}

unsafe extern "C" fn push<T: Text>(text: T) -> c_int {
    unsafe { push_in(Domain::DEFAULT, text) }
}

unsafe extern "C" fn push_in<T: Text>(domain: Domain, text: T) -> c_int {
    ranges::push(domain, unsafe { domain.title(text) })
}

extern "C" fn pop() -> c_int {
    ranges::pop(Domain::DEFAULT)
}

extern "C" fn pop_in(domain: Domain) -> c_int {
    ranges::pop(domain)
}

unsafe extern "C" fn register<T: Text>(_: Domain, text: T) -> Narrow {
    names::intern(unsafe { text.read() })
}

unsafe extern "C" fn create_domain<T: Text>(name: T) -> Domain {
    Domain(names::intern(unsafe { name.read() }))
}
