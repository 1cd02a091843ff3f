//! Strings in the MessagePack maps that AMD's tools leave in ELF files.

/// The string, or the strings of the list, that follows a short `key`.
pub fn strings_at<'a>(map: &'a [u8], key: &str) -> Vec<&'a str> {
    let key = [&[0xa0 | key.len() as u8], key.as_bytes()].concat();
    let value = memchr::memmem::find(map, &key).map_or(&[][..], |at| &map[at + key.len()..]);
    let (count, mut rest) = match *value {
        [tag @ 0x90..=0x9f, ref rest @ ..] => (u16::from(tag & 0xf), rest),
        [0xdc, high, low, ref rest @ ..] => (u16::from_be_bytes([high, low]), rest),
        _ => (1, value),
    };
    (0..count).map_while(|_| take_string(&mut rest)).collect()
}

fn take_string<'a>(data: &mut &'a [u8]) -> Option<&'a str> {
    let (length, rest) = match **data {
        [tag @ 0xa0..=0xbf, ref rest @ ..] => (u16::from(tag & 0x1f), rest),
        [0xd9, length, ref rest @ ..] => (length.into(), rest),
        [0xda, high, low, ref rest @ ..] => (u16::from_be_bytes([high, low]), rest),
        _ => return None,
    };
    let (text, rest) = rest.split_at_checked(length.into())?;
    *data = rest;
    str::from_utf8(text).ok()
}
