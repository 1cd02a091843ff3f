//! Called by the constructors and exit handlers that the compiler adds to a program.

use crate::compiler::Descriptor;
use crate::diagnostics::terminate;
use crate::{library, runtime};

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: *const Descriptor) {
    // SAFETY: the compiler unregisters it before its library goes.
    unsafe { runtime::register(descriptor) }.unwrap_or_else(|error| terminate(error));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: *const Descriptor) {
    runtime::unregister(descriptor);
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(clauses: u64) {
    library::require(clauses).unwrap_or_else(|error| terminate(error));
}

/// The runtime starts at its first use, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {}

/// The runtime lasts as long as the process, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}
