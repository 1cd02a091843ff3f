//! `omp_get_device_num` in the images of the host's devices.
//!
//! An image would reach libomp's function, which gives the host's number. The threads that an image
//! starts know nothing of their device, so each copy of the image is bound to a function that does.

use object::LittleEndian as Le;
use object::elf::{FileHeader64, SHN_ABS, SHT_DYNSYM, STV_HIDDEN, Sym64};
use object::read::elf::{FileHeader, Sym};

type Function = extern "C" fn() -> i32;

extern "C" fn device_number<const HIGH: i32, const LOW: i32>() -> i32 {
    HIGH * 16 + LOW
}

macro_rules! functions {
    ($($high:literal)+) => { [$(functions!(@row $high; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),+] };
    (@row $high:literal; $($low:literal)+) => { [$(device_number::<$high, $low> as Function),+] };
}

/// By the number that each returns.
static FUNCTIONS: [[Function; 16]; 8] = functions!(0 1 2 3 4 5 6 7);

/// Changes a copy of an image, if that asks for the function. The loader looks for a hidden symbol
/// in no other library, and takes an absolute one as it stands.
pub fn bind_device_number(image: &mut [u8], number: i32) -> Option<()> {
    let function = *FUNCTIONS.as_flattened().get(number as usize)?;
    let sections = FileHeader64::<Le>::parse(&*image)
        .ok()?
        .sections(Le, &*image)
        .ok()?;
    let table = sections.symbols(Le, &*image, SHT_DYNSYM).ok()?;
    let is_wanted = |symbol: &&Sym64<Le>| {
        symbol.is_undefined(Le) && table.symbol_name(Le, symbol) == Ok(b"omp_get_device_num")
    };
    let offset = std::ptr::from_ref(table.iter().find(is_wanted)?).addr() - image.as_ptr().addr();
    let (symbol, _) = object::from_bytes_mut::<Sym64<Le>>(&mut image[offset..]).ok()?;
    symbol.st_other = symbol.st_other.with_visibility(STV_HIDDEN);
    symbol.st_shndx.set(Le, SHN_ABS);
    symbol.st_value.set(Le, function as usize as u64);
    Some(())
}
