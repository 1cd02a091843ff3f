use std::ffi::{c_char, c_void};

pub struct offload_binary_s(());
/// The images of one file or buffer.
pub type offload_binary_t = *mut offload_binary_s;

/// The image is of no kind that this release knows.
pub const OFFLOAD_IMAGE_UNKNOWN: u32 = 0;
/// ELF for a CPU or an AMD GPU.
pub const OFFLOAD_IMAGE_ELF: u32 = 1;
/// LLVM bitcode.
pub const OFFLOAD_IMAGE_BITCODE: u32 = 2;
/// ELF for an NVIDIA GPU.
pub const OFFLOAD_IMAGE_CUBIN: u32 = 3;
/// An NVIDIA fatbin inside another container, which can be parsed in turn.
pub const OFFLOAD_IMAGE_FATBIN: u32 = 4;
/// NVIDIA's assembly text.
pub const OFFLOAD_IMAGE_PTX: u32 = 5;
/// SPIR-V.
pub const OFFLOAD_IMAGE_SPIRV: u32 = 6;

/// The file does not say which language it was compiled from.
pub const OFFLOAD_PRODUCER_UNKNOWN: u32 = 0;
/// Compiled from OpenMP.
pub const OFFLOAD_PRODUCER_OPENMP: u32 = 1;
/// Compiled from CUDA.
pub const OFFLOAD_PRODUCER_CUDA: u32 = 2;
/// Compiled from HIP.
pub const OFFLOAD_PRODUCER_HIP: u32 = 3;
/// Compiled from SYCL.
pub const OFFLOAD_PRODUCER_SYCL: u32 = 4;

/// The symbol is a function that can be launched.
pub const OFFLOAD_SYMBOL_KERNEL: u32 = 1;
/// The symbol is a variable in device memory.
pub const OFFLOAD_SYMBOL_GLOBAL: u32 = 2;

/// One of an image's keys, with its value. This struct never grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_string_pair_t {
    /// The key.
    pub key: *const c_char,
    /// The value, with a NUL after it.
    pub value: *const c_char,
    /// The value's length, since it may hold NULs of its own.
    pub value_size: usize,
}

/// What an image is. Its pointers are valid until `binary_destroy`, and never null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_image_info_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// One of `OFFLOAD_IMAGE_*`.
    pub kind: u32,
    /// One of `OFFLOAD_PRODUCER_*`.
    pub producer: u32,
    /// The target triple, or empty.
    pub triple: *const c_char,
    /// The processor and its features, or empty.
    pub arch: *const c_char,
    /// Its size once inflated. Until then it may count a few bytes of padding.
    pub size: usize,
    /// All its keys and values, in file order.
    pub strings: *const offload_string_pair_t,
    /// How many there are.
    pub string_count: usize,
    /// The flags of its entry in an LLVM offload binary.
    pub flags: u32,
    /// 1 if `binary_image_data` has to inflate it, else 0.
    pub is_compressed: u32,
    /// The number of its unit: the images that are the same code for different devices. Units
    /// count from 0, and the images of each follow one another.
    pub unit: usize,
}

/// A kernel or global of an image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_symbol_t {
    /// `sizeof` this struct, as the library has it.
    pub struct_size: usize,
    /// Its name, mangled as in the image.
    pub name: *const c_char,
    /// A global's size in bytes; 0 for a kernel.
    pub size: u64,
    /// One of `OFFLOAD_SYMBOL_*`.
    pub kind: u32,
    /// Zero.
    pub reserved: u32,
}

/// Is shown a symbol, which is valid until it returns. It runs on the caller's thread, and may
/// call this library.
pub type offload_symbol_visitor_t =
    Option<unsafe extern "C" fn(user: *mut c_void, symbol: *const offload_symbol_t)>;

/// One entry of a libomptarget offload entry table, whichever its layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct offload_entry_t {
    /// `sizeof` this struct; set by the caller.
    pub struct_size: usize,
    /// The bytes that it takes in its table: the next entry starts that far on.
    pub stride: usize,
    /// The host address that stands for the kernel or global.
    pub address: *mut c_void,
    /// Its name, as the table has it.
    pub name: *const c_char,
    /// A global's size in bytes; 0 for a kernel.
    pub size: u64,
    /// The producer's extra word.
    pub data: u64,
    /// The producer's flags.
    pub flags: u32,
    /// One of `OFFLOAD_PRODUCER_*`; unknown in the layout of LLVM 19 and earlier.
    pub producer: u32,
}
