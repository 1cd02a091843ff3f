//! PTX is text with no magic number, so it is known by its first directives.

use super::{Symbol, SymbolKind, text};
use crate::Result;
use crate::error::error;

/// Editors add the mark, and NVIDIA's compiler refuses it.
pub fn without_byte_order_mark(data: &[u8]) -> &[u8] {
    data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(data)
}

/// Words, strings and single punctuation marks, up to the first NUL, without comments.
struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    fn new(data: &'a [u8]) -> Self {
        Self(without_byte_order_mark(data))
    }

    fn advance(&mut self, count: Option<usize>) -> &'a [u8] {
        let (token, rest) = self.0.split_at(count.unwrap_or(self.0.len()));
        self.0 = rest;
        token
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
        loop {
            self.0 = self.0.trim_ascii_start();
            let length = match self.0 {
                [] | [0, ..] => return None,
                [b'/', b'/', ..] => {
                    self.advance(self.0.iter().position(|byte| b"\n\r".contains(byte)));
                    continue;
                }
                [b'/', b'*', rest @ ..] => {
                    let end = rest.windows(2).position(|pair| pair == b"*/");
                    self.advance(end.map(|end| end + 4));
                    continue;
                }
                [b'"', rest @ ..] => rest
                    .iter()
                    .position(|&byte| byte == b'"')
                    .map(|end| end + 2),
                [first, rest @ ..] if *first == b'.' || in_word(first) => rest
                    .iter()
                    .position(|byte| !in_word(byte))
                    .map(|end| end + 1),
                _ => Some(1),
            };
            return Some(self.advance(length));
        }
    }
}

pub fn is_ptx(data: &[u8]) -> bool {
    // Entries can share one payload, so the search for the first directive is bounded.
    const MAX_LEADING_COMMENTS: usize = 1 << 20;
    let head = &data[..data.len().min(MAX_LEADING_COMMENTS)];
    Tokens::new(head).next() == Some(b".version")
}

/// The processor in the `.target` directive, which may list options on either side of it.
pub fn target(data: &[u8]) -> Result<&[u8]> {
    let mut directive = Tokens::new(data)
        .take(32)
        .skip_while(|&token| token != b".target");
    directive
        .find(|token| token.starts_with(b"sm_") || token.starts_with(b"compute_"))
        .ok_or_else(|| error!(InvalidBinary, "PTX has no `.target` after its `.version`"))
}

/// The kernels and the global and constant variables that the text defines.
pub fn symbols(data: &[u8]) -> Vec<Symbol<'_>> {
    let mut symbols = Vec::new();
    let mut tokens = Tokens::new(data);
    let (mut depth, mut is_extern) = (0_usize, false);
    while let Some(token) = tokens.next() {
        let symbol = match token {
            b"{" | b"(" => {
                depth += 1;
                None
            }
            b"}" | b")" => {
                depth = depth.saturating_sub(1);
                None
            }
            b".entry" if depth == 0 => tokens.next().map(|name| Symbol {
                name: text(name),
                kind: SymbolKind::Kernel,
                size: 0,
            }),
            b".global" | b".const" if depth == 0 => variable(&mut tokens),
            _ => None,
        };
        symbols.extend(symbol.filter(|_| !is_extern));
        is_extern = token == b".extern";
    }
    symbols
}

/// Reads the likes of `.align 4 .v2 .f32 name[3][4]`.
fn variable<'a>(tokens: &mut Tokens<'a>) -> Option<Symbol<'a>> {
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    let (mut name, mut size) = (None, 1_u64);
    for token in tokens.take_while(|&token| token != b";" && token != b"=") {
        let factor = match token {
            [b'.', b'v', lanes @ ..] => number(lanes),
            [b'.', b'b' | b'u' | b's' | b'f', bits @ ..] => number(bits).map(|bits| bits / 8),
            [b'0'..=b'9', ..] => name.and(number(token)),
            [b'.' | b'(' | b')' | b'[' | b']' | b',', ..] => None,
            _ => {
                name = name.or(Some(token));
                None
            }
        };
        size = size.saturating_mul(factor.unwrap_or(1));
    }
    Some(Symbol {
        name: text(name?),
        kind: SymbolKind::Global,
        size,
    })
}
