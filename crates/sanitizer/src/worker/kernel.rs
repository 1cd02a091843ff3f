//! Calling a kernel, whose parameters are integers as large as pointers.

use offload_sanitizer::protocol::Loan;
use offload_support::span::Span;

/// As many as clang lets a function have.
const MOST_ARGUMENTS: usize = 1 << 16;
const FEW_ARGUMENTS: usize = 64;
const IN_REGISTERS: usize = 6;

/// # Safety
///
/// The kernel is loaded, and these are its arguments.
pub unsafe fn call(kernel: usize, mut arguments: Vec<usize>, mut loans: Vec<Loan>) {
    let moves = Vec::from_iter(loans.iter().map(|loan| (loan.start, Span::of(&loan.words))));
    for word in (loans.iter_mut().flat_map(|loan| &mut loan.words)).chain(&mut arguments) {
        let within = |&(old, new): &(usize, Span)| {
            Some(new.start + word.checked_sub(old).filter(|&offset| offset < new.size)?)
        };
        *word = moves.iter().find_map(within).unwrap_or(*word);
    }
    // SAFETY: passed on to the caller.
    unsafe {
        match arguments.len() {
            ..=FEW_ARGUMENTS => call_with::<FEW_ARGUMENTS>(kernel, arguments),
            _ => call_with::<MOST_ARGUMENTS>(kernel, arguments),
        }
    }
}

/// On x86-64 a large struct lies on the stack just as further arguments would, and a function
/// ignores the arguments that it does not take.
#[inline(never)]
unsafe fn call_with<const COUNT: usize>(kernel: usize, mut all: Vec<usize>) {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Rest<const COUNT: usize>([usize; COUNT]);
    type Kernel<const COUNT: usize> =
        extern "C" fn(usize, usize, usize, usize, usize, usize, Rest<COUNT>);
    all.resize(IN_REGISTERS + COUNT, 0);
    // SAFETY: the caller vouches for the kernel, and the vector has the size of the struct left.
    unsafe {
        let rest = all[IN_REGISTERS..].as_ptr().cast::<Rest<COUNT>>();
        std::mem::transmute::<usize, Kernel<COUNT>>(kernel)(
            all[0], all[1], all[2], all[3], all[4], all[5], *rest,
        );
    }
}
