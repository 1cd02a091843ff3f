//! A kernel's `printf`. The format is data from the device, so the host's libc sees only single
//! conversions that are written here, and follows no pointer of the device's.

use std::ffi::{CString, c_int};

/// A larger width or precision fails the call.
const WIDEST: u32 = 1 << 20;

pub struct Format<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(&'a [u8]),
    Conversion(Conversion<'a>),
}

struct Conversion<'a> {
    flags: &'a [u8],
    width: Number,
    precision: Option<Number>,
    /// The bytes of an integer that count.
    size: usize,
    letter: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Number {
    Given(u32),
    /// `*`
    Argument,
}

/// Splits off the longest start whose bytes are all in `set`.
fn take<'a>(text: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let start;
    (start, *text) = text.split_at(text.iter().take_while(|byte| set.contains(byte)).count());
    start
}

fn take_number(text: &mut &[u8]) -> Number {
    if let Some(rest) = text.strip_prefix(b"*") {
        *text = rest;
        return Number::Argument;
    }
    let add = |number: u32, digit: &u8| {
        number
            .saturating_mul(10)
            .saturating_add((digit - b'0').into())
    };
    Number::Given(take(text, b"0123456789").iter().fold(0, add))
}

impl<'a> Conversion<'a> {
    /// Reads what follows a `%`.
    fn parse(mut text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (flags, width) = (take(&mut text, b"-+ #0"), take_number(&mut text));
        let precision = text.strip_prefix(b".").map(|rest| {
            text = rest;
            take_number(&mut text)
        });
        let length = take(&mut text, b"hljztL");
        let (&letter, rest) = text.split_first()?;
        let size = match (letter, length) {
            (b'c', _) => 4,
            // A GPU's `long double` is a `double`.
            (b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'p' | b's' | b'n', _) => 8,
            _ if !b"diouxXbB".contains(&letter) => return None,
            (_, b"hh") => 1,
            (_, b"h") => 2,
            (_, b"") => 4,
            _ => 8,
        };
        Some((
            Self {
                flags,
                width,
                precision,
                size,
                letter,
            },
            rest,
        ))
    }

    /// The sizes of its arguments: any width and precision, and then the value.
    fn sizes(&self) -> impl Iterator<Item = usize> {
        let stars = [Some(self.width), self.precision]
            .into_iter()
            .filter(|&number| number == Some(Number::Argument));
        stars.map(|_| 4).chain([self.size.max(4)])
    }

    /// `string` is what the value points to, if the conversion is `%s`.
    fn print(&self, values: &[u64], string: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut values = values.iter().copied();
        let mut number = |number| match number {
            Number::Given(number) => c_int::try_from(number).ok(),
            Number::Argument => values.next().map(|value| value as c_int),
        };
        let (width, precision) = (
            number(self.width)?,
            self.precision.map_or(Some(-1), &mut number)?,
        );
        (width.unsigned_abs() <= WIDEST && (precision <= WIDEST as c_int || self.letter == b's'))
            .then_some(())?;
        let (value, unused_bits) = (values.next()?, 64 - 8 * self.size);
        let length: &[u8] = if b"diouxXbB".contains(&self.letter) {
            b"ll"
        } else {
            b""
        };
        let format =
            CString::new([b"%", self.flags, b"*.*", length, &[self.letter]].concat()).ok()?;

        macro_rules! print {
            ($value:expr) => {{
                let value = $value;
                // SAFETY: the format has one conversion, of this value's type, and the buffer has
                // that much room.
                let print = |to: &mut [u8]| unsafe {
                    libc::snprintf(
                        to.as_mut_ptr().cast(),
                        to.len(),
                        format.as_ptr(),
                        width,
                        precision,
                        value,
                    )
                };
                let (start, size) = (out.len(), usize::try_from(print(&mut [0])).ok()?);
                out.resize(start + size + 1, 0);
                print(&mut out[start..]);
                out.pop();
            }};
        }
        match self.letter {
            // The count would have to be written on the device.
            b'n' => {}
            b'c' => print!(value as c_int),
            b'p' => print!(value as *const u8),
            b's' => {
                let string = CString::new(until_null(string)).ok()?;
                print!(string.as_ptr());
            }
            b'd' | b'i' => print!((value << unused_bits) as i64 >> unused_bits),
            _ if length.is_empty() => print!(f64::from_bits(value)),
            _ => print!(value << unused_bits >> unused_bits),
        }
        Some(())
    }
}

