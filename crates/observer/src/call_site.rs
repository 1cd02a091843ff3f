//! Reads a kernel's key from the x86-64 code that launches it, for when liboffload_preload.so is absent.
//!
//! The key is the call's fifth argument, in r8. The compiler may load it long before, outside a loop,
//! or merge the launches of two regions into one call. So constants are followed along every path
//! through the function, and the key counts only if all paths agree.

use std::ops::Range;
use std::slice;

use iced_x86::{
    Code, Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};
use offload_support::loaded::Loaded;
use offload_support::process::call_loader;

/// What each general register is known to hold.
type Constants = [Option<u64>; 32];

/// `function` holds the call that returns to `code`, if there is a symbol for it.
pub fn key_passed(loaded: &Loaded, function: Option<Range<usize>>, code: usize) -> Option<usize> {
    let function = function.or_else(|| function_from_unwind_tables(code))?;
    loaded.has(function.start, function.len()).then_some(())?;
    // SAFETY: the bytes are readable, and their library stays while its call is running.
    let bytes = unsafe { slice::from_raw_parts(function.start as *const u8, function.len()) };
    let all = Vec::from_iter(Decoder::with_ip(64, bytes, function.start as u64, 0));
    let call = all.iter().position(|own| own.next_ip() == code as u64)?;
    let key = constants_before(&all, loaded)[call]?[Register::R8.number()]?;
    Some(key as usize)
}

fn function_from_unwind_tables(code: usize) -> Option<Range<usize>> {
    unsafe extern "C" {
        safe fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
    }
    let start_of = |address| call_loader(|| _Unwind_FindEnclosingFunction(address));
    let start = Some(start_of(code)).filter(|&start| start != 0)?;
    let steps = (0..24).rev().map(|power| 1 << power);
    Some(
        start..steps.fold(code, |end, step| {
            end + step * usize::from(start_of(end + step) == start)
        }),
    )
}

fn constants_before(all: &[Instruction], loaded: &Loaded) -> Vec<Option<Constants>> {
    let (mut before, mut factory) = (vec![None; all.len()], InstructionInfoFactory::new());
    // The entry comes first. Any code that is left is reached through a table, or by an exception.
    for entry in 0..all.len() {
        let is_padding = matches!(all[entry].mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        if before[entry].is_some() || is_padding {
            continue;
        }
        let mut paths = vec![(entry, Constants::default())];
        while let Some((index, arriving)) = paths.pop() {
            let agreed = before[index].map_or(arriving, |known: Constants| {
                std::array::from_fn(|own| known[own].filter(|_| known[own] == arriving[own]))
            });
            if before[index].replace(agreed) == Some(agreed) {
                continue;
            }
            let own = &all[index];
            let after = step(own, agreed, &mut factory, loaded);
            let (next, target) = (Some(own.next_ip()), Some(own.near_branch_target()));
            let successors = match own.flow_control() {
                FlowControl::Return | FlowControl::IndirectBranch | FlowControl::Exception => {
                    [None, None]
                }
                FlowControl::UnconditionalBranch => [target, None],
                FlowControl::ConditionalBranch => [target, next],
                _ => [next, None],
            };
            let find = |address| all.binary_search_by_key(&address, Instruction::ip).ok();
            let successors = successors.into_iter().flatten().filter_map(find);
            paths.extend(successors.map(|index| (index, after)));
        }
    }
    before
}

fn step(
    own: &Instruction,
    mut known: Constants,
    factory: &mut InstructionInfoFactory,
    loaded: &Loaded,
) -> Constants {
    let address = (own.is_ip_rel_memory_operand()).then(|| own.ip_rel_memory_address());
    let source = own.op1_register();
    let value = match own.code() {
        Code::Lea_r64_m => address,
        Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => Some(own.immediate(1)),
        Code::Mov_r64_rm64 | Code::Mov_rm64_r64 if source.is_gpr64() => known[source.number()],
        // A load from the global offset table.
        Code::Mov_r64_rm64 => (address.filter(|&at| at % 8 == 0 && loaded.has(at as usize, 8)))
            // SAFETY: the word is aligned and readable.
            .map(|at| unsafe { (at as *const u64).read_volatile() }),
        _ => None,
    };
    let mut set = |register: Register, value| {
        if register.is_gpr() {
            known[register.full_register().number()] = value;
        }
    };
    for used in factory.info(own).used_registers() {
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            set(used.register(), None);
        }
    }
    if own.mnemonic() == Mnemonic::Call {
        use Register::*;
        for scratch in [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11] {
            set(scratch, Option::None);
        }
    } else if value.is_some() {
        set(own.op0_register(), value);
    }
    known
}
