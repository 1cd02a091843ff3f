//! Which bytes a faulting instruction touches, and how.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    Register,
};
use offload_sanitizer::protocol::{Access, Statement, read_own};
use offload_sanitizer::signal::Context;

use crate::images;

const LONGEST_INSTRUCTION: usize = 15;

/// `address` is the first byte that the processor could not reach.
pub fn at_fault(address: usize, context: &Context) -> Access {
    let is_in_image = images::statement_at(context.instruction).is_some();
    let mut access = decode(address, context).unwrap_or(Access {
        bytes: address..address.saturating_add(1),
        reads: !context.is_write(),
        writes: context.is_write(),
        is_exact: false,
        is_bitwise: false,
        statement: None,
    });
    access.is_exact &= is_in_image || !access.reads;
    Access {
        statement: statement_of(context),
        ..access
    }
}

/// The instruction in an image, or the call from there to a leaf function such as `memcpy`.
pub fn statement_of(context: &Context) -> Option<Statement> {
    images::statement_at(context.instruction).or_else(|| {
        let mut return_address = [0; size_of::<usize>()];
        read_own(context.stack(), &mut return_address);
        images::statement_at(usize::from_ne_bytes(return_address).checked_sub(1)?)
    })
}

/// None if the instruction touches only some of its operand, or has no single address.
fn decode(address: usize, context: &Context) -> Option<Access> {
    // SAFETY: the thread was running this code, and a file's code is followed by more of the file.
    let code = unsafe { (context.instruction as *const [u8; LONGEST_INSTRUCTION]).read() };
    let instruction =
        Decoder::with_ip(64, &code, context.instruction as u64, DecoderOptions::NONE).decode();
    if instruction.op_mask() != Register::None {
        return None;
    }
    let mut factory = InstructionInfoFactory::new();
    factory
        .info(&instruction)
        .used_memory()
        .iter()
        .find_map(|operand| {
            let start =
                operand.virtual_address(0, |register, _, _| value_of(register, context))? as usize;
            let bytes = start..start.checked_add(operand.memory_size().size())?;
            let (reads, writes) = match operand.access() {
                OpAccess::Read => (true, false),
                OpAccess::Write => (false, true),

                OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
                _ => return None,
            };
            let is_exact = !is_masked(instruction.mnemonic());
            bytes.contains(&address).then_some(Access {
                bytes,
                reads,
                writes,
                is_exact,
                is_bitwise: reads && feeds_bitwise(&instruction),
                statement: None,
            })
        })
}

/// Whether the instruction is a bitwise operation, or loads a register that such an operation soon takes.
fn feeds_bitwise(load: &Instruction) -> bool {
    const LOOKAHEAD: usize = 96;
    let mut code = [0; LOOKAHEAD];
    read_own(load.next_ip() as usize, &mut code);
    let loaded = load.op0_register().full_register();
    let takes_loaded = |next: &Instruction| {
        (0..next.op_count()).any(|operand| next.op_register(operand).full_register() == loaded)
    };
    let following = Decoder::new(64, &code, DecoderOptions::NONE).into_iter();
    let mut following = following.take_while(|next| next.flow_control() == FlowControl::Next);
    is_bitwise(load)
        || loaded != Register::None
            && following
                .find(takes_loaded)
                .is_some_and(|user| is_bitwise(&user))
}

fn is_bitwise(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        And | Andn
            | Or
            | Andps
            | Orps
            | Pand
            | Por
            | Vandps
            | Vorps
            | Vpand
            | Vpor
            | Vpandd
            | Vpandq
    )
}

fn is_masked(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu
    )
}

fn value_of(register: Register, context: &Context) -> Option<u64> {
    use Register::*;
    const SAVED: [Register; 16] = [
        R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP,
    ];
    match register {
        ES | CS | SS | DS => Some(0),
        _ => (SAVED.iter().position(|&saved| saved == register))
            .map(|index| context.registers[index] as u64),
    }
}
