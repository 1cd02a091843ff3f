//! Appends JSON to a byte buffer, with none of the cost of `std::fmt`.

pub struct Json<'a>(pub &'a mut Vec<u8>);

impl Json<'_> {
    /// Text that is JSON already.
    #[inline(always)]
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    /// Nanoseconds as microseconds, the unit of the format.
    #[inline]
    pub fn time(&mut self, ns: u64) -> &mut Self {
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        self.number(ns / 1000);
        (self.0).extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    /// A string, since JavaScript would round so large a number.
    pub fn address(&mut self, address: usize) -> &mut Self {
        self.raw("\"0x");
        let places = (0..=address.max(1).ilog(16)).rev();
        (self.0).extend(places.map(|place| b"0123456789abcdef"[address >> (4 * place) & 15]));
        self.raw("\"")
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.raw("\"").raw(&escape(text)).raw("\"")
    }
}

/// The inside of a JSON string.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}
