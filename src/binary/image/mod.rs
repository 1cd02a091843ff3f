//! One device image, and what its own bytes say about it.

pub mod amd;
mod bitcode;
mod kinds;
pub mod nvidia;
pub mod ptx;
mod symbols;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use object::elf as abi;
use smallvec::SmallVec;

pub use kinds::{Container, ImageKind, Producer};
pub use symbols::{Symbol, SymbolKind};

use super::compression::Compressed;
use super::elf::Elf;
use crate::Result;

/// Keys and values. Most images have two: the triple and the arch.
pub type Strings<'a> = SmallVec<[(&'a [u8], &'a [u8]); 2]>;

/// Device code for one target. It points into the parsed bytes.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    pub(super) producer: Producer,
    pub(super) flags: u32,
    pub(super) triple: Cow<'a, str>,
    pub(super) arch: Cow<'a, str>,
    pub(super) strings: Strings<'a>,
    pub(super) member: Option<&'a [u8]>,
    container: Container,
    listed_kind: ImageKind,
    payload: Payload<'a>,
}

#[derive(Clone, Debug)]
enum Payload<'a> {
    Plain(&'a [u8]),
    Compressed(Arc<Compressed<'a>>, Range<usize>),
}

/// Names in a file need not be UTF-8.
#[inline(always)]
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        // A `Cow` returned by a call would send both arms through memory, which stalls.
        Err(_) => Cow::Owned(String::from_utf8_lossy(bytes).into_owned()),
    }
}

/// An image with no container, whose target comes from its own contents.
pub fn bare(data: &[u8]) -> Result<Image<'_>> {
    let mut image = Image::plain(Container::None, data);
    (image.triple, image.arch) = match image.listed_kind {
        ImageKind::Elf | ImageKind::Cubin => elf_target(&Elf::parse(data)?)?,
        ImageKind::Ptx => (nvidia::TRIPLE.into(), text(ptx::target(data)?)),
        ImageKind::Bitcode => (bitcode::triple(data)?.into(), "".into()),
        ImageKind::Spirv => ("spirv64-unknown-unknown".into(), "".into()),
        ImageKind::Fatbin => (nvidia::TRIPLE.into(), "".into()),
        ImageKind::Unknown => ("".into(), "".into()),
    };
    Ok(image)
}

fn elf_target(elf: &Elf) -> Result<(Cow<'static, str>, Cow<'static, str>)> {
    elf.extent()?;
    let (triple, arch) = match elf.header.e_machine.get(object::LittleEndian) {
        abi::EM_CUDA => (nvidia::TRIPLE, nvidia::cubin_arch(elf)?),
        abi::EM_AMDGPU => (amd::TRIPLE, amd::target_id(elf)),
        abi::EM_X86_64 => ("x86_64-unknown-linux-gnu", String::new()),
        abi::EM_AARCH64 => ("aarch64-unknown-linux-gnu", String::new()),
        abi::EM_PPC64 => ("powerpc64le-unknown-linux-gnu", String::new()),
        abi::EM_RISCV => ("riscv64-unknown-linux-gnu", String::new()),
        _ => ("", String::new()),
    };
    Ok((triple.into(), arch.into()))
}

impl<'a> Image<'a> {
    #[inline]
    pub(super) fn plain(container: Container, data: &'a [u8]) -> Self {
        Self::plain_of_kind(container, ImageKind::of(data), data)
    }

    #[inline]
    pub(super) fn plain_of_kind(container: Container, kind: ImageKind, data: &'a [u8]) -> Self {
        Self::new(container, kind, Payload::Plain(data))
    }

    pub(super) fn compressed(
        container: Container,
        kind: ImageKind,
        stream: &Arc<Compressed<'a>>,
        range: Range<usize>,
    ) -> Self {
        Self::new(container, kind, Payload::Compressed(stream.clone(), range))
    }

    #[inline]
    fn new(container: Container, listed_kind: ImageKind, payload: Payload<'a>) -> Self {
        Self {
            producer: Producer::Unknown,
            flags: 0,
            triple: Cow::Borrowed(""),
            arch: Cow::Borrowed(""),
            strings: Strings::new(),
            member: None,
            container,
            listed_kind,
            payload,
        }
    }

    /// What the payload is. It goes by the bytes; only for a compressed payload that is not yet
    /// inflated may it go by the container's label.
    pub fn kind(&self) -> ImageKind {
        match (&self.payload, self.container, self.data_at_hand()) {
            (Payload::Compressed(..), Container::Bundle, Some(data)) => ImageKind::of(data),
            _ => self.listed_kind,
        }
    }

    /// The innermost container that holds it.
    pub fn container(&self) -> Container {
        self.container
    }

    /// The language that it was compiled from.
    pub fn producer(&self) -> Producer {
        self.producer
    }

    /// The flags of its entry in an LLVM offload binary.
    pub fn flags(&self) -> u32 {
        self.flags
    }

    /// Its target triple, or nothing if that is unknown.
    pub fn triple(&self) -> &str {
        &self.triple
    }

    /// Its processor and features, or nothing if it names none.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// All its keys and values, in file order. Only LLVM offload binaries have any.
    pub fn strings(&self) -> &[(&'a [u8], &'a [u8])] {
        &self.strings
    }

    /// The value of one key.
    pub fn string(&self, key: &[u8]) -> Option<&'a [u8]> {
        let found = self.strings.iter().find(|(name, _)| *name == key);
        found.map(|&(_, value)| value)
    }

    /// The name of the archive member that holds it.
    pub fn member(&self) -> Option<&'a [u8]> {
        self.member
    }

    /// How it is compressed: `zlib`, `zstd` or `lz4`.
    pub fn compression(&self) -> Option<&'static str> {
        match &self.payload {
            Payload::Plain(_) => None,
            Payload::Compressed(stream, _) => Some(stream.method.name()),
        }
    }

    /// Its size once inflated. Until then, a fatbin's entry may count a few bytes of padding.
    pub fn size(&self) -> usize {
        match &self.payload {
            Payload::Plain(data) => data.len(),
            Payload::Compressed(_, range) => self.data_at_hand().map_or(range.len(), <[u8]>::len),
        }
    }

    /// Its bytes. A compressed image is inflated at the first call, and kept.
    pub fn data(&self) -> Result<&[u8]> {
        match &self.payload {
            Payload::Plain(data) => Ok(data),
            Payload::Compressed(stream, range) => Ok(self.unpad(&stream.inflate()?[range.clone()])),
        }
    }

    /// Its kernels and globals. Bitcode and SPIR-V are not looked into.
    pub fn symbols(&self) -> Result<Vec<Symbol<'_>>> {
        symbols::list(self.data()?)
    }

    /// Its bytes, if that takes no inflating.
    pub(super) fn data_at_hand(&self) -> Option<&[u8]> {
        match &self.payload {
            Payload::Plain(data) => Some(data),
            Payload::Compressed(stream, range) => {
                Some(self.unpad(&stream.inflated()?[range.clone()]))
            }
        }
    }

    fn unpad<'data>(&self, data: &'data [u8]) -> &'data [u8] {
        match self.container {
            Container::Fatbin => nvidia::without_padding(self.listed_kind, data),
            _ => data,
        }
    }
}