fn until_null(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

impl<'a> Format<'a> {
    /// What is no valid conversion is printed as it stands.
    pub fn parse(text: &'a [u8]) -> Self {
        let (mut text, mut pieces) = (until_null(text), Vec::new());
        while let Some(at) = memchr::memchr(b'%', text) {
            pieces.push(Piece::Text(&text[..at]));
            text = &text[at + 1..];
            let (piece, rest) = match Conversion::parse(text) {
                Some((conversion, rest)) => (Piece::Conversion(conversion), rest),
                None => (Piece::Text(b"%"), text.strip_prefix(b"%").unwrap_or(text)),
            };
            pieces.push(piece);
            text = rest;
        }
        pieces.push(Piece::Text(text));
        Self(pieces)
    }

    fn conversions(&self) -> impl Iterator<Item = &Conversion<'a>> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Conversion(conversion) => Some(conversion),
            Piece::Text(_) => None,
        })
    }

    /// Where each argument lies. Unless they are packed, each has its natural alignment.
    fn places(&self, is_packed: bool) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.conversions()
            .flat_map(Conversion::sizes)
            .scan(0_usize, move |end, size| {
                let start = if is_packed {
                    *end
                } else {
                    end.next_multiple_of(size)
                };
                *end = start + size;
                Some(start..*end)
            })
    }

    pub fn arguments_size(&self, is_packed: bool) -> usize {
        self.places(is_packed).last().map_or(0, |place| place.end)
    }

    /// The values for each conversion. An argument that the device has not sent is 0.
    pub fn values(&self, arguments: &[u8], is_packed: bool) -> Vec<Vec<u64>> {
        let read = |bytes: &[u8]| {
            (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let mut values = self
            .places(is_packed)
            .map(|place| arguments.get(place).map_or(0, read));
        Vec::from_iter(
            self.conversions()
                .map(|own| values.by_ref().take(own.sizes().count()).collect()),
        )
    }

    /// The device addresses of the strings that `print` needs, in their order.
    pub fn string_addresses(&self, values: &[Vec<u64>]) -> Vec<u64> {
        let strings = self
            .conversions()
            .zip(values)
            .filter(|(own, _)| own.letter == b's');
        strings
            .filter_map(|(_, values)| values.last().copied().filter(|&address| address != 0))
            .collect()
    }

    pub fn print(&self, values: &[Vec<u64>], strings: &[Vec<u8>]) -> Option<Vec<u8>> {
        let (mut out, mut values, mut strings) = (Vec::new(), values.iter(), strings.iter());
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text),
                Piece::Conversion(conversion) => {
                    let values = values.next()?;
                    let has_string = conversion.letter == b's' && values.last() != Some(&0);
                    let string: &[u8] = if has_string {
                        strings.next()?
                    } else {
                        b"(null)"
                    };
                    conversion.print(values, string, &mut out)?;
                }
            }
        }
        Some(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each string on the device is "text".
    fn print(format: &[u8], arguments: &[u8], is_packed: bool) -> Option<String> {
        let format = Format::parse(format);
        let values = format.values(arguments, is_packed);
        let strings = vec![b"text\0more".to_vec(); format.string_addresses(&values).len()];
        Some(String::from_utf8_lossy(&format.print(&values, &strings)?).into())
    }

    #[test]
    fn arguments_are_packed_or_aligned() {
        let (int, double) = ((-2_i32).to_le_bytes(), 1.5_f64.to_le_bytes());
        let sizes =
            [true, false].map(|is_packed| Format::parse(b"%hhu %Lg").arguments_size(is_packed));
        assert_eq!(sizes, [12, 16]);
        assert_eq!(
            print(b"%hhu %Lg", &[&int[..], &double].concat(), true).unwrap(),
            "254 1.5"
        );
        assert_eq!(
            print(b"%d %.2f", &[&int[..], &[9; 4], &double].concat(), false).unwrap(),
            "-2 1.50"
        );
    }

    #[test]
    fn a_hostile_format_does_no_harm() {
        let pointers = [1_u64, 0, 1].map(u64::to_le_bytes).concat();
        assert_eq!(
            print(b"a%n|%s|%.2ls", &pointers, true).unwrap(),
            "a|(null)|te"
        );
        assert_eq!(
            print(b"%1$s %m %% %y %d %\0%s", &[], true).unwrap(),
            "%1$s %m % %y 0 %"
        );
        assert_eq!(print(b"%99999999999d", &[], true), None);
        assert_eq!(print(b"%*d", &i32::MIN.to_le_bytes(), true), None);
    }

    #[test]
    fn random_formats_are_survived() {
        let mut random = fastrand::Rng::with_seed(1);
        let printed = (0..5000).filter(|_| {
            let format =
                Vec::from_iter((0..8).flat_map(|_| random.choice(*b"%%%%*.-#019hlLsnpcdxfa$m\0")));
            let arguments = Vec::from_iter(
                (0..random.usize(..40)).map(|_| random.u8(..) & random.u8(..) & 0x81),
            );
            print(&format, &arguments, random.bool()).is_some()
        });
        assert!(printed.count() > 4000);
    }
}
