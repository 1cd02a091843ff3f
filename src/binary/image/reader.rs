//! Reads images one after another in the memory of one.

use std::sync::Arc;

use super::{Image, Payload};
use crate::Result;
use crate::binary::compression::Compressed;

/// Gives the bytes of images, and holds only what was last inflated.
///
/// [`Image::data`] keeps what it inflates for as long as the image lives, which for a whole
/// library can be gigabytes.
#[derive(Debug, Default)]
pub struct ImageReader<'a> {
    /// The stream that `plain` holds.
    stream: Option<Arc<Compressed<'a>>>,
    plain: Vec<u8>,
}

impl<'a> ImageReader<'a> {
    /// The image's bytes. Images that [share a stream](Image::shares_stream_with) cost one
    /// inflation if they are read in a row.
    pub fn read<'s>(&'s mut self, image: &'s Image<'a>) -> Result<&'s [u8]> {
        let Payload::Compressed(stream, range) = &image.payload else {
            return image.data();
        };
        if let Some(data) = image.data_at_hand() {
            return Ok(data);
        }
        if !(self.stream.as_ref()).is_some_and(|held| Arc::ptr_eq(held, stream)) {
            self.stream = None;
            stream.inflate_into(&mut self.plain)?;
            self.stream = Some(stream.clone());
        }
        Ok(image.unpad(&self.plain[range.clone()]))
    }
}
