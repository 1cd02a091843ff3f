//! The ways in which images are classed. The numbers are those of the C API.

use super::ptx;
use crate::binary::container::FATBIN_MAGIC;
use crate::binary::elf;

/// What an image's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageKind {
    /// None of the others.
    Unknown = 0,
    /// ELF for a CPU or an AMD GPU.
    Elf = 1,
    /// LLVM bitcode.
    Bitcode = 2,
    /// ELF for an NVIDIA GPU.
    Cubin = 3,
    /// An NVIDIA fatbin inside another container, which can be parsed in turn.
    Fatbin = 4,
    /// NVIDIA's assembly text.
    Ptx = 5,
    /// SPIR-V.
    Spirv = 6,
}

impl ImageKind {
    /// Tells the kind from the first bytes.
    pub fn of(data: &[u8]) -> Self {
        match data {
            [0x7f, b'E', b'L', b'F', ..] => match elf::machine(data) {
                Some(object::elf::EM_CUDA) => Self::Cubin,
                _ => Self::Elf,
            },
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Bitcode,
            [0x03, 0x02, 0x23, 0x07, ..] | [0x07, 0x23, 0x02, 0x03, ..] => Self::Spirv,
            _ if data.starts_with(FATBIN_MAGIC) => Self::Fatbin,
            _ if ptx::is_ptx(data) => Self::Ptx,
            _ => Self::Unknown,
        }
    }

    /// The kind's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Elf => "elf",
            Self::Bitcode => "bitcode",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::Ptx => "ptx",
            Self::Spirv => "spirv",
        }
    }
}

/// The language that an image was compiled from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Producer {
    /// The file does not say.
    #[default]
    Unknown = 0,
    /// OpenMP.
    OpenMp = 1,
    /// CUDA.
    Cuda = 2,
    /// HIP.
    Hip = 3,
    /// SYCL.
    Sycl = 4,
}

impl Producer {
    /// From LLVM's "offload kind". HIP is 3 through LLVM 20 and 4 from 21, in the same version.
    pub(in crate::binary) fn from_llvm(kind: u16) -> Self {
        match kind {
            1 => Self::OpenMp,
            2 => Self::Cuda,
            3 | 4 => Self::Hip,
            8 => Self::Sycl,
            _ => Self::Unknown,
        }
    }

    /// As LLVM 21 and later number it.
    pub(in crate::binary) fn to_llvm(self) -> u16 {
        match self {
            Self::Unknown => 0,
            Self::OpenMp => 1,
            Self::Cuda => 2,
            Self::Hip => 4,
            Self::Sycl => 8,
        }
    }

    /// The producer's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::OpenMp => "openmp",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Sycl => "sycl",
        }
    }
}

/// What holds an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// Nothing: the input is the image.
    None = 0,
    /// An LLVM offload binary.
    OffloadBinary = 1,
    /// A clang offload bundle.
    Bundle = 2,
    /// An NVIDIA fatbin.
    Fatbin = 3,
}

impl Container {
    /// The container's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::OffloadBinary => "offload-binary",
            Self::Bundle => "bundle",
            Self::Fatbin => "fatbin",
        }
    }
}
