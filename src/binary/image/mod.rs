//! One device image, and what its own bytes say about it.

pub mod amd;
pub mod bitcode;
mod bitstream;
mod kinds;
pub mod nvidia;
pub mod ptx;
mod reader;
mod symbols;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use object::elf as abi;
use smallvec::SmallVec;

pub use kinds::{Container, ImageKind, Producer};
pub use reader::ImageReader;
pub use symbols::{Symbol, SymbolKind};

use super::compression::{Compressed, reserve};
use super::elf::{self, Elf};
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
    pub(super) unit: u32,
    /// It was an input of a device link whose result is in the same file.
    pub(super) is_link_input: bool,
    container: Container,
    listed_kind: ImageKind,
    payload: Payload<'a>,
}

#[derive(Clone, Debug)]
enum Payload<'a> {
    Plain(&'a [u8]),
    Compressed(Arc<Compressed<'a>>, Range<usize>),
    Owned(Arc<Owned>),
}

/// The parts of an image that could not point into the file.
#[derive(Debug)]
struct Owned {
    data: Vec<u8>,
    strings: Vec<(Vec<u8>, Vec<u8>)>,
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
            unit: 0,
            is_link_input: false,
            container,
            listed_kind,
            payload,
        }
    }

    /// This image with a copy of `data`, which are its bytes, and of all else that it points to.
    pub(super) fn to_owned_image<'any>(&self, data: &[u8]) -> Result<Image<'any>> {
        let strings = self.string_pairs();
        let mut owned = Owned {
            data: Vec::new(),
            strings: strings
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        };
        reserve(&mut owned.data, data.len())?;
        owned.data.extend_from_slice(data);
        let payload = Payload::Owned(Arc::new(owned));
        Ok(Image {
            producer: self.producer,
            flags: self.flags,
            triple: self.triple.to_string().into(),
            arch: self.arch.to_string().into(),
            ..Image::new(self.container, self.kind_given(data), payload)
        })
    }

    /// Makes the whole of `stream` its payload.
    pub(super) fn set_stream(&mut self, kind: ImageKind, stream: Arc<Compressed<'a>>) {
        let whole = 0..stream.plain_size;
        (self.listed_kind, self.payload) = (kind, Payload::Compressed(stream, whole));
    }

    /// What the payload is. It goes by the bytes; only for a compressed payload that is not yet
    /// inflated may it go by the container's label.
    pub fn kind(&self) -> ImageKind {
        match (&self.payload, self.data_at_hand()) {
            (Payload::Compressed(..), Some(data)) => self.kind_given(data),
            _ => self.listed_kind,
        }
    }

    /// What [`Self::kind`] is once inflated, given its bytes from an [`ImageReader`].
    pub fn kind_given(&self, data: &[u8]) -> ImageKind {
        match self.container {
            Container::Bundle => ImageKind::of(data),
            _ => self.listed_kind,
        }
    }

    /// The number of its [`Unit`](super::Unit). Units count from 0, and each is a run of images.
    pub fn unit(&self) -> usize {
        self.unit as usize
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
    pub fn string_pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let owned = match &self.payload {
            Payload::Owned(owned) => &owned.strings[..],
            _ => &[],
        };
        let owned = owned.iter().map(|(key, value)| (&key[..], &value[..]));
        self.strings.iter().copied().chain(owned)
    }

    /// Those [`Self::string_pairs`] that lie in the parsed bytes: all, unless these are bitcode.
    pub fn strings(&self) -> &[(&'a [u8], &'a [u8])] {
        &self.strings
    }

    /// The value of one key among [`Self::strings`].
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
            Payload::Plain(_) | Payload::Owned(_) => None,
            Payload::Compressed(stream, _) => Some(stream.method.name()),
        }
    }

    /// Its size once inflated. Until then, a fatbin's entry may count a few bytes of padding.
    pub fn size(&self) -> usize {
        match &self.payload {
            Payload::Plain(data) => data.len(),
            Payload::Owned(owned) => owned.data.len(),
            Payload::Compressed(_, range) => self.data_at_hand().map_or(range.len(), <[u8]>::len),
        }
    }

    /// Its bytes. A compressed image is inflated at the first call, and kept.
    pub fn data(&self) -> Result<&[u8]> {
        match &self.payload {
            Payload::Plain(data) => Ok(data),
            Payload::Owned(owned) => Ok(&owned.data),
            Payload::Compressed(stream, range) => Ok(self.unpad(&stream.inflate()?[range.clone()])),
        }
    }

    /// Its kernels and globals. Bitcode and SPIR-V are not looked into.
    pub fn symbols(&self) -> Result<Vec<Symbol<'_>>> {
        Symbol::all_in(self.data()?)
    }

    /// Whether the two are compressed together, so that neither can be inflated alone.
    pub fn shares_stream_with(&self, other: &Self) -> bool {
        matches!((&self.payload, &other.payload),
            (Payload::Compressed(one, _), Payload::Compressed(other, _)) if Arc::ptr_eq(one, other))
    }

    /// How many bytes must be inflated or read to get at its own.
    pub(super) fn stream_size(&self) -> usize {
        match &self.payload {
            Payload::Compressed(stream, _) => stream.plain_size,
            _ => self.size(),
        }
    }

    /// Whether no device could have a reason to prefer one of the two.
    pub(super) fn has_target_of(&self, other: &Self) -> bool {
        let form = |image: &Self| image.plain_data().and_then(elf::form);
        (self.listed_kind, &self.arch, &self.triple)
            == (other.listed_kind, &other.arch, &other.triple)
            && form(self) == form(other)
    }

    /// Its bytes, if they lie in the file as they are.
    #[inline]
    pub(super) fn plain_data(&self) -> Option<&'a [u8]> {
        match self.payload {
            Payload::Plain(data) => Some(data),
            _ => None,
        }
    }

    /// Its bytes, if that takes no inflating.
    pub(super) fn data_at_hand(&self) -> Option<&[u8]> {
        match &self.payload {
            Payload::Plain(data) => Some(data),
            Payload::Owned(owned) => Some(&owned.data),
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
