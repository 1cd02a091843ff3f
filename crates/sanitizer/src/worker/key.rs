//! A protection key, with which a page is open to one thread alone.
//!
//! A thread that steps through a page must not let the kernel's other threads in unseen. Every thread
//! starts with no right to the key. Without keys in the processor, an open page is open to all.

use std::arch::x86_64::__cpuid_count;
use std::ffi::c_long;
use std::sync::LazyLock;

use offload_sanitizer::signal::Context;

/// The number of the register of rights among the parts of the processor's saved state.
const RIGHTS: u32 = 9;
/// Where that state has a bit for each part that is to be restored.
const PRESENT_PARTS: usize = 512;

pub static KEY: LazyLock<Option<Key>> = LazyLock::new(Key::allocate);

pub struct Key {
    pub number: c_long,
    /// Where the saved state has the register of rights.
    offset: usize,
}

impl Key {
    fn allocate() -> Option<Self> {
        const NO_ACCESS: c_long = 1;
        // SAFETY: the call takes no pointer, and changes the rights to no page in use.
        let number = unsafe { libc::syscall(libc::SYS_pkey_alloc, 0, NO_ACCESS) };
        (number > 0).then(|| Self {
            number,
            // SAFETY: every x86-64 processor has the instruction. Later releases of Rust know that.
            #[allow(unused_unsafe)]
            offset: unsafe { __cpuid_count(0xd, RIGHTS) }.ebx as usize,
        })
    }

    /// Sets whether the interrupted thread may use the key once its handler has returned.
    pub fn grant(&self, context: &mut Context, is_granted: bool) {
        let (denial, state) = (1 << (2 * self.number), context.saved_state);
        // SAFETY: where there are keys, Linux saves the state in XSAVE's standard form, which has both.
        unsafe {
            *state.add(PRESENT_PARTS).cast::<u64>() |= 1 << RIGHTS;
            let rights = &mut *state.add(self.offset).cast::<u32>();
            *rights = *rights & !denial | if is_granted { 0 } else { denial };
        }
    }
}
