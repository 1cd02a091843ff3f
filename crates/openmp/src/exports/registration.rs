//! Called by the constructors and exit handlers that the compiler adds to a program.

use crate::compiler::Descriptor;
use crate::diagnostics::terminate;
use crate::{library, lifetime};

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_lib(descriptor: &Descriptor) {
    let (id, images) = (
        std::ptr::from_ref(descriptor).addr(),
        Vec::from_iter(descriptor.images()),
    );
    // SAFETY: the compiler unregisters the descriptor before its library goes.
    let registered = unsafe { lifetime::register(id, &images, descriptor.entries()) };
    registered.unwrap_or_else(|error| terminate(error));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: usize) {
    lifetime::unregister(descriptor);
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(clauses: u64) {
    library::require(clauses).unwrap_or_else(|error| terminate(error));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    lifetime::start();
}

/// The runtime lasts as long as the process, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}
