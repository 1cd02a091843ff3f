//! Writes LLVM offload binaries, version 1: one container for each image, end to end.

use super::container::offload_binary::{ENTRY_SIZE, HEADER_SIZE, MAGIC};
use super::image::{self, ImageKind, Producer};
use crate::Result;
use crate::error::bail;

const STRING_RECORD_SIZE: usize = 16;

/// An image to pack, and what its container will say about it.
#[derive(Clone, Debug, Default)]
pub struct PackedImage<'a> {
    /// The payload.
    pub data: &'a [u8],
    /// The language that it was compiled from.
    pub producer: Producer,
    /// The entry's flags.
    pub flags: u32,
    /// Its target triple, which must not be empty.
    pub triple: String,
    /// Its processor and features.
    pub arch: String,
    /// Further keys and values.
    pub strings: Vec<(String, String)>,
}

impl<'a> PackedImage<'a> {
    /// Takes the triple and the processor from the image's own bytes, where they say.
    pub fn describe(data: &'a [u8]) -> Result<Self> {
        let image = image::bare(data)?;
        Ok(Self {
            data,
            triple: image.triple().into(),
            arch: image.arch().into(),
            ..Self::default()
        })
    }

    fn all_strings(&self) -> Result<Vec<(&str, &str)>> {
        if self.triple.is_empty() {
            bail!(InvalidArgument, "the image needs a triple");
        }
        let mut strings = vec![("triple", &*self.triple), ("arch", &*self.arch)];
        for (key, value) in &self.strings {
            if strings.iter().any(|(known, _)| known == key) {
                bail!(Duplicate, "the key {key:?} is given twice");
            }
            strings.push((key, value));
        }
        let has_nul = |(key, value): &&(&str, &str)| key.contains('\0') || value.contains('\0');
        if let Some((key, _)) = strings.iter().find(has_nul) {
            bail!(InvalidArgument, "the key {key:?} or its value holds a NUL");
        }
        Ok(strings)
    }

    fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let strings = self.all_strings()?;
        let records_at = HEADER_SIZE + ENTRY_SIZE;
        let text_at = records_at + strings.len() * STRING_RECORD_SIZE;
        let (mut text, mut string_offsets) = (Vec::new(), Vec::new());
        for string in strings.iter().flat_map(|&(key, value)| [key, value]) {
            string_offsets.push(text_at + text.len());
            text.extend(string.bytes().chain([0]));
        }
        let payload_at = (text_at + text.len()).next_multiple_of(8);
        let size = (payload_at + self.data.len()).next_multiple_of(8);

        let start = out.len();
        let words = |values: &[usize]| -> Vec<u8> {
            let words = values.iter().map(|&value| (value as u64).to_le_bytes());
            words.flatten().collect()
        };
        out.extend(MAGIC);
        out.extend(1_u32.to_le_bytes());
        out.extend(words(&[size, HEADER_SIZE, ENTRY_SIZE]));
        // LLVM numbers the kinds as we do.
        out.extend((ImageKind::of(self.data) as u16).to_le_bytes());
        out.extend(self.producer.to_llvm().to_le_bytes());
        out.extend(self.flags.to_le_bytes());
        out.extend(words(&[records_at, strings.len()]));
        out.extend(words(&[payload_at, self.data.len()]));
        out.extend(words(&string_offsets));
        out.extend(text);
        out.resize(start + payload_at, 0);
        out.extend(self.data);
        out.resize(start + size, 0);
        Ok(())
    }
}

/// Packs images into one file that LLVM's tools and [`Binary::parse`](super::Binary::parse) read.
pub fn pack(images: &[PackedImage]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    for (index, image) in images.iter().enumerate() {
        let written = image.write(&mut file);
        written.map_err(|error| error.context(format_args!("image {index}")))?;
    }
    Ok(file)
}
